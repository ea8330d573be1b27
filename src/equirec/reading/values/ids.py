"""A column of ids as codes, so that each distinct id is held and checked once."""

from typing import NamedTuple

import numpy as np
import polars as pl

from equirec.arrays import Ints, Mask
from equirec.compute.columns import BLOCK_ROWS, Numbering
from equirec.data.attributes import FORMULA_ERRORS, is_among
from equirec.data.ids import as_text
from equirec.reading.columns.choice import Choice
from equirec.reading.table import Table, shown

# What a spreadsheet or a float makes of a long number: 1.23457E+19.
ROUNDED_NUMBER = r"^\d([.,]\d+[eE]\+?|[eE]\+)\d\d$"
# Among ids that all have digits, these would pool everyone who has none, such as a shop's guests.
_NO_ID = ("NULL", "null", "\\N", "NA", "<NA>", "N/A", "n/a", "NaN", "nan", "None", *FORMULA_ERRORS)
_GUESTS = ("guest", "anonymous", "unknown", "undefined", "(not set)", "-", *map(str.lower, _NO_ID))
_LEAST_IDS = 10
_WHOLE_NUMBER = r"^(0|-?[1-9][0-9]*)(\.0)?$"
_UNREAD = 2**32 - 1
"""In the first pass, a cell that holds no small whole number."""


class Coded(NamedTuple):
    """Row r has the id `ids[codes[r]]`. The last id is null, and is that of empty cells.

    `ids` are integers if the cells were, and else text.
    """

    codes: Ints
    ids: pl.Series

    def empty(self) -> Mask:
        return self.ids.is_null().to_numpy()[self.codes]

    def filled(self, rows: Mask, name: str) -> "Coded":
        """With this id in those of the `rows` that are empty."""
        ids = pl.concat((as_text(self.ids), pl.Series([name, None])))
        codes = self.codes.copy()
        codes[rows & self.empty()] = len(self.ids)
        return Coded(codes, ids)

    def has_empty(self) -> bool:
        return self.ids.null_count() > 1 or self.codes.max(initial=0) == len(self.ids) - 1


class IdColumn:
    """Text is coded as it is parsed: four bytes a row, however long the ids are."""

    def __init__(self, table: Table, column: int) -> None:
        self._table, self._column = table, column
        self._numbering: Numbering | None = None

    def first_pass(self, parsed: Table) -> pl.Expr:
        """`parsed` is the table, perhaps with this column parsed as integers."""
        cells, dtype = pl.col(str(self._column)), parsed.dtype(self._column)
        if dtype == pl.String:
            self._numbering = Numbering()
            return self._numbering.of(cells)
        if dtype.is_integer():
            return cells.cast(pl.UInt32, strict=False).fill_null(_UNREAD)
        return pl.repeat(_UNREAD, pl.len(), dtype=pl.UInt32)

    def coded(self, plain: Ints) -> Coded:
        """Finish the first pass. A small number is its own code."""
        if self._numbering:
            ids = as_text(self._numbering.values(pl.String()))
        elif (high := int(plain.max(initial=0))) < max(len(plain), 10_000):
            ids = pl.int_range(high + 1, eager=True)
        else:
            cells = pl.Series(plain) if high < _UNREAD else self._cells()
            numbering = Numbering()
            numbers = pl.LazyFrame({"id": cells}).select(numbering.of(pl.col("id")))
            plain = numbers.collect(engine="streaming")["id"].to_numpy(writable=True)
            ids = numbering.values(cells.dtype)
        return Coded(plain, ids.extend_constant(None, 1))

    def _cells(self) -> pl.Series:
        cells = self._table.column(self._column)
        return cells if cells.dtype.is_integer() else as_text(cells)


def without_guests(choice: Choice, role: str, coded: Coded) -> Coded:
    """Ids that stand for nobody become null: those declared missing, and words among codes."""
    ids = coded.ids
    if codes := choice.missing_codes(role):
        ids = ids.set(is_among(as_text(ids), codes), None)
    if ids.dtype == pl.String:
        ids = ids.set(_are_absent(ids.str.to_lowercase(), _GUESTS, 1), None)
    return Coded(coded.codes, ids)


def _are_absent(ids: pl.Series, words: tuple[str, ...], least: int) -> pl.Series:
    if (is_absent := ids.is_in(words).fill_null(False)).any():
        others = ids.filter(~is_absent).drop_nulls()
        return is_absent & (len(others) >= least and others.str.contains(r"[\d@]").all())
    return is_absent


def keep_rows(table: Table, role: str, coded: Coded, kept: Mask | None) -> Coded:
    """The kept rows, or all. Ids that none of them has become null."""
    codes = coded.codes if kept is None else coded.codes[kept]
    unused = np.ones(len(coded.ids), dtype=bool)
    for start in range(0, len(codes), BLOCK_ROWS):
        unused[codes[start : start + BLOCK_ROWS].astype(np.intp)] = False
    ids = coded.ids.set(pl.Series(unused), None)
    is_text = ids.dtype == pl.String
    return Coded(codes, undo_floats(table, role, ids, coded.codes) if is_text else ids)


def undo_floats(table: Table, role: str, ids: pl.Series, codes: Ints | None = None) -> pl.Series:
    """Mend ids that passed through floats on their way to a file, or refuse those that are lost."""

    def refuse(is_lost: pl.Series, problem: str) -> None:
        for found in is_lost.arg_true().head(1):
            row = found if codes is None else int(np.argmax(codes == found))
            raise table.fault(row, f"the {role} id {shown(ids[found])} {problem}")

    refuse(
        ids.str.contains(ROUNDED_NUMBER),
        "is a rounded number, which has lost digits. Export the ids again, as text.",
    )
    if table.has_errors:
        refuse(ids.is_in(FORMULA_ERRORS), "is a formula's error. Correct it, or delete the row.")
    if table.is_text:
        is_absent = _are_absent(ids, _NO_ID, _LEAST_IDS)
        refuse(is_absent, "stands for no value. Fill it in, or delete the rows that have it.")
    # A file that was written in parts has floats only in those parts that had an empty cell.
    all_whole = table.is_text and ids.str.contains(_WHOLE_NUMBER).all()
    return ids.str.strip_suffix(".0") if all_whole else ids
