"""What every format gives: cells, and a way to say where a row came from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from equirec.data.ids import as_text

PREVIEW_ROWS = 200

Parser = Callable[[Mapping[str, type[pl.DataType]]], pl.LazyFrame]
"""Gives a text frame again, but parses columns straight to the types asked for, where that loses
nothing. It is quicker than casting. A cell that does not fit its type is null.
"""


@dataclass(frozen=True, eq=False)
class Cells:
    """The columns of `frame` are named by position: "0", "1" and so on.

    `preview` holds the first rows as trimmed text. Without `headers`, one of them may be the
    header. `place` puts a row's position in words, such as "line 7".
    """

    label: str
    frame: pl.LazyFrame
    preview: list[list[str]]
    place: Callable[[int], str]
    headers: Sequence[str] | None = None
    is_text: bool = False
    notes: tuple[str, ...] = ()
    parse: Parser | None = None
    is_listed: bool = False
    """Whether it is a list of rows, in which pairs of words are not taken for a header."""
    has_errors: bool = False
    """Whether it is from a workbook in which formulas failed."""


def frame_cells(
    label: str, frame: pl.LazyFrame, place: Callable[[int], str], *, named: bool = True
) -> Cells:
    """The cells of a frame. Unless it is `named`, its column names mean nothing."""
    headers = frame.collect_schema().names()
    frame = frame.rename({header: str(position) for position, header in enumerate(headers)})
    texts = [
        as_text(column).fill_null("").to_list() for column in frame.head(PREVIEW_ROWS).collect()
    ]
    preview = [list(row) for row in zip(*texts, strict=True)]
    return Cells(label, frame, preview, place, headers if named else None)


def first_line(error: BaseException) -> str:
    """The gist of a library's message."""
    return str(error).strip().partition("\n")[0][:200]
