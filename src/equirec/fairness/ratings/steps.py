"""Each user's loss as a function of their step.

A step t from 0 to 1 predicts p + t·(q − p), from the base prediction p to the best one, q. A step
below 0 predicts p + |t|·(item's mean − p), which is worse on purpose.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_rows
from equirec.data.ratings import Ratings
from equirec.evaluation.evidence import heterogeneity
from equirec.fairness.ratings.assignment.search import level_targets
from equirec.fairness.ratings.best import Predictions
from equirec.groups.combinations import Groupings
from equirec.measures.losses import group_losses, member_weights
from equirec.options import GroupLoss, Tolerance

_TERMS = 5


@dataclass(frozen=True)
class Curves:
    """Each user's loss is base + slope·|t| + bend·t², with one pair of terms for each direction."""

    base: Floats
    to_best: tuple[Floats, Floats]
    to_mean: tuple[Floats, Floats]
    counts: Ints

    @classmethod
    def of(cls, ratings: Ratings, predictions: Predictions, best: Floats) -> "Curves":
        starts, counts = ratings.by_user.starts, ratings.user_counts
        table = np.full((_TERMS, ratings.n_users), np.nan)

        def average(first: int, last: int) -> None:
            users, rows = first + np.flatnonzero(counts[first:last]), slice(*starts[[first, last]])
            if len(users):
                terms = rating_terms(ratings.values[rows], predictions.take(rows), best[rows])
                sums = np.add.reduceat(terms, starts[users] - rows.start, axis=1)
                table[:, users] = sums / counts[users]

        map_rows(average, starts)
        return cls.from_table(table, counts)

    @classmethod
    def from_table(cls, table: Floats, counts: Ints) -> "Curves":
        return cls(table[0], (table[1], table[2]), (table[3], table[4]), counts)

    @property
    def table(self) -> Floats:
        """A row for each of the five terms."""
        return np.array([self.base, *self.to_best, *self.to_mean])

    def at(self, steps: Floats) -> Floats:
        """Each user's loss under their own step."""
        slope, bend = np.where(steps < 0, self.to_mean, self.to_best)
        return self.base + slope * np.abs(steps) + bend * steps**2


def rating_terms(ratings: Floats, predictions: Predictions, best: Floats) -> Floats:
    """The rows of `Curves.table`, with a column for each rating."""
    errors = predictions.base - ratings
    gain, harm = best - predictions.base, predictions.item_means - predictions.base
    return np.array([errors**2, 2 * errors * gain, gain**2, 2 * errors * harm, harm**2])


def user_steps(steps: Floats, codes: Ints) -> Floats:
    """Each user's step: their combination's, or 1 for a user with no group."""
    return np.append(steps, 1.0)[codes]


GRID = np.arange(101) / 100
# The same users return, so only a part of how much they differ is noise.
_NOISE_SHARE = 0.5
# A quarter of a harm budget, and two standard errors, are kept as a margin for unseen ratings.
BUDGET_SHARE = 0.75
# A gap in RMSE that is too small to harm anyone for.
_NEGLIGIBLE = 0.005


class Steps(NamedTuple):
    """One step a combination. A grouping is `levelled` only on evidence of a gap."""

    steps: Floats
    levelled: tuple[bool, ...]
    tolerance_met: bool | None = None


class Evidence(NamedTuple):
    """Whether a grouping's losses differ when everyone takes the same step."""

    has_gap: bool
    judged: Mask
    """Which groups have a rating."""
    trust: Floats
    """How far each group's own loss is believed, against everyone's."""


def evidence_of(
    curves: Curves, codes: Ints, n_groups: int, group_loss: GroupLoss, step: float = 1.0
) -> Evidence:
    weights = member_weights(curves.counts, group_loss)
    found = heterogeneity(curves.at(np.full(len(codes), step)), weights, codes, n_groups)
    whole = found.between + _NOISE_SHARE * found.variances
    trust = found.between / np.where(whole > 0, whole, np.inf)
    return Evidence(found.is_evident, ~np.isnan(found.means), trust)


