"""Choosing the weights and strengths, and trying them on users whose feedback had no say."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_threads
from equirec.evaluation.top_n.judge import ListJudge
from equirec.groups.combinations import Groupings
from equirec.mitigation.reranking.market import Solution
from equirec.mitigation.reranking.options import RerankOptions, Rule
from equirec.mitigation.reranking.rescored import RANK_ALONE
from equirec.mitigation.reranking.shelf import Shelf, Stock
from equirec.mitigation.reranking.strengths import Choice, Chooser
from equirec.rankers.candidates import USERS_TO_LEARN_FROM, best_lists, fit_weights
from equirec.rankers.ranker import in_blocks

USERS_TO_CHOOSE_ON = 30_000

# Up to this many users, all their signals are held at once, and so are worked out only once.
_MOST_DESCRIBED = 10_000
_HALVES = 5
_SHOWN_BELOW_THE_FLOOR = 0.08


class Point(NamedTuple):
    """What one strength for everyone gives."""

    strength: float
    quality: float
    shortfall: float


class Plan(NamedTuple):
    """`weights` is None where there was no feedback to learn them from."""

    weights: Floats | None
    strengths: Floats
    rule: Rule
    levelled: tuple[bool, ...]
    blend_widens: bool = False
    """The base's order is kept, since the blend would widen a gap."""

    @property
    def blends(self) -> bool:
        return self.weights is not None and self.weights is not RANK_ALONE


class Outcome(NamedTuple):
    """`plan` is chosen on all users. Each row of `lists` is chosen without its user's feedback."""

    plan: Plan
    lists: dict[str, Ints]
    trade_off: list[Point]
    halves: tuple[Plan, ...] = ()
    score_lost: float | None = None


def halves_of(listed: Mask, seed: int) -> Mask:
    """Which users are in the first half. No feedback has a say."""
    first = np.arange(len(listed)) % 2 == 0
    first[listed] = np.random.default_rng([seed, _HALVES]).permutation(listed.sum()) % 2 == 0
    return first


def try_by_halves(
    stock: Stock, judge: ListJudge, groupings: Groupings, options: RerankOptions
) -> tuple[Outcome, tuple[Shelf, Solution] | None]:
    """Choose on each half of the users and serve the other; then choose on all.

    Large data is chosen on a sample. Otherwise the last choice's shelf and prices come back too.
    """
    listed = stock.base[:, 0] >= 0
    first = halves_of(listed, options.seed)
    order = np.random.default_rng([options.seed, _HALVES, 1]).permutation(np.flatnonzero(listed))
    sample = np.ones(len(listed), np.bool_)
    sample[order[USERS_TO_CHOOSE_ON:]] = False
    weightings, shelves = _shelves(stock, judge, first, order, sample)
    judges = [_among(judge, users) for users in (first & sample, ~first & sample, sample)]

    def plan_for(at: int) -> tuple[Plan, Solution, list[Solution]]:
        choice, path = _choose(shelves[at], judges[at], groupings, options)
        if widens := choice.widens and weightings[at] is not RANK_ALONE:
            weightings[at], shelves[at] = RANK_ALONE, stock.shelves([RANK_ALONE], sample)[0]
            choice, path = _choose(shelves[at], judges[at], groupings, options)
        plan = Plan(weightings[at], choice.strengths, choice.rule, choice.levelled, widens)
        return plan, choice.solution, path

    plans, solutions, paths = zip(*map_threads(plan_for, range(2)), plan_for(2), strict=True)
    shelf = shelves[2]

    def crossed(on_first: Solution, on_second: Solution) -> Ints:
        of_first = shelves[1].lists(on_second.entries)
        return np.where(first[:, None], of_first, shelves[0].lists(on_first.entries))

    trade_off = []
    for level, *pair in zip(shelves[2].levels, *paths[:2], strict=False):
        lists = crossed(*pair)
        trade_off.append(Point(level, _mean(_quality(judges[2], lists)), shelf.shortfall(lists)))
    fair, best = crossed(*solutions[:2]), crossed(paths[0][0], paths[1][0])
    solved = (shelf, solutions[2]) if sample.all() else None
    if solved is None:
        shelves.clear()
        for weights, plan, users in zip(weightings, plans, (~first, first), strict=False):
            (shelf,) = stock.shelves([weights], users)
            for lists, share in ((fair, 1), (best, 0)):
                solution = shelf.market.solve(share * plan.strengths[groupings.codes])
                lists[users] = shelf.lists(solution.entries)[users]
    variants = {"base": stock.base, "fair": fair, "best": best}
    return Outcome(plans[2], variants, trade_off, tuple(plans[:2])), solved


