"""Users' scored candidates, ready for the price solver."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_threads
from equirec.compute.ranking.priced import listed_items, mark_contenders
from equirec.data.ranked import RankedLists
from equirec.groups.providers import Providers
from equirec.measures.exposure import exposure, shortfall, slot_worths
from equirec.mitigation.reranking.market import Market
from equirec.mitigation.reranking.pricing import Anchorable, anchored
from equirec.rankers.candidates import Candidates
from equirec.rankers.ordering import filtered
from equirec.rankers.ranker import in_blocks

GRID = np.append(2.5 * (np.arange(17) / 16) ** 1.5, [3.2, 4.2, 6, 9])
"""Strengths, as multiples of the median score in a list's last place."""
ANCHOR_GRID = np.append(0, 2.0 ** np.arange(-1, 13))
"""Anchors, in the same unit. The last keeps the base's order."""


class Blendable(Anchorable, Protocol):
    """Each user's candidates, which the blend's weights turn into chances."""

    def describe(self, users: Ints) -> Candidates: ...

    def chances(
        self, found: Candidates, weightings: Sequence[Floats]
    ) -> tuple[RankedLists, list[Floats]]: ...


@dataclass(frozen=True, eq=False)
class Shelf:
    """A market with its candidates' items. A user who has none there gets their row of `base`.

    A shelf that can take anchors has the `worths` of the candidates' places in the base's order.
    """

    market: Market
    items: Ints
    base: Ints
    providers: Providers
    worths: Floats | None = None

    @classmethod
    def of(cls, lists: RankedLists, base: Ints, providers: Providers) -> "Shelf":
        owners = _owners(providers)[lists.items]
        settings = providers.targets, slot_worths(base.shape[1])
        market = Market(lists.starts, np.asarray(lists.scores, np.float32), owners, *settings)
        return cls(market, lists.items, base, providers)

    def lists(self, entries: Ints) -> Ints:
        return listed_items(self.market.starts, self.items, entries, self.base)

    def anchored(self, anchors: Floats) -> "Shelf":
        """With each user's anchor in their scores."""
        assert self.worths is not None
        each = anchors.repeat(np.diff(self.market.starts))
        market = replace(self.market, scores=anchored(self.market.scores, each, self.worths))
        return replace(self, market=market, worths=None)

    def shortfall(self, lists: Ints) -> float:
        targets = self.providers.targets
        return shortfall(exposure(lists, self.providers.codes, len(targets)), targets)

    def least_shortfall(self) -> float:
        """Of any order of the candidates, beside the lists of the users who have none."""
        fixed, count = self.base[np.diff(self.market.starts) == 0], len(self.providers.targets)
        return self.market.least_shortfall(exposure(fixed, self.providers.codes, count))

    @cached_property
    def levels(self) -> Floats:
        """The strengths to try."""
        return GRID * self._last_score(self.market.eases)

    @property
    def anchor_levels(self) -> Floats:
        return ANCHOR_GRID * self._last_score(1.0)

    def _last_score(self, eases: Floats | float) -> float:
        market, entries = self.market, self.market.unpriced
        rows = np.flatnonzero(lengths := np.count_nonzero(entries >= 0, axis=1))
        last = market.scores[market.starts[rows] + entries[rows, lengths[rows] - 1]]
        last = last / (np.ones(len(self.base)) * eases)[rows]
        return max(float(np.median(last)) if len(last) else 0, 1e-12)


@dataclass(frozen=True, eq=False)
class Stock:
    """What shelves are made from. `base` and `eases` have a row for every user."""

    source: Blendable
    base: Ints
    providers: Providers
    eases: Floats

    def shelves(
        self,
        weightings: Sequence[Floats],
        users: Mask | None = None,
        described: Sequence[Candidates] = (),
        for_anchors: bool = False,
    ) -> list[Shelf]:
        """One for each of the weightings, on which only `users` have candidates and lists.

        Signals are large, so only a block's are held, unless those users are already `described`.
        """
        chosen = np.ones(len(self.base), np.bool_) if users is None else users
        all_owners = _owners(self.providers)

        def scored(found: Candidates) -> tuple[Ints, Ints, Floats]:
            lists, scores = self.source.chances(found, weightings)
            scores += [self.source.base_worths(found.users, lists)] if for_anchors else []
            table, n = np.array(scores, np.float32), self.base.shape[1]
            if for_anchors or 2 * n * len(self.providers.targets) * len(found.users) > len(lists):
                return lists.lengths, lists.items.copy(), table
            # With few providers, most candidates stand behind a whole list of their provider's.
            is_kept, owners = np.zeros(len(lists), np.bool_), all_owners[lists.items]
            for row in table:
                mark_contenders(lists.starts, row, owners, n, is_kept)
            lists = filtered(replace(lists, scores=None), is_kept)
            return lists.lengths, lists.items, table.compress(is_kept, axis=1)

        rows = np.flatnonzero(chosen).astype(np.int32)
        blocks = map_threads(scored, described) or in_blocks(
            lambda block: scored(self.source.describe(block)), rows
        )
        columns = [*zip(*blocks, strict=True)]
        del blocks
        table, items, sizes = (np.concatenate(columns.pop(), axis=-1) for _ in range(3))
        starts = np.append(0, sizes.cumsum())[np.append(0, chosen.cumsum())]
        base = np.where(chosen[:, None], self.base, -1)
        first = Shelf.of(RankedLists(starts, items, table[0]), base, self.providers)
        worths, table = table[-1] if for_anchors else None, table[: len(weightings)]
        markets = (replace(first.market, scores=row, eases=self.eases) for row in table)
        return [replace(first, market=market, worths=worths) for market in markets]


def _owners(providers: Providers) -> Ints:
    """Each item's provider, as `Market.owners` has them."""
    return (providers.codes % (len(providers.targets) + 1)).astype(np.int32)
