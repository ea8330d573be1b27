"""The rows below a header, and the words for a fault in them."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equirec.errors import InputError, Option
from equirec.reading.formats.cells import POLARS_FAULTS, Parser, first_line, frame_cells

_NUMBER = re.compile(r"[+\-−]?(\d+[.,]?\d*|[.,]\d+)([eE][+\-]?\d+)?")

Remedy = tuple[str, Option]
"""When it applies, as in "'login' is the user", and the option to add then."""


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
    most_rows: int | None = None
    has_errors: bool = False
    is_file: bool = True
    is_sparse: bool = False
    """Whether it is a sparse matrix's entries, which are ratings or counts as the caller needs."""
    is_numbered: bool = False
    """Whether its ids are the numbers of a matrix's rows and columns, from 0."""
    require_width: Callable[[], None] = lambda: None
    """Refuses a row that has fewer cells than the header."""
    is_keyed: bool = False

    def reshaped(
        self, headers: list[str], frame: pl.DataFrame, place: Callable[[int], str], **changes: Any
    ) -> "Table":
        """The same source, with its cells rearranged."""
        cells = frame_cells(self.label, frame)
        shape: dict[str, Any] = {"headers": headers, "has_header": True, "place": place}
        shape |= {"frame": cells.frame, "preview": cells.preview, "parse": None, "most_rows": None}
        return replace(self, require_width=lambda: None, **shape, **changes)

    def sample(self, column: int) -> list[str]:
        """The first values of a column that are not empty."""
        return [row[column] for row in self.preview if column < len(row) and row[column]]

    def filled(self) -> list[int]:
        """The columns that have a value in the first rows."""
        return [
            n
            for n in range(len(self.headers))
            if any(row[n : n + 1] > [""] for row in self.preview)
        ]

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
        rows = [self.headers] * self.has_header + self.preview[:3]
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
            empty = query.clear().collect()
            arrays = {name: np.empty(size, empty[name].to_numpy().dtype) for name in columns}
            for batch in query.collect_batches():
                for name, array in arrays.items():
                    array[rows : rows + len(batch)] = batch[name].to_numpy()
                rows += len(batch)
                has_gaps |= batch["_gaps"].any()
                has_spills |= batch["_spills"].any()
        self._require_even(has_gaps, has_spills)
        return {name: array[:rows] for name, array in arrays.items()}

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
            self.require_width()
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
