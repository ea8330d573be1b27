"""The policy: how far along one path each group's lists go. It is continuous in the data.

A setting runs from 0 to 2. Up to 1 the prices gain strength, and past 1 the step falls from the
blend's order to the base's. So quality first buys exposure, and is only then withheld.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.evidence import heterogeneity
from equirec.groups.combinations import Groupings
from equirec.measures.sense import QUALITY
from equirec.mitigation.reranking.allocation import Allocation, Solution
from equirec.mitigation.reranking.options import RerankOptions, Rule
from equirec.mitigation.reranking.pricing import Pricing, stepped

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

    def scores(self, allocation: Allocation, codes: Ints) -> Floats | None:
        candidates = allocation.candidates
        if (self.steps == 1).all():
            return candidates.scores
        steps = self.steps[codes].astype(np.float32).repeat(candidates.lengths)
        return stepped(candidates.scores, steps, self.base_chances, allocation.base_places)

    def solve(self, allocation: Allocation, codes: Ints, **limits: Any) -> Solution:
        return allocation.solve(self.strengths[codes], self.scores(allocation, codes), **limits)

    def pricing(self, allocation: Allocation, codes: Ints, solution: Solution) -> Pricing:
        """A new item gets the mean price, so that it is neither favoured nor held back."""
        sets = allocation.sets
        prices, lifts = sets.class_prices(solution.prices)[sets.classes].T.copy()
        columns = zip(sets.targets.columns, sets.starts, strict=False)
        prices[-1] = sum(c.targets @ solution.prices[at:][: len(c.targets)] for c, at in columns)
        return Pricing(
            self.strengths,
            codes,
            prices,
            eases=None if self.base_chances is None else allocation.eases,
            steps=self.steps if (self.steps < 1).any() else None,
            base_chances=self.base_chances,
            floor_prices=allocation.unit * lifts if len(sets.floors) else None,
        )


def strength_at(settings: Floats | float, allocation: Allocation) -> Floats:
    return FULL_STRENGTH * allocation.unit * np.minimum(settings, 1) ** 2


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

    comparisons: Sequence[Comparison]
    base: Floats
    best: Floats
    share: float

    def evidence(self, comparison: Comparison) -> float:
        """1 − (c / Q)² of the verdict's own test, or 0 where that finds no gap."""
        squared = comparison.distance(self.best, QUALITY) ** 2 / self.share
        return 1 - 1 / max(squared, 1)

    def levels(self, comparison: Comparison, evidence: float) -> Floats:
        """Each group's quality, like for like, over the average user's."""
        means = self._shrunk(comparison, comparison.like_for_like(self.best)[0])[0]
        return 1 + evidence * (means / means[-1] - 1)

    def rooms(self, comparison: Comparison, harm: float) -> Floats:
        """The share of its quality that each group can lose and still be above its floor."""
        gains, errors = self._shrunk(comparison, self.best - (1 - harm) * self.base)
        room = (gains - _STANDARD_ERRORS * errors).clip(0)
        return room / self._shrunk(comparison, self.best)[0].clip(1e-12)

    def _shrunk(self, comparison: Comparison, values: Floats) -> tuple[Floats, Floats]:
        """Each group's mean and its standard error; the last are everyone's.

        Means are pulled towards everyone's, so that one small group cannot set the level.
        """
        groups, known = comparison.groups, values[comparison.weights > 0]
        found = heterogeneity(values, comparison.weights, groups.codes, len(groups.names))
        trust = np.append(np.nan_to_num(found.between / (found.between + found.variances)), 0)
        own = np.nan_to_num([np.append(found.means, 0), np.append(found.variances, 0)])
        means, variances = trust * own + (1 - trust) * [[known.mean()], [known.var() / len(known)]]
        return means, np.sqrt(variances * self.share)


