"""Any source in, cells out. A file's content tells its format, whatever its name is."""

import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import Protocol

import polars as pl

from equirec.errors import InputError
from equirec.reading.formats import binary, workbook
from equirec.reading.formats.delimited import delimited_cells
from equirec.reading.formats.files import (
    FILE_LIMITS,
    Archive,
    Upload,
    as_utf8,
    decompress,
    read_file,
)
from equirec.reading.formats.json_text import is_json, json_cells
from equirec.reading.formats.objects import object_cells
from equirec.reading.table import Table, frame_cells

# As Spark, Hadoop, Dask, Arrow and Polars name the parts of one table.
_PART = re.compile(r"part[-.](?:[mr]-)?\d+.*|\d+\.part|([0-9a-f]{32}-\d+|\d{8})\.parquet")
_FILES = {
    "ratings": ("u.data", "ratings.dat", "ratings.csv"),
    "users": ("u.user", "users.dat", "users.csv"),
    "items": ("u.item", "movies.dat", "movies.csv", "items.csv"),
}
_RECBOLE = {"ratings": ".inter", "users": ".user", "items": ".item"}
_RATING_HEADERS = "user item rating timestamp"
# These have no header, and their layout is published.
_LAYOUTS = {
    "u.data": ("\t", _RATING_HEADERS),
    "u.user": ("|", "user age gender occupation zip"),
    "u.item": ("|", "item name release_date tags"),
    "ratings.dat": ("::", _RATING_HEADERS),
    "users.dat": ("::", "user gender age occupation zip"),
    "movies.dat": ("::", "item name tags"),
}
_GENRES_100K = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
)


class Tabular(Protocol):
    """A pandas, Arrow or NumPy table, or a SciPy matrix: types that need not be installed."""

    @property
    def shape(self) -> tuple[int, ...]: ...


Source = str | os.PathLike[str] | Upload | Table | pl.LazyFrame | Tabular | Mapping | Sequence
"""A path, an `Upload`, a frame, a matrix, a dict of columns, or a list of rows."""


def read_cells(
    source: Source, label: str, encoding: str | None, delimiter: str | None
) -> Iterator[Table]:
    """The source's one table, or each sheet of a workbook. `label` names a source with no name."""
    if isinstance(source, Table):
        yield source
    elif isinstance(source, str | os.PathLike) and os.path.isdir(source):  # noqa: PTH112
        folder = Upload(str(Path(source)), b"", FILE_LIMITS)
        paths = {file.relative_to(source).as_posix(): file for file in Path(source).rglob("*")}
        names = _part_names([name for name, file in paths.items() if file.is_file()])
        if not names:
            raise InputError(
                f"{folder.name} is a folder. Name the file in it that holds the table."
            )
        folder.require_size(sum(paths[name].stat().st_size for name in names))
        parts = (replace(read_file(paths[name]), name=f"{folder.name}/{name}") for name in names)
        yield _joined_cells(folder, parts, encoding, delimiter)
    elif isinstance(source, str | os.PathLike | Upload):
        file = source if isinstance(source, Upload) else read_file(source)
        yield from _file_cells(decompress(file), encoding, delimiter)
    else:
        yield replace(object_cells(source, label), is_file=False)


def text_cells(file: Upload, encoding: str | None, delimiter: str | None) -> Table:
    content, notes = as_utf8(file, encoding)
    file = file.holding(content)
    cells = json_cells(file) if is_json(content) else delimited_cells(file, delimiter)
    return replace(cells, notes=notes)


def _file_cells(
    file: Upload, encoding: str | None, delimiter: str | None, *, is_member: bool = False
) -> Iterator[Table]:
    archive = Archive(file) if file.content.startswith(Archive.SIGNATURE) else None
    names = archive.names if archive else []
    if workbook.is_workbook(names) or file.content.startswith(workbook.XLS_SIGNATURE):
        yield from workbook.sheet_cells(file)
    elif file.content.startswith(binary.NPY_SIGNATURE) or {name[-4:] for name in names} == {".npy"}:
        yield binary.numpy_cells(file)
    elif file.content.startswith(binary.PARQUET_SIGNATURE):
        yield binary.parquet_cells(file, [file])
    elif file.content.startswith(binary.MATRIX_MARKET_SIGNATURE):
        yield binary.matrix_market_cells(file)
    elif archive is None:
        yield text_cells(file, encoding, delimiter)
    elif parts := _part_names(names):
        yield _joined_cells(file, map(archive.read, parts), encoding, delimiter)
    elif len(names) == 1 and not is_member:
        member = decompress(archive.read(names[0]))
        yield from _file_cells(member, encoding, delimiter, is_member=True)
    else:
        raise InputError(
            f"{file.name} holds {len(names)} files ({', '.join(names[:5])}). Unpack it, and name "
            "the one with the table."
        )


