"""Any source in, cells out. A file's content tells its format, whatever its name is."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import polars as pl

from equirec.errors import InputError
from equirec.reading.formats import frames, workbook
from equirec.reading.formats.cells import Cells
from equirec.reading.formats.delimited import delimited_cells
from equirec.reading.formats.files import Archive, Upload, decompress, read_file
from equirec.reading.formats.text import as_utf8


class Tabular(Protocol):
    """A pandas, Arrow or NumPy table, or a SciPy matrix: types that need not be installed."""

    @property
    def shape(self) -> tuple[int, ...]: ...


Source = str | os.PathLike[str] | Upload | Cells | pl.LazyFrame | Tabular | Mapping | Sequence
"""A path, an `Upload`, a pandas or Polars frame, a dict of columns, or a list of rows."""


def read_cells(
    source: Source, name: str, sheet: str | None, encoding: str | None, delimiter: str | None
) -> Iterator[Cells]:
    """The table that is for `name`, such as "users". A workbook gives each sheet in turn."""
    if isinstance(source, Cells):
        yield source
        return
    if isinstance(source, str | os.PathLike):
        source = read_file(source)
    if not isinstance(source, Upload):
        yield frames.object_cells(source, f"the {name} table")
        return
    file = decompress(source)
    archive = Archive(file) if file.content.startswith(Archive.SIGNATURE) else None
    if archive and not workbook.is_workbook(archive):
        file = decompress(_only_member(archive))
    if file.content.startswith((Archive.SIGNATURE, workbook.XLS_SIGNATURE)):
        yield from workbook.sheet_cells(file, sheet, name)
    elif file.content.startswith(frames.PARQUET_SIGNATURE):
        yield frames.parquet_cells(file)
    else:
        yield text_cells(file, encoding, delimiter)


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
