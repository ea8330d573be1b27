"""A column of numbers, however they are spelt, and the slips and codes among ratings."""

import re

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints
from equirec.compute.columns import extremes
from equirec.data.attributes import is_among
from equirec.data.ids import as_text
from equirec.errors import Option
from equirec.reading.columns.choice import Choice
from equirec.reading.columns.fit import ANSWERS, USUAL_TOP
from equirec.reading.columns.kinds import SCORED_PAIRS
from equirec.reading.columns.roles import TO_AUDIT_LISTS
from equirec.reading.state import Reading
from equirec.reading.table import Remedy, Table, advice, shown

LARGEST = 1e12
_LOWEST_SCORE = -3e38
"""Rankers give the lowest float, or minus infinity, to the items that they have ruled out."""
_NO_ANSWER = ["nan", "na", "n/a", "null", "none"]
_MOST_CODES = 5
_SAMPLE = 50_000
_FARTHEST = 3
_LEAST_RATINGS = 10
"""Fewer say nothing about what is usual."""
_HIGH_CODES = (9, 98, 99, 999, 9999)
_LOW_CODES = (-1, -9, -99, -999, -9999)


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


def read_numbers(choice: Choice, role: str, values: Floats) -> Floats:
    """Finish the first pass. NaN stands for an empty cell, or a code declared missing."""
    table, column = choice.table, choice.columns[role]
    codes = choice.missing_codes(role)
    largest = np.finfo(float).max if role == "score" else LARGEST
    ruled_out = np.flatnonzero(values < _LOWEST_SCORE if role == "score" else False)
    values[ruled_out] = 0
    if len(values) and not (values.min() >= -largest and values.max() <= largest):
        values = _closer_look(choice, role, values, largest, codes)
    if role == "count" and table.is_text:
        # 2.034 among whole counts is two thousand, though it passes for a plain number.
        first = pl.Series(table.cells(column), dtype=pl.String)
        _require_plain_marks(table, role, first, np.arange(len(first)), values)
    if codes:
        values = np.where(np.isin(values, to_numbers(pl.Series(codes))), np.nan, values)
    values[ruled_out] = -np.inf
    return values


