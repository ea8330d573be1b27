"""Comparing like for like: a regression on the groups and on quantities such as activity."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import kernel
from equirec.evaluation.intervals import group_sums

_ROUNDING = 1e-9
_LEAST_IN_A_BAND = 10


@dataclass(frozen=True, eq=False)
class Controls:
    """Member m has the quantities in row `levels[m]` of `table`.

    Many members share a level, so the regression needs only sums by level and by group.
    """

    levels: Ints
    table: Floats


def activity_controls(counts: Ints, counted: Mask) -> Controls:
    """Which decile of the counted members each count is in, and its log.

    Under 100 members there are fewer bands, so that the controls cannot explain everything.
    """
    members = np.bincount(counts[counted], minlength=counts.max(initial=0) + 1)
    present = np.flatnonzero(members) if members.any() else np.zeros(1, np.intp)
    running = np.cumsum(members[present])
    bands = min(10, running[-1] // _LEAST_IN_A_BAND)
    edges = np.unique(np.searchsorted(running, running[-1] * np.arange(1, bands) / max(bands, 1)))
    above = np.arange(len(present))[:, None] > edges
    levels = np.maximum(np.cumsum(members > 0) - 1, 0)[counts]
    # A history can be empty, and 0 has no log.
    return Controls(levels, np.column_stack((above, np.log(present + (present[0] == 0)))))


class _Totals(NamedTuple):
    """Some weights of the members, summed by level and by group; and Σ weight · controls."""

    by_level: Floats
    by_group: Floats
    controls: Floats


class Regression:
    """Weighted least squares on the groups and the centred controls.

    A member with the weight 0 does not count, and every member of no group has that weight.
    """

    def __init__(self, controls: Controls, codes: Ints, weights: Floats, n_groups: int) -> None:
        self.controls, self.codes, self.weights, self.n_groups = controls, codes, weights, n_groups
        _, by_group, sums = totals = self._totals(weights)
        self._centre = sums.sum(axis=0) / (by_group.sum() or 1)
        self._table = controls.table - self._centre
        self._typical = sums / np.where(by_group > 0, by_group, 1)[:, None]
        # The scatter's pseudo-inverse, and the directions in which no group varies.
        spreads, axes = np.linalg.eigh(self._scatter(totals))
        varies = spreads > _ROUNDING * by_group.sum()
        self._inverse = axes[:, varies] / spreads[varies] @ axes[:, varies].T
        self._constant = axes[:, ~varies]

    def fit(self, values: Floats) -> tuple[Floats, Floats]:
        """`values` less what the controls explain; and each group's row of errors from that."""
        levels, table, inverse = self.controls.levels, self._table, self._inverse
        means = group_sums(values, self.weights, self.codes, self.n_groups).means
        pulls = np.where(self.weights > 0, (values - means.take(self.codes)) * self.weights, 0)
        slopes = inverse @ (np.bincount(levels, pulls, len(table)) @ table)
        adjusted = values - (table @ slopes).take(levels)
        # The slopes also fit some noise. It is put back, around the same means.
        sums = group_sums(adjusted, self.weights, self.codes, self.n_groups)
        free = sums.members.sum() - np.count_nonzero(sums.members)
        fitted = table.shape[1] - self._constant.shape[1]
        means = np.append(np.nan_to_num(sums.means), 0).take(self.codes)
        residuals = (adjusted - means) * np.sqrt(max(free, 1) / max(free - fitted, 1))
        # White's covariance of the slopes, which holds whatever each member's variance is.
        scatter = self._scatter(self._totals((residuals * self.weights) ** 2))
        variances, axes = np.linalg.eigh(inverse @ scatter @ inverse)
        slack = (self._typical - self._centre) @ axes * np.sqrt(np.maximum(variances, 0))
        return means + residuals, slack

    def separates(self, chosen: Mask) -> bool:
        """Whether the chosen groups differ in a way that no two members of one group do.

        The groups' effects then cannot be told from the controls'.
        """
        unexplained = self._typical[chosen] @ self._constant
        return bool(unexplained.size and np.ptp(unexplained, axis=0).max() > 1e-6)

    def _scatter(self, totals: _Totals) -> Floats:
        """Σ weight · d·dᵀ, where d is a member's controls less the mean of their group."""
        table, typical = self.controls.table, self._typical
        cross = totals.controls.T @ typical
        squares = table.T * totals.by_level @ table + typical.T * totals.by_group @ typical
        return squares - cross - cross.T

    def _totals(self, weights: Floats) -> _Totals:
        table = np.ascontiguousarray(self.controls.table)
        sums = np.zeros((self.n_groups, table.shape[1]))
        totals = _Totals(np.zeros(len(table)), np.zeros(self.n_groups), sums)
        _add_members(self.controls.levels, self.codes, weights, table, *totals)
        return totals


@kernel
def _add_members(
    levels: Ints,
    codes: Ints,
    weights: Floats,
    table: Floats,
    by_level: Floats,
    by_group: Floats,
    sums: Floats,
) -> None:
    for member in range(len(levels)):
        level, code, weight = np.uintp(levels[member]), np.uintp(codes[member]), weights[member]
        if weight > 0:
            by_level[level] += weight
            by_group[code] += weight
            for column in range(table.shape[1]):
                sums[code, column] += weight * table[level, column]
