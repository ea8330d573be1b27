"""The common loss that groups should aim at, when some can reach only a few values.

R_grp is the least, over levels λ, of the mean of (L_g − λ)². At a given λ each group simply takes
its nearest loss, so one sweep of λ over the points where a group's choice changes is exact.
"""

from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import kernel
from equirec.compute.parallel import map_blocks
from equirec.fairness.ratings.assignment.meeting import (
    combination_counts,
    reachable_losses,
    widest_holes,
)
from equirec.fairness.ratings.assignment.table import LossTable

MOST_LISTED = 2**20
"""The most reachable losses listed, where that settles the whole problem."""
_MOST_LISTED_IN_PART = 2**14
_BINS = 2**16
_MOST_ROWS_WITH_HOLES = 24
_FEWEST_HOLES, _MOST_HOLES = 16, 256
_HOLE_WORK, _LEAST_WORK_A_ROW = 4_000_000, 100
_ROUNDING = 4e-15


class _Turns(NamedTuple):
    """As λ passes `at`, these are added to the count, sum and squares of the losses not at λ."""

    at: Floats
    groups: Floats
    sums: Floats
    squares: Floats


def best_level(table: LossTable, centre: float, with_holes: bool = False) -> tuple[float, float]:
    """The lowest best λ, and a lower bound on R_grp. A `centre` near λ keeps the sums precise."""
    counts, combinations = np.diff(table.members[0]), combination_counts(table)
    budget = MOST_LISTED if combinations.sum() <= MOST_LISTED else _MOST_LISTED_IN_PART
    turns, listed, blur = [], np.zeros(len(counts), bool), 0.0
    for count in np.unique(counts[np.isfinite(combinations)]):
        groups = np.flatnonzero(counts == count)
        size = combinations[groups].sum()
        if count > 1 and size > budget:
            break
        budget -= size * (count > 1)
        listed[groups] = True
        if size <= MOST_LISTED:
            turns.append(_listed_turns(reachable_losses(table, groups) - centre))
        else:
            binned, blur = _binned_turns(table, groups, centre)
            turns.append(binned)

    # A larger group counts as able to follow λ from its lowest loss to its highest, holes aside.
    low = table.low - centre
    turns += _span_turns(low[~listed], table.high[~listed] - centre)
    small = np.flatnonzero(~listed & (counts <= _MOST_ROWS_WITH_HOLES) & with_holes)
    work = counts[small].sum() * max(table.losses.shape[1], _LEAST_WORK_A_ROW)
    if 0 < work <= _HOLE_WORK // _FEWEST_HOLES:
        for group in small.tolist():
            holes = np.array(widest_holes(table, group, min(_MOST_HOLES, _HOLE_WORK // work)))
            begins, ends = holes - centre
            turns += [*_span_turns(ends, begins), _listed_turns(holes.T - centre)]
    level, r_grp = _sweep(_Turns(*map(np.concatenate, zip(*turns, strict=True))), low, centre)
    return centre + level, r_grp - blur


def _sweep(turns: _Turns, low: Floats, centre: float) -> tuple[float, float]:
    order = np.argsort(turns.at)
    groups, sums, squares = (
        np.cumsum(np.concatenate(([start], changes[order])), dtype=np.longdouble).astype(float)
        for start, changes in zip((len(low), low.sum(), (low**2).sum()), turns[1:], strict=True)
    )
    edges = np.concatenate(([-np.inf], turns.at[order], [np.inf]))
    levels = np.clip(sums / np.maximum(groups, 1), edges[:-1], edges[1:])
    costs = (squares - 2 * levels * sums + groups * levels**2) / len(low)
    noise = _ROUNDING * (centre**2 + np.maximum.accumulate(squares) / len(low))
    best = np.argmax(costs - noise <= (costs + noise).min())
    return float(levels[best]), float(costs[best])


def _span_turns(lows: Floats, highs: Floats) -> list[_Turns]:
    """A group starts to follow λ at a low, and stays behind at a high."""
    return [
        _Turns(edges, np.full(len(edges), sign), sign * edges, sign * edges**2)
        for edges, sign in ((lows, -1), (highs, 1))
    ]


def _listed_turns(reachable: Floats) -> _Turns:
    before, after = reachable[:, :-1].ravel(), reachable[:, 1:].ravel()
    return _Turns((before + after) / 2, np.zeros(len(after)), after - before, after**2 - before**2)


def _binned_turns(table: LossTable, groups: Ints, centre: float) -> tuple[_Turns, float]:
    """Too many turns to sort, moved onto a grid; and the most that this can add to R_grp."""
    # λ is a mean of group losses, so it lies between these.
    origin, end = table.low.mean() - centre, table.high.mean() - centre
    width = (end - origin) / _BINS or 1.0
    starts, rows = table.members
    block = 1 + 30_000 // table.losses.shape[1]

    def tally(start: int, stop: int) -> Floats:
        totals = np.zeros((_BINS + 2, 2))
        for first in range(start, stop, block):
            reachable = table.losses[rows[starts[groups[first : min(first + block, stop)]]]]
            reachable.sort()
            _tally_turns(reachable, centre, origin, width, totals)
        return totals

    sums, squares = np.sum(map_blocks(tally, len(groups), 1 + len(groups) // 16), axis=0).T
    at = origin + width * (np.arange(_BINS + 2) - 0.5)
    return _Turns(at, np.zeros(len(at)), sums, squares), ((end - origin) / _BINS) ** 2


@kernel
def _tally_turns(
    reachable: Floats, centre: float, origin: float, width: float, totals: Floats
) -> None:
    """`_listed_turns`, summed by the first grid point at or above each turn."""
    per_width = 1 / width
    for row in range(len(reachable)):
        for column in range(1, reachable.shape[1]):
            before, after = reachable[row, column - 1] - centre, reachable[row, column] - centre
            place = ((before + after) / 2 - origin) * per_width + 1
            slot = int(min(max(place, 0.0), len(totals) - 1.0))
            totals[slot, 0] += after - before
            totals[slot, 1] += after * after - before * before
