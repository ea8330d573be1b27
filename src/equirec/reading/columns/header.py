"""Which sheet holds a table, where the table starts, and whether its first row is a header.

A row is data if its cells are like those below it, whatever words it holds.
"""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile

import polars as pl

from equirec.data.attributes import fold
from equirec.errors import InputError, Option
from equirec.reading.columns.fit import numbers_in
from equirec.reading.columns.kinds import IDS, Kind
from equirec.reading.columns.matrix import are_labels, is_matrix
from equirec.reading.formats.objects import flat_headers
from equirec.reading.formats.sources import Source, read_cells
from equirec.reading.names import is_bare_id, is_known, is_row_number, names_role
from equirec.reading.state import Reading
from equirec.reading.table import Table, advice, is_number, shown

_MOST_TITLE_ROWS = 30
_LEAST_ROWS = 20
_MOST_NAMES = 100
"""A wider header is told by the shapes of its cells."""

Rows = list[list[str]]


def open_table(source: Source, kind: Kind, reading: Reading) -> Table:
    """Of the sheets whose columns suit `kind` best: the one that an option names, else the one
    that is named after `kind`, else the only one whose ids match the tables read so far.
    """
    sheets: dict[str, Table] = {}
    label = f"the {kind.name} table"
    for cells in read_cells(source, label, reading.encoding, reading.delimiter):
        if not cells.is_hidden or cells.sheet in reading.given("sheet"):
            sheets[cells.sheet or ""] = find_table(cells, kind, reading)
    file = str(getattr(source, "name", source)) if "" not in sheets else label
    if not sheets:
        raise InputError(f"{file} is empty: no sheet holds anything.")
    table = sheets[""] if "" in sheets else sheets[_choose(file, sheets, kind, reading)]
    reading.notes += table.notes
    return table


def _choose(file: str, sheets: dict[str, Table], kind: Kind, reading: Reading) -> str:
    fits = {name: _fit(table, kind, reading) for name, table in sheets.items()}
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    for name in reading.given("sheet"):
        if name not in sheets:
            problem = f"{file} has no sheet {name!r}. It has: {', '.join(sheets)}."
            reading.meet("sheet", name, InputError(problem))
        elif name not in best:
            lacks = f"lacks a column for one of {', '.join(kind.required)}, and was not read."
            reading.meet("sheet", name, sheets[name].doubt(f"{lacks} Name its columns."))
    # A sheet that an earlier table took is another table's only if there is no other.
    taken = {table.label for table in reading.tables}
    best = [name for name in best if sheets[name].label not in taken] or best
    for name in (name for name in reading.given("sheet") if name in best):
        reading.meet("sheet", name)
        return name
    best = [name for name in best if fold(name) == kind.name] or best
    if len(best) > 1 and kind.is_members:
        known = set(reading.known_ids(kind.required[0]))
        best = [
            name for name in best if not all(map(known.isdisjoint, sheets[name].preview))
        ] or best
    if len(best) > 1:
        options = ((name, Option("sheet", reading.adding("sheet", name))) for name in best[:8])
        raise InputError(
            f"{file} has {len(best)} sheets that could hold the {kind.name}. To use several, put "
            "their rows on one sheet.",
            *advice(*((f"it is {shown(name)}", option) for name, option in options)),
        )
    return best[0]


def _fit(table: Table, kind: Kind, reading: Reading) -> float:
    """The share of the required columns that the header names."""
    if kind.may_be_matrix and is_matrix(table, reading):
        return 1
    named = [
        table.names(role, alone=kind.is_members)
        or any(reading.is_given(role, header) for header in table.headers)
        for role in kind.required
    ]
    if kind.is_members and table.names("rating", 0):
        return sum(named) / 2
    # A sheet of remarks has too few columns.
    return sum(named) / len(named) or -(len(table.filled()) < max(2, len(named)))


