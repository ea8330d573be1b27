"""The rows below a header, and the words for a fault in them."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from equirec.errors import InputError, Option
from equirec.reading.formats.cells import POLARS_FAULTS, Parser, first_line

_NUMBER = re.compile(r"[+\-−]?(\d+[.,]?\d*|[.,]\d+)([eE][+\-]?\d+)?")
USUAL_TOP = 100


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
    parse: Parser | None = None
    has_errors: bool = False
    require_width: Callable[[], None] = lambda: None

    def sample(self, column: int) -> list[str]:
        """The first values of a column that are not empty."""
        return [row[column] for row in self.preview if column < len(row) and row[column]]

    def title(self, column: int) -> str:
        return self.headers[column] or f"column {column + 1}"

    def fault(self, row: int, *problem: str | Option) -> InputError:
        return InputError(f"{self.label}, {self.place(int(row))}: ", *problem)

    def collect(self, *columns: pl.Expr) -> pl.DataFrame:
        """Compute columns in one pass, and refuse a row that is longer than the header."""
        beyond = self.frame.collect_schema().names()[len(self.headers) :]
        spill = pl.any_horizontal(pl.col(beyond).is_not_null()) if beyond else pl.lit(False)
        checks = {"_spills": spill, "_gaps": pl.nth(len(self.headers) - 1).is_null()}
        try:
            found = self.frame.select(*columns, **checks).collect(engine="streaming")
        except POLARS_FAULTS as error:
            raise InputError(
                f"{self.label} cannot be read ({first_line(error)}). If it is text, check that "
                "its quotes pair up."
            ) from None
        if found["_gaps"].any():
            self.require_width()
        if found["_spills"].any():
            text = pl.concat_str(beyond, ignore_nulls=True).str.strip_chars()
            extra = self.frame.select(text=text).with_row_index().filter(pl.col("text") != "")
            for row, value in extra.head(1).collect().rows():
                raise self.fault(
                    row,
                    f"{shown(value)} lies beyond the table's {len(self.headers)} columns. Put "
                    "quotes around a cell that holds the delimiter, such as a decimal comma.",
                )
        return found.drop(*checks)


def shown(value: object) -> str:
    """A value for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:60]}…")


def is_number(text: str) -> bool:
    return len(text) < 400 and bool(_NUMBER.fullmatch(text))


def could_be_ratings(values: list[str]) -> bool:
    """Whether, with no header to say so, most are numbers, and of the size that ratings have."""
    numbers = [float(v.replace(",", ".").replace("−", "-")) for v in values if is_number(v)]
    return 2 * len(numbers) >= len(values) > 0 and max(map(abs, numbers)) <= USUAL_TOP
