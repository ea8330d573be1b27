"""Numbers in a rating column that are no ratings: slips, codes for "not rated", and clicks."""

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.columns.bulk import extremes
from equirec.errors import Option
from equirec.reading.columns.roles import TO_AUDIT_LISTS
from equirec.reading.state import Reading
from equirec.reading.table import Remedy, Table, advice

_SAMPLE = 50_000
_LEAST_RATINGS = 10
"""Fewer say nothing about what is usual."""
_MOST_CODES = 5
_HIGH_CODES = (9, 98, 99, 999, 9999)
_LOW_CODES = (-1, -9, -99, -999, -9999)


def require_ratings(table: Table, values: Floats, reading: Reading, *clicks: Remedy | None) -> None:
    """A declared scale settles which numbers are ratings. Without one, doubtful ones stop.

    NaN in `values` stands for a row that is left out. `clicks` are remedies if they are clicks.
    """
    low, high = extremes(values)
    if scale := reading.declared_scale:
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
) -> Exception:
    row = int(np.isin(values, levels).argmax())
    texts = [_exactly(level) for level in levels[: _MOST_CODES + 1]]
    missing = f"{' or '.join(texts)} means 'not rated'", reading.adding_missing("rating", texts)
    return table.fault(
        row,
        f"the rating {_exactly(values[row])} {problem} If it is a slip, correct it.",
        *advice(
            missing if len(levels) <= _MOST_CODES else None,
            ("it is a rating", Option("scale", ":".join(map(_exactly, ends)))),
        ),
    )


def _exactly(number: float) -> str:
    return repr(float(number)).removesuffix(".0")
