"""A folder or zip that holds ratings, users and items together, as in MovieLens and RecBole."""

import os
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath

import polars as pl

from equirec.reading.formats.cells import frame_cells
from equirec.reading.formats.files import Archive, Upload, read_file
from equirec.reading.formats.sources import Source, text_cells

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
