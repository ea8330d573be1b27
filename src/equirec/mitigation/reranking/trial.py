"""Choosing the weights and strengths, and trying them on users whose feedback had no say."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_blocks
from equirec.evaluation.top_n.judge import ListJudge
from equirec.groups.combinations import Groupings
from equirec.mitigation.reranking.options import RerankOptions, Rule
from equirec.mitigation.reranking.prices import Solution
from equirec.mitigation.reranking.rescored import RANK_ALONE
from equirec.mitigation.reranking.shelf import Shelf, Stock
from equirec.mitigation.reranking.strengths import Choice, Chooser
from equirec.rankers.candidates import Candidates, fit_weights
from equirec.rankers.ordering import best_first
from equirec.rankers.ranker import USERS_IN_A_BLOCK

USERS_TO_LEARN_FROM = 3_000
"""In each half."""

USERS_TO_CHOOSE_ON = 30_000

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
    weightings = list(_weightings(stock, judge, first, order))
    judges = [_among(judge, users) for users in (first & sample, ~first & sample, sample)]
    shelves, plans, solutions, paths = stock.shelves(weightings, sample), [], [], []
    for weights, shelf, chooses in zip(weightings, shelves, judges, strict=True):
        choice, path = _choose(shelf, chooses, groupings, options)
        plans.append(Plan(weights, choice.strengths, choice.rule, choice.levelled))
        solutions.append(choice.solution)
        paths.append(path)

    def crossed(on_first: Solution, on_second: Solution) -> Ints:
        return shelves[0].lists(np.where(first[:, None], on_second.entries, on_first.entries))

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
    base, path = _quality(judge, shelf.base), []
    end = _mean(base) * (1 - (options.max_harm or 0) / 100 - _SHOWN_BELOW_THE_FLOOR)

    def quality(entries: Ints) -> Floats:
        return _quality(judge, shelf.lists(entries))

    for solution in shelf.market.path(shelf.levels):
        path.append(solution)
        if len(path) > 4 and _mean(quality(solution.entries)) < end:
            break
    comparisons = [judge.comparison(groups) for groups in judge.groupings]
    settings = shelf.shortfall(shelf.base), groupings, comparisons, options
    chooser = Chooser(shelf.market, quality, base, *settings)
    return chooser.choose(shelf.levels[: len(path)], path), path


def _weightings(stock: Stock, whole: ListJudge, first: Mask, order: Ints) -> Iterator[Floats]:
    """The blend's weights on each half and on all, unless the base's own order serves better."""
    source, base, feedback = stock.source, stock.base, whole.feedback
    assert feedback is not None
    judges = _among(whole, first), _among(whole, ~first), whole
    samples = [order[_has_feedback(each)[order]][:USERS_TO_LEARN_FROM] for each in judges[:2]]
    users = np.sort(np.concatenate(samples)).astype(np.int32)
    blocks = map_blocks(lambda a, b: source.describe(users[a:b]), len(users), USERS_IN_A_BLOCK)
    found = Candidates.stacked(blocks)
    del blocks
    for judge in judges:
        rows = _has_feedback(judge)[users]
        weights = fit_weights(found, feedback, rows)
        lists = base.copy()
        blended = best_first(found.chances(weights), base.shape[1]).top(base.shape[1])
        lists[users[rows]] = blended[rows]
        gains = _quality(judge, lists) - _quality(judge, base)
        yield weights if _mean(gains) > 0 else RANK_ALONE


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
