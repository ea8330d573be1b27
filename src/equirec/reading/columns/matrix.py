"""A users × items sheet, as a table with one rating a row."""

from collections.abc import Callable
from itertools import islice, takewhile

import numpy as np
import polars as pl

from equirec.data.ids import as_text
from equirec.errors import InputError
from equirec.reading.columns.names import is_bare_id, is_known, is_summary, rank
from equirec.reading.state import Reading
from equirec.reading.table import Table, could_be_ratings, is_number, shown


def is_matrix(table: Table, reading: Reading) -> bool:
    """Ids down the first column, each once, and numbers under headers that name no role."""
    if reading.layout or not table.has_header or {"item", "rating"} & set(reading.columns or {}):
        return reading.layout == "matrix"
    corner, *others = _columns(table)
    headers = [table.headers[column] for column in others]
    header, ids = table.headers[corner], table.sample(corner)
    cells = list(islice((cell for column in others for cell in table.sample(column)), 5_000))
    # Among many titles, one may be called "Time" or "Stars".
    named = sum(map(is_known, headers)) * 10 > len(headers) or any(
        rank(header, role) == 0 for header in headers for role in ("user", "item", "rating")
    )
    return (
        (not header or is_bare_id(header) or _names(header, "user") or _names(header, "item"))
        and len(headers) >= (2 if all(map(is_number, headers)) else 3)
        and not named
        and len(set(ids)) == len(ids)
        and could_be_ratings(cells)
    )


def unpivot(table: Table, reading: Reading) -> Table:
    """Rows are users, unless the corner says that they are items."""
    corner, *others = _columns(table)
    if not others:
        raise InputError(f"{table.label} is not a users × items sheet: it has only one column.")
    header, beside = table.headers[corner], any(table.headers[others[-1] + 1 :])
    down, across = (
        ("item", "user")
        if _names(header, "item") and not _names(header, "user")
        else ("user", "item")
    )
    wide = table.collect(pl.col(map(str, (corner, *others))))
    ids = as_text(wide[str(corner)])
    # Only the last rows and columns can be sums or means: further in, "Mean" is a song.
    rows = list(ids.is_not_null().arg_true())
    sums = _pop_summaries(rows, ids.__getitem__) + _pop_summaries(others, table.headers.__getitem__)
    if sums:
        reading.notes.append(f"{table.label}: left out as summaries: {', '.join(sums)}.")
        wide = wide.head(max(rows, default=0) + 1)
    columns = (wide[str(column)].alias("") for column in others)
    texts = pl.concat(c if c.dtype == pl.String else as_text(c) for c in columns)
    filled = texts.is_not_null().to_numpy().reshape(len(others), len(wide))
    cell_rows, cell_columns = np.nonzero(filled.T)
    headers = pl.Series([table.headers[column] for column in others])
    long = {
        "0": wide[str(corner)].gather(cell_rows),
        "1": headers.gather(cell_columns),
        "2": texts.gather(cell_columns * len(wide) + cell_rows),
    }
    reading.notes.append(
        f"{table.label} was read as a sheet with a row for each {down} and {len(others):,} "
        f"{across} columns{', up to its first column without a header' if beside else ''}."
    )

    def place(cell: int) -> str:
        header = headers[int(cell_columns[cell])]
        return f"{table.place(int(cell_rows[cell]))}, column {shown(header)}"

    roles, frame = [down, across, "rating"], pl.LazyFrame(long)
    return Table(table.label, roles, True, frame, [], place, has_errors=table.has_errors)


def _pop_summaries(positions: list[int], label: Callable[[int], str]) -> list[str]:
    labels = []
    while len(positions) > 1 and is_summary(label(positions[-1])):
        labels.append(label(positions.pop()))
    return labels


def _columns(table: Table) -> list[int]:
    """From the first column in use, to the last before a gap in the header."""
    width = len(table.headers)
    corner = next((n for n in range(width) if table.headers[n] or table.sample(n)), 0)
    return [corner, *takewhile(lambda column: table.headers[column], range(corner + 1, width))]


def _names(header: str, role: str) -> bool:
    return rank(header, role) is not None