def find_table(cells: Table, kind: Kind, reading: Reading) -> Table:
    """Skip any title, and take the header off the rows."""
    rows, notes, start = cells.preview, cells.notes, 0
    if cells.headers:
        headers, has_header, below = [header.strip() for header in cells.headers], True, 0
    elif not any(map(any, rows)):
        raise InputError(f"{cells.label} is empty. It needs a row for each entry, below a header.")
    elif stacked := _two_level_header(rows):
        headers, has_header, below = stacked, True, 3
    elif len(rows) > 2 and "".join(rows[2][:1]).startswith('{"ImportId"'):
        headers, has_header, below = rows[0], True, 3  # Qualtrics adds the questions, and ids.
    elif cells.is_file and reading.layout != "matrix" and _has_column_numbers(rows):
        headers, has_header, below = [""] * len(rows[0]), False, 1
        notes += (f"{cells.label}: its first row only numbers the columns, and was skipped.",)
    else:
        named = {fold(name) for role in kind.roles for name in reading.given(role)}
        named = {name for name in named if not name.isdecimal() and name != "none"}
        start = _first_row(rows, named)
        has_header = _is_header(_from(rows, start), named, cells, kind, reading)
        width = len(rows[start])
        if not has_header:
            start = _first_entry(rows, start, reading.known_ids(kind.required[0]))
        headers = rows[start] if has_header else [""] * width
        below = start + has_header
        cells = cells.without_repeats(start) if has_header else cells
    if titles := sum(map(any, rows[:start])):
        notes += (f"{cells.label}: {titles} line(s) above the table were skipped as a title.",)
    return replace(cells.below(below), headers=headers, has_header=has_header, notes=notes)


def _two_level_header(rows: Rows) -> list[str] | None:
    """pandas writes such columns on two rows, and the names of the index on a third."""
    if len(rows) < 4 or not len(rows[0]) == len(rows[1]) == len(rows[2]):
        return None
    upper, lower, third = rows[:3]
    index = list(takewhile(bool, third))
    start = len(index)
    has_blanks = not any(third[start:] + upper[:start])
    if not (index and has_blanks and all(upper[start:][:1] + lower[start:])):
        return None
    is_named = start < len(upper) and any(map(is_known, [*index, upper[start]]))
    if not is_named or _is_like_column(rows[2:], 0):
        return None
    return [*index, *flat_headers(upper[start:], lower[start:], start)]


def _has_column_numbers(rows: Rows) -> bool:
    """pandas heads an array's columns 0, 1, 2. As data, more rows of user 0 would follow it."""
    if len(rows) < _LEAST_ROWS or rows[0] != list(map(str, range(max(2, len(rows[0]))))):
        return False
    first, second = rows[:2]
    is_alike = list(map(_shape, first)) == list(map(_shape, second))
    return not (is_alike and second[0] == "0" and float(second[1]) > 1)


def _from(rows: Rows, start: int) -> Rows:
    """A row and those below it, but for its copies: joined files repeat their header."""
    return [rows[start], *(row for row in rows[start + 1 :] if row != rows[start])]


