"""The engine: any measure with one value a member, compared over the groups of one grouping."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.evaluation.controls import Controls, Regression
from equirec.evaluation.figures import UNTESTED, Gap, Tested, with_interval
from equirec.evaluation.gap import GAP_LEVEL, LOSS, Finding, GapTest, Sense
from equirec.evaluation.intervals import MIN_MEMBERS, RESAMPLES, Sums, group_sums, mean_intervals
from equirec.groups.forming import Groups
from equirec.measures.losses import spread


@dataclass(frozen=True, eq=False)
class Comparison:
    """The members of each group (users, items or providers) and their weights in one sample.

    A member who was not measured has the weight 0. `controls` are the quantities, such as
    activity, that members are to be compared at equal values of. `groupings` is how many
    groupings share the chance of a false alarm.
    """

    groups: Groups
    weights: Floats
    seed: int = 0
    resamples: int = RESAMPLES
    controls: Controls | None = None
    groupings: int = 1

    @cached_property
    def sizes(self) -> Ints:
        """How many members of each group were measured."""
        return self._sums(self.weights).members.astype(np.int64)

    @property
    def total_weights(self) -> Floats:
        return self._sums(self.weights).weights

    def totals(self, values: np.ndarray) -> Ints:
        """Each group's sum of counts, over all its members."""
        sums = group_sums(values, values, self.groups.codes, len(self.groups.names))
        return sums.weights.astype(np.int64)

    def means(self, values: Floats) -> Floats:
        """Each group's weighted mean, over the members whose value is known."""
        return self._sums(values).means

    def _sums(self, values: Floats) -> Sums:
        return group_sums(values, self.weights, self.groups.codes, len(self.groups.names))

    def r_grp(self, values: Floats) -> float:
        """The variance of the groups' means. One group alone is not equality, but unknown."""
        return spread(self.means(values)) if np.count_nonzero(self.sizes) > 1 else np.nan

    def like_for_like(self, values: Floats) -> tuple[Floats, Floats]:
        """`values` less what the controls explain within groups; and the error that this adds.

        A group's mean of those values is its coefficient in a regression on the groups and the
        centred controls. The added error is a row of independent parts for each group.
        """
        if self.controls is None:
            return values, np.zeros((len(self.sizes), 0))
        return self._regression.fit(values)

    @cached_property
    def comparable(self) -> bool:
        """False if the controls alone tell groups apart: they have no similar members."""
        return self.controls is None or not self._regression.separates(self.sizes >= MIN_MEMBERS)

    @cached_property
    def _regression(self) -> Regression:
        assert self.controls is not None
        codes = np.require(self.groups.codes, np.int32, ["C", "W"])
        return Regression(self.controls, codes, self.weights * (codes >= 0), len(self.sizes))

    @cached_property
    def _counted(self) -> tuple[Mask, Floats, Ints]:
        """The measured members of groups, their weights, and their codes among groups with any."""
        counted = (self.weights > 0) & (self.groups.codes >= 0)
        codes = (np.cumsum(self.sizes > 0, dtype=np.int32) - 1).take(self.groups.codes[counted])
        return counted, self.weights[counted], codes

    def intervals(self, measures: Mapping[str, Floats]) -> dict[str, Floats]:
        """For each measure, a row of (low, high) for each group; NaN for one that is too small."""
        values, is_measured = [*measures.values()], self.weights > 0
        known, *others = (is_measured & ~np.isnan(row) for row in values)
        # Only measures of the same members can share draws.
        if not all(np.array_equal(known, other) for other in others):
            return {name: self.intervals({name: row})[name] for name, row in measures.items()}
        sample = self.weights * known, self.groups.codes, len(self.groups.names)
        bounds = mean_intervals(values, *sample, resamples=self.resamples, seed=self.seed)
        return dict(zip(measures, bounds, strict=True))

    def columns(
        self, measures: Mapping[str, Floats], bounds: Mapping[str, Floats] | None = None
    ) -> dict[str, Iterable[Any]]:
        """`NAME` and `NAME_interval` for each measure, as `by_group` takes them."""
        columns: dict[str, Iterable[Any]] = {}
        for name, ends in (bounds or self.intervals(measures)).items():
            columns |= with_interval(name, self.means(measures[name]), ends)
        return columns

    def test(self, values: Floats, sense: Sense = LOSS) -> Tested:
        """The verdict, and the gap between the worst- and best-served groups, like for like."""
        if (found := self._finding(values, sense)) is None:
            return UNTESTED
        present = np.flatnonzero(self.sizes)

        def worse_first(*pair: int) -> list[str]:
            names = [self.groups.names[present[code]] for code in pair]
            return names[::-1] if sense.higher_is_better else names

        (worst, best), is_settled = worse_first(found.high, found.low), found.bounds[0] >= 0
        gap = Gap(
            percent=found.percent,
            interval=list(found.bounds) if is_settled else None,
            worst=worst,
            best=best,
            clearest=worse_first(*found.clearest) if found.clearest else None,
            small=[self.groups.names[code] for code in present[found.outliers]],
        )
        if not is_settled:
            return Tested(verdict="too_little_data", gap_p_value=None, gap=gap)
        p_value = min(1.0, found.p_value * self.groupings)
        verdict: Any = "gap" if found.clearest else "no_detectable_gap"
        return Tested(verdict=verdict, gap_p_value=p_value, gap=gap)

    def distance(self, values: Floats, sense: Sense = LOSS) -> float:
        """The statistic of `test` over its critical value: above 1 where that finds a gap."""
        found = self._finding(values, sense)
        return found.distance if found else 0.0

    def _finding(self, values: Floats, sense: Sense) -> Finding | None:
        present = np.flatnonzero(self.sizes)
        if len(present) < 2 or not self.comparable:
            return None
        values, slack = self.like_for_like(values)
        counted, weights, codes = self._counted
        settings = sense, GAP_LEVEL / self.groupings, self.resamples, self.seed, slack[present]
        return GapTest(values[counted], weights, codes, *settings).finding()

    def change(self, before: Floats, after: Floats, sense: Sense = LOSS) -> tuple[Floats, Floats]:
        """The percent by which each group's mean moves, and its interval, paired by member.

        The interval comes from after − ratio · before, the linear form of the ratio's error.
        """
        old, new = self.means(before), self.means(after)
        ratios = np.divide(new, old, out=np.ones(len(old)), where=old > 0)
        (slack,) = self.intervals({"": after - ratios[self.groups.codes] * before}).values()
        return sense.percent(old, new), sense.percent(old[:, None], new[:, None] + slack)
