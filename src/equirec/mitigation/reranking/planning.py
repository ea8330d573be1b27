"""Each group's strength and anchor, chosen by one set of users' feedback."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.evaluation.top_n.judge import ListJudge
from equirec.groups.combinations import Groupings
from equirec.mitigation.reranking.estimates import settings_for
from equirec.mitigation.reranking.excess import excess_of, is_fairer
from equirec.mitigation.reranking.market import WARM_ROUNDS, Solution
from equirec.mitigation.reranking.options import RerankOptions, Rule
from equirec.mitigation.reranking.pricing import Pricing
from equirec.mitigation.reranking.rescored import RANK_ALONE
from equirec.mitigation.reranking.shelf import Shelf, Stock
from equirec.mitigation.reranking.strengths import Choice, Chooser
from equirec.rankers.candidates import Candidates

_SHOWN_BELOW_THE_FLOOR = 0.08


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

    def pricing(self, shelf: Shelf, codes: Ints, solution: Solution) -> Pricing:
        """A new item gets the mean price, so that it is neither favoured nor held back."""
        eases, usual = shelf.market.eases, (solution.prices[:-1] * shelf.providers.targets).sum()
        prices = np.append(solution.prices[shelf.providers.codes], usual)
        each = eases if isinstance(eases, np.ndarray) else None
        return Pricing(self.strengths, codes, prices, each, self.anchors)


class Planned(NamedTuple):
    """`solution` is that of the plan, on `shelf`. `path` is on the shelf without anchors."""

    plan: Plan
    shelf: Shelf
    solution: Solution
    path: list[Solution]


@dataclass(frozen=True)
class Planner:
    """Chooses the lists of the `sample` by the feedback that `judge` holds."""

    stock: Stock
    sample: Mask
    described: Sequence[Candidates]
    judge: ListJudge
    groupings: Groupings
    options: RerankOptions

    def plan(self, weights: Floats, shelf: Shelf) -> Planned:
        chooser, anchors = self._chooser(shelf), None
        path, table = self._path(shelf, chooser)
        choice = chooser.choose(shelf.levels[: len(path)], path, table)
        if any(choice.levelled) and (anchored := self._anchored(weights, chooser, choice)):
            anchors, shelf, choice = anchored
        plan = Plan(weights, choice.strengths, choice.rule, choice.levelled, anchors)
        return Planned(plan, shelf, choice.solution, path)

    def _chooser(self, shelf: Shelf) -> Chooser:
        def quality(entries: Ints) -> Floats:
            return quality_of(self.judge, shelf.lists(entries))

        base = quality_of(self.judge, shelf.base), shelf.shortfall(shelf.base)
        comparisons = [self.judge.comparison(groups) for groups in self.judge.groupings]
        return Chooser(shelf.market, quality, *base, self.groupings, comparisons, self.options)

    def _path(self, shelf: Shelf, chooser: Chooser) -> tuple[list[Solution], Floats]:
        """It ends well below the floor, since no stronger prices could be chosen."""
        harm, path, table = (self.options.max_harm or 0) / 100, [], []
        end = known_mean(chooser.base) * (1 - harm - _SHOWN_BELOW_THE_FLOOR)
        for solution in shelf.market.path(shelf.levels):
            path.append(solution)
            table.append(chooser.quality(solution.entries))
            if len(path) > 4 and known_mean(table[-1]) < end:
                break
        return path, np.array(table)

    def _anchored(
        self, weights: Floats, priced: Chooser, choice: Choice
    ) -> tuple[Floats, Shelf, Choice] | None:
        """The anchors that take what the prices have left, if any, with their shelf and prices.

        Anchored lists show less of the short providers, so each anchor is tried at its own prices.
        """
        # A grouping without a gap would only cut the others into smaller and noisier parts.
        unequal = list(compress(priced.comparisons, choice.levelled))
        parts = Groupings.of([each.groups for each in unequal])
        fair = priced.quality(choice.solution.entries)
        if (excess := excess_of(fair, priced.base, priced.floor, parts, unequal)) is None:
            return None
        (free,) = self.stock.shelves([weights], self.sample, self.described, for_anchors=True)
        levels, codes, chooser = free.anchor_levels, self.groupings.codes, self._chooser(free)
        strengths, wanted = choice.strengths[codes], np.append(excess, 0)[parts.codes]
        solution, table = free.market.solve(strengths), [fair]
        for level in levels[1:]:
            shelf = free.anchored(np.where(np.isinf(wanted), levels[-1], level * (wanted > 0)))
            solution = shelf.market.solve(strengths, solution, WARM_ROUNDS)
            table.append(chooser.quality(solution.entries))
        anchors = np.zeros(self.groupings.count + 1)
        anchors[codes] = settings_for(excess, levels, fair - np.array(table), parts)[parts.codes]
        shelf = free.anchored(anchors[codes])
        chooser = self._chooser(shelf)
        choice = chooser.above_floors(choice._replace(solution=shelf.market.solve(strengths)))
        has_paid = is_fairer(chooser.quality(choice.solution.entries), fair, priced.floor, unequal)
        return (anchors, shelf, choice) if has_paid else None


def quality_of(judge: ListJudge, lists: Ints) -> Floats:
    assert judge.measure is not None
    return judge.values(lists, [judge.measure])[judge.measure]


def known_mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else 0.0
