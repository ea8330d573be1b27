"""A column of ids as codes, so that each distinct id is held and checked once."""

from typing import NamedTuple, cast

import numpy as np
import polars as pl

from equirec.arrays import Ints, Mask
from equirec.compute.parallel import map_blocks
from equirec.data.attributes import FORMULA_ERRORS
from equirec.data.ids import WHOLE_FLOAT, as_text
from equirec.reading.table import Table, shown

BLOCK_ROWS = 2**17
"""Few enough that a block's temporary arrays stay in the cache."""
# What a spreadsheet or a float makes of a long number: 1.23457E+19.
ROUNDED_NUMBER = r"^\d([.,]\d+[eE]\+?|[eE]\+)\d\d$"
# Among ids that all have digits, these would pool everyone who has none, such as a shop's guests.
_NO_ID = ("NULL", "null", "\\N", "NA", "<NA>", "N/A", "n/a", "NaN", "nan", "None", *FORMULA_ERRORS)
_LEAST_IDS = 10


class Coded(NamedTuple):
    """Row r has the id `ids[codes[r]]`. The last id is null, and is that of empty cells.

    `ids` are integers if the cells were, and else text.
    """

    codes: Ints
    ids: pl.Series

    def texts(self) -> pl.Series:
        return self.ids.cast(pl.String).rechunk()[self.codes]

    def empty(self) -> Mask:
        return self.ids.is_null().to_numpy()[self.codes]

    def has_empty(self) -> bool:
        return self.ids.null_count() > 1 or self.codes.max(initial=0) == len(self.ids) - 1


def plain_ids(table: Table, column: int) -> pl.Expr:
    """The first pass. Ids are coded as they are parsed: four bytes a row, however long they are."""
    cells = pl.col(str(column))
    return _categories(cells) if _is_text(table, column) else cells


def code_ids(table: Table, column: int, plain: pl.Series) -> Coded:
    """A small number is its own code."""
    if plain.dtype.is_integer() and plain.has_nulls() and _is_text(table, column):
        plain = table.collect(plain_ids(table, column)).to_series()
    if plain.dtype.is_integer() and len(plain) > plain.null_count():
        low, high = cast(tuple[int, int], (plain.min(), plain.max()))
        if 0 <= low <= high < max(len(plain), 10_000):
            ids = pl.int_range(high + 1, eager=True).extend_constant(None, 1)
            if plain.has_nulls() or plain.dtype in (pl.Int128, pl.UInt128):
                plain = plain.cast(pl.UInt32).fill_null(high + 1)
            return Coded(plain.to_numpy().astype(np.uint32), ids)
        ids = plain.unique().drop_nulls()
        places = pl.int_range(len(ids), dtype=pl.UInt32, eager=True)
        found = plain.replace_strict(ids, places, default=len(ids), return_dtype=pl.UInt32)
        return Coded(found.to_numpy(writable=True), ids.extend_constant(None, 1))
    if not isinstance(plain.dtype, pl.Categorical) or plain.dtype.categories.is_global():
        plain = as_text(plain).to_frame().select(_categories(pl.first())).to_series()
    assert isinstance(plain.dtype, pl.Categorical)
    ids = as_text(plain.dtype.categories.to_series())
    codes = plain.to_physical().cast(pl.UInt32).fill_null(len(ids)).to_numpy(writable=True)
    return Coded(codes, ids.extend_constant(None, 1))


def _is_text(table: Table, column: int) -> bool:
    return table.frame.collect_schema()[str(column)] == pl.String


def _categories(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Categorical(pl.Categories.random()))


def keep_rows(table: Table, role: str, coded: Coded, kept: Mask | None) -> Coded:
    """The kept rows, or all. Ids that none of them has become null."""
    codes = coded.codes if kept is None else coded.codes[kept]
    unused = np.ones(len(coded.ids), dtype=bool)

    def mark(start: int, stop: int) -> None:
        unused[codes[start:stop].astype(np.intp)] = False

    map_blocks(mark, len(codes), BLOCK_ROWS)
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
    if table.is_text and (is_absent := ids.is_in(_NO_ID).fill_null(False)).any():
        others = ids.filter(~is_absent).drop_nulls()
        if len(others) >= _LEAST_IDS and others.str.contains(r"[\d@]").all():
            refuse(is_absent, "stands for no value. Fill it in, or delete the rows that have it.")
    all_floats = table.is_text and ids.str.contains(WHOLE_FLOAT).all()
    return ids.str.strip_suffix(".0") if all_floats else ids
