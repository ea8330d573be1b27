"""A users × items sheet, as a table with one rating a row."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice, takewhile
from statistics import median

import numpy as np
import polars as pl

from equirec.data.attributes import fold
from equirec.data.ids import as_text
from equirec.errors import InputError, Option
from equirec.reading import names
from equirec.reading.columns.fit import NO_VALUE, are_distinct, are_ratings, are_running, numbers_in
from equirec.reading.names import is_bare_id, is_known, names_role
from equirec.reading.state import Reading
from equirec.reading.table import Table, is_number, shown

UNORIENTED = "It does not say which keys are the users: give a row for each user, item and rating."
_LEAST_ITEMS = 3


def is_matrix(table: Table, reading: Reading) -> bool:
    """Ids down one column, each once, and numbers under headers that name no role."""
    if table.is_sparse:
        return False
    if reading.layout or not table.has_header or reading.given("item") or reading.given("rating"):
        return reading.layout == "matrix"
    first, *others = _span(table)
    header = table.headers[first]
    is_corner = not header or is_bare_id(header) or names_role(header, "user", "item")
    is_long = any(names_role(table.headers[n], "item", "rating", tier=0) for n in others)
    has_users = any(names_role(table.headers[n], "user", tier=0) for n in others)
    if is_long or not (is_corner or has_users or _is_form(table)):
        return False
    ids, items, _ = _parts(table, reading)
    headers = [table.headers[column] for column in items]
    cells = list(islice((cell for column in items for cell in table.sample(column)), 2_000))
    return (
        len(headers) >= (2 if all(map(is_number, headers)) else _LEAST_ITEMS)
        # Among many titles, one may be called "Time" or "Stars".
        and sum(is_known(table.headers[n]) and bool(table.sample(n)) for n in items) * 10
        <= len(headers)
        and not any(names_role(header, "user", tier=0) for header in headers)
        and (ids is None or are_distinct(table.sample(ids)))
        and are_ratings(cells)
    )


def are_labels(cells: list[str], ratings: list[float]) -> bool:
    """Whether a matrix's first row or column holds ids, and not ratings like the others."""
    numbers = numbers_in(cells)
    if any(cell and not is_number(cell) and fold(cell) not in NO_VALUE for cell in cells):
        return True
    stand_out = are_running(cells) or max(numbers, default=0) > max(ratings, default=0)
    return len(numbers) == len(cells) and are_distinct(cells) and stand_out


def unpivot(table: Table, reading: Reading, value: str) -> Table:
    """Rows are users, unless the corner says that they are items. Cells have the role `value`."""
    corner, others, left_out = _parts(table, reading)
    if table.is_keyed and not corner:
        raise table.doubt(f"is a dict of dicts. {UNORIENTED}")
    if not others:
        raise InputError(f"{table.label} is not a users × items sheet: no column holds numbers.")
    header = "" if corner is None else table.headers[corner]
    is_of_items = names_role(header, "item") and not names_role(header, "user")
    down, across = ("item", "user") if is_of_items else ("user", "item")
    beside = any(table.headers[_span(table)[-1] + 1 :])
    id_column = pl.int_range(pl.len()) if corner is None else pl.col(str(corner))
    wide = table.collect(id_column.alias("id"), pl.col(map(str, others)))
    ids = as_text(wide["id"])
    # Only the last rows and columns can be sums or means: further in, "Mean" is a song.
    rows = list(ids.is_not_null().arg_true())
    sums = _pop_summaries(rows, ids.__getitem__) + _pop_summaries(others, table.headers.__getitem__)
    if sums:
        note = f"{table.label}: left out as summaries: {', '.join(sums)}."
        reading.count("totals", len(sums), note)
        wide = wide.head(max(rows, default=0) + 1)
    left_out += _questions(table, others, reading)
    others = [column for column in others if column not in left_out]
    if value == "rating":
        left_out += _off_scale(table, others, reading)
        others = [column for column in others if column not in left_out]
    if left_out:
        titles = ", ".join(shown(table.title(column)) for column in sorted(left_out))
        note = f"{table.label}: left out, since they are no {across}s: {titles}."
        reading.count("other_columns", len(left_out), note)
    columns = (wide.get_column(str(column)) for column in others)
    texts = pl.concat([c if c.dtype == pl.String else as_text(c) for c in columns])
    filled = texts.is_not_null().to_numpy().reshape(len(others), len(wide))
    cell_rows, cell_columns = np.nonzero(filled.T)
    labels = [table.headers[n] for n in others] if table.has_header else range(len(others))
    long = [
        wide["id"].gather(cell_rows),
        pl.Series(labels).gather(cell_columns),
        texts.gather(cell_columns * len(wide) + cell_rows),
    ]
    numbered = [f"{down}s"] * (corner is None) + [f"{across}s"] * (not table.has_header)
    reading.notes.append(
        f"{table.label} was read as a sheet with a row for each {down} and {len(others):,} "
        f"{across} columns{', up to its first column without a header' if beside else ''}."
        + f" Its {' and '.join(numbered)} have no ids, and were numbered from 0."
        * bool(numbered)
    )

    def place(cell: int) -> str:
        column = others[cell_columns[cell]]
        title = shown(table.headers[column]) if table.has_header else column + 1
        return f"{table.place(int(cell_rows[cell]))}, column {title}"

    return replace(table.reshaped([down, across, value], long, place), is_numbered=corner is None)


