"""Ratings and predictions, however they are spelt."""

import numpy as np
import polars as pl

from equirec.arrays import Floats
from equirec.data.attributes import folded
from equirec.data.ids import as_text
from equirec.data.reading import Reading
from equirec.data.table import Table, shown

LARGEST = 1e12
_THOUSANDS = r"^-?[1-9]\d{0,2},\d{3}$"


def plain_numbers(table: Table, column: int) -> pl.Expr:
    """The quick first pass: null wherever a cell needs a closer look."""
    cells = pl.col(str(column))
    dtype = table.frame.collect_schema()[str(column)]
    if dtype.is_numeric() or dtype in (pl.String, pl.Boolean):
        return cells.cast(pl.Float64, strict=False)
    return pl.repeat(None, pl.len(), dtype=pl.Float64)


def to_numbers(text: pl.Series) -> Floats:
    """NaN for what is not a finite number. A comma is a decimal mark."""
    plain = text.str.strip_chars().str.replace_many([",", "−", "–"], [".", "-", "-"])
    numbers = plain.cast(pl.Float64, strict=False).to_numpy()
    return np.where(np.isfinite(numbers), numbers, np.nan)


def read_numbers(
    table: Table, column: int, role: str, plain: pl.Series, reading: Reading
) -> Floats:
    """Finish the first pass. NaN stands for an empty cell, or a code declared missing."""
    codes = reading.missing_codes(role, table.title(column))
    values = plain.to_numpy()
    if len(values) and not (values.min() >= -LARGEST and values.max() <= LARGEST):
        rows = np.flatnonzero(~(np.abs(values) <= LARGEST))
        cells = table.collect(pl.col(str(column))).to_series().gather(rows)
        text = cells.cast(pl.String) if cells.dtype.is_float() else as_text(cells)
        blank = pl.select(folded(pl.lit(text)).is_in(codes).fill_null(True)).to_series().to_numpy()
        values = values.copy()
        values[rows] = np.where(blank, np.nan, to_numbers(text))
        if len(bad := np.flatnonzero(~blank & ~(np.abs(values[rows]) <= LARGEST))):
            value = text[int(bad[0])]
            raise table.fault(
                rows[bad[0]],
                f"the {role} {shown(value)} is not a number from -{LARGEST:g} to {LARGEST:g}. "
                f"Correct it or, if it means 'none', add --missing {shown(f'{role}={value}')}.",
            )
        _require_decimal_commas(table, role, text, rows, values)
    if codes:
        values = np.where(np.isin(values, to_numbers(pl.Series(codes))), np.nan, values)
    return values


def _require_decimal_commas(
    table: Table, role: str, text: pl.Series, rows: np.ndarray, values: Floats
) -> None:
    """1,234 beside 800 is more likely a thousand and some than one and a bit."""
    commas = text.str.contains(",", literal=True).fill_null(False)
    if commas.any() and text.filter(commas).str.contains(_THOUSANDS).all():
        with_comma = rows[commas.to_numpy()]
        if np.nanmax(np.abs(values)) > 10 * np.nanmax(np.abs(values[with_comma]), initial=1):
            raise table.fault(
                with_comma[0],
                f"the comma in the {role} {shown(text.filter(commas)[0])} could mark decimals or "
                "thousands. Save the numbers with no thousands separator.",
            )