def _part_names(names: list[str]) -> list[str]:
    """The parts in order; none, if there is anything else but markers such as _SUCCESS."""
    names = [name for name in names if not re.search(r"(^|/)[._][^/=]*(/|$)", name)]
    tables = {re.sub(r"[^/]+=[^/]*/|[^/]+$", "", name) for name in names}
    if len(tables) > 1 or not all(_PART.fullmatch(PurePosixPath(name).name) for name in names):
        return []
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))


def _joined_cells(
    whole: Upload, packed: Iterable[Upload], encoding: str | None, delimiter: str | None
) -> Table:
    parts, size = [], 0
    for part in map(decompress, packed):
        whole.require_size(size := size + len(part.content))
        parts += [part] if part.content else []
    if any(part.content.startswith(binary.PARQUET_SIGNATURE) for part in parts):
        return binary.parquet_cells(whole, parts)
    if any("=" in part.name.removeprefix(whole.name) for part in parts):
        raise InputError(
            f"{whole.name} keeps a column in the names of its folders. Write it as Parquet, or "
            "without partitions."
        )
    texts = [part.content + (b"" if part.content[-1:] == b"\n" else b"\n") for part in parts]
    firsts = accumulate((text.count(b"\n") for text in texts), initial=1)
    starts = list(zip(firsts, (part.name for part in parts), strict=False))
    return text_cells(replace(whole, content=b"".join(texts), parts=starts), encoding, delimiter)


def movielens_tables(source: Source | None) -> dict[str, Source]:
    """Any of `ratings`, `users` and `items`; nothing, if `source` is something else."""
    names, read = _listing(source)
    tables = {}
    for kind, wanted in _FILES.items():
        atomic = [name for name in names if name.endswith(_RECBOLE[kind])]
        found = [name for name in wanted if name in names] or atomic * (len(atomic) == 1)
        for name in found[:1]:
            tables[kind] = _table(name, read(names[name]))
    return tables


def _listing(source: Source | None) -> tuple[dict[str, str], Callable[[str], str | Upload]]:
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
            return {file.name: str(file) for file in path.iterdir()}, str
        if path.name in _LAYOUTS:
            return {path.name: str(path)}, str
        if os.path.isfile(path) and zipfile.is_zipfile(path):  # noqa: PTH113
            source = read_file(path)
    if isinstance(source, Upload) and source.name in _LAYOUTS:
        return {source.name: source.name}, lambda _: source
    if isinstance(source, Upload) and source.content.startswith(Archive.SIGNATURE):
        archive = Archive(source)
        return {PurePosixPath(name).name: name for name in archive.names}, archive.read
    return {}, str


def _table(name: str, source: str | Upload) -> Source:
    if name not in _LAYOUTS:
        return source
    file = source if isinstance(source, Upload) else read_file(source)
    file.require_size(len(file.content))
    delimiter, headers = _LAYOUTS[name]
    first = file.content[:200].partition(b"\n")[0]
    if not (first[:1].isdigit() and delimiter.encode() in first):
        return file
    cells = text_cells(file, _encoding(file.content), delimiter)
    if name == "u.item" and len(cells.preview[0]) == 24:
        flags = enumerate(_GENRES_100K.split(), start=5)
        genres = (pl.when(pl.col(str(n)) == "1").then(pl.lit(genre)) for n, genre in flags)
        tags = pl.concat_str(genres, separator="|", ignore_nulls=True)
        frame = cells.frame.select("0", "1", "2", tags.alias("3"))
        cells = replace(cells, frame=frame, preview=frame_cells(name, frame).preview, parse=None)
    return replace(cells, headers=headers.split())


def _encoding(content: bytes) -> str | None:
    """MovieLens 100K and 1M are in Latin-1, and later sets in UTF-8, which needs no name."""
    try:
        if not content.isascii():
            content.decode()
    except UnicodeDecodeError:
        return "latin-1"
    return None
