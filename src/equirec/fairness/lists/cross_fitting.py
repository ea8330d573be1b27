"""Cross-fitting: the blend's weights and the policy, tried on users whose feedback had no say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_threads
from equirec.compute.ranking.priced import mark_contenders
from equirec.data.ranked import RankedLists
from equirec.evaluation.lists.judge import ListJudge
from equirec.fairness.lists.allocation import Allocation, ItemSets, Solution
from equirec.fairness.lists.options import RerankOptions
from equirec.fairness.lists.policy import (
    PATH,
    Feedback,
    Point,
    Policy,
    choose,
    common_path,
    strength_at,
    within_budget,
)
from equirec.fairness.lists.pricing import HasBaseOrder, PricedSets, Pricing, typical_chances
from equirec.groups.combinations import Groupings
from equirec.models.ranking.candidates import USERS_TO_LEARN_FROM, Candidates, fit_weights
from equirec.models.ranking.ranker import in_blocks
from equirec.pipeline.ordering import filtered

USERS_TO_CHOOSE_ON = 30_000
"""With groups. Without any, the policy is one strength, which _MOST_DESCRIBED users fix."""

# Up to this many users, all their signals are held at once, and so are worked out only once.
_MOST_DESCRIBED = 10_000
_HALVES = 5


class Blendable(HasBaseOrder, Protocol):
    """Each user's candidates, which the blend's weights turn into chances."""

    @property
    def parts(self) -> Any: ...

    def describe(self, users: Ints) -> Candidates: ...

    def chances(
        self, found: Candidates, weightings: Sequence[Floats]
    ) -> tuple[RankedLists, list[Floats]]: ...


@dataclass(frozen=True, eq=False)
class Problem:
    """The candidate source, the base's lists and the exposure targets, with every user's ease."""

    source: Blendable
    base: Ints
    sets: ItemSets
    eases: Floats | None

    def allocations(
        self,
        weightings: Sequence[Floats],
        may_step: bool,
        users: Mask | None = None,
        described: Sequence[Candidates] = (),
    ) -> list[Allocation]:
        """One for each of the weightings, in which only `users` have candidates and lists.

        Signals are large, so only a block's are held, unless those users are already `described`.
        """
        chosen = np.ones(len(self.base), np.bool_) if users is None else users
        n, n_classes = self.base.shape[1], self.sets.of_class.shape[1]

        def scored(found: Candidates) -> tuple[Ints, Ints, Ints, Floats]:
            lists, scores = self.source.chances(found, weightings)
            table = np.array(scores, np.float32)
            places = self.source.base_places(found.users, lists) if may_step else np.empty(0, int)
            places = places.astype(np.int32)
            if 2 * n * n_classes * len(found.users) <= len(lists):
                # With few providers, most candidates stand behind a whole list of their provider's.
                is_kept, classes = np.zeros(len(lists), np.bool_), self.sets.classes[lists.items]
                for row in table:
                    mark_contenders(lists.starts, row, classes, places, n, is_kept)
                lists, table = filtered(lists.scored(None), is_kept), table.compress(is_kept, 1)
                places = places[is_kept] if may_step else places
            return lists.lengths, lists.items.copy(), places, table

        rows = np.flatnonzero(chosen).astype(np.int32)
        blocks = map_threads(scored, described) or in_blocks(
            lambda block: scored(self.source.describe(block)), rows
        )
        columns = [*zip(*blocks, strict=True)]
        del blocks
        table, places, items, sizes = (np.concatenate(columns.pop(), axis=-1) for _ in range(4))
        starts = np.append(0, sizes.cumsum())[np.append(0, chosen.cumsum())]
        base = np.where(chosen[:, None], self.base, -1)
        first = Allocation.of(RankedLists(starts, items, table[0]), base, self.sets, self.eases)
        return [
            replace(first.rescored(row), base_places=places if may_step else None) for row in table
        ]

    def solve(
        self,
        weights: Floats,
        policy: Policy,
        codes: Ints,
        users: Mask | None = None,
        allocation: Allocation | None = None,
    ) -> tuple[Allocation, Solution]:
        """An `allocation` under these weights is used if it is given, and can take the steps."""
        if allocation is None or (policy.has_steps and allocation.base_places is None):
            (allocation,) = self.allocations([weights], policy.has_steps, users)
        return allocation, policy.solve(allocation, codes)


class Outcome(NamedTuple):
    """The policy is chosen on all users. No row of `lists` is chosen with its user's feedback."""

    weights: Floats | None
    policy: Policy
    lists: dict[str, Ints]
    trade_off: list[Point]
    halves: tuple[Policy, ...] = ()
    score_lost: float | None = None


def fitted_pricing(policy: Policy, allocation: Allocation, codes: Ints, prices: Floats) -> Pricing:
    """A new item gets the mean price, so that it is neither favoured nor held back."""
    sets = allocation.sets
    by_item, of_floors = sets.class_prices(prices)[sets.classes].T.copy()
    columns = zip(sets.targets.columns, sets.starts, strict=False)
    by_item[-1] = sum(c.targets @ prices[at:][: len(c.targets)] for c, at in columns)
    return Pricing(
        policy.strengths,
        codes,
        by_item,
        eases=allocation.eases,
        steps=policy.steps if policy.has_steps else None,
        base_chances=policy.base_chances,
        floor_prices=allocation.unit * of_floors if len(sets.floors) else None,
        visits=None if allocation.eases is None else sets.targets.visits,
        sets=PricedSets(
            sets.of_class[:, sets.classes].astype(np.int32),
            sets.starts.astype(np.int64),
            prices,
            allocation.due / (allocation.base_exposure[: sets.starts[1]].sum() or 1),
            len(sets.targets.columns),
            sets.targets.columns[0].target,
            allocation.unit,
        ),
    )


