"""Choosing the weights and strengths, and trying them on users whose feedback had no say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_threads
from equirec.evaluation.top_n.judge import ListJudge
from equirec.groups.combinations import Groupings
from equirec.mitigation.reranking.market import PATH_ROUNDS, Solution
from equirec.mitigation.reranking.options import RerankOptions, Rule
from equirec.mitigation.reranking.rescored import RANK_ALONE
from equirec.mitigation.reranking.shelf import Shelf, Stock
from equirec.mitigation.reranking.strengths import Choice, Chooser
from equirec.rankers.candidates import USERS_TO_LEARN_FROM, Candidates, best_lists, fit_weights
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
    anchors: Floats | None = None
    """As `strengths`, by combination of groups. None if no group has one."""

    @property
    def blends(self) -> bool:
        return self.weights is not None and self.weights is not RANK_ALONE

    def shelf(self, stock: Stock, codes: Ints, users: Mask | None = None) -> Shelf:
        assert self.weights is not None
        (shelf,) = stock.shelves([self.weights], users, for_anchors=self.anchors is not None)
        return shelf if self.anchors is None else shelf.anchored(self.anchors[codes])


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

    def choose(at: int) -> _Chosen:
        choosing = _Choosing(stock, sample, described, judges[at], groupings, options)
        return choosing.plan(weightings[at], shelves[at])

    *halves, whole = *map_threads(choose, range(2)), choose(2)

    def crossed(by_first: Ints, by_second: Ints) -> Ints:
        return np.where(first[:, None], by_second, by_first)

    def on_path(step: int) -> Ints:
        pairs = zip(shelves, halves, strict=False)
        return crossed(*(shelf.lists(half.path[step].entries) for shelf, half in pairs))

    trade_off = []
    for step, level in enumerate(shelves[2].levels[: min(len(half.path) for half in halves)]):
        lists = on_path(step)
        quality = _mean(_quality(judges[2], lists))
        trade_off.append(Point(level, quality, whole.shelf.shortfall(lists)))
    fair, best = crossed(*(h.shelf.lists(h.solution.entries) for h in halves)), on_path(0)
    plans, solved = [each.plan for each in (*halves, whole)], (whole.shelf, whole.solution)
    if not sample.all():
        del halves[:], shelves[:], whole, solved
        for plan, users in zip(plans, (~first, first), strict=False):
            shelf = plan.shelf(stock, groupings.codes, users)
            solution = shelf.market.solve(plan.strengths[groupings.codes])
            fair[users] = shelf.lists(solution.entries)[users]
            if plan.anchors is not None:
                shelf = plan._replace(anchors=None).shelf(stock, groupings.codes, users)
            best[users] = shelf.lists(shelf.market.unpriced)[users]
    variants = {"base": stock.base, "fair": fair, "best": best}
    outcome = Outcome(plans[2], variants, trade_off, tuple(plans[:2]))
    return outcome, solved if sample.all() else None


class _Chosen(NamedTuple):
    """`solution` is that of the plan, on `shelf`. `path` is on the shelf without anchors."""

    plan: Plan
    shelf: Shelf
    solution: Solution
    path: list[Solution]


@dataclass(frozen=True)
class _Choosing:
    """Chooses the lists of the `sample` by the feedback that `judge` holds."""

    stock: Stock
    sample: Mask
    described: Sequence[Candidates]
    judge: ListJudge
    groupings: Groupings
    options: RerankOptions

    def plan(self, weights: Floats, shelf: Shelf) -> _Chosen:
        chooser, anchors = self._chooser(shelf), None
        path, table = self._path(shelf, chooser)
        choice = chooser.choose(shelf.levels[: len(path)], path, table)
        fair = chooser.quality(choice.solution.entries)
        if (excess := chooser.excess(fair, choice.levelled)) is not None:
            anchors, shelf, choice = self._anchored(weights, choice, fair, excess)
        plan = Plan(weights, choice.strengths, choice.rule, choice.levelled, anchors)
        return _Chosen(plan, shelf, choice.solution, path)

    def _chooser(self, shelf: Shelf) -> Chooser:
        def quality(entries: Ints) -> Floats:
            return _quality(self.judge, shelf.lists(entries))

        base = _quality(self.judge, shelf.base), shelf.shortfall(shelf.base)
        comparisons = [self.judge.comparison(groups) for groups in self.judge.groupings]
        return Chooser(shelf.market, quality, *base, self.groupings, comparisons, self.options)

    def _path(self, shelf: Shelf, chooser: Chooser) -> tuple[list[Solution], Floats]:
        """It ends well below the floor, since no stronger prices could be chosen."""
        harm, path, table = (self.options.max_harm or 0) / 100, [], []
        end = _mean(chooser.base) * (1 - harm - _SHOWN_BELOW_THE_FLOOR)
        for solution in shelf.market.path(shelf.levels):
            path.append(solution)
            table.append(chooser.quality(solution.entries))
            if len(path) > 4 and _mean(table[-1]) < end:
                break
        return path, np.array(table)

    def _anchored(
        self, weights: Floats, choice: Choice, fair: Floats, excess: Floats
    ) -> tuple[Floats, Shelf, Choice]:
        """The anchors that take `excess` from the values `fair`, with their shelf and prices.

        Anchored lists show less of the short providers, so each anchor is tried at its own prices.
        """
        (free,) = self.stock.shelves([weights], self.sample, self.described, for_anchors=True)
        levels, codes, chooser = free.anchor_levels, self.groupings.codes, self._chooser(free)
        strengths, wanted = choice.strengths[codes], np.append(excess, 0)[codes]
        solution, table = free.market.solve(strengths), [fair]
        for level in levels[1:]:
            shelf = free.anchored(np.where(np.isinf(wanted), levels[-1], level * (wanted > 0)))
            solution = shelf.market.solve(strengths, solution, PATH_ROUNDS)
            table.append(chooser.quality(solution.entries))
        anchors = chooser.settings(excess, levels, fair - np.array(table))
        shelf = free.anchored(anchors[codes])
        choice = choice._replace(solution=shelf.market.solve(strengths))
        return anchors, shelf, self._chooser(shelf).above_floors(choice)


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
        gains = _quality(judge, lists) - _quality(judge, base)
        return weights if _mean(gains) > 0 else RANK_ALONE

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


def _quality(judge: ListJudge, lists: Ints) -> Floats:
    assert judge.measure is not None
    return judge.values(lists, [judge.measure])[judge.measure]


def _mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else 0.0
