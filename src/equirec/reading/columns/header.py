"""Where, among cells, a table starts, and whether its first row is a header."""

import re
from collections import Counter

from equirec.errors import InputError
from equirec.reading.columns.names import is_known
from equirec.reading.formats.cells import Cells
from equirec.reading.state import Reading
from equirec.reading.table import Table, is_number

_MOST_TITLE_ROWS = 30


def find_table(cells: Cells, reading: Reading) -> Table:
    """Skip any title, and take the header off the rows."""
    rows = cells.preview
    if cells.headers:
        headers = [header.strip() for header in cells.headers]
        return Table(cells.label, headers, True, cells.frame, rows, cells.place, parse=cells.parse)
    if not any(map(any, rows)):
        raise InputError(f"{cells.label} is empty. It needs a row for each entry, below a header.")
    named = {str(name).lower() for name in (reading.columns or {}).values()}
    start = _first_row(rows, named)
    has_header = (
        reading.layout == "matrix"
        or bool(_roles_named(rows[start], named))
        or (_looks_like_header(rows[start:]) and not (cells.is_listed and len(rows[start]) <= 2))
    )
    notes = cells.notes
    if titles := sum(map(any, rows[:start])):
        notes += (f"{cells.label}: {titles} line(s) above the table were skipped as a title.",)
    headers = rows[start] if has_header else [""] * len(rows[start])
    cells = cells.without_repeats(start) if has_header else cells
    below, parse = start + has_header, cells.parse
    return Table(
        cells.label,
        headers,
        has_header,
        cells.frame.slice(below),
        rows[below:],
        lambda row: cells.place(below + row),
        cells.is_text,
        notes,
        parse and (lambda types: parse(types).slice(below)),
        cells.has_errors,
        lambda: cells.require_width(below, len(headers) - (has_header and not headers[-1])),
    )


def _roles_named(row: list[str], named: set[str]) -> int:
    count = sum(is_known(cell) or (cell.lower() in named and not cell.isdecimal()) for cell in row)
    # In `u1,F,student`, the known word is somebody's value.
    return 0 if count == 1 and re.search(r"\d", row[0]) else count


def _first_row(rows: list[list[str]], named: set[str]) -> int:
    """The row that names the most roles or else the first that is about as full as most."""
    filled = [sum(map(bool, row)) + _has_empty_corner(row) for row in rows]
    usual = Counter(filter(None, filled[::-1])).most_common(1)[0][0]
    least = min(usual, max(2, usual // 2 + 1))
    first_full = next(row for row, count in enumerate(filled) if count >= least)
    best, most = first_full, 0
    for number, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        is_data = filled[number] >= usual and any(map(is_number, row))
        count = _roles_named(row, named) if filled[number] >= min(least, 2) else 0
        # One known word does not outweigh a header of unknown ones above it.
        if count > most and (count > 1 or filled[number] > filled[best] or number == best):
            best, most = number, count
        if is_data and number > first_full:
            break
    return best


def _has_empty_corner(row: list[str]) -> bool:
    """As in the header that pandas and R write above an index, or that of a users × items sheet."""
    return len(row) > 1 and not row[0] and all(row[1:])


def _looks_like_header(rows: list[list[str]]) -> bool:
    """For headers that are not known: none is shaped like a value of its column."""
    first, *below = rows
    if not below:
        return not re.search(r"\d", "".join(first))
    if _has_empty_corner(first) and any(row and row[0] for row in below):
        return True
    for column, cell in enumerate(first):
        values = {row[column] for row in below if column < len(row)}
        shapes = {re.sub(r"\d+", "0", value) for value in values}
        if cell and (is_number(cell) or re.sub(r"\d+", "0", cell) in shapes):
            return False
    return True
