"""Fitting the blend's weights and a plan, and trying them on users whose feedback had no say."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_threads
from equirec.evaluation.top_n.judge import ListJudge
from equirec.groups.combinations import Groupings
from equirec.mitigation.reranking.market import Solution
from equirec.mitigation.reranking.options import RerankOptions
from equirec.mitigation.reranking.planning import Plan, Planned, Planner, known_mean, quality_of
from equirec.mitigation.reranking.rescored import RANK_ALONE
from equirec.mitigation.reranking.shelf import Shelf, Stock
from equirec.rankers.candidates import USERS_TO_LEARN_FROM, Candidates, best_lists, fit_weights
from equirec.rankers.ranker import in_blocks

USERS_TO_CHOOSE_ON = 30_000

# Up to this many users, all their signals are held at once, and so are worked out only once.
_MOST_DESCRIBED = 10_000
_HALVES = 5


class Point(NamedTuple):
    """What one strength for everyone gives."""

    strength: float
    quality: float
    shortfall: float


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
    weightings, shelves, described = _shelves(stock, judge, first, order, sample)
    judges = [_among(judge, users) for users in (first & sample, ~first & sample, sample)]

    def choose(at: int) -> Planned:
        planner = Planner(stock, sample, described, judges[at], groupings, options)
        return planner.plan(weightings[at], shelves[at])

    *halves, whole = *map_threads(choose, range(2)), choose(2)

    def crossed(by_first: Ints, by_second: Ints) -> Ints:
        return np.where(first[:, None], by_second, by_first)

    def on_path(step: int) -> Ints:
        pairs = zip(shelves, halves, strict=False)
        return crossed(*(shelf.lists(half.path[step].entries) for shelf, half in pairs))

    trade_off = []
    for step, level in enumerate(shelves[2].levels[: min(len(half.path) for half in halves)]):
        lists = on_path(step)
        quality = known_mean(quality_of(judges[2], lists))
        trade_off.append(Point(level, quality, whole.shelf.shortfall(lists)))
    fair, best = crossed(*(h.shelf.lists(h.solution.entries) for h in halves)), on_path(0)
    plans = [each.plan for each in (*halves, whole)]
    solved = (whole.shelf, whole.solution) if sample.all() else None
    if solved is None:
        del halves[:], shelves[:], whole  # Their candidates are the run's largest arrays.
        for plan, users in zip(plans, (~first, first), strict=False):
            shelf = plan.shelf(stock, groupings.codes, users)
            solution = shelf.market.solve(plan.strengths[groupings.codes])
            fair[users] = shelf.lists(solution.entries)[users]
            if plan.anchors is not None:
                shelf = plan._replace(anchors=None).shelf(stock, groupings.codes, users)
            best[users] = shelf.lists(shelf.market.unpriced)[users]
    variants = {"base": stock.base, "fair": fair, "best": best}
    return Outcome(plans[2], variants, trade_off, tuple(plans[:2])), solved


def _shelves(
    stock: Stock, whole: ListJudge, first: Mask, order: Ints, sample: Mask
) -> tuple[list[Floats], list[Shelf], list[Candidates]]:
    """The blend's weights on each half and on all; the sample's shelf under each; and its signals,
    if those are few enough to keep.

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
        gains = quality_of(judge, lists) - quality_of(judge, base)
        return weights if known_mean(gains) > 0 else RANK_ALONE

    weightings = list(map(unless_worse, fitted, learners, judges))
    if not is_small:
        blocks.clear()
    return weightings, stock.shelves(weightings, sample, blocks), blocks


def _among(judge: ListJudge, users: Mask) -> ListJudge:
    assert judge.feedback is not None
    shown = None if judge.shown is None else judge.shown & users
    return replace(judge, feedback=judge.feedback.take(users[judge.feedback.users]), shown=shown)


def _has_feedback(judge: ListJudge) -> Mask:
    assert judge.feedback is not None
    return judge.feedback.user_counts > 0
