"""The losses that a group can reach: every one of them, or spans that are sure to hold them."""

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.assignment.meeting import half_window
from equirec.assignment.table import LossTable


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
