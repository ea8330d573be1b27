"""One step for each combination of groups, so that several groupings come out level at once.

Over the groupings that show a gap, it minimises

    Σ R_grp / its R_grp under base  +  0.3 · mean loss / base's  +  0.02 · variance of users' steps

while no group of any grouping is served worse than under base, or than a harm budget allows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import serial_blas
from equirec.evaluation.evidence import mean_variances
from equirec.fairness.ratings.steps import BUDGET_SHARE, GRID, Curves, Evidence, Steps, user_steps
from equirec.groups.combinations import Groupings
from equirec.groups.forming import Groups
from equirec.measures.losses import member_weights
from equirec.options import GroupLoss, Tolerance

_ACCURACY, _EVENNESS = 0.3, 0.02
_PRIOR_USERS = 20
_HARM_PENALTY, _ROUNDS = 300.0, 12
_NO_HARM = 1e-5
"""A rise in a group's loss, as a share of the mean loss, that counts as none."""


@dataclass(frozen=True, eq=False)
class _Grouping:
    """The groups that have ratings, by the combinations that make them up."""

    codes: Ints
    """Each combination's group. One past the last group stands for none."""
    judged: Mask
    sizes: Floats
    trust: Floats
    has_gap: bool

    def means(self, totals: Floats) -> Floats:
        return np.bincount(self.codes, totals, len(self.sizes) + 1)[:-1] / self.sizes

    def spread_back(self, slopes: Floats) -> Floats:
        """The gradient by each combination's total, given that by each group's mean."""
        return np.append(slopes / self.sizes, 0)[self.codes]


