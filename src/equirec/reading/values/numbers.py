"""Ratings and predictions, however they are spelt."""

import re

import numpy as np
import polars as pl

from equirec.arrays import Floats
from equirec.data.attributes import is_among
from equirec.data.ids import as_text
from equirec.errors import Option
from equirec.reading.state import Reading
from equirec.reading.table import USUAL_TOP, Table, shown

LARGEST = 1e12


def plain_numbers(table: Table, column: int) -> pl.Expr:
    """The quick first pass: null wherever a cell needs a closer look."""
    cells = pl.col(str(column))
    dtype = table.frame.collect_schema()[str(column)]
    sample = table.sample(column)
    if dtype == pl.String and any(re.search(r",(?!\d{3}$)", text) for text in sample):
        return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if dtype.is_numeric() or dtype in (pl.String, pl.Boolean):
        return cells.cast(pl.Float64, strict=False)
    return pl.repeat(None, pl.len(), dtype=pl.Float64)


def to_numbers(text: pl.Series) -> Floats:
    """NaN for what is not a finite number. The last point or comma is the decimal mark."""
    plain = text.str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False).to_numpy(writable=True)
    if len(odd := np.flatnonzero(np.isnan(numbers))):
        tidy = text.gather(odd).str.normalize("NFKC").str.strip_chars().str.replace("[−–]", "-")
        grouped = r"^(-?\d{1,3}(?:(?:[ ']\d{3})+|(?:,\d{3})+|(?:\.\d{3})+))([.,]\d{1,2})?$"
        whole, fraction = (tidy.str.extract(grouped, part) for part in (1, 2))
        ungrouped = whole.str.replace_all("[ ',.]", "") + fraction.fill_null("")
        as_written = tidy.str.replace(",", ".").cast(pl.Float64, strict=False)
        regrouped = ungrouped.str.replace(",", ".").cast(pl.Float64, strict=False)
        numbers[odd] = as_written.fill_null(regrouped).to_numpy()
    return np.where(np.isfinite(numbers), numbers, np.nan)


def doubtful_mark(text: pl.Series, largest: float) -> int | None:
    """The first of values such as 1,234, if beside a number as large as `largest` their mark
    more likely separates thousands than decimals.
    """
    for mark in ",." if largest > USUAL_TOP else "":
        rows = text.str.contains(mark, literal=True).arg_true()
        marked = text.gather(rows)
        fits = marked.str.contains(rf"^-?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
        if len(rows) and fits.all() and largest > np.abs(to_numbers(marked)).max():
            return int(rows[0])
    return None


def read_numbers(
    table: Table, column: int, role: str, plain: pl.Series, reading: Reading
) -> Floats:
    """Finish the first pass. NaN stands for an empty cell, or a code declared missing."""
    codes = reading.missing_codes(role, table.title(column))
    values = plain.to_numpy(writable=True)
    if len(values) and not (values.min() >= -LARGEST and values.max() <= LARGEST):
        values = _closer_look(table, column, role, values, codes)
    if codes:
        values = np.where(np.isin(values, to_numbers(pl.Series(codes))), np.nan, values)
    return values


def _closer_look(table: Table, column: int, role: str, values: Floats, codes: list[str]) -> Floats:
    rows = np.flatnonzero(~(np.abs(values) <= LARGEST))
    cells = table.collect(pl.col(str(column))).to_series().gather(rows)
    text = cells.cast(pl.String) if cells.dtype.is_float() else as_text(cells)
    values[rows] = to_numbers(text)
    unread = np.flatnonzero(~(np.abs(values[rows]) <= LARGEST))
    values[rows[unread]] = np.nan
    for bad in (~is_among(text.gather(unread), codes)).arg_true().head(1):
        value = text[int(unread[bad])]
        too_large = np.isfinite(to_numbers(pl.Series([value]))[0])
        raise table.fault(
            rows[unread[bad]],
            f"the {role} {shown(value)} is {'too large' if too_large else 'not a number'}. Correct "
            "it or, if it means 'none', add ",
            Option("missing", {role: value}),
        )
    if (doubt := doubtful_mark(text, np.fmax.reduce(values, initial=0))) is not None:
        raise table.fault(
            rows[doubt],
            f"the comma in the {role} {shown(text[doubt])} could mark decimals or thousands. Save "
            "the numbers with no thousands separator.",
        )
    return values
