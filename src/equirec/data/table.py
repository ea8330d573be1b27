"""A table among cells: where it starts, what its columns are called, and where a fault lies."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from equirec.data.formats.cells import Cells, first_line
from equirec.data.formats.frames import POLARS_FAULTS
from equirec.data.headers import is_known
from equirec.data.reading import Reading
from equirec.errors import InputError

_NUMBER = re.compile(r"[+\-−]?(\d+[.,]?\d*|[.,]\d+)([eE][+\-]?\d+)?")
_MOST_TITLE_ROWS = 30


@dataclass(frozen=True, eq=False)
class Table:
    """The rows below the header, in columns named by position. A header may be empty."""

    label: str
    headers: list[str]
    has_header: bool
    frame: pl.LazyFrame
    preview: list[list[str]]
    place: Callable[[int], str]
    is_text: bool = False
    notes: tuple[str, ...] = ()

    def sample(self, column: int) -> list[str]:
        """The first values of a column that are not empty."""
        return [row[column] for row in self.preview if column < len(row) and row[column]]

    def title(self, column: int) -> str:
        return self.headers[column] or f"column {column + 1}"

    def fault(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.label}, {self.place(int(row))}: {problem}")

    def collect(self, *columns: pl.Expr) -> pl.DataFrame:
        """Compute columns in one pass, and refuse a row that is longer than the header."""
        beyond = self.frame.collect_schema().names()[len(self.headers) :]
        spill = pl.any_horizontal(pl.col(beyond).is_not_null()) if beyond else pl.lit(False)
        try:
            found = self.frame.select(*columns, _spills=spill).collect(engine="streaming")
        except POLARS_FAULTS as error:
            raise InputError(
                f"{self.label} cannot be read ({first_line(error)}). If it is text, check that "
                "its quotes pair up."
            ) from None
        if found["_spills"].any():
            text = pl.concat_str(beyond, ignore_nulls=True).str.strip_chars()
            extra = self.frame.select(text=text).with_row_index().filter(pl.col("text") != "")
            for row, value in extra.head(1).collect().rows():
                raise self.fault(
                    row,
                    f"{shown(value)} lies beyond the table's {len(self.headers)} columns. Put "
                    "quotes around a cell that holds the delimiter, such as a decimal comma.",
                )
        return found.drop("_spills")


def shown(value: object) -> str:
    """A value for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:60]}…")


def is_number(text: str) -> bool:
    return len(text) < 400 and bool(_NUMBER.fullmatch(text))


def find_table(cells: Cells, reading: Reading) -> Table:
    """Skip any title, and take the header off the rows."""
    if cells.headers is not None:
        headers = [header.strip() for header in cells.headers]
        return Table(cells.label, headers, True, cells.frame, cells.preview, cells.place)
    rows = cells.preview
    if not any(map(any, rows)):
        raise InputError(f"{cells.label} is empty. It needs a row for each entry, below a header.")
    named = {str(name).lower() for name in (reading.columns or {}).values()}
    known = [
        sum(is_known(cell) or (cell.lower() in named and not cell.isdecimal()) for cell in row)
        for row in rows[:_MOST_TITLE_ROWS]
    ]
    start = _first_row(rows, known)
    has_header = (start < len(known) and known[start] > 0) or _looks_like_header(rows[start:])
    has_header |= reading.layout == "matrix"
    notes = cells.notes
    if titles := sum(map(any, rows[:start])):
        notes += (f"{cells.label}: {titles} line(s) above the table were skipped as a title.",)
    headers = rows[start] if has_header else [""] * len(rows[start])
    start += has_header
    return Table(
        cells.label,
        headers,
        has_header,
        cells.frame.slice(start),
        rows[start:],
        lambda row: cells.place(start + row),
        cells.is_text,
        notes,
    )


def _first_row(rows: list[list[str]], known: list[int]) -> int:
    """The row that names the most roles or, if none names two, the first about as full as most."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = Counter(filter(None, filled[::-1])).most_common(1)[0][0]
    least = min(usual, max(2, usual // 2 + 1))
    first_full = next(row for row, count in enumerate(filled) if count >= least)
    # A header stands above the first number; below it, a known word is somebody's value.
    first_data = next(
        (
            n
            for n in range(first_full, len(rows))
            if filled[n] >= usual and any(map(is_number, rows[n]))
        ),
        len(rows),
    )
    headers = [
        n for n, count in enumerate(known[: first_data + 1]) if count and filled[n] >= min(least, 2)
    ]
    best = max(headers, key=lambda row: (known[row], filled[row]), default=first_full)
    return best if best < first_data or best == first_full or known[best] > 1 else first_full


def _looks_like_header(rows: list[list[str]]) -> bool:
    """For headers that are not known: none is shaped like a value of its column."""
    first, *below = rows
    if not first[0] and all(first[1:]) and any(row and row[0] for row in below):
        return True
    for column, cell in enumerate(first):
        values = {row[column] for row in below if column < len(row)}
        shapes = {re.sub(r"\d+", "0", value) for value in values}
        if cell and (is_number(cell) or re.sub(r"\d+", "0", cell) in shapes):
            return False
    return True
