"""Sheets of a workbook."""

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import numpy as np
import polars as pl

from equirec.arrays import Ints
from equirec.data.writing import unguarded
from equirec.errors import InputError
from equirec.reading.formats.files import FILE_LIMITS, Archive, Upload, damage
from equirec.reading.table import Table, frame_cells

if TYPE_CHECKING:
    from fastexcel import ExcelSheet

XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_MERGED_DOWN = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})([1-9]\d{0,6}):\1(\d{1,7})["']""")
_ERROR_TYPE = re.compile(rb"""(<(?:\w+:)?c\s[^<>]{0,200}?\bt=["'])e(?=["'])""")


def is_workbook(members: Sequence[str]) -> bool:
    return not {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}.isdisjoint(members)


def sheet_cells(file: Upload) -> Iterator[Table]:
    """Each sheet that holds anything, hidden or not."""
    import fastexcel

    archive = Archive(file) if file.content.startswith(Archive.SIGNATURE) else None
    is_xlsx = archive and "xl/workbook.xml" in archive.names
    parts = (
        {name: archive.read(name).content for name in archive.parts} if archive and is_xlsx else {}
    )
    _require_bounded(file, parts)
    retyped = _errors_as_text(parts)
    with damage(file, "read as a workbook", fastexcel.FastExcelError, ElementTree.ParseError):
        book = fastexcel.read_excel(retyped or file.content)
        merges = _merged_down(parts)
        for name in book.sheet_names:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if sheet.height:
                label = f"{file.name}, sheet {name!r}" if len(book.sheet_names) > 1 else file.name
                cells = frame_cells(label, _texts(sheet, merges.get(name, [])), named=False)
                is_hidden = sheet.visible != "visible"
                yield replace(cells, has_errors=bool(retyped), sheet=name, is_hidden=is_hidden)


def _merged_down(parts: dict[str, bytes]) -> dict[str, list[tuple[bytes, bytes, bytes]]]:
    """For each sheet, the column, first row and last row of the cells that span several rows."""
    spans = {posixpath.basename(name): _MERGED_DOWN.findall(xml) for name, xml in parts.items()}
    if not any(spans.values()):
        return {}
    links = ElementTree.fromstring(parts.get("xl/_rels/workbook.xml.rels", b""))
    files = {link.get("Id"): posixpath.basename(link.get("Target", "")) for link in links}
    return {
        sheet.get("name", ""): spans.get(files.get(link, ""), [])
        for sheet in ElementTree.fromstring(parts["xl/workbook.xml"]).iterfind(".//{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id")
    }


def _texts(sheet: "ExcelSheet", spans: list[tuple[bytes, bytes, bytes]]) -> pl.DataFrame:
    """A merged cell counts for each row that has cells of its own, as in pandas' MultiIndex."""
    frame = sheet.to_polars()
    cells = pl.concat(frame.get_columns())
    if cells.str.starts_with("'").any():
        frame = frame.select(unguarded(pl.all()))
    if not spans:
        return frame
    names = {column.absolute_index + 1: column.name for column in sheet.available_columns()}
    tops: dict[str, Ints] = defaultdict(np.arange(len(frame)).copy)
    for letters, first, last in spans:
        if name := names.get(_column(letters)):
            tops[name][int(first) : int(last)] = int(first) - 1
    is_empty = cells.is_null().to_numpy().reshape(frame.width, -1).all(axis=0)
    for rows in tops.values():
        rows[is_empty] = np.flatnonzero(is_empty)
    return frame.with_columns(frame[name].gather(rows) for name, rows in tops.items())


def _errors_as_text(parts: dict[str, bytes]) -> bytes | None:
    """The library reads an error such as #N/A as an empty cell, which would drop its row."""
    if not any(b't="e"' in part or b"t='e'" in part for part in parts.values()):
        return None
    with zipfile.ZipFile(retyped := io.BytesIO(), "w") as copy:
        for name, part in parts.items():
            copy.writestr(name, _ERROR_TYPE.sub(rb"\1str", part))
    return retyped.getvalue()


def _require_bounded(file: Upload, parts: dict[str, bytes]) -> None:
    """A sheet is held as a rectangle, so one stray cell far away could exhaust the memory."""
    if not parts and file.limits != FILE_LIMITS:
        raise InputError(f"{file.name}: to upload a workbook, save it as xlsx.")
    text_sizes: list[int] = []
    for name, xml in sorted(parts.items(), key=lambda part: "sharedstrings" not in part[0].lower()):
        if "sharedstrings" in name.lower():
            text_sizes = [len(text) for text in xml.split(b"si>")[1::2]]
        elif b"sheetData" in xml:
            file.require_shape(*_extent(xml), file.limits.sheet_cells)
            # A text is stored once, but loaded once for each cell that holds it.
            uses = map(int, re.findall(rb"""t=["']s["'][^<>]*>\s*<[\w:]+>(\d{1,9})""", xml))
            file.require_size(sum(text_sizes[text] for text in uses if text < len(text_sizes)))


def _extent(sheet: bytes) -> tuple[int, int]:
    """At least the rows and columns that a sheet's values span."""
    # Cells that hold only formatting close themselves, and are never loaded.
    cells = re.findall(rb"""\sr=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>]*(?<!/)>""", sheet)
    rows = max(map(int, {row for _, row in cells}), default=0)
    columns = max(map(_column, {letters.upper() for letters, _ in cells}), default=0)
    if sheet.count(b"</c>") + sheet.count(b":c>") > len(cells):
        # A cell without a reference follows the one before it.
        lines = sheet.split(b"row>")
        rows += max([len(lines), *map(int, re.findall(rb"""\sr=["'](\d{1,12})""", sheet))])
        columns += max(line.count(b"c>") for line in lines)
    return rows, columns


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
