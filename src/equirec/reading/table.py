"""What every format gives: a table of cells, and the words for a fault in them."""

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars import selectors

from equirec.arrays import Ints
from equirec.data.ids import as_text
from equirec.errors import InputError, Option
from equirec.reading.names import is_summary, names_role

# Polars knows no zone such as +05:30, but the instants that it holds are right all the same.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
_NUMBER = re.compile(r"[+\-−]?(\d+[.,]?\d*|[.,]\d+)([eE][+\-]?\d+)?")

Remedy = tuple[str, Option]
"""When it applies, as in "'login' is the user", and the option to add then."""
POLARS_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
Parser = Callable[[Mapping[str, type[pl.DataType]]], pl.LazyFrame]
"""Gives a text frame again, but parses columns straight to the types asked for, where that loses
nothing. It is quicker than casting. A cell that does not fit its type is null.
"""


@dataclass(frozen=True, eq=False)
class Table:
    """The columns of `frame` are named by position: "0", "1" and so on.

    `preview` holds the first rows as trimmed text. Until `find_table` has run, one of them may be
    the header. A header may be empty, as an unnamed index's is. `place` puts a row's position in
    words, such as "line 7".
    """

    label: str
    frame: pl.LazyFrame
    preview: list[list[str]]
    place: Callable[[int], str]
    headers: Sequence[str] = ()
    has_header: bool = True
    is_text: bool = False
    notes: tuple[str, ...] = ()
    parse: Parser | None = None
    most_rows: int | None = None
    """A bound on the number of rows, where counting them would take a pass."""
    is_file: bool = True
    is_listed: bool = False
    """Whether it is a list of rows, in which pairs of words are not taken for a header."""
    is_sparse: bool = False
    """Whether it is a sparse matrix's entries, which are ratings or counts as the caller needs."""
    is_numbered: bool = False
    """Whether its ids are the numbers of a matrix's rows and columns, from 0."""
    is_keyed: bool = False
    """Whether it is a dict of dicts, whose outer keys may be of the rows or of the columns."""
    has_errors: bool = False
    """Whether it is from a workbook in which formulas failed."""
    sheet: str | None = None
    is_hidden: bool = False
    widths: Callable[[], Ints] | None = None
    """Counts each row's cells, in the formats in which a row can be short."""
    blank_copies: Callable[[int], "Table | None"] | None = None

    def without_repeats(self, header_row: int) -> "Table":
        """Joined files repeat their header. Its later copies become empty rows."""
        blanked = self.blank_copies and self.blank_copies(header_row)
        return replace(blanked, notes=self.notes) if blanked else self

    def below(self, rows: int) -> "Table":
        """Without its first rows."""
        parse, widths = self.parse, self.widths
        return replace(
            self,
            frame=self.frame.slice(rows),
            preview=self.preview[rows:],
            place=lambda row: self.place(rows + row),
            parse=parse and (lambda types: parse(types).slice(rows)),
            widths=widths and (lambda: widths()[rows:]),
            blank_copies=None,
        )

    def reshaped(
        self, headers: list[str], columns: Iterable[pl.Series], place: Callable[[int], str]
    ) -> "Table":
        """The same source, with its cells rearranged into these columns."""
        cells = frame_cells(self.label, by_position(columns))
        found = replace(self, headers=headers, frame=cells.frame, preview=cells.preview)
        return replace(found, has_header=True, place=place, parse=None, most_rows=None, widths=None)

    def cells(self, column: int) -> list[str]:
        """A column's cell in each of the first rows, empty where the row is short."""
        return [row[column] if column < len(row) else "" for row in self.preview]

    def sample(self, column: int) -> list[str]:
        """The first values of a column that are not empty."""
        return self._samples.get(column, [])

    def filled(self) -> list[int]:
        """The columns that have a value in the first rows."""
        return [n for n in range(len(self.headers)) if self.sample(n)]

    def names(self, role: str, tier: float = math.inf, *, alone: bool = False) -> bool:
        """Whether any header names the role, as `names_role` tells."""
        return any(names_role(header, role, tier=tier, alone=alone) for header in self.headers)

    def column(self, column: int) -> pl.Series:
        return self.collect(pl.col(str(column))).to_series()

    def dtype(self, column: int) -> pl.DataType:
        return self.frame.collect_schema()[str(column)]

    def list_columns(self) -> list[int]:
        """The columns whose cells are lists."""
        types = self.frame.collect_schema().dtypes()
        return [n for n, dtype in enumerate(types) if isinstance(dtype, pl.List | pl.Array)]

    def title(self, column: int) -> str:
        return self.headers[column] or f"column {column + 1}"

    def fault(self, row: int, *problem: str | Option) -> InputError:
        return InputError(f"{self.label}, {self.place(int(row))}: ", *problem)

    def doubt(self, problem: str, *remedies: Remedy | None) -> InputError:
        """A stop that shows the first rows, and for each reading the option that chooses it."""
        rows = [list(self.headers)] * self.has_header + self.preview[:3]
        lines = ("  " + " | ".join(map(_cell, row[:12])) + " | …" * (len(row) > 12) for row in rows)
        start = "\n".join((f"{self.label} {problem} It starts:", *lines))
        return InputError(start, *advice(*remedies))

    def collect(self, *columns: pl.Expr) -> pl.DataFrame:
        """Compute columns in one pass. Refuse a row with fewer or more cells than the header."""
        with self._parsing():
            found = self.frame.select(*columns, **self._checks()).collect(engine="streaming")
        self._require_even(found["_gaps"].any(), found["_spills"].any())
        return found.drop("_gaps", "_spills")

    def arrays(self, **columns: pl.Expr) -> dict[str, NDArray[Any]]:
        """As `collect`, for numbers. They go to NumPy batch by batch, and so are held once."""
        query = self.frame.select(**columns, **self._checks())
        rows, has_gaps, has_spills = 0, False, False
        with self._parsing():
            size = self.most_rows or self.frame.select(pl.len()).collect().item()
            empty = pl.DataFrame(schema=query.collect_schema())
            arrays = {name: np.empty(size, empty[name].to_numpy().dtype) for name in columns}
            for batch in query.collect_batches():
                for name, array in arrays.items():
                    array[rows : rows + len(batch)] = batch[name].to_numpy()
                rows += len(batch)
                has_gaps |= batch["_gaps"].any()
                has_spills |= batch["_spills"].any()
        self._require_even(has_gaps, has_spills)
        return {name: array[:rows] for name, array in arrays.items()}

    def require_width(self, width: int) -> None:
        """Refuse a row with fewer cells than `width`, unless it is blank, or the last and a total.

        `frame` shows an absent cell as it does an empty one. This takes a pass over the source,
        which can be saved where the last column has no null.
        """
        if self.widths is None:
            return
        if not len(short := np.flatnonzero((widths := self.widths()) < width)):
            return
        labels = as_text(self.frame.select(pl.first()).collect().to_series())
        for last in labels.is_not_null().arg_true().tail(1):
            short = short[short < last] if is_summary(labels[last]) else short
        cells = self.frame.select(
            pl.nth(range(widths[short].max(initial=1))).gather(short)
        ).collect()
        texts = pl.DataFrame([as_text(column) for column in cells])
        for found in texts.select(pl.any_horizontal(pl.all().is_not_null()).arg_true())[:1, 0]:
            row, held = int(short[found]), ", ".join(map(repr, filter(None, texts.row(found))))
            raise InputError(
                f"{self.label}, {self.place(row)}: the row has {widths[row]} of the table's "
                f"{width} cells ({held[:80]}). Write it as the other rows are, with an empty cell "
                "where there is no value, or delete it."
            )

    @cached_property
    def _samples(self) -> dict[int, list[str]]:
        return {n: [*filter(None, cells)] for n, cells in enumerate(zip_longest(*self.preview))}

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except POLARS_FAULTS as error:
            raise InputError(
                f"{self.label} cannot be read ({first_line(error)}). If it is text, check that "
                "its quotes pair up."
            ) from None

    def _beyond(self) -> list[str]:
        return self.frame.collect_schema().names()[len(self.headers) :]

    def _checks(self) -> dict[str, pl.Expr]:
        """Whether a row has a cell beyond the header's, and whether it may lack one."""
        beyond = self._beyond()
        spill = pl.any_horizontal(pl.col(beyond).is_not_null()) if beyond else pl.lit(False)
        return {"_spills": spill, "_gaps": pl.nth(len(self.headers) - 1).is_null()}

    def _require_even(self, has_gaps: bool, has_spills: bool) -> None:
        if has_gaps:
            self.require_width(len(self.headers) - (self.has_header and not self.headers[-1]))
        if has_spills:
            text = pl.concat_str(self._beyond(), ignore_nulls=True).str.strip_chars()
            extra = self.frame.select(text=text).with_row_index().filter(pl.col("text") != "")
            for row, value in extra.head(1).collect().rows():
                raise self.fault(
                    row,
                    f"{shown(value)} lies beyond the table's {len(self.headers)} columns. Put "
                    "quotes around a cell that holds the delimiter, such as a decimal comma.",
                )


