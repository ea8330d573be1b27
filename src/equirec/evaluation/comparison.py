"""The engine: any measure with one value a member, compared over the groups of one grouping."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.evaluation.evidence import GAP_LEVEL, heterogeneity
from equirec.evaluation.figures import Gap, GapVerdict, interval, with_interval
from equirec.evaluation.intervals import MIN_MEMBERS, RESAMPLES, ratio_interval, resample_means
from equirec.groups.forming import Groups
from equirec.measures.losses import group_losses, spread
from equirec.measures.sense import LOSS, Sense


@dataclass(frozen=True, eq=False)
class Comparison:
    """The members of each group (users, items or providers) and their weights in one sample.

    A member who was not measured has the weight 0. `controls` has a row for each quantity, such
    as activity, that members are to be compared at equal values of.
    """

    groups: Groups
    weights: Floats
    seed: int = 0
    resamples: int = RESAMPLES
    controls: Floats | None = None

    @cached_property
    def sizes(self) -> Ints:
        """How many members of each group were measured."""
        return self.totals(self.weights > 0)

    def totals(self, values: np.ndarray) -> Ints:
        sums = np.bincount(self.groups.codes + 1, values, len(self.groups.names) + 1)
        return sums[1:].astype(np.int64)

    def means(self, values: Floats) -> Floats:
        """Each group's weighted mean, over the members whose value is known."""
        weights = np.where(np.isnan(values), 0, self.weights)
        return group_losses(values, weights, self.groups.codes, len(self.groups.names))

    def r_grp(self, values: Floats) -> float:
        """The variance of the groups' means. One group alone is not equality, but unknown."""
        return spread(self.means(values)) if np.count_nonzero(self.sizes) > 1 else np.nan

    def like_for_like(self, values: Floats) -> Floats:
        """`values` less what the controls explain within groups. A group's mean of these is its
        coefficient in a regression on the groups and the centred controls.
        """
        if self.controls is None:
            return values
        counted = (self.weights > 0) & (self.groups.codes >= 0)
        within = [(row - self.means(row)[self.groups.codes])[counted] for row in self.controls]
        weighted = within * self.weights[counted]
        slopes = np.linalg.pinv(weighted @ np.transpose(within)) @ (weighted @ values[counted])
        centres = np.average(self.controls[:, counted], axis=1, weights=self.weights[counted])
        return values - slopes @ (self.controls - centres[:, None])

    def intervals(self, measures: Mapping[str, Floats]) -> dict[str, Floats]:
        """For each measure, a row of (low, high) for each group; NaN for one that is too small."""
        values = np.array([*measures.values()])
        weights = np.where(np.isnan(values), 0, self.weights)
        if (weights != weights[0]).any():  # Only measures of the same members can share draws.
            return {name: self.intervals({name: row})[name] for name, row in measures.items()}
        sample = weights[0], self.groups.codes, len(self.groups.names)
        bounds = resample_means(values, *sample, resamples=self.resamples, seed=self.seed)
        return dict(zip(measures, bounds, strict=True))

    def columns(
        self, measures: Mapping[str, Floats], bounds: Mapping[str, Floats] | None = None
    ) -> dict[str, Iterable[Any]]:
        """`NAME` and `NAME_interval` for each measure, as `by_group` takes them."""
        columns: dict[str, Iterable[Any]] = {}
        for name, ends in (bounds or self.intervals(measures)).items():
            columns |= with_interval(name, self.means(measures[name]), ends)
        return columns

    def gap(self, values: Floats, bounds: Floats, sense: Sense = LOSS) -> Gap | None:
        """The gap between the worst- and best-served groups, given the groups' `intervals`.

        Groups with too little data are left out, as long as two others remain.
        """
        means = self.means(values)
        enough = self.sizes >= MIN_MEMBERS
        compared = np.flatnonzero(enough if enough.sum() > 1 else self.sizes)
        if len(compared) < 2 or self.groups.individual:
            return None
        low, high = compared[np.argsort(means[compared], kind="stable")[[0, -1]]]
        worst, best = (low, high) if sense.higher_is_better else (high, low)
        return Gap(
            percent=float(sense.percent(means[low], means[high])),
            interval=interval(sense.percent(1.0, ratio_interval(means[enough], bounds[enough]))),
            worst=self.groups.names[worst],
            best=self.groups.names[best],
        )

    def p_value(self, values: Floats) -> float:
        """The chance of differences this large if all groups were served alike."""
        return heterogeneity(values, self.weights, self.groups.codes, len(self.sizes)).p_value

    def change(self, before: Floats, after: Floats, sense: Sense = LOSS) -> tuple[Floats, Floats]:
        """The percent by which each group's mean moves, and its interval, paired by member.

        The interval comes from after − ratio · before, the linear form of the ratio's error.
        """
        old, new = self.means(before), self.means(after)
        ratios = np.divide(new, old, out=np.ones(len(old)), where=old > 0)
        (slack,) = self.intervals({"": after - ratios[self.groups.codes] * before}).values()
        return sense.percent(old, new), sense.percent(old[:, None], new[:, None] + slack)


def gap_verdict(p_value: float) -> GapVerdict:
    return "gap" if p_value <= GAP_LEVEL else "no_detectable_gap"
