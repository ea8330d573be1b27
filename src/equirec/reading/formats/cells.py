"""What every format gives: cells, and a way to say where a row came from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from equirec.arrays import Ints
from equirec.data.ids import as_text
from equirec.errors import InputError

POLARS_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)

Parser = Callable[[Mapping[str, type[pl.DataType]]], pl.LazyFrame]
"""Gives a text frame again, but parses columns straight to the types asked for, where that loses
nothing. It is quicker than casting. A cell that does not fit its type is null.
"""


@dataclass(frozen=True, eq=False)
class Cells:
    """The columns of `frame` are named by position: "0", "1" and so on.

    `preview` holds the first rows as trimmed text. Without `headers`, one of them may be the
    header. An index without a name has an empty header. `place` puts a row's position in words,
    such as "line 7".
    """

    label: str
    frame: pl.LazyFrame
    preview: list[list[str]]
    place: Callable[[int], str]
    headers: Sequence[str] | None = None
    is_text: bool = False
    notes: tuple[str, ...] = ()
    parse: Parser | None = None
    most_rows: int | None = None
    """A bound on the number of rows, where counting them would take a pass."""
    is_file: bool = True
    is_listed: bool = False
    """Whether it is a list of rows, in which pairs of words are not taken for a header."""
    is_sparse: bool = False
    """Whether it holds a sparse matrix's entries, so that the ids are positions from 0."""
    is_keyed: bool = False
    """Whether it is a dict of dicts, whose outer keys may be of the rows or of the columns."""
    has_errors: bool = False
    """Whether it is from a workbook in which formulas failed."""
    sheet: str | None = None
    is_hidden: bool = False
    widths: Callable[[], Ints] | None = None
    """Counts each row's cells, in the formats in which a row can be short."""
    blank_copies: Callable[[int], "Cells | None"] | None = None

    def without_repeats(self, header_row: int) -> "Cells":
        """Joined files repeat their header. Its later copies become empty rows."""
        blanked = self.blank_copies and self.blank_copies(header_row)
        return replace(blanked, notes=self.notes) if blanked else self

    def require_width(self, first_row: int, width: int, last_row: int | None = None) -> None:
        """Refuse a row with fewer cells than `width`, unless it is blank.

        `frame` shows an absent cell as it does an empty one. This takes a pass over the source,
        which can be saved where the last column has no null.
        """
        if self.widths is None:
            return
        widths = self.widths()[: None if last_row is None else last_row + 1]
        short = first_row + np.flatnonzero(widths[first_row:] < width)
        if not len(short):
            return
        cells = self.frame.select(pl.nth(range(widths[short].max() or 1)).gather(short)).collect()
        texts = pl.DataFrame([as_text(column) for column in cells])
        for found in texts.select(pl.any_horizontal(pl.all().is_not_null()).arg_true())[:1, 0]:
            row, held = int(short[found]), ", ".join(map(repr, filter(None, texts.row(found))))
            raise InputError(
                f"{self.label}, {self.place(row)}: the row has {widths[row]} of the table's "
                f"{width} cells ({held[:80]}). Write it as the other rows are, with an empty cell "
                "where there is no value, or delete it."
            )


def numbered(row: int) -> str:
    return f"row {row + 1}"


def frame_cells(
    label: str,
    frame: pl.DataFrame | pl.LazyFrame,
    place: Callable[[int], str] = numbered,
    *,
    named: bool = True,
) -> Cells:
    """The cells of a frame. Unless it is `named`, its column names mean nothing."""
    headers = frame.collect_schema().names()
    rows = len(frame) if isinstance(frame, pl.DataFrame) else None
    frame = frame.rename({header: str(position) for position, header in enumerate(headers)})
    head = frame.head(preview_rows(len(headers))).lazy().collect()
    texts = (column if column.dtype == pl.String else as_text(column) for column in head)
    preview = [trimmed(row) for row in zip(*(text.to_list() for text in texts), strict=True)]
    return Cells(label, frame.lazy(), preview, place, headers if named else None, most_rows=rows)


def preview_rows(width: int) -> int:
    """Fewer of a wide table, since Python looks at each of their cells."""
    return min(200, max(50, 60_000 // (width or 1)))


def trimmed(row: Sequence[str | None]) -> list[str]:
    return [cell.strip() if cell else "" for cell in row]


def first_line(error: BaseException) -> str:
    """The gist of a library's message."""
    return str(error).strip().partition("\n")[0][:200]
