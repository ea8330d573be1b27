"""Comparing like for like: a regression on the groups and on quantities such as activity."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import kernel

_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Controls:
    """Member m has the quantities in row `levels[m]` of `table`.

    Many members share a level, so the regression needs only sums by level and by group.
    """

    levels: Ints
    table: Floats


def activity_controls(counts: Ints, counted: Mask) -> Controls:
    """Which decile of the counted members each count is in, and its log."""
    members = np.bincount(counts[counted], minlength=counts.max(initial=0) + 1)
    present = np.flatnonzero(members) if members.any() else np.zeros(1, np.intp)
    running = np.cumsum(members[present])
    edges = np.unique(np.searchsorted(running, running[-1] * np.arange(1, 10) / 10))
    above = np.arange(len(present))[:, None] > edges
    levels = np.maximum(np.cumsum(members > 0) - 1, 0)[counts]
    # A history can be empty, and 0 has no log.
    return Controls(levels, np.column_stack((above, np.log(present + (present[0] == 0)))))


@dataclass(frozen=True, eq=False)
class Regression:
    """Weighted least squares on the groups and the centred controls.

    `slots` has each member's group plus 1. A member with the weight 0 does not count.
    """

    controls: Controls
    slots: Ints
    weights: Floats
    n_groups: int

    def fit(self, values: Floats) -> tuple[Floats, Floats]:
        """`values` less what the controls explain; and each group's row of errors from that."""
        levels, table, weights = self.controls.levels, self._table, self.weights
        by_level = np.bincount(levels, self._residuals(values) * weights, len(table))
        inverse, _ = self._inverse
        adjusted = values - (table @ (inverse @ (by_level @ table)))[levels]
        # White's covariance of the slopes, which holds whatever each member's variance is.
        covariance = inverse @ self._scatter((self._residuals(adjusted) * weights) ** 2) @ inverse
        variances, axes = np.linalg.eigh(covariance)
        return adjusted, self._typical[1:] @ axes * np.sqrt(np.maximum(variances, 0))

    def separates(self, chosen: Mask) -> bool:
        """Whether the chosen groups differ in a way that no two members of one group do.

        The group's effect then cannot be told from the controls'.
        """
        unexplained = self._typical[1:][chosen] @ self._inverse[1]
        return bool(unexplained.size and np.ptp(unexplained, axis=0).max() > 1e-6)

    def _residuals(self, values: Floats) -> Floats:
        known = np.where(self.weights > 0, values, 0)
        sums = np.bincount(self.slots, known * self.weights, self.n_groups + 1)
        return known - (sums / self._group_weights)[self.slots]

    def _scatter(self, weights: Floats) -> Floats:
        """Σ weight · d·dᵀ, where d is a member's controls less the mean of their group."""
        table, typical = self._table, self._typical
        by_level, by_group, sums = self._sums(weights)
        cross = sums.T @ typical
        return table.T * by_level @ table - cross - cross.T + typical.T * by_group @ typical

    def _sums(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        table = self._table
        by_level, by_group = np.zeros(len(table)), np.zeros(self.n_groups + 1)
        sums = np.zeros((len(by_group), table.shape[1]))
        _add_members(self.controls.levels, self.slots, weights, table, by_level, by_group, sums)
        return by_level, by_group, sums

    @cached_property
    def _table(self) -> Floats:
        table = self.controls.table
        by_level = np.bincount(self.controls.levels, self.weights, len(table))
        return table - by_level @ table / (by_level.sum() or 1)

    @cached_property
    def _group_weights(self) -> Floats:
        totals = np.bincount(self.slots, self.weights, self.n_groups + 1)
        return np.where(totals > 0, totals, 1.0)

    @cached_property
    def _typical(self) -> Floats:
        return self._sums(self.weights)[2] / self._group_weights[:, None]

    @cached_property
    def _inverse(self) -> tuple[Floats, Floats]:
        """The scatter's pseudo-inverse, and the directions in which no group varies."""
        spreads, axes = np.linalg.eigh(self._scatter(self.weights))
        varies = spreads > _ROUNDING * self.weights.sum()
        return axes[:, varies] / spreads[varies] @ axes[:, varies].T, axes[:, ~varies]


@kernel
def _add_members(
    levels: Ints,
    slots: Ints,
    weights: Floats,
    table: Floats,
    by_level: Floats,
    by_group: Floats,
    sums: Floats,
) -> None:
    """Sum the weights by level and by group, and weight · table[level] by group."""
    for member in range(len(levels)):
        level, slot, weight = levels[member], slots[member], weights[member]
        by_level[level] += weight
        by_group[slot] += weight
        for column in range(table.shape[1]):
            sums[slot, column] += weight * table[level, column]