def advice(*remedies: Remedy | None) -> list[str | Option]:
    """The parts of a message that give each remedy on a line of its own."""
    offered = filter(None, remedies)
    return [part for when, option in offered for part in (f"\nIf {when}, add ", option)]


def _cell(text: str) -> str:
    return text if text.isprintable() and len(text) <= 60 else shown(text)


def shown(value: object) -> str:
    """A value for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:60]}…")


def is_number(text: str) -> bool:
    return len(text) < 400 and bool(_NUMBER.fullmatch(text))


def numbered(row: int) -> str:
    return f"row {row + 1}"


def frame_cells(
    label: str,
    frame: pl.DataFrame | pl.LazyFrame,
    place: Callable[[int], str] = numbered,
    *,
    named: bool = True,
) -> Table:
    """The cells of a frame. Unless it is `named`, its column names mean nothing."""
    headers = frame.collect_schema().names()
    rows = len(frame) if isinstance(frame, pl.DataFrame) else None
    frame = frame.rename({header: str(position) for position, header in enumerate(headers)})
    zoned = selectors.datetime(time_zone="*")
    frame = frame.with_columns(zoned.dt.epoch("us").cast(pl.Datetime("us")))
    head = frame.head(preview_rows(len(headers))).lazy().collect()
    texts = (column if column.dtype == pl.String else as_text(column) for column in head)
    preview = [trimmed(row) for row in zip(*(text.to_list() for text in texts), strict=True)]
    return Table(label, frame.lazy(), preview, place, headers if named else (), most_rows=rows)


def by_position(columns: Iterable[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({str(position): column for position, column in enumerate(columns)})


def preview_rows(width: int) -> int:
    """Fewer of a wide table, since Python looks at each of their cells."""
    return min(200, max(50, 60_000 // (width or 1)))


def trimmed(row: Sequence[str | None]) -> list[str]:
    return [cell.strip() if cell else "" for cell in row]


def first_line(error: BaseException) -> str:
    """The gist of a library's message."""
    return str(error).strip().partition("\n")[0][:200]
