"""Providers' prices. A list is the top n by score + its user's strength × the provider's price.

With prices from 0 to 1, those lists maximise

    Σ over users of (Σ slot worth × score) / strength  −  Σ over providers of max(0, due − exposure)

as far as whole slots allow. The Lagrangian at any prices is an upper bound on that.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.parallel import map_rows
from equirec.compute.ranking.priced import update_lists
from equirec.measures.exposure import shortfall

ROUNDS = 80
WARM_ROUNDS = 24
PATH_ROUNDS = 10

_GROWTH, _FIRST_STEP, _WARM_STEP, _LARGEST_STEP = 1.2, 0.1, 0.03, 0.25
_CLOSE_ENOUGH = 2e-4
_PATIENCE = 10
_ENTRIES_IN_A_BLOCK = 360_000


class Solution(NamedTuple):
    """`value` and `bound` are shares of all exposure, so their distance is one of shortfall."""

    prices: Floats
    """One for each provider, and a last one for the items that have none."""
    entries: Ints
    """Each user's list, as places within their row of candidates, padded with -1."""
    shortfall: float
    value: float
    bound: float


@dataclass(frozen=True, eq=False)
class Market:
    """Every user's candidates, in compressed rows. Ties go to the earlier one.

    `scores` are float32. `owners` has each candidate's provider as int32, where `len(targets)`
    stands for none. `worths` has the worth of each slot of a list. A user's strength is
    multiplied by their entry of `eases`.
    """

    starts: Ints
    scores: Floats
    owners: Ints
    targets: Floats
    worths: Floats
    eases: Floats | float = 1.0
    dues: Floats | None = None
    """Each owner's due exposure, where that is not their target's share of these lists."""

    def choose(self, strengths: Floats, prices: Floats) -> Ints:
        """Each user's list at these prices, as `Solution.entries`."""
        entries = self.unpriced.copy()
        self._round(strengths, prices, entries)
        return entries

    def solve(
        self, strengths: Floats, start: Solution | None = None, rounds: int = ROUNDS
    ) -> Solution:
        """Raise the price of a provider below its due, and lower that of one above.

        Each has its own step, which grows while its sign holds and halves when it flips. Whole
        slots make that oscillate, so the best round is kept.
        """
        dues, total = self._dues, self._dues.sum() or 1.0
        # A provider due less than one slot gains only its due from one, which caps its price.
        needs = np.where(dues > 0, np.maximum(dues, self.worths[-1]), 0)
        caps = dues / np.where(dues > 0, needs, 1)
        prices = np.minimum(start.prices, caps) if start else np.zeros(len(dues))
        entries = (start.entries if start else self.unpriced).copy()
        steps, signs = caps * (_WARM_STEP if start else _FIRST_STEP), np.zeros(len(dues))
        best, bound, distances = None, np.inf, []
        for _ in range(rounds if strengths.any() else 1):
            gained, shown = self._round(strengths, prices, entries)
            value = (gained - np.maximum(dues - shown, 0).sum()) / total
            bound = min(bound, (gained + (prices * (shown - needs)).sum()) / total)
            if best is None or value > best.value:
                short = shortfall(shown[:-1], self.targets)
                best = Solution(prices, entries.copy(), short, value, bound)
            distances.append(bound - best.value)
            recent = distances[-_PATIENCE] if len(distances) >= 2 * _PATIENCE else np.inf
            if min(distances[-1], recent - distances[-1]) < _CLOSE_ENOUGH:
                break
            last, signs = signs, np.sign(needs - shown)
            steps = steps * np.where(signs * last > 0, _GROWTH, np.where(signs * last < 0, 0.5, 1))
            steps = np.minimum(steps, _LARGEST_STEP * caps)
            prices = (prices + signs * steps).clip(0, caps)
        assert best is not None
        return best._replace(bound=max(bound, best.value) if strengths.any() else best.value)

    def path(self, levels: Iterable[float]) -> Iterator[Solution]:
        """A solution for each strength, shared by all users. The strengths must ascend.

        More strength never gives more shortfall: the last lists can always be kept, by scaling
        their prices down.
        """
        everyone, last, before = np.ones(len(self.starts) - 1), None, 0.0
        for level in levels:
            start = last if before else None
            found = self.solve(level * everyone, start, PATH_ROUNDS if start else ROUNDS)
            if last is not None and found.shortfall > last.shortfall:
                kept = last._replace(prices=last.prices * (before / level))
                found = self.solve(level * everyone, kept, 1)._replace(bound=found.bound)
            yield found
            last, before = found, level

    def least_shortfall(self, besides: Floats | float = 0.0) -> float:
        """A shortfall that no lists of these candidates can go below.

        `besides` is each provider's exposure in other lists, which no price moves.
        """
        whole = self._dues[:-1].sum() + np.sum(besides)
        dues = np.append((self.targets * whole - besides).clip(0), self._dues[-1])
        blind = replace(self, scores=np.zeros_like(self.scores), dues=dues)
        offers = np.bincount(self.owners, minlength=len(dues))
        start = Solution(1.0 * (offers * self.worths[0] < dues), self.unpriced, 1, 0, 0)
        bound = blind.solve(np.ones(len(self.starts) - 1), start, WARM_ROUNDS).bound
        return max(0.0, -bound * dues.sum() / ((whole + dues[-1]) or 1))

    def gather(self, values: np.ndarray, entries: Ints) -> np.ndarray:
        """Of `values`, which has one for each candidate, those in the lists; padded with -1."""
        if not len(values):
            return entries
        return np.where(
            entries >= 0, values.take(self.starts[:-1, None] + entries, mode="clip"), -1
        )

    def _round(self, strengths: Floats, prices: Floats, entries: Ints) -> tuple[float, Floats]:
        """Bring `entries` up to date. Returns Σ worth × score / strength, and the exposure."""
        strengths = strengths * self.eases

        def block(start: int, stop: int) -> tuple[float, Floats]:
            rows, shown = slice(start, stop), np.zeros(len(prices))
            starts, settings = self.starts[start : stop + 1], (strengths[rows], prices, self.worths)
            offered = starts, self.scores[None], self.owners
            return update_lists(*offered, *settings, entries[rows], shown), shown

        gains, exposures = zip(*map_rows(block, self.starts, _ENTRIES_IN_A_BLOCK), strict=True)
        return sum(gains), sum(exposures[1:], exposures[0])

    @cached_property
    def unpriced(self) -> Ints:
        """Each user's list by the scores alone."""
        places = np.arange(len(self.worths), dtype=np.int32)
        entries = np.where(places < np.diff(self.starts)[:, None], places, np.int32(-1))
        self._round(np.full(len(entries), 1.0), np.zeros(len(self.targets) + 1), entries)
        return entries

    @cached_property
    def _dues(self) -> Floats:
        """The items without a provider are due what they get without prices."""
        if self.dues is not None:
            return self.dues
        shown = self._round(
            np.zeros(len(self.unpriced)), np.zeros(len(self.targets) + 1), self.unpriced.copy()
        )[1]
        return np.append(self.targets * shown[:-1].sum(), shown[-1])