class JointProblem:
    """Its arrays have an entry for each combination; losses are totals, over the mean loss."""

    def __init__(
        self,
        curves: Curves,
        groupings: Groupings,
        evidence: Sequence[Evidence],
        group_loss: GroupLoss,
    ) -> None:
        self._curves, self._groupings = curves, groupings
        self._weights = member_weights(curves.counts, group_loss) * (groupings.codes >= 0)
        self._sizes = self._totals(np.ones(len(curves.base)))
        self._whole = self._sizes.sum() or 1.0
        self._unit = self._totals(curves.base).sum() / self._whole or 1.0
        self._base = self._totals(curves.base) / self._unit
        self._to_best, self._to_mean = (
            np.array([self._totals(term) for term in terms]) / self._unit
            for terms in (curves.to_best, curves.to_mean)
        )
        # One user's gain is mostly luck, so a small combination's is pulled towards the usual.
        slope, bend = self._to_best
        users = np.bincount(groupings.codes[self._weights > 0], minlength=groupings.count)
        usual = bend * slope.sum() / (bend.sum() or 1)
        self._to_best[0] = usual + (slope - usual) * users / (users + _PRIOR_USERS)
        self._each = list(map(self._grouping, groupings, evidence))
        self._levelled = [each for each in self._each if each.has_gap]
        self._without_harm: Floats | None = None

    def choose(self, tolerance: Tolerance | None = None, max_harm: float = 0.0) -> Steps:
        steps: Floats = np.ones(len(self._sizes))
        levelled = tuple(each.has_gap for each in self._each)
        if not self._levelled:
            return Steps(steps, levelled)
        ceilings = [each.means(self._base) for each in self._each]
        if self._without_harm is None:
            self._without_harm = self._solve(steps / 2, 0 * steps, steps, ceilings)
        steps = self._without_harm
        # Harm is open only to a combination that is still too well served with no gain at all.
        if max_harm and (is_open := (steps == 0) & (self._sizes > 0)).any():
            lowest = np.where(is_open, self._lowest_step(max_harm / 100), 0)
            ceilings = self._budgeted(ceilings, lowest, max_harm / 100)
            # From 0 a loss can first dip, which would trap the search. It keeps beyond the dip,
            # whose far end has the loss of step 0.
            slope, bend = self._to_mean
            dip = np.minimum(slope, 0) / np.where(bend > 0, bend, 1)
            highest = np.where(is_open, np.maximum(dip, lowest), 1)
            lowest = np.where(lowest < highest, lowest, 0)
            highest = np.where(is_open & (lowest == 0), 0, highest)
            steps = self._solve(steps + lowest, lowest, highest, ceilings)
            steps = np.where(is_open & (steps > highest - 1e-4), 0, steps)
        if tolerance is None:
            return Steps(steps, levelled)
        slack = max(_NO_HARM, self._harm(self._losses(steps), ceilings))
        for share in GRID[::-1]:
            eased = steps + share * (1 - steps)
            totals = self._losses(eased)
            if self._harm(totals, ceilings) <= slack and all(
                tolerance.allows(self._unit * self._shrunk(each, totals)) for each in self._levelled
            ):
                return Steps(eased, levelled, True)
        return Steps(steps, levelled, False)

    def _solve(self, start: Floats, low: Floats, high: Floats, ceilings: list[Floats]) -> Floats:
        """L-BFGS-B, with the rule against harm as an augmented Lagrangian."""
        from scipy.optimize import Bounds, minimize  # slow to import, and predicting never needs it

        shares = self._sizes / self._whole
        # Scaled so, large and small combinations have a like curvature.
        roots = np.sqrt(np.where(shares > 0, shares, 1))
        is_harm = low < 0
        slope, bend = np.where(is_harm, self._to_mean * [[-1], [1]], self._to_best)
        scales = [
            max(float(self._shrunk(each, self._base).var()), 1e-12) for each in self._levelled
        ]
        prices: list[Floats] = [np.zeros(len(each.sizes)) for each in self._each]

        def excesses(totals: Floats) -> list[Floats]:
            return [
                np.maximum(price + _HARM_PENALTY * (each.means(totals) - ceiling), 0)
                for each, price, ceiling in zip(self._each, prices, ceilings, strict=True)
            ]

        def objective(scaled: Floats) -> tuple[float, Floats]:
            steps = scaled / roots
            totals, off = self._base + (slope + bend * steps) * steps, steps - shares @ steps
            value = _ACCURACY * totals.sum() / self._whole + _EVENNESS * shares @ off**2
            by_total: Any = _ACCURACY / self._whole
            for each, scale in zip(self._levelled, scales, strict=True):
                losses = self._shrunk(each, totals)
                value += losses.var() / scale
                pull = 2 * (losses - losses.mean()) / len(losses) / scale
                by_total += each.spread_back(pull * each.trust)
                by_total += pull @ (1 - each.trust) / self._whole
            for each, excess in zip(self._each, excesses(totals), strict=True):
                value += excess @ excess / (2 * _HARM_PENALTY)
                by_total += each.spread_back(excess)
            gradient = by_total * (slope + 2 * bend * steps) + 2 * _EVENNESS * shares * off
            return value, gradient / roots

        scaled, bounds = start * roots, Bounds(low * roots, high * roots)
        settings = {"maxiter": 200, "ftol": 1e-8, "gtol": 1e-7}
        for _ in range(_ROUNDS):
            # SciPy brings a BLAS of its own, whose threads stall tiny steps on a busy machine.
            with serial_blas(), threadpool_limits(1, "blas"):
                found = minimize(objective, scaled, jac=True, bounds=bounds, options=settings)
            scaled, steps = found.x, np.where(shares > 0, found.x / roots, 1).round(4) + 0.0
            if self._harm(self._losses(steps), ceilings) <= _NO_HARM:
                break
            prices = excesses(self._losses(steps))
        return steps

    def _grouping(self, groups: Groups, evidence: Evidence) -> _Grouping:
        judged = evidence.judged
        places = np.append(np.where(judged, np.cumsum(judged) - 1, judged.sum()), judged.sum())
        codes = places[self._groupings.groups_of(groups)]
        sizes = np.bincount(codes, self._sizes, judged.sum() + 1)[:-1].astype(float)
        return _Grouping(codes, judged, sizes, evidence.trust[judged], evidence.has_gap)

    def _lowest_step(self, harm: float) -> float:
        """The furthest step that the budget would allow everyone: no combination goes past it."""
        slope, bend = self._to_mean.sum(axis=1) / self._whole
        return -GRID[1 + slope * GRID + bend * GRID**2 <= (1 + BUDGET_SHARE * harm) ** 2].max()

    def _budgeted(self, bases: list[Floats], lowest: Floats, harm: float) -> list[Floats]:
        """The loss that each group may reach, two standard errors short of its budget."""
        steps = np.minimum(user_steps(lowest, self._groupings.codes), 0)
        changes = (self._curves.at(steps) - self._curves.base) / self._unit
        ceilings = []
        for groups, each, base in zip(self._groupings, self._each, bases, strict=True):
            variances = mean_variances(changes, self._weights, groups.codes, len(groups.names))
            allowed = base * (1 + BUDGET_SHARE * harm) ** 2 - 2 * np.sqrt(variances[each.judged])
            ceilings.append(np.maximum(allowed, base))
        return ceilings

    def _losses(self, steps: Floats) -> Floats:
        table = np.vstack((self._base, self._to_best, self._to_mean))
        return Curves.from_table(table, self._sizes.astype(int)).at(steps)

    def _shrunk(self, each: _Grouping, totals: Floats) -> Floats:
        return each.trust * each.means(totals) + (1 - each.trust) * totals.sum() / self._whole

    def _harm(self, totals: Floats, ceilings: list[Floats]) -> float:
        pairs = zip(self._each, ceilings, strict=True)
        return max((each.means(totals) - ceiling).max(initial=0) for each, ceiling in pairs)

    def _totals(self, values: Floats) -> Floats:
        counted = self._weights > 0
        codes, weighted = self._groupings.codes[counted], (values * self._weights)[counted]
        return np.bincount(codes, weighted, self._groupings.count).astype(float)