def keep_order(
    allocation: Allocation, scores: Floats | None, groupings: Groupings, options: RerankOptions
) -> tuple[Outcome, tuple[Allocation, Solution]]:
    """Only prices move the lists. No feedback has a say, so all of it can judge them."""
    point, solution, points = within_budget(allocation, scores, options.max_harm)
    ones, base = np.ones(groupings.count + 1), allocation.base
    policy = Policy(point.strength * ones, ones, "score", (False,) * len(options.group))
    variants = {"base": base, "fair": allocation.lists(solution.entries), "best": base}
    return Outcome(None, policy, variants, points, (), 1 - point.quality), (allocation, solution)


def halves_of(listed: Mask, seed: int) -> Mask:
    """Which users are in the first half. No feedback has a say."""
    first = np.arange(len(listed)) % 2 == 0
    first[listed] = np.random.default_rng([seed, _HALVES]).permutation(listed.sum()) % 2 == 0
    return first


def cross_fit(
    problem: Problem, judge: ListJudge, groupings: Groupings, options: RerankOptions
) -> tuple[Outcome, Allocation | None]:
    """Choose on each half of the users and serve the other; then choose on all.

    Large data is chosen on a sample. Otherwise the last choice's allocation comes back too.
    """
    base, listed = problem.base, problem.base[:, 0] >= 0
    first = halves_of(listed, options.seed)
    order = np.random.default_rng([options.seed, _HALVES, 1]).permutation(np.flatnonzero(listed))
    sample = np.ones(len(listed), np.bool_)
    sample[order[USERS_TO_CHOOSE_ON if options.group else _MOST_DESCRIBED :]] = False
    may_step = bool(options.group) and options.objective == "fairness"
    weightings, chances, blocks = _fitted(problem, judge, first, order, sample)
    allocations = problem.allocations(weightings, may_step, sample, blocks)
    blocks.clear()
    paths = map_threads(common_path, allocations)

    def crossed(entries: Sequence[Ints]) -> Ints:
        return np.where(first[:, None], *(allocations[at].lists(entries[at]) for at in (1, 0)))

    def chosen(at: int, users: Mask, best: Ints) -> Policy:
        among = judge.among(users)
        comparisons = [among.comparison(groups) for groups in among.groupings or [among.everyone]]
        share = 1.0 if at == 2 else 0.5
        measured = among.quality(base), among.quality(best), share, among.quality
        feedback = Feedback(allocations[at], comparisons, *measured)
        return choose(feedback, paths[at], chances[at], groupings, options)

    def on_half(at: int) -> tuple[Policy, Allocation, Solution]:
        users, allocation = (first, ~first)[at], allocations[at]
        policy = chosen(at, users & sample, allocation.lists(allocation.unpriced))
        served = (None, allocation) if sample.all() else (~users, None)
        return policy, *problem.solve(weightings[at], policy, groupings.codes, *served)

    on_sample, sets = judge.among(sample), problem.sets
    trade_off = []
    for at, strength in enumerate(strength_at(PATH, allocations[2])):
        lists = crossed([path[at].entries for path in paths])
        shortfall = sets.shortfalls(sets.exposure(lists, allocations[2].discounts))[0]
        trade_off.append(Point(strength, float(np.nanmean(on_sample.quality(lists))), shortfall))
    halves = map_threads(on_half, range(2))
    fair = np.where(first[:, None], *(a.lists(s.entries) for _, a, s in halves[::-1]))
    best = np.where(first[:, None], *(a.lists(a.unpriced) for _, a, _ in halves[::-1]))
    policy = chosen(2, sample, best)
    variants = {"base": base, "fair": fair, "best": best}
    outcome = Outcome(weightings[2], policy, variants, trade_off, tuple(h[0] for h in halves))
    return outcome, allocations[2] if sample.all() else None


def _fitted(
    problem: Problem, judge: ListJudge, first: Mask, order: Ints, sample: Mask
) -> tuple[list[Floats], list[Floats], list[Candidates]]:
    """The blend's weights on each half and on all, and their typical chances; with the sample's
    signals, if those are few enough to keep."""
    assert judge.feedback is not None
    learners = [np.zeros(len(first), np.bool_) for _ in range(2)]
    for learner, half in zip(learners, (first, ~first), strict=True):
        useful = half & (judge.feedback.user_counts > 0)
        learner[order[useful[order]][: USERS_TO_LEARN_FROM // 2]] = True
    both = learners[0] | learners[1]
    is_small = sample.sum() <= _MOST_DESCRIBED and sample[both].all()
    users = np.flatnonzero(sample if is_small else both).astype(np.int32)
    blocks = in_blocks(problem.source.describe, users)
    usual = problem.source.parts.usual_weights
    fitted = [fit_weights(blocks, judge.feedback, usual, each) for each in learners]
    fitted.append(fit_weights(blocks, judge.feedback, usual, both, (fitted[0] + fitted[1]) / 2))
    return fitted, [typical_chances(blocks, each) for each in fitted], blocks if is_small else []
