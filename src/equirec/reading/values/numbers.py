"""Ratings and predictions, however they are spelt."""

import re

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints
from equirec.data.attributes import is_among
from equirec.data.ids import as_text
from equirec.reading.columns.fit import ANSWERS, USUAL_TOP
from equirec.reading.state import Reading
from equirec.reading.table import Table, advice, shown

LARGEST = 1e12
_LOWEST_SCORE = -3e38
"""Rankers give the lowest float, or minus infinity, to the items that they have ruled out."""
_NO_ANSWER = ["nan", "na", "n/a", "null", "none"]
_MOST_CODES = 5


def plain_numbers(table: Table, column: int) -> pl.Expr:
    """The quick first pass: null wherever a cell needs a closer look."""
    cells = pl.col(str(column))
    dtype = table.dtype(column)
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


def doubtful_mark(text: pl.Series, largest: float, least: float = USUAL_TOP) -> int | None:
    """The first of values such as 1,234, if beside a number as large as `largest` their mark
    more likely separates thousands than decimals.
    """
    for mark in ",." if largest > least else "":
        rows = text.str.contains(mark, literal=True).arg_true()
        marked = text.gather(rows)
        fits = marked.str.contains(rf"^-?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
        if len(rows) and fits.all() and largest > np.abs(to_numbers(marked)).max():
            return int(rows[0])
    return None


def read_numbers(
    table: Table, column: int, role: str, values: Floats, reading: Reading, *, is_optional: bool
) -> Floats:
    """Finish the first pass. NaN stands for an empty cell, or a code declared missing.

    Unless the role `is_optional` in a row, declaring a code would only lead to another refusal.
    """
    codes = reading.missing_codes(role, table.title(column))
    largest = np.finfo(float).max if role == "score" else LARGEST
    ruled_out = np.flatnonzero(values < _LOWEST_SCORE if role == "score" else False)
    values[ruled_out] = 0
    if len(values) and not (values.min() >= -largest and values.max() <= largest):
        values = _closer_look(table, column, role, values, largest, reading, is_optional)
    if role == "count" and table.is_text:
        # 2.034 among whole counts is two thousand, though it passes for a plain number.
        first = pl.Series(
            [row[column] if column < len(row) else "" for row in table.preview], dtype=pl.String
        )
        _require_plain_marks(table, role, first, np.arange(len(first)), values)
    if codes:
        values = np.where(np.isin(values, to_numbers(pl.Series(codes))), np.nan, values)
    values[ruled_out] = -np.inf
    return values


def _closer_look(
    table: Table,
    column: int,
    role: str,
    values: Floats,
    largest: float,
    reading: Reading,
    is_optional: bool,
) -> Floats:
    codes = reading.missing_codes(role, table.title(column))
    codes += _NO_ANSWER * (role in ("prediction", "score"))
    rows = np.flatnonzero(~(np.abs(values) <= largest))
    cells = table.collect(pl.col(str(column))).to_series().gather(rows)
    text = cells.cast(pl.String) if cells.dtype.is_float() else as_text(cells)
    values[rows] = to_numbers(text.str.to_lowercase().replace(ANSWERS) if role == "count" else text)
    unread = np.flatnonzero(~(np.abs(values[rows]) <= largest))
    values[rows[unread]] = np.nan
    unread = unread[~is_among(text.gather(unread), codes).to_numpy()]
    if len(unread):
        words = text.gather(unread).unique(maintain_order=True).head(_MOST_CODES + 1).to_list()
        too_large = np.isfinite(to_numbers(pl.Series(words[:1]))[0])
        remedy = (
            f"{' or '.join(map(shown, words))} means 'none'",
            reading.adding_missing(role, words),
        )
        can_help = len(words) <= _MOST_CODES and is_optional and len(unread) < len(values)
        raise table.fault(
            rows[unread[0]],
            f"the {role} {shown(words[0])} is {'too large' if too_large else 'not a number'}. "
            "Correct it.",
            *advice(remedy if can_help else None),
        )
    _require_plain_marks(table, role, text, rows, values)
    return values


def _require_plain_marks(
    table: Table, role: str, text: pl.Series, rows: Ints, values: Floats
) -> None:
    least = 0 if role == "count" else USUAL_TOP  # Small counts stand beside thousands.
    if (doubt := doubtful_mark(text, np.fmax.reduce(values, initial=0), least)) is not None:
        raise table.fault(
            rows[doubt],
            f"the mark in the {role} {shown(text[doubt])} could stand for decimals or thousands. "
            "Save the numbers with no thousands separator.",
        )
