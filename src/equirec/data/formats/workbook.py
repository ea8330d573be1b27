"""Sheets of a workbook."""

import re
from collections.abc import Iterator

import fastexcel

from equirec.data.formats.cells import Cells, first_line, frame_cells
from equirec.data.formats.files import FILE_LIMITS, Archive, Upload
from equirec.errors import InputError

XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"


def is_workbook(archive: Archive) -> bool:
    return not {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}.isdisjoint(archive.names)


def sheet_cells(file: Upload, sheet: str | None, preferred: str) -> Iterator[Cells]:
    """The sheet named `sheet`, or else the visible ones, from any that is named `preferred`."""
    _require_bounded(file)
    try:
        book = fastexcel.read_excel(file.content)
        names = sorted(book.sheet_names, key=lambda name: name.strip().lower() != preferred)
        if sheet is not None and sheet not in names:
            raise InputError(f"{file.name} has no sheet {sheet!r}. It has: {', '.join(names)}.")
        for name in names if sheet is None else [sheet]:
            loaded = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if loaded.height and (sheet or loaded.visible == "visible"):
                label = f"{file.name}, sheet {name!r}" if len(names) > 1 else file.name
                frame = loaded.to_polars().lazy()
                yield frame_cells(label, frame, lambda row: f"row {row + 1}", named=False)
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"{file.name} cannot be read as a workbook ({first_line(error)}). Save it again as "
            "xlsx, with no password."
        ) from None


def _require_bounded(file: Upload) -> None:
    """A sheet is held as a rectangle, so one stray cell far away could exhaust the memory."""
    archive = Archive(file) if file.content.startswith(Archive.SIGNATURE) else None
    if archive is None or "xl/workbook.xml" not in archive.names:
        if file.limits != FILE_LIMITS:
            raise InputError(f"{file.name}: to upload a workbook, save it as xlsx.")
        return
    text_sizes: list[int] = []
    for name in sorted(archive.names, key=lambda name: "sharedstrings" not in name.lower()):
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
