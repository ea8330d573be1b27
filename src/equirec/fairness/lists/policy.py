"""The policy: how far along one path each group's lists go. It is continuous in the data.

A setting runs from 0 to 2. Up to 1 the prices gain strength, and past 1 the step falls from the
blend's order to the base's. So quality first buys exposure, and is only then withheld. Below 0
the step falls with no prices, for a group that the base serves better than the blend.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.evidence import heterogeneity
from equirec.evaluation.gap import QUALITY, Sense
from equirec.fairness.lists.allocation import Allocation, Solution
from equirec.fairness.lists.options import RerankOptions, Rule
from equirec.fairness.lists.pricing import stepped
from equirec.groups.combinations import Groupings
from equirec.groups.forming import Groups

USUAL_SPEND = 50.0
SCORE_BUDGET = 2.0
"""The percent of summed score that lists may lose, where the given order is kept."""
FULL_STRENGTH = 4.0
"""In units of the median score in a list's last place."""
PATH = np.linspace(0, 1, 9)

_STANDARD_ERRORS = 1.5
_MOVES, _ROUNDS_A_MOVE, _SWEEPS = 14, 12, 100


class Policy(NamedTuple):
    """`strengths` and `steps` are by combination of groups. The last are the average user's."""

    strengths: Floats
    steps: Floats
    rule: Rule
    levelled: tuple[bool, ...]
    base_chances: Floats | None = None
    """The blend's typical chance at each place of a list. None if the given order is kept."""

    @property
    def has_steps(self) -> bool:
        return bool((self.steps < 1).any())

    def scores(self, allocation: Allocation, codes: Ints) -> Floats | None:
        candidates = allocation.candidates
        if not self.has_steps:
            return candidates.scores
        steps = self.steps[codes].astype(np.float32).repeat(candidates.lengths)
        return stepped(candidates.scores, steps, self.base_chances, allocation.base_places)

    def solve(self, allocation: Allocation, codes: Ints, **limits: Any) -> Solution:
        return allocation.solve(self.strengths[codes], self.scores(allocation, codes), **limits)


def strength_at(settings: Floats | float, allocation: Allocation) -> Floats:
    return FULL_STRENGTH * allocation.unit * np.clip(settings, 0, 1) ** 2


def common_path(allocation: Allocation) -> list[Solution]:
    """A solution for each setting of PATH, shared by all users."""
    path = [allocation.solve(0.0)]
    for strength in strength_at(PATH[1:], allocation):
        path.append(allocation.solve(strength, None, path[-1], _ROUNDS_A_MOVE))
    return path


@dataclass(frozen=True)
class Feedback:
    """Each user's quality under `base` and under the blend alone; NaN for one who has no say.

    There is a comparison for each grouping. Of half the users, `share` is 0.5: they then choose
    as boldly as all would, and so try the policy that is delivered.
    """

    allocation: Allocation
    comparisons: Sequence[Comparison]
    base: Floats
    best: Floats
    share: float
    quality: Callable[[Ints], Floats]

    def evidence(self, comparison: Comparison, values: Floats, sense: Sense = QUALITY) -> float:
        """1 − (c / Q)⁴ of the verdict's own test, or 0 where that finds no gap."""
        return 1 - 1 / max(comparison.distance(values, sense) ** 2 / self.share, 1) ** 2

    def levels(self, comparison: Comparison, evidence: float) -> Floats:
        """Each group's quality, like for like, over the average user's."""
        means = _shrunk(comparison, comparison.like_for_like(self.best)[0], evidence)[0]
        return means / means[-1]

    def gains(self, comparison: Comparison, harm: float) -> tuple[Floats, Floats]:
        """What the blend gives each group above its floor, and a margin for chance.

        Both are shares of the group's quality.
        """
        gains = self.best - (1 - harm) * self.base
        evidence = self.evidence(replace(comparison, controls=None), gains, Sense(True, unit=1.0))
        gains, variances = _shrunk(comparison, gains, evidence)
        quality = _shrunk(comparison, self.best, evidence)[0].clip(1e-12)
        return gains / quality, _STANDARD_ERRORS * np.sqrt(variances * self.share) / quality

    def losses(self, solution: Solution, codes: Ints, count: int = 1) -> Floats:
        """The share of its quality that each combination loses.

        The chances predict that without sampling noise, but are held near to what is measured.
        """
        expected, best = self.unpriced
        lost = expected - self.allocation.expected_hits(solution.entries)
        predicted = np.bincount(codes, lost, count) / np.bincount(codes, expected, count).clip(
            1e-12
        )
        drops = best - self.quality(self.allocation.lists(solution.entries))
        known = ~np.isnan(drops)
        total, measured, sizes = (
            np.bincount(codes[known], v[known], count) for v in (best, drops, known)
        )
        slack = _STANDARD_ERRORS / 2 * np.sqrt(sizes * np.mean(drops[known] ** 2) * self.share)
        low, high = (measured + np.array([-slack, slack])) / total.clip(1e-12)
        return np.where(total > 0, predicted.clip(low, high), predicted)

    @cached_property
    def unpriced(self) -> tuple[Floats, Floats]:
        """Each user's expected hits, and their measured quality."""
        entries = self.allocation.unpriced
        return self.allocation.expected_hits(entries), self.quality(self.allocation.lists(entries))