def _choose(
    shelf: Shelf, judge: ListJudge, groupings: Groupings, options: RerankOptions
) -> tuple[Choice, list[Solution]]:
    """The path ends well below the floor, since no stronger prices could be chosen."""
    base, path, table = _quality(judge, shelf.base), [], []
    end = _mean(base) * (1 - (options.max_harm or 0) / 100 - _SHOWN_BELOW_THE_FLOOR)

    def quality(entries: Ints) -> Floats:
        return _quality(judge, shelf.lists(entries))

    for solution in shelf.market.path(shelf.levels):
        path.append(solution)
        table.append(quality(solution.entries))
        if len(path) > 4 and _mean(table[-1]) < end:
            break
    comparisons = [judge.comparison(groups) for groups in judge.groupings]
    settings = shelf.shortfall(shelf.base), groupings, comparisons, options
    chooser = Chooser(shelf.market, quality, base, *settings)
    return chooser.choose(shelf.levels[: len(path)], path, np.array(table)), path


def _shelves(
    stock: Stock, whole: ListJudge, first: Mask, order: Ints, sample: Mask
) -> tuple[list[Floats], list[Shelf]]:
    """The blend's weights on each half and on all, and the sample's shelf under each.

    The base's own order stands in for weights that serve no better.
    """
    base, feedback = stock.base, whole.feedback
    assert feedback is not None
    judges = _among(whole, first), _among(whole, ~first), whole
    is_learnt_from = np.zeros(len(base), np.bool_)
    for judge in judges[:2]:
        is_learnt_from[order[_has_feedback(judge)[order]][: USERS_TO_LEARN_FROM // 2]] = True
    is_small = sample.all() and len(base) <= _MOST_DESCRIBED
    users = np.flatnonzero(sample if is_small else is_learnt_from).astype(np.int32)
    blocks = in_blocks(stock.source.describe, users)
    learners = [is_learnt_from & _has_feedback(judge) for judge in judges]
    fitted = [fit_weights(blocks, feedback, each) for each in learners[:2]]
    fitted.append(fit_weights(blocks, feedback, learners[2], (fitted[0] + fitted[1]) / 2))

    def unless_worse(weights: Floats, rows: Mask, judge: ListJudge) -> Floats:
        lists = base.copy()
        lists[rows] = best_lists(blocks, weights, base.shape[1])[rows[users]]
        gains = _quality(judge, lists) - _quality(judge, base)
        return weights if _mean(gains) > 0 else RANK_ALONE

    weightings = list(map(unless_worse, fitted, learners, judges))
    if not is_small:
        blocks.clear()
    return weightings, stock.shelves(weightings, sample, blocks)


def _among(judge: ListJudge, users: Mask) -> ListJudge:
    assert judge.feedback is not None
    shown = None if judge.shown is None else judge.shown & users
    return replace(judge, feedback=judge.feedback.take(users[judge.feedback.users]), shown=shown)


def _has_feedback(judge: ListJudge) -> Mask:
    assert judge.feedback is not None
    return judge.feedback.user_counts > 0


def _quality(judge: ListJudge, lists: Ints) -> Floats:
    assert judge.measure is not None
    return judge.values(lists, [judge.measure])[judge.measure]


def _mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else 0.0