def weigh_evidence(curves: Curves, groupings: Groupings, group_loss: GroupLoss) -> list[Evidence]:
    """Only a gap under the best prediction is a reason to hold anyone back. But whoever is held
    back keeps the base's errors, so from then on the base's gaps count too."""
    best, base = (
        [evidence_of(curves, each.codes, len(each.names), group_loss, step) for each in groupings]
        for step in (1.0, 0.0)
    )
    if not any(each.has_gap for each in best):
        return best
    return [each if each.has_gap else other for each, other in zip(best, base, strict=True)]


def choose_steps(
    curves: Curves,
    codes: Ints,
    evidence: Evidence,
    group_loss: GroupLoss = "users",
    tolerance: Tolerance | None = None,
    max_harm: float = 0.0,
) -> Steps:
    """The worst-served group gets its best step, and each other one what keeps the losses level."""
    weights, n_groups = member_weights(curves.counts, group_loss), len(evidence.judged)
    steps = np.ones(n_groups)
    if not evidence.has_gap:
        return Steps(steps, (False,))

    judged, trust = evidence.judged, evidence.trust[:, None]
    table = _Table(curves, weights, codes, n_groups)
    gains, harms = (
        table.shrunk(terms, trust)[judged] for terms in (curves.to_best, curves.to_mean)
    )
    no_worse = gains <= gains[:, :1]
    harmless = table.within_budget(max_harm / 100)[judged]
    ceilings = np.maximum(gains[:, 0], np.where(harmless, harms, -np.inf).max(axis=1))
    sizes = np.bincount(codes[codes >= 0], weights[codes >= 0], n_groups)[judged].astype(float)
    targets = _targets(gains.min(axis=1), ceilings, sizes, tolerance)[:, None]

    # Harm is open only to a group that is still too well served with no gain at all.
    allowed = np.hstack((no_worse, harmless & (targets > (1 + _NEGLIGIBLE) ** 2 * gains[:, :1])))
    nearest = np.where(allowed, np.abs(np.hstack((gains, harms)) - targets), np.inf).argmin(axis=1)
    steps[judged] = np.concatenate((GRID, -GRID))[nearest] + 0.0
    return Steps(steps, (True,), tolerance and tolerance.allows(targets))


def _targets(low: Floats, high: Floats, sizes: Floats, tolerance: Tolerance | None) -> Floats:
    """The loss to aim at for each group. A tolerance that is out of reach changes nothing."""
    if tolerance is None or not tolerance.is_gap:
        return level_targets(low, high, sizes, tolerance and tolerance.value)
    floor = low.max() / (1 + tolerance.value / 100) ** 2
    return np.maximum(low, floor) if floor <= high.min() else level_targets(low, high)


@dataclass(frozen=True)
class _Table:
    """Groups' losses along the grid: a row for each group."""

    curves: Curves
    weights: Floats
    codes: Ints
    n_groups: int

    def means(self, values: Floats) -> Floats:
        return group_losses(values, self.weights, self.codes, self.n_groups)[:, None]

    def own(self, terms: tuple[Floats, Floats]) -> Floats:
        slope, bend = map(self.means, terms)
        return self.means(self.curves.base) + slope * GRID + bend * GRID**2

    def shrunk(self, terms: tuple[Floats, Floats], trust: Floats) -> Floats:
        """Pulled towards everyone's curve, so that one small group cannot set the level."""
        everyone = _Table(self.curves, self.weights, np.minimum(self.codes, 0), 1)
        return trust * self.own(terms) + (1 - trust) * everyone.own(terms)

    def within_budget(self, harm: float) -> Mask:
        """Which steps towards the item's mean keep each group's RMSE within the share `harm`."""
        slope, bend = self.curves.to_mean
        losses = self.own(self.curves.to_mean)
        changes = losses - losses[:, :1]
        squares = (
            self.means(slope**2) * GRID**2
            + self.means(2 * slope * bend) * GRID**3
            + self.means(bend**2) * GRID**4
        )
        counted = (self.codes >= 0) & (self.weights > 0)
        users = np.bincount(self.codes[counted], minlength=self.n_groups)[:, None]
        errors = np.sqrt(np.maximum(squares - changes**2, 0) / np.maximum(users - 1, 1))
        affordable = losses + 2 * errors <= losses[:, :1] * (1 + BUDGET_SHARE * harm) ** 2
        return affordable & (users > 1) & (harm > 0)
