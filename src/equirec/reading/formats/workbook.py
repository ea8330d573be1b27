"""Sheets of a workbook."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace

import fastexcel

from equirec.errors import InputError
from equirec.reading.formats.cells import Cells, first_line, frame_cells
from equirec.reading.formats.files import FILE_LIMITS, Archive, Upload

XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_ERROR_TYPE = re.compile(rb"""(<(?:\w+:)?c\s[^<>]{0,200}?\bt=["'])e(?=["'])""")


def is_workbook(archive: Archive) -> bool:
    return not {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}.isdisjoint(archive.names)


def sheet_cells(file: Upload, sheet: str | None, preferred: str) -> Iterator[Cells]:
    """The sheet named `sheet`, or else the visible ones, from any that is named `preferred`."""
    _require_bounded(file)
    content, has_errors = _errors_as_text(file)
    try:
        book = fastexcel.read_excel(content)
        names = sorted(book.sheet_names, key=lambda name: name.strip().lower() != preferred)
        if sheet is not None and sheet not in names:
            raise InputError(f"{file.name} has no sheet {sheet!r}. It has: {', '.join(names)}.")
        for name in names if sheet is None else [sheet]:
            loaded = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if loaded.height and (sheet or loaded.visible == "visible"):
                label = f"{file.name}, sheet {name!r}" if len(names) > 1 else file.name
                frame = loaded.to_polars().lazy()
                cells = frame_cells(label, frame, lambda row: f"row {row + 1}", named=False)
                yield replace(cells, has_errors=has_errors)
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"{file.name} cannot be read as a workbook ({first_line(error)}). Save it again as "
            "xlsx, with no password."
        ) from None


def _errors_as_text(file: Upload) -> tuple[bytes, bool]:
    """The library reads an error such as #N/A as an empty cell, which would drop its row."""
    if not file.content.startswith(Archive.SIGNATURE):
        return file.content, False
    archive = Archive(file)
    parts = {name: archive.read(name).content for name in archive.parts}
    if not any(b't="e"' in part or b"t='e'" in part for part in parts.values()):
        return file.content, False
    with zipfile.ZipFile(retyped := io.BytesIO(), "w") as copy:
        for name, part in parts.items():
            copy.writestr(name, _ERROR_TYPE.sub(rb"\1str", part))
    return retyped.getvalue(), True


def _require_bounded(file: Upload) -> None:
    """A sheet is held as a rectangle, so one stray cell far away could exhaust the memory."""
    archive = Archive(file) if file.content.startswith(Archive.SIGNATURE) else None
    if archive is None or "xl/workbook.xml" not in archive.names:
        if file.limits != FILE_LIMITS:
            raise InputError(f"{file.name}: to upload a workbook, save it as xlsx.")
        return
    text_sizes: list[int] = []
    for name in sorted(archive.parts, key=lambda name: "sharedstrings" not in name.lower()):
        xml = archive.read(name).content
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
