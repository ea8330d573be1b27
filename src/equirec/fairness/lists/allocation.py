"""Exposure allocation: the prices under which top-n lists meet their exposure targets.

A list is the top n by score + its user's strength × ease × √visits × the item's price. With each
provider's price from 0 to 1, those lists maximise

    Σ over users of √visits × DCG of the scores / (strength × ease)  −  Σ of providers' shortfalls

as far as whole places allow. The Lagrangian at any prices is an upper bound on that.

The root lies between judging each user once, under which frequent visitors pay for nearly all
exposure, and judging each visit, which buys a third less of it.

A floor is an order, not a trade: its price has no such cap, and in the end reaches everyone.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.parallel import map_rows
from equirec.compute.ranking.priced import listed_items, update_lists
from equirec.data.ranked import RankedLists
from equirec.groups.providers import ExposureTargets
from equirec.measures.exposure import position_discounts, shortfall, slot_counts

ROUNDS = 80

_GROWTH, _FIRST_STEP, _WARM_STEP, _LARGEST_STEP = 1.2, 0.1, 0.03, 0.25
_CLOSE_ENOUGH, _MOVES_AHEAD = 2e-4, 20
_ENTRIES_IN_A_BLOCK = 360_000


@dataclass(frozen=True, eq=False)
class ItemSets:
    """The sets of items that have a price: every column's providers, and then the floors.

    Each column and each floor divides the items, and its last part is the rest: the items with
    no provider, or outside the floor. Items that share all their sets are one class. `classes`
    has each item's, and a last one for new items; `of_class` has a row of sets for each division.
    """

    targets: ExposureTargets
    classes: Ints
    of_class: Ints
    starts: Ints

    @classmethod
    def of(cls, targets: ExposureTargets) -> "ItemSets":
        parts = [np.append(c.codes, -1) % (len(c.targets) + 1) for c in targets.columns]
        parts += [1 - floor.members for floor in targets.floors]
        classes = np.zeros(len(parts[0]), np.int64)
        for part in parts:
            keys = classes * (part.max() + 1) + part
            _, firsts, classes = np.unique(keys, return_index=True, return_inverse=True)
        sizes = [len(c.targets) + 1 for c in targets.columns] + [2] * len(targets.floors)
        starts = np.cumsum([0, *sizes])
        of_class = np.array(parts)[:, firsts] + starts[:-1, None]
        return cls(targets, classes.astype(np.int32), of_class, starts)

    @property
    def floors(self) -> Ints:
        """The set of each floor's members."""
        return self.starts[len(self.targets.columns) : -1]

    @property
    def providers(self) -> slice:
        return slice(self.starts[len(self.targets.columns)])

    def sums(self, by_class: Any) -> Floats:
        amounts = np.tile(by_class, len(self.of_class))
        return np.bincount(self.of_class.ravel(), amounts, self.starts[-1]).astype(np.float64)

    def exposure(self, lists: Ints, discounts: Floats) -> Floats:
        count, visits = self.of_class.shape[1], self.targets.visits
        return self.sums(slot_counts(lists, self.classes, count, discounts, visits)[0])

    def class_prices(self, prices: Floats) -> Floats:
        """For each class, the sum of its providers' prices and that of its floors'."""
        split = np.split(prices[self.of_class], [len(self.targets.columns)])
        return np.column_stack([each.sum(axis=0) for each in split])

    def due(self, base: Floats) -> Floats:
        """Each set's target exposure. Items with no provider are due what the `base` gives them."""
        parts = np.split(base, self.starts[1:-1])
        columns = zip(self.targets.columns, parts, strict=False)
        due = [np.append(c.targets * shown[:-1].sum(), shown[-1]) for c, shown in columns]
        return np.concatenate(due + [[f.share * parts[0].sum(), 0] for f in self.targets.floors])

    def shortfalls(self, shown: Floats) -> Floats:
        columns = zip(self.targets.columns, np.split(shown, self.starts[1:-1]), strict=False)
        return np.array([shortfall(part[:-1], column.targets) for column, part in columns])


def split_prices(
    of_providers: Floats, of_floors: Floats, strongest: float, columns: int
) -> tuple[Floats, Floats]:
    """The prices that act at a user's own strength, and the bonus that everyone gets alike.

    Up to the most that providers' prices can add to a score, a floor's bonus acts as they do.
    Otherwise those could cancel it for some groups, and leave the whole floor to the worst-served.
    """
    first = np.minimum(of_floors, columns * strongest)
    return of_providers + first / (strongest or 1), of_floors - first