def choose(
    allocation: Allocation,
    path: Sequence[Solution],
    base_chances: Floats,
    feedback: Feedback,
    groupings: Groupings,
    options: RerankOptions,
) -> Policy:
    """Lower one level until it meets the worst-served group or uses the spend, if that is further.

    Each group gives up what it has above the level, as far as its floor allows.
    """
    comparisons, harm = feedback.comparisons, (options.max_harm or 0) / 100
    evidence = [(options.objective == "fairness") * feedback.evidence(c) for c in comparisons]
    levelled = tuple(each > 0 for each in evidence)
    whole = allocation.expected_hits(allocation.unpriced)
    lost = [whole.sum() - allocation.expected_hits(each.entries).sum() for each in path]
    costs = np.maximum.accumulate(lost) / (whole.sum() or 1)
    spent, rule = _spent(allocation, path, costs, feedback, options)
    unequal = [(c, each) for c, each in zip(comparisons, evidence, strict=True) if each]
    # Groups that are not told apart share one limit.
    rooms = [feedback.rooms(c, harm) for c, e in zip(comparisons, evidence, strict=True) if not e]
    most = min((each.min() for each in rooms), default=1.0)

    def at(settings: Floats, rule: Rule) -> Policy:
        steps = np.minimum(2 - settings, 1)
        return Policy(strength_at(settings, allocation), steps, rule, levelled, base_chances)

    if not unequal:
        return at(np.full(groupings.count + 1, _setting_for(min(spent, most), costs)), rule)
    parts = Groupings.of([c.groups for c, _ in unequal])
    codes = parts.codes % (parts.count + 1)
    stakes = np.bincount(codes, whole, parts.count + 1).astype(np.float64)
    levels = [feedback.levels(*each) for each in unequal]
    level = min(1 - spent, *(float(each.min()) for each in levels))
    limits = [
        (np.append(parts.groups_of(c.groups), -1), 1 - level / own, feedback.rooms(c, harm))
        for (c, _), own in zip(unequal, levels, strict=True)
    ]
    everyone = np.zeros(len(stakes), np.int64), np.array([most])
    wanted = _raked(stakes, limits, everyone)
    # The groups share the prices, so all settings move at once.
    settings, solution = _setting_for(wanted, costs), path[len(path) // 2]
    moves, signs = np.full(len(wanted), 2 * PATH[1]), np.zeros(len(wanted))
    for _ in range(_MOVES):
        solution = at(settings, rule).solve(
            allocation, codes, start=solution, rounds=_ROUNDS_A_MOVE
        )
        kept = np.bincount(codes, allocation.expected_hits(solution.entries), len(stakes))
        last, signs = signs, np.sign(kept - (1 - wanted) * stakes) * (wanted > 0)
        moves = np.where(signs * last < 0, moves / 2, moves)
        settings = (settings + signs * moves).clip(0, 2)
    settings = np.where(stakes > 0, settings, np.average(settings, weights=stakes))
    by_combination = np.full(groupings.count + 1, settings[-1])
    by_combination[groupings.codes] = settings[codes]
    return at(by_combination, "levelled")


def _spent(
    allocation: Allocation,
    path: Sequence[Solution],
    costs: Floats,
    feedback: Feedback,
    options: RerankOptions,
) -> tuple[float, Rule]:
    """The share of everyone's quality that is to buy exposure: at most what full prices cost."""
    floor = np.nansum(feedback.base) * (1 - (options.max_harm or 0) / 100)
    gain = 1 - floor / (np.nansum(feedback.best) or 1)
    usual = USUAL_SPEND * (options.providers is not None)
    spent = min(gain * (usual if options.spend is None else options.spend) / 100, costs[-1])
    before = allocation.sets.shortfalls(allocation.base_exposure)
    rises = np.array([(allocation.sets.shortfalls(each.shown) - before).max() for each in path])
    holding = np.interp(0, np.maximum.accumulate(-rises), costs) * (options.spend is None)
    is_held = options.spend is None and (holding > spent or not usual)
    return float(max(spent, holding)), "hold" if is_held else "spend"


def _setting_for(losses: Floats | float, costs: Floats) -> Floats:
    """The least common setting that costs so much."""
    costs, firsts = np.unique(costs, return_index=True)
    return np.asarray(np.interp(losses, costs, PATH[firsts]))


def _raked(
    stakes: Floats, limits: Sequence[tuple[Ints, Floats, Floats]], everyone: tuple[Ints, Floats]
) -> Floats:
    """A loss for each combination, so that every group has the one wanted, within its room.

    `limits` has, for each grouping, the combinations' groups, and the groups' losses and rooms.
    """
    losses = np.zeros(len(stakes))

    def means(groups: Ints) -> Floats:
        sums, totals = (np.bincount(groups + 1, each) for each in (stakes * losses, stakes))
        return (sums / totals.clip(1e-300))[groups + 1]

    for _ in range(_SWEEPS):
        losses = (losses + np.mean([want[g] - means(g) for g, want, _ in limits], axis=0)).clip(0)
        for groups, room in (*((g, room) for g, _, room in limits), everyone):
            losses = losses * np.minimum(1, room[groups] / means(groups).clip(1e-300))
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
        plain = [] if plain_scores is None else [allocation.gather(plain_scores, entries).sum()]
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