def _shrunk(comparison: Comparison, values: Floats, evidence: float) -> Floats:
    """Each group's mean and its variance, pulled towards everyone's, which come last.

    A small group is pulled further, so that its luck cannot set the level.
    """
    groups, known = comparison.groups, values[comparison.weights > 0]
    found = heterogeneity(values, comparison.weights, groups.codes, len(groups.names))
    trust = np.append(np.nan_to_num(found.between / (found.between + found.variances + 1e-300)), 0)
    own = np.nan_to_num([np.append(found.means, 0), np.append(found.variances, 0)])
    everyone = np.array([[known.mean()], [known.var() / len(known)]])
    return everyone + evidence * trust * (own - everyone)


def choose(
    feedback: Feedback,
    path: Sequence[Solution],
    base_chances: Floats,
    groupings: Groupings,
    options: RerankOptions,
) -> Policy:
    """Lower one level until it meets the worst-served group or uses the spend, if that is further.

    Each group gives up what it has above the level, as far as its floor allows.
    """
    comparisons, harm = feedback.comparisons, (options.max_harm or 0) / 100
    allocation, is_fair = feedback.allocation, options.objective == "fairness"
    evidence = [is_fair * feedback.evidence(each, feedback.best) for each in comparisons]
    everyone = np.zeros(len(allocation.base), np.int32)
    costs = np.maximum.accumulate([feedback.losses(each, everyone)[0] for each in path])
    spent, rule = _spent(feedback, path, costs, options)

    # Only the groupings with evidence tell users apart. The groups of any other share one limit.
    levelled = tuple(map(bool, evidence))
    unequal = [each.groups for each in compress(comparisons, levelled)]
    rule = "levelled" if unequal else rule
    parts = Groupings.of(unequal or [Groups("", ("",), everyone - 1)])
    codes = parts.codes % (parts.count + 1)
    stakes: Floats = np.bincount(codes, feedback.unpriced[0], parts.count + 1).astype(np.float64)
    levels = [feedback.levels(*each) for each in zip(comparisons, evidence, strict=True)]
    level, limits = min(1 - spent, *(float(each.min()) for each in levels)), []
    for comparison, found, own in zip(comparisons, evidence, levels, strict=True):
        gains, margins = feedback.gains(comparison, harm)
        rooms, doubts = (gains - margins).clip(0), (gains / margins.clip(1e-12)).clip(-1, 0)
        groups = np.append(parts.groups_of(comparison.groups), -1)
        if not found:
            groups[:], rooms[-1] = -1, rooms.min()
        limits.append(_Limits(groups, found, 1 - level / own, rooms, doubts))
    wanted = _raked(stakes, limits)

    def at(settings: Floats) -> Policy:
        steps = np.minimum(2 - settings, 1 + settings).clip(0, 1)
        return Policy(strength_at(settings, allocation), steps, rule, levelled, base_chances)

    settings = _setting_for(wanted, costs)
    settings = np.where(wanted > 0, settings, np.min([e.doubts[e.groups] for e in limits], axis=0))
    # The groups share the prices, so all settings move at once.
    solution, moves, signs = path[len(path) // 2], 2 * PATH[1] * (wanted > 0), np.zeros(len(wanted))
    for _ in range(_MOVES * bool(unequal)):
        solution = at(settings).solve(allocation, codes, start=solution, rounds=_ROUNDS_A_MOVE)
        last, signs = signs, np.sign(wanted - feedback.losses(solution, codes, len(wanted)))
        moves = np.where(signs * last < 0, moves / 2, moves)
        settings = (settings + signs * moves).clip(settings.clip(max=0), 2)
    settings = np.where(stakes > 0, settings, np.average(settings, weights=stakes + 1e-300))
    by_combination = np.full(groupings.count + 1, settings[-1])
    by_combination[groupings.codes] = settings[codes]
    return at(by_combination)


class _Limits(NamedTuple):
    """Of one grouping. `groups` has each combination's group; the arrays after it are by group."""

    groups: Ints
    evidence: float
    losses: Floats
    rooms: Floats
    doubts: Floats
    """The setting of a group that the blend serves worse than the base: down to -1, if clearly."""


def _spent(
    feedback: Feedback, path: Sequence[Solution], costs: Floats, options: RerankOptions
) -> tuple[float, Rule]:
    """The share of everyone's quality that is to buy exposure: at most what full prices cost."""
    floor = np.nansum(feedback.base) * (1 - (options.max_harm or 0) / 100)
    gain = 1 - floor / (np.nansum(feedback.best) or 1)
    usual = USUAL_SPEND * (options.providers is not None)
    spent = min(gain * (usual if options.spend is None else options.spend) / 100, costs[-1])
    shortfalls, base = feedback.allocation.sets.shortfalls, feedback.allocation.base_exposure
    rises = np.array([(shortfalls(each.shown) - shortfalls(base)).max() for each in path])
    holding = np.interp(0, np.maximum.accumulate(-rises), costs) * (options.spend is None)
    is_held = options.spend is None and (holding > spent or not usual)
    return float(max(spent, holding)), "hold" if is_held else "spend"


def _setting_for(losses: Floats, costs: Floats) -> Floats:
    """The least common setting that costs so much."""
    # A small cost grows as the square of the strength.
    roots, firsts = np.unique(costs.clip(0) ** 0.25, return_index=True)
    return np.asarray(np.interp(losses**0.25, roots, PATH[firsts]))


def _raked(stakes: Floats, limits: Sequence[_Limits]) -> Floats:
    """A loss for each combination, so that every group has the one wanted, within its room."""
    losses, leading = np.zeros(len(stakes)), [each for each in limits if each.evidence] or limits

    def means(groups: Ints) -> Floats:
        sums, totals = (np.bincount(groups + 1, each) for each in (stakes * losses, stakes))
        return (sums / totals.clip(1e-300))[groups + 1]

    for _ in range(_SWEEPS):
        excess = np.mean(
            [each.losses[each.groups] - means(each.groups) for each in leading], axis=0
        )
        losses = (losses + excess).clip(0)
        for groups, _, _, rooms, _ in limits:
            losses = losses * np.minimum(1, rooms[groups] / means(groups).clip(1e-300))
    return losses


class Point(NamedTuple):
    """What one strength for everyone gives."""

    strength: float
    quality: float
    shortfall: float


def within_budget(
    allocation: Allocation, plain_scores: Floats | None, percent: float | None
) -> tuple[Point, Solution, list[Point]]:
    """The strongest prices that lose at most a share of the score, by bisection; and those tried.

    The loss is that of the scaled scores by place, or of the `plain_scores` if that is larger.
    """

    def totals(entries: Ints) -> Floats:
        plain = (
            []
            if plain_scores is None
            else [allocation.gather(plain_scores, entries).sum(axis=1) @ allocation.stakes]
        )
        return np.array([allocation.expected_hits(entries).sum(), *plain])

    def tried(setting: float) -> tuple[Point, Solution]:
        solution = allocation.solve(strength := float(strength_at(setting, allocation)))
        kept = float((totals(solution.entries) / totals(allocation.unpriced)).min())
        return Point(strength, kept, allocation.sets.shortfalls(solution.shown)[0]), solution

    least = 1 - (SCORE_BUDGET if percent is None else percent) / 100
    setting, chosen = 0.0, tried(0.0)
    points = [chosen[0]]
    for move in 0.5 ** np.arange(1, len(PATH) + 1 if least < 1 else 0):
        points.append((found := tried(setting + move))[0])
        if found[0].quality >= least:
            setting, chosen = setting + move, found
    return *chosen, sorted(points)