def _parts(table: Table, reading: Reading) -> tuple[int | None, list[int], list[int]]:
    """The column of ids if there is one, the items' columns, and those that are neither."""
    span = _span(table)
    first, header = span[0], table.headers[span[0]]
    given = [n for n in span if reading.is_given("user", table.headers[n])]
    sure = [n for n in span if names_role(table.headers[n], "user", tier=0)]
    ids: int | None = first
    if given:
        ids = given[0]
        for name in reading.given("user"):
            if fold(name) == fold(table.headers[ids]):
                reading.meet("user", name)
    elif sure and not names_role(header, "item"):
        ids = sure[0]
    elif _is_form(table):
        asked = [(_asks_who(table.headers[n]), n) for n in span[1:] if not _has_ratings(table, n)]
        ids = min(((who, n) for who, n in asked if who is not None), default=(0, None))[1]
    elif not table.has_header or (header and not is_known(header)):
        ratings = numbers_in([cell for row in table.preview for cell in row[first + 1 :]])
        is_first_ids = are_labels([row[first] for row in table.preview if any(row)], ratings)
        ids = first if is_first_ids and not is_number(header) else None
    codes = {*NO_VALUE, *reading.missing_codes("rating")}
    others = [n for n in span if n != ids]
    left_out = {n for n in others if _is_attribute(table, n, codes)}
    if _is_form(table):
        left_out |= {n for n in others if n == first or names.is_of_a_form(table.headers[n])}
    elif ids != first and table.has_header and (not header or is_bare_id(header)):
        left_out.add(first)
    return ids, [n for n in others if n not in left_out], sorted(left_out)


def _is_form(table: Table) -> bool:
    """A form's answers start with the time at which they were sent."""
    header = table.headers[0]
    return (names_role(header, "timestamp") or names.is_of_a_form(header)) and not _has_ratings(
        table, 0
    )


def _asks_who(header: str) -> int | None:
    return -1 if names_role(header, "user") or is_bare_id(header) else names.contact_rank(header)


def _has_ratings(table: Table, column: int) -> bool:
    return are_ratings(table.sample(column)) and not names_role(table.headers[column], "user")


def _is_attribute(table: Table, column: int, codes: set[str]) -> bool:
    """By its name, or by holding words alone."""
    header = table.headers[column]
    if names.is_personal(header) or names.is_row_number(header):
        return True
    if any(map(is_number, table.sample(column))):
        return False
    return sum(fold(word) not in codes for word in table.sample(column)) >= 2 - is_known(header)


def _questions(table: Table, columns: list[int], reading: Reading) -> list[int]:
    """A survey's questions about the person, which stand before the items or after them.

    Where the items are questions too, as in "How do you like X?", they share their first words.
    """

    def signs(column: int) -> int:
        return names.question_signs(table.headers[column])

    ends = (takewhile(lambda n: signs(n) > 1, side) for side in (columns, columns[::-1]))
    asked = {column: names.opening(table.headers[column]) for end in ends for column in end}
    uses = Counter(asked.values())
    apart = sorted(column for column, words in asked.items() if uses[words] < _LEAST_ITEMS)
    if len(apart) == len(columns):
        return []
    sure = [column for column in apart if signs(column) == 3]
    if titles := ", ".join(shown(table.title(n)) for n in apart if n not in sure):
        if reading.layout != "matrix":
            raise table.doubt(
                f"has {titles} beside the items, which may be a question about the person. If so, "
                "move that column to the table of users.",
                ("it is an item", Option("layout", "matrix")),
            )
        reading.notes.append(f"{table.label}: taken as items, though they may be none: {titles}.")
    return sure


def _off_scale(table: Table, columns: list[int], reading: Reading) -> list[int]:
    """Columns whose numbers are far above the others'. They need a declared scale to tell."""
    codes = set(numbers_in(reading.missing_codes("rating")))
    spelt = {text: numbers_in([text]) for text in set().union(*table.preview)}

    def numbers_of(texts: Iterable[str]) -> list[float]:
        return [number for text in texts for number in spelt.get(text, ()) if number not in codes]

    tops = {n: max(found) for n in columns if (found := numbers_of(set(table.sample(n))))}
    if len(tops) < 3:
        return []
    top = sorted(tops.values())[(len(tops) - 1) * 3 // 4]
    values = {n: numbers_of(table.sample(n)) for n in tops if tops[n] > 2 * top > 0}
    far = [n for n, found in values.items() if len(found) > 2 and median(found) > 2 * top]
    if scale := reading.declared_scale:
        return [column for column in far if median(values[column]) > scale.high]
    if far:
        numbers = table.collect(pl.col(map(str, columns)))
        low, high = _extent(numbers.drop(map(str, far)), codes)
        titles = ", ".join(shown(table.title(column)) for column in far)
        lowest, highest = _extent(numbers, codes)
        raise table.doubt(
            f"has ratings from {low:g} to {high:g}, but far larger numbers under {titles}.",
            ("those are no ratings", Option("scale", f"{low:g}:{high:g}")),
            ("they are ratings too", Option("scale", f"{lowest:g}:{highest:g}")),
        )
    return []


def _extent(columns: pl.DataFrame, codes: set[float]) -> tuple[float, float]:
    cells = pl.concat(as_text(column).alias("") for column in columns).drop_nulls().unique()
    numbers = set(numbers_in(cells.to_list())) - codes
    return min(numbers), max(numbers)


def _pop_summaries(positions: list[int], label: Callable[[int], str]) -> list[str]:
    labels = []
    while len(positions) > 1 and names.is_summary(label(positions[-1])):
        labels.append(label(positions.pop()))
    return labels


def _span(table: Table) -> list[int]:
    """From the first column in use, to the last before a gap in the header."""
    width = len(table.headers)
    if not table.has_header:
        return list(range(width))
    first = next((n for n in range(width) if table.headers[n] or table.sample(n)), 0)
    return [first, *takewhile(lambda column: table.headers[column], range(first + 1, width))]
