"""How strongly prices act on each group's lists: what it gives up of its gain over `base`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.evidence import heterogeneity
from equirec.groups.combinations import Groupings
from equirec.measures.losses import group_losses
from equirec.mitigation.reranking.estimates import (
    SLACK,
    settings_for,
    shrunk_means,
    standard_errors,
)
from equirec.mitigation.reranking.market import WARM_ROUNDS, Market, Solution
from equirec.mitigation.reranking.options import RerankOptions, Rule

USUAL_SPEND = 50.0

_STANDARD_ERRORS = 1.5
_NO_FALL = 0.001
_PASSES, _CORRECTIONS, _SWEEPS = 2, 8, 200


class Choice(NamedTuple):
    strengths: Floats
    """One for each combination of groups, and a last one for the users in none."""
    solution: Solution
    rule: Rule
    levelled: tuple[bool, ...]


@dataclass(frozen=True, eq=False)
class Chooser:
    """Chooses by the feedback of the users that `comparisons` weigh, and sees no other.

    There is one comparison for each of `groupings`. `quality` gives each user's value of a
    solution's entries, and `base` is that of the base's lists. Both are NaN for other users.
    """

    market: Market
    quality: Callable[[Ints], Floats]
    base: Floats
    base_shortfall: float
    groupings: Groupings
    comparisons: Sequence[Comparison]
    options: RerankOptions

    def choose(self, levels: Floats, solutions: Sequence[Solution], table: Floats) -> Choice:
        """`levels` start at 0. Each has the market's solution, and its `quality` in `table`."""
        is_fairness = self.options.objective == "fairness"
        levelled = tuple(is_fairness and _differ(each, table[0]) for each in self.comparisons)
        if not any(levelled):
            place, rule = self._shared_level(table, [each.shortfall for each in solutions])
            strengths = np.full(self.groupings.count + 1, levels[place])
            return Choice(strengths, solutions[place], rule, levelled)
        best = current = table[0]
        solution = None
        for done in range(_PASSES):
            drops = self._drops(best, current, levelled)
            strengths = settings_for(drops, levels, best - table, self.groupings)
            start = solution or solutions[int(np.abs(levels - strengths.max()).argmin())]
            solution = self.market.solve(strengths[self.groupings.codes], start, WARM_ROUNDS)
            if done + 1 == _PASSES or not strengths.any():
                break
            current, everyone = self.quality(solution.entries), np.ones(len(best))
            lists = (self.market.choose(level * everyone, solution.prices) for level in levels)
            table = np.array([self.quality(entries) for entries in lists])
        assert solution is not None
        return self._checked(Choice(strengths, solution, "levelled", levelled), best, drops)

    def above_floors(self, choice: Choice) -> Choice:
        return self._checked(choice, self.floor, np.zeros(self.groupings.count))

    @property
    def floor(self) -> Floats:
        return self.base * (1 - (self.options.max_harm or 0) / 100)

    def _checked(self, choice: Choice, best: Floats, drops: Floats) -> Choice:
        """New prices move the drops from `best` again, so lower any strength that takes more."""
        strengths, solution = choice.strengths, choice.solution
        for _ in range(_CORRECTIONS):
            shares = self._affordable(drops, best - self.quality(solution.entries))
            if (shares == 1).all():
                break
            strengths = strengths * np.append(
                np.where(shares < 1, shares.clip(0.6, 0.96) ** 2, 1), 0
            )
            solution = self.market.solve(strengths[self.groupings.codes], solution, WARM_ROUNDS)
        return choice._replace(strengths=strengths, solution=solution)

    def _affordable(self, wanted: Floats, drops: Floats) -> Floats:
        """For each combination: 1, or what was wanted as a share of what its group lost."""
        shares = np.ones(len(wanted))
        for comparison in self.comparisons:
            found = comparison.means(drops)
            allowed = comparison.means(np.append(wanted, 0)[self.groupings.codes])
            is_over = found > allowed + SLACK * standard_errors(comparison, drops)
            own = np.divide(allowed, found, out=np.ones(len(found)), where=is_over)
            shares = np.minimum(
                shares, np.append(own, 1)[self.groupings.groups_of(comparison.groups)]
            )
        return shares

    def _shared_level(self, table: Floats, shortfalls: list[float]) -> tuple[int, Rule]:
        """The strongest level within the budget, which takes no group below its floor."""
        judged, spend = ~np.isnan(self.base), self.options.spend
        drops = np.maximum.accumulate((table[0] - table)[:, judged].sum(axis=1)) / max(
            judged.sum(), 1
        )
        gain = (table[0] - self.floor)[judged].sum() / max(judged.sum(), 1)
        most = 0
        while most + 1 < len(table) and drops[most + 1] <= gain > 0:
            above = table[most + 1] - self.floor
            if any((shrunk_means(each, above) < 0).any() for each in self.comparisons):
                break
            most += 1

        # Strength that buys no more exposure would only throw quality away.
        most = min(most, sum(each > shortfalls[-1] + _NO_FALL for each in shortfalls))

        def within(percent: float) -> int:
            affordable = np.count_nonzero(drops <= percent / 100 * gain) - 1
            return min(most, max(int(affordable), 0)) if percent else 0

        if spend is not None:
            return within(spend), "spend"
        holding = min(most, int(np.count_nonzero(np.array(shortfalls) > self.base_shortfall)))
        if self.options.providers is not None and within(USUAL_SPEND) >= holding:
            return within(USUAL_SPEND), "spend"
        return holding, "hold"

    def _drops(self, best: Floats, current: Floats, levelled: tuple[bool, ...]) -> Floats:
        """How much of its value under `best` each combination gives up."""
        gains, counted = best - self.floor, ~np.isnan(best)
        sizes = np.bincount(self.groupings.codes[counted] + 1, minlength=self.groupings.count + 1)
        every, unequal, spare = [], [], np.inf
        for comparison, has_gap in zip(self.comparisons, levelled, strict=True):
            groups = comparison.groups
            gain, errors = shrunk_means(comparison, gains), standard_errors(comparison, gains)
            room = np.nan_to_num(gain - _STANDARD_ERRORS * errors).clip(0)
            every.append(_Grouping(self.groupings.groups_of(groups), sizes[1:], room))
            if has_gap:
                # A drop changes what activity explains, so start from the lists as they stand.
                adjusted = comparison.like_for_like(current)[0] + (best - current)
                values = shrunk_means(comparison, adjusted)
                unequal.append((every[-1], values))
                spare = min(spare, max(gain[values.argmin()], 0))

        def allowed(drops: Floats) -> Floats:
            for grouping in every:
                drops = grouping.within_room(drops)
            return drops

        drops: Floats = np.zeros(self.groupings.count)
        if len(unequal) == 1:
            grouping, values = unequal[0]
            drops = grouping.spread(values - values.min())
        for _ in range(_SWEEPS * (len(unequal) > 1)):
            excess = sum(each.excess(values - each.means(drops)) for each, values in unequal)
            drops = allowed((drops + excess / len(unequal)).clip(0))
        return allowed(drops + (self.options.spend or 0) / 100 * spare)


class _Grouping(NamedTuple):
    """`codes` and `sizes` are by combination; `room` is the drop that each group can afford."""

    codes: Ints
    sizes: Ints
    room: Floats

    def means(self, drops: Floats) -> Floats:
        return np.nan_to_num(group_losses(drops, 1.0 * self.sizes, self.codes, len(self.room)))

    def spread(self, by_group: Floats, otherwise: float = 0) -> Floats:
        return np.append(by_group, otherwise)[self.codes]

    def excess(self, values: Floats) -> Floats:
        """For each combination, how far its group is above the users' mean."""
        mean = np.average(self.spread(values), weights=self.sizes * (self.codes >= 0))
        return self.spread(values - mean)

    def within_room(self, drops: Floats) -> Floats:
        means = self.means(drops)
        shares = np.divide(self.room, means, out=1.0 * (self.room > 0), where=means > self.room)
        return drops * self.spread(shares, 1)


def _differ(comparison: Comparison, values: Floats) -> bool:
    if np.count_nonzero(comparison.sizes) < 2 or not comparison.comparable:
        return False
    groups, adjusted = comparison.groups, comparison.like_for_like(values)[0]
    return heterogeneity(adjusted, comparison.weights, groups.codes, len(groups.names)).is_evident