def _first_row(rows: Rows, named: set[str]) -> int:
    """The first row that is about as full as most, unless a lower one is plainly the header."""
    filled = [sum(map(bool, row)) + _has_empty_corner(row) for row in rows]
    usual = Counter(filter(None, filled[::-1])).most_common(1)[0][0]
    least = min(usual, max(2, usual // 2 + 1))
    first_full = next(row for row, count in enumerate(filled) if count >= least)
    for number, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        if filled[number] >= min(least, 2) and _names_ids(_from(rows, number), named):
            # A sentence such as "Users, as of May" is no header, if there is one below it.
            below = [n for n in range(number + 1, len(rows)) if filled[n]][:1]
            if not (below and filled[below[0]] > filled[number] and _has_sure_id(rows[below[0]])):
                return number
        if number > first_full and filled[number] >= usual and any(map(is_number, row)):
            break
    # A title in two cells lies above a fuller row of words, which is unlike the rows below it.
    for number in [n for n in range(first_full + 1, len(rows) - 1) if filled[n]][:1]:
        is_fuller = filled[first_full] < usual <= filled[number] and is_known(rows[number][0])
        if is_fuller and not _is_like_column(_from(rows, number), 0):
            return number
    return first_full


def _first_entry(rows: Rows, start: int, known: pl.Series) -> int:
    """Above a table with no header, a row that starts with an id is no title, however empty."""
    shapes = {_shape(row[0]) for row in rows[start:] if row and re.search(r"\d", row[0])}
    above = ((number, row[0]) for number, row in enumerate(rows[:start]) if row and row[0])
    return next((number for number, id_ in above if _shape(id_) in shapes or id_ in known), start)


def _names_ids(rows: Rows, named: set[str]) -> bool:
    """Whether the first row has a sure name for a column of ids, which no row below repeats."""
    first, *below = rows
    words = [
        "" if _may_name(cell, named) and any(row[n : n + 1] == [cell] for row in below) else cell
        for n, cell in enumerate(first[:_MOST_NAMES])
    ]
    if not any(map(is_known, words)) and not named:
        return False
    if all(any(names_role(word, role, tier=0) for word in words) for role in IDS):
        return True
    if _is_like_column(rows, 0) and not is_number(first[0]):
        return False
    # Further in, a bare `user` could be somebody's role.
    leading = [word for word in words if word and not is_row_number(word)][:1]
    leading = leading if words[:1] == first[:1] else []
    return (
        not named.isdisjoint(map(fold, words))
        or _has_sure_id([*leading, *(word for word in words if fold(word) not in IDS)])
        or all(any(len(w) > 1 and names_role(w, role) for w in words) for role in IDS)
    )


def _may_name(cell: str, named: set[str]) -> bool:
    return is_known(cell) or (bool(named) and fold(cell) in named)


def _has_sure_id(row: list[str]) -> bool:
    """`user`, `movieId` and `id` are sure. `student` and `Book` could be values."""
    return any(names_role(cell, *IDS, tier=1) for cell in row) or any(map(is_bare_id, row[:1]))


def _is_header(rows: Rows, named: set[str], cells: Table, kind: Kind, reading: Reading) -> bool:
    first, *below = rows
    if _names_ids(rows, named):
        return True
    if reading.layout == "matrix" and kind.may_be_matrix:
        body = numbers_in([cell for row in below for cell in row[1:]])
        is_corner = not is_number(first[0]) and (not first[0] or not _is_like_column(rows, 0))
        labels = first[1:] if is_corner else first
        return are_labels(labels[: len("".join(c[:1] or " " for c in labels).rstrip())], body)
    if first[0] and is_known(first[0]) and not _is_like_column(rows, 0):
        return True
    if cells.is_listed and len(first) <= 2:
        return False
    if not below:
        return not re.search(r"\d", "".join(first))
    if _has_empty_corner(first) and any(row and row[0] for row in below):
        return True
    if any(map(is_number, first)):
        return False
    known = [n for n, cell in enumerate(first) if is_known(cell)]
    telling = [0, *known] if len(known) > 1 else range(len(first))
    is_alike = any(_is_like_column(rows, column) for column in telling)
    return not is_alike and first[0] not in reading.known_ids(kind.required[0])


def _has_empty_corner(row: list[str]) -> bool:
    """As in the header that pandas and R write above an index, or that of a users × items sheet."""
    return len(row) > 1 and not row[0] and all(row[1:])


def _is_like_column(rows: Rows, column: int) -> bool:
    """Whether a value below has the shape of the first row's, as `u17` has that of `u1`."""
    shapes = (_shape(row[column]) if column < len(row) else "" for row in rows)
    return bool(first := next(shapes)) and first in shapes


@lru_cache(maxsize=4096)
def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", re.sub(r"^\S+@", "@", cell))