def _closer_look(
    choice: Choice, role: str, values: Floats, largest: float, codes: list[str]
) -> Floats:
    table, column, reading = choice.table, choice.columns[role], choice.reading
    is_beside = choice.kind.is_interactions and (role == "rating" or bool(choice.further))
    codes = codes + _NO_ANSWER * (role in ("prediction", "score") or is_beside)
    # Where a row needs the number, declaring a code would only lead to another refusal.
    is_optional = role != "rank" and choice.kind != SCORED_PAIRS
    rows = np.flatnonzero(~(np.abs(values) <= largest))
    cells = table.column(column).gather(rows)
    text = cells.cast(pl.String) if cells.dtype.is_float() else as_text(cells)
    values[rows] = to_numbers(text.str.to_lowercase().replace(ANSWERS) if role == "count" else text)
    unread = np.flatnonzero(~(np.abs(values[rows]) <= largest))
    values[rows[unread]] = np.nan
    unread = unread[~is_among(text.gather(unread), codes).to_numpy()]
    if len(unread):
        words = text.gather(unread).unique(maintain_order=True).head(_MOST_CODES + 1).to_list()
        too_large = np.isfinite(to_numbers(pl.Series(words[:1]))[0])
        when = f"{' or '.join(map(shown, words))} means 'none'"
        can_help = len(words) <= _MOST_CODES and is_optional and len(unread) < len(values)
        raise table.fault(
            rows[unread[0]],
            f"the {role} {shown(words[0])} is {'too large' if too_large else 'not a number'}. "
            "Correct it.",
            *advice((when, reading.adding_missing(role, words)) if can_help else None),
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


def require_ratings(
    table: Table, numbers: dict[str, Floats], reading: Reading, *clicks: Remedy | None
) -> None:
    """A declared scale settles which numbers are ratings. Without one, doubtful ones stop.

    NaN stands for a row that is left out. `clicks` are remedies if they are clicks.
    """
    low, high = extremes(values := numbers["rating"])
    scale = reading.declared_scale
    if "prediction" in numbers:
        ends = (scale.low, scale.high) if scale else (low, high)
        _require_near(table, numbers["prediction"], *ends, reading)
    if scale:
        if low < scale.low or high > scale.high:
            levels = np.unique(values[(values < scale.low) | (values > scale.high)])
            problem = f"is outside the scale {scale.low:g}:{scale.high:g}."
            ends = min(low, scale.low), max(high, scale.high)
            raise _refusal(table, values, levels, problem, ends, reading)
        return
    # A sample and the two ends clear nearly every column, and the rest are then read in full.
    sample = values
    if len(values) > _SAMPLE:
        sample = np.append(values[:: len(values) // _SAMPLE], (low, high))
    if len(_doubtful(sample)[0]) and len((found := _doubtful(values))[0]):
        raise _refusal(table, values, *found, (low, high), reading)
    are_flags = (low, high) == (0, 1) and not ((sample > 0) & (sample < 1)).any()
    if are_flags and len(values) >= _LEAST_RATINGS:
        problem = f"has no ratings but 0 and 1, as a log of clicks has. {TO_AUDIT_LISTS}"
        raise table.doubt(problem, *clicks, ("they are ratings", Option("scale", "0:1")))


def _require_near(table: Table, values: Floats, low: float, high: float, reading: Reading) -> None:
    """One code such as -999 would outweigh every true error. Many are no ratings at all."""
    (least, most), reach = extremes(values), _FARTHEST * (high - low)
    if reach and (least < low - reach or most > high + reach):
        far = values[(values < low - reach) | (values > high + reach)]
        problem, ends = "lies far from the ratings.", (min(low, least), max(high, most))
        if _FARTHEST * len(far) < len(values):
            raise _refusal(table, values, np.unique(far), problem, ends, reading, "prediction")


def _doubtful(values: Floats) -> tuple[Floats, str]:
    """The values that do not belong with the rest, and why."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    for sign, codes in ((1, _HIGH_CODES), (-1, _LOW_CODES)):
        if far := _far_levels(sign * levels[::sign], counts[::sign], sign * np.array(codes)):
            rest = levels[::sign][:-far]
            problem = f"lies far from the others, which go from {rest.min():g} to {rest.max():g}."
            return levels[::sign][-far:], problem
    if len(levels) < 4 or counts[1:].sum() < _LEAST_RATINGS:
        return levels[:0], ""
    share = counts[0] / counts.sum()
    problem = f"may mean 'not rated': {share:.0%} of the rows have it, and the others go from "
    problem += f"{levels[1]:g} to {levels[-1]:g}."
    if levels[0] in _LOW_CODES and levels[1] >= 0 and levels[-1] >= -3 * levels[0]:
        return levels[:1], problem
    # On a true scale from 0, about as many give the next rating up.
    near = counts[1:][levels[1:] <= max(levels[1], levels[-1] / 10)].sum()
    is_heap = (share > 1 / 3 and counts[0] > 2 * near) or (share > 0.15 and counts[0] > 4 * near)
    is_apart = levels[1] > levels[-1] / 2 and share > 0.15
    is_code = levels[0] == 0 and counts[0] >= _LEAST_RATINGS and (is_heap or is_apart)
    return levels[: int(is_code)], problem


def _far_levels(levels: Floats, counts: Ints, codes: Ints) -> int:
    """How many of the highest levels lie beyond a gap that is wider than the span of the rest."""
    below = np.cumsum(counts)[:-1]
    beyond, gaps, spans = counts.sum() - below, np.diff(levels), levels[:-1] - levels[:1]
    kept = np.arange(1, len(levels))
    is_rare = (beyond <= np.maximum(below // 100, 1)) & (below >= 2 * _LEAST_RATINGS)
    is_last = kept == len(levels) - 1
    is_code = is_last & np.isin(levels[1:], codes) & (kept >= 4) & (gaps >= spans)
    is_wide = (
        (gaps > spans) & (kept >= 3) & (is_rare | (gaps > 3 * spans) & (is_last | (beyond < below)))
    )
    is_far = is_code | is_wide | (kept == 2) & is_rare & (gaps > 10 * spans)
    cuts = np.flatnonzero(is_far & (below >= _LEAST_RATINGS))
    return len(levels) - 1 - int(cuts[0]) if len(cuts) else 0


def _refusal(
    table: Table,
    values: Floats,
    levels: Floats,
    problem: str,
    ends: tuple[float, float],
    reading: Reading,
    role: str = "rating",
) -> Exception:
    row = int(np.isin(values, levels).argmax())
    texts = [_exactly(level) for level in levels[: _MOST_CODES + 1]]
    missing = f"{' or '.join(texts)} means 'not rated'", reading.adding_missing(role, texts)
    return table.fault(
        row,
        f"the {role} {_exactly(values[row])} {problem} If it is a slip, correct it.",
        *advice(
            missing if len(levels) <= _MOST_CODES else None,
            (f"it is a {role}", Option("scale", ":".join(map(_exactly, ends)))),
        ),
    )


def _exactly(number: float) -> str:
    return repr(float(number)).removesuffix(".0")
