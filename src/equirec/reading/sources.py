"""Any source in, one table out. A file's content tells its format, whatever its name is."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from equirec.errors import InputError
from equirec.reading.formats import frames, workbook
from equirec.reading.formats.cells import Cells
from equirec.reading.formats.delimited import delimited_cells
from equirec.reading.formats.files import Archive, Upload, decompress, read_file
from equirec.reading.formats.text import as_utf8
from equirec.reading.headers import rank
from equirec.reading.heading import find_table
from equirec.reading.matrix import is_matrix
from equirec.reading.options import Reading
from equirec.reading.table import Table

Source = Any
"""A path, an `Upload`, a pandas or Polars frame, a dict of columns, or a list of rows."""


@dataclass(frozen=True)
class Kind:
    """What a table is for. Without a header, its columns are `required`, then `optional`."""

    name: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()


RATINGS = Kind("ratings", ("user", "item", "rating"), ("timestamp",))
FEEDBACK = replace(RATINGS, name="feedback")
PREDICTIONS = Kind("predictions", ("user", "item", "rating", "prediction"), ("timestamp",))
PAIRS = Kind("pairs", ("user", "item"))
SCORED_PAIRS = Kind("pairs", ("user", "item", "prediction"))
USERS = Kind("users", ("user",))
ITEMS = Kind("items", ("item",), ("name", "tags"))


def open_table(source: Source, kind: Kind, reading: Reading) -> Table:
    """In a workbook, that is the sheet whose header suits `kind` best; the first, if several do."""
    if isinstance(source, Table):
        return source
    best, best_fit = None, -1.0
    for cells in _cells(source, kind, reading):
        table = find_table(cells, reading)
        if (fit := _fit(table, kind, reading)) > best_fit:
            best, best_fit = table, fit
        if fit == 1:
            break
    if best is None:
        raise InputError(f"{getattr(source, 'name', source)} is empty: no sheet holds anything.")
    reading.notes += best.notes
    return best


def _fit(table: Table, kind: Kind, reading: Reading) -> float:
    """The share of the required columns that the header names."""
    if kind in (RATINGS, FEEDBACK) and is_matrix(table, reading):
        return 1
    if kind in (USERS, ITEMS) and any(rank(header, "rating") == 0 for header in table.headers):
        return 0.5
    named = [
        any(rank(h, role, alone=kind in (USERS, ITEMS)) is not None for h in table.headers)
        for role in kind.required
    ]
    return sum(named) / len(named)


def _cells(source: Source, kind: Kind, reading: Reading) -> Iterator[Cells]:
    if isinstance(source, str | os.PathLike):
        source = read_file(source)
    if not isinstance(source, Upload):
        yield frames.object_cells(source, f"the {kind.name} table")
        return
    file = decompress(source)
    archive = Archive(file) if file.content.startswith(Archive.SIGNATURE) else None
    if archive and not workbook.is_workbook(archive):
        file = decompress(_only_member(archive))
    if file.content.startswith((Archive.SIGNATURE, workbook.XLS_SIGNATURE)):
        sheet = reading.sheet if kind in (RATINGS, PREDICTIONS) else None
        yield from workbook.sheet_cells(file, sheet, kind.name)
    elif file.content.startswith(frames.PARQUET_SIGNATURE):
        yield frames.parquet_cells(file)
    else:
        yield text_cells(file, reading.encoding, reading.delimiter)


def text_cells(file: Upload, encoding: str | None, delimiter: str | None) -> Cells:
    content, notes = as_utf8(file, encoding)
    file = replace(file, content=content)
    if re.match(rb'\s*\{\s*"', content):
        return frames.json_lines_cells(file)
    if re.match(rb"\s*\[\s*[\[\]{]", content):
        return frames.json_array_cells(file)
    return delimited_cells(file, delimiter, notes)


def _only_member(archive: Archive) -> Upload:
    if len(archive.names) != 1:
        raise InputError(
            f"{archive.file.name} holds {len(archive.names)} files ({', '.join(archive.names[:5])})"
            ". Unpack it, and name the one with the table."
        )
    return archive.read(archive.names[0])