class Solution(NamedTuple):
    prices: Floats
    """One for each of the ItemSets."""
    entries: Ints
    """Each user's list, as places within their row of candidates, padded with -1."""
    shown: Floats
    """Each set's exposure."""
    duality_gap: float
    """At most this much shortfall could be saved at the same quality."""


@dataclass(frozen=True, eq=False)
class Allocation:
    """Every user's candidates, with float32 scores. Ties go to the earlier one.

    A user who has none is shown their row of `base`. `classes` has each candidate's class of
    `sets`, and `base_places` its place in the base's order, where a step may need that. Without
    `eases` the scores are a caller's own, such as margins, and are earned anew at each visit.
    """

    candidates: RankedLists
    classes: Ints
    base: Ints
    sets: ItemSets
    discounts: Floats
    eases: Floats | None
    base_places: Ints | None = None

    @classmethod
    def of(
        cls, candidates: RankedLists, base: Ints, sets: ItemSets, eases: Floats | None = None
    ) -> "Allocation":
        candidates = candidates.scored(np.asarray(candidates.scores, np.float32))
        settings = position_discounts(base.shape[1]), eases
        return cls(candidates, sets.classes[candidates.items], base, sets, *settings)

    def solve(
        self,
        strengths: Floats | float,
        scores: Floats | None = None,
        start: Solution | None = None,
        rounds: int = ROUNDS,
        due: Floats | None = None,
    ) -> Solution:
        """Raise the price of a set below its target exposure, and lower that of one above.

        Each has its own step, which grows while its sign holds and halves when it flips. Whole
        places make that oscillate, so the best round is kept. The rounds end once the floors are
        met and the duality gap is small, or the prices move too little to close it.
        """
        due = self.due if due is None else due
        floors, providers, total = self.sets.floors, self.sets.providers, self._total
        # A provider due less than one place gains only its due from one, which caps its price.
        needs = np.where(due > 0, np.maximum(due, self.discounts[-1] * self._visits.min()), 0)
        caps = due / np.where(due > 0, needs, 1)
        entries = (start.entries if start else self.unpriced).copy()
        steps, signs = caps * (_WARM_STEP if start else _FIRST_STEP), np.zeros(len(due))
        # One place above a floor, so that the rounds oscillate on its right side.
        needs[floors] += self.discounts[0]
        caps[floors] *= self._dominant_price
        caps[providers] *= np.any(strengths)
        best, least = None, (np.inf, np.inf)
        prices = start.prices.clip(0, caps) if start else np.zeros(len(due))
        for _ in range(rounds):
            shown = self._update(entries, strengths, prices, scores)
            missing = np.maximum(due - shown, 0)
            gap = (missing + prices * (shown - needs))[providers].sum() / total * np.any(strengths)
            surplus = ((shown - needs).clip(0) * (prices > 0))[floors].sum() / total
            if (distance := (missing[floors].sum() / total, gap + surplus)) < least:
                best, least = Solution(prices, entries.copy(), shown, gap), distance
            last, signs = signs, np.sign(needs - shown)
            steps = steps * np.where(signs * last > 0, _GROWTH, np.where(signs * last < 0, 0.5, 1))
            steps = np.minimum(steps, _LARGEST_STEP * np.maximum(caps.clip(max=1), prices))
            before, prices = prices, (prices + signs * steps).clip(0, caps)
            within_reach = _MOVES_AHEAD * ((prices - before) * (needs - shown)).sum() / total
            if min(least, (distance[0], within_reach + surplus)) < (0, _CLOSE_ENOUGH):
                break
        assert best is not None
        return best

    def least_shortfall(self) -> float:
        """By the first column: a shortfall that no order of the candidates can go below."""
        first, blind = slice(self.sets.starts[1]), np.zeros(len(self.candidates), np.float32)
        due = np.where(np.arange(len(self.due)) < first.stop, self.due, 0)
        offered = self.sets.sums(np.bincount(self.classes, minlength=self.sets.of_class.shape[1]))
        start = Solution(1.0 * (offered * self.discounts[0] < due), self.unpriced, due, 0)
        found = self.solve(1.0, blind, start, ROUNDS // 3, due)
        return max(0.0, (due - found.shown).clip(0).sum() / self._total - found.duality_gap)

    def reachable(self, floor: int) -> float:
        """The floor's share of exposure if all of its candidates came first."""
        prices = self._dominant_price * (np.arange(len(self.due)) == self.sets.floors[floor])
        return float(self._update(self.unpriced.copy(), 0.0, prices)[prices > 0][0] / self._total)

    def lists(self, entries: Ints) -> Ints:
        return listed_items(self.candidates.starts, self.candidates.items, entries, self.base)

    def gather(self, values: Floats, entries: Ints) -> Floats:
        """Of `values`, which has one for each candidate, those in the lists; padded with 0."""
        if not len(values):
            return np.zeros(entries.shape)
        found = values.take(self.candidates.starts[:-1, None] + entries, mode="clip")
        return np.where(entries >= 0, found, 0)

    def expected_hits(self, entries: Ints) -> Floats:
        """Each user's DCG by the scores, weighted by what they have at stake."""
        dcg = np.einsum("ur,r->u", self.gather(self._scores, entries), self.discounts)
        return dcg * self.stakes

    def rescored(self, scores: Floats) -> "Allocation":
        return replace(self, candidates=self.candidates.scored(scores))

    @cached_property
    def unpriced(self) -> Ints:
        """Each user's list by the scores alone."""
        places = np.arange(len(self.discounts), dtype=np.int32)
        entries = np.where(places < self.candidates.lengths[:, None], places, np.int32(-1))
        self._update(entries, 0.0, np.zeros(self.sets.starts[-1]))
        return entries

    @cached_property
    def unit(self) -> float:
        """The strength at which a price of 1 equals the median score in a list's last place."""
        rows = np.flatnonzero(lengths := np.count_nonzero(self.unpriced >= 0, axis=1))
        last = self.gather(self._scores, self.unpriced)[rows, lengths[rows] - 1]
        last = last if self.eases is None else last / self.eases[rows]
        return max(float(np.median(last)) if len(last) else 0, 1e-12)

    @cached_property
    def stakes(self) -> Floats:
        return self._visits if self.eases is None else 1 / self.eases

    @cached_property
    def base_exposure(self) -> Floats:
        return self.sets.exposure(self.base, self.discounts)

    @cached_property
    def due(self) -> Floats:
        return self.sets.due(self.base_exposure)

    def _update(
        self, entries: Ints, strengths: Floats | float, prices: Floats, scores: Floats | None = None
    ) -> Floats:
        """Bring `entries` up to date, and return each set's exposure."""
        (of_providers, of_floors), starts = self.sets.class_prices(prices).T, self.candidates.starts
        bonuses = self.unit * of_floors if of_floors.any() else of_floors
        limits = float(np.max(strengths)), len(self.sets.targets.columns)
        by_class = np.column_stack(split_prices(of_providers, bonuses, *limits))
        pulls = np.column_stack((strengths * self._pulls, self._pulls))
        offered = (self._scores if scores is None else scores)[None], self.classes, by_class

        def block(start: int, stop: int) -> Floats:
            users = pulls[start:stop], self._visits[start:stop], entries[start:stop]
            return update_lists(starts[start : stop + 1], *offered, *users, self.discounts)

        return self.sets.sums(sum(map_rows(block, starts, _ENTRIES_IN_A_BLOCK))) + self._fixed

    @cached_property
    def _fixed(self) -> Floats:
        """The exposure in the lists of users with no candidates, which no price moves."""
        lists = np.where((self.candidates.lengths == 0)[:, None], self.base, -1)
        return self.sets.exposure(lists, self.discounts)

    @cached_property
    def _dominant_price(self) -> float:
        """A floor's price that outweighs every score, and so providers' prices too."""
        least = self._pulls[self._pulls > 0].min(initial=1)
        return 100 * float(self._scores.max(initial=self.unit)) / (self.unit * least)

    @cached_property
    def _pulls(self) -> Floats:
        return np.ones(len(self.base)) if self.eases is None else self.eases * np.sqrt(self._visits)

    @cached_property
    def _total(self) -> float:
        return float(self.base_exposure[: self.sets.starts[1]].sum()) or 1.0

    @cached_property
    def _visits(self) -> Floats:
        visits = self.sets.targets.visits
        return np.ones(len(self.base)) if visits is None else visits

    @property
    def _scores(self) -> Floats:
        return np.asarray(self.candidates.scores)
