"""Choosing each row's candidate so that its group's loss comes as near a target as it can."""

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import inner_kernel, kernel
from equirec.compute.parallel import map_rows
from equirec.fairness.ratings.assignment.table import LossTable

_MOST_SUMS = 10_000
"""The most combinations listed for either half of a window."""
_SUMS_IN_ALL = 2_000_000
"""Shared between the groups, so that many groups cost no more than a few."""
_WINDOWS = 8
_PRECISION = 1e-7
"""A group stops searching when it is within this share of its rise from its target."""
_Data = tuple[Floats, Floats, Floats, Floats, Ints, Ints]


def half_window(table: LossTable) -> int:
    """Groups of up to twice this many rows get the nearest loss that they can reach."""
    sums = min(_MOST_SUMS, _SUMS_IN_ALL / len(table.names))
    return max(1, int(np.log(sums) / np.log(max(table.losses.shape[1], 2)) + 1e-9))


def meet_targets(table: LossTable, targets: Floats) -> Ints:
    """A candidate for each row. Rows that carry no weight get their lowest."""
    starts, rows = table.members
    k, half = table.losses.shape[1], half_window(table)
    windows = int(np.clip(_SUMS_IN_ALL // (len(targets) * k**half), 1, _WINDOWS))
    choice = table.lowest.copy()
    rises = np.maximum(targets - table.low, 0)
    data = (table.losses, table.shares, table.row_low, table.row_high, rows, starts)
    map_rows(
        lambda first, stop: _meet_groups(data, first, stop, rises, half, windows, choice),
        starts,
        size=1 + 500_000 // k,
    )
    return choice


@kernel
def _meet_groups(
    data: _Data, first: int, stop: int, rises: Floats, half: int, windows: int, choice: Ints
) -> None:
    """Make group g's loss its lowest plus `rises[g]`: roughly first, then ever more finely."""
    losses, shares, row_low, row_high, rows, starts = data
    for group in range(first, stop):
        members, wanted = rows[starts[group] : starts[group + 1]], rises[group]
        if wanted == 0:
            continue
        room = 0.0
        for row in members:
            room += shares[row] * (row_high[row] - row_low[row])
        wanted, close_enough = min(wanted, room), _PRECISION * min(wanted, room)

        # Each row takes the same fraction of its range, corrected for the rounding so far.
        for row in members:
            span = row_high[row] - row_low[row]
            if span > 0:
                fraction = wanted / max(room, shares[row] * span)
                choice[row] = _nearest(losses, row, row_low[row] + fraction * span)
                wanted -= shares[row] * (losses[row, choice[row]] - row_low[row])
                room -= shares[row] * span
        if len(members) == 1:
            continue

        if len(members) > 2 * half and abs(wanted) > close_enough:
            wanted = _swap_rows(losses, shares, members, wanted, choice)
        width = min(2 * half, len(members))
        for window in range(1 if width == len(members) else windows):
            if abs(wanted) <= close_enough:
                break
            start = (len(members) - width) * window // max(windows - 1, 1)
            wanted = _settle_window(losses, shares, members[start : start + width], wanted, choice)


@inner_kernel
def _nearest(losses: Floats, row: int, aim: float) -> int:
    best, distance = 0, np.inf
    for candidate in range(losses.shape[1]):
        gap = abs(losses[row, candidate] - aim)
        best = candidate if gap < distance else best
        distance = gap if gap < distance else distance
    return best


@inner_kernel
def _swap_rows(losses: Floats, shares: Floats, members: Ints, wanted: float, choice: Ints) -> float:
    """Change single rows while that brings the group nearer. Returns what is still wanted."""
    for _ in range(1 + min(10, 1_000_000 // (len(members) * losses.shape[1]))):
        before = wanted
        for row in members:
            current = np.float64(losses[row, choice[row]])
            candidate = _nearest(losses, row, current + wanted / shares[row])
            left = wanted - shares[row] * (losses[row, candidate] - current)
            if abs(left) < abs(wanted):
                choice[row], wanted = candidate, left
        if wanted == before:
            break
    return wanted


@inner_kernel
def _settle_window(
    losses: Floats, shares: Floats, window: Ints, wanted: float, choice: Ints
) -> float:
    """The best of all combinations of a few rows, by meeting in the middle."""
    k, middle = losses.shape[1], len(window) // 2
    sorted_half = _changes(losses, shares, window[:middle], choice)
    order = np.argsort(sorted_half)
    other_half = _changes(losses, shares, window[middle:], choice)
    best, left = -1, wanted
    for other in range(len(other_half)):
        rest = wanted - other_half[other]
        below, length = 0, len(order)
        while length > 1:
            step = length // 2
            below += step if sorted_half[order[below + step]] <= rest else 0
            length -= step
        for place in range(below, min(below + 2, len(order))):
            if abs(rest - sorted_half[order[place]]) < abs(left):
                best, left = other * len(order) + order[place], rest - sorted_half[order[place]]
    if best >= 0:
        for row in window:
            choice[row], best = best % k, best // k
    return left


@inner_kernel
def _changes(losses: Floats, shares: Floats, rows: Ints, choice: Ints) -> Floats:
    """How each combination changes the group's loss. Its index spells it in base k."""
    k, count = losses.shape[1], 1
    changes = np.zeros(k ** len(rows))
    for row in rows:
        for candidate in range(k - 1, -1, -1):
            change = shares[row] * (np.float64(losses[row, candidate]) - losses[row, choice[row]])
            for earlier in range(count):
                changes[candidate * count + earlier] = changes[earlier] + change
        count *= k
    return changes


def combination_counts(table: LossTable) -> Floats:
    """The number of choices within each group, or infinity if they cannot all be searched."""
    counts, most = np.diff(table.members[0]), 2 * half_window(table)
    return np.where(counts <= most, float(table.losses.shape[1]) ** counts.clip(0, most), np.inf)


def reachable_losses(table: LossTable, groups: Ints) -> Floats:
    """Every loss of each of some groups with equally many rows, ascending."""
    starts, rows = table.members
    sums = np.zeros((len(groups), 1))
    for member in range(starts[groups[0] + 1] - starts[groups[0]]):
        row = rows[starts[groups] + member]
        parts = table.losses[row] * table.shares[row, None]
        sums = (sums[:, :, None] + parts[:, None, :]).reshape(len(groups), -1)
    sums.sort()
    return sums


def widest_holes(table: LossTable, group: int, most: int) -> tuple[Floats, Floats]:
    """Where wide stretches that hold none of a group's losses begin and end, ascending.

    Rows are added one by one to spans that cover the sums so far, and narrow holes are closed.
    """
    starts, rows = table.members
    lows, highs = np.zeros(1), np.zeros(1)
    for row in rows[starts[group] : starts[group + 1]]:
        parts = table.losses[row] * table.shares[row]
        # A hole lies wherever as many spans have ended as have begun.
        lows, highs = (np.sort(np.add.outer(ends, parts), axis=None) for ends in (lows, highs))
        widths = lows[1:] - highs[:-1]
        holes = np.flatnonzero(widths > 0)
        if len(holes) > most:
            holes = np.sort(holes[np.argpartition(widths[holes], -most)[-most:]])
        lows, highs = lows[np.append(0, holes + 1)], highs[np.append(holes, -1)]
    return highs[:-1], lows[1:]
