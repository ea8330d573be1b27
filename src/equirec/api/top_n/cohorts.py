"""Several users as they are now, served together. That takes under half the time of one by one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from equirec.api.top_n.fair_view import of_base, open_items
from equirec.api.top_n.newer import folded_in
from equirec.arrays import Ints
from equirec.compute.ranking.shortlist import Barred
from equirec.data.ids import cell_text
from equirec.data.interactions import Interactions
from equirec.fairness.lists.given import order_given
from equirec.groups.combinations import Groupings
from equirec.models.ranking.ranker import Allowed
from equirec.models.ranking.sources import Rescored
from equirec.pipeline.catalogue import Catalogue, Id
from equirec.pipeline.top_n.trained import ListScorer, RankingLister, TrainedRanker
from equirec.pipeline.top_n.view import Recent, with_recent


class Visitor(NamedTuple):
    """A user as they are now: `history` is None if it is still the one that the model has."""

    position: int
    history: Interactions | None
    code: int

    @classmethod
    def of(
        cls,
        trained: TrainedRanker,
        groupings: Groupings,
        user: Id,
        recent: Recent,
        attributes: Mapping[str, Any] | None,
    ) -> "Visitor":
        """The `attributes` place only a user whom training put in no group."""
        position = trained.catalogue.user_positions[user]
        history = with_recent(trained, position, recent)
        if position >= 0 and (groupings.codes[position] >= 0 or attributes is None):
            return cls(position, history, int(groupings.codes[position]))
        starts, _, counts = trained.history.pairs.by_user
        own = history.pairs.values if history else counts[starts[position] : starts[position + 1]]
        return cls(position, history, groupings.place(cell_text(user) or "", attributes or {}, own))


@dataclass(frozen=True)
class Cohort:
    """Users whom one scorer serves. `places` says where each stands among those asked for."""

    places: Ints
    scorer: ListScorer
    positions: Ints
    barred: Barred

    def lists(
        self, catalogue: Catalogue, n: int, closed: Ints, fair: bool
    ) -> Iterator[tuple[int, list[Id]]]:
        """Each user's place, with their items."""
        scorer = self.scorer if fair else of_base(self.scorer)
        if isinstance(scorer.ranker, Rescored):
            offered = scorer.ranker.offers.rows(self.positions)
            allowed = Allowed(self.barred, open_items(catalogue, closed, None))
            lengths, entries, _, _ = order_given(scorer, self.positions, offered, n, allowed)
            items = offered.items[entries]
        else:
            lists = RankingLister(scorer, n, closed).top(self.positions, self.barred).lists
            lengths, items = lists.lengths, lists.items
        ids = map(catalogue.item_list.__getitem__, items.tolist())
        for place, length in zip(self.places.tolist(), lengths.tolist(), strict=True):
            yield place, list(islice(ids, length))


def cohorts(trained: TrainedRanker, visitors: Sequence[Visitor]) -> Iterator[Cohort]:
    """Those whose history the model has, and those who are folded in."""
    positions, codes = np.array([(v.position, v.code) for v in visitors], np.int32).reshape(-1, 2).T
    is_new = np.array([each.history is not None for each in visitors], np.bool_)
    if (places := np.flatnonzero(~is_new)).size:
        users = positions[places]
        yield Cohort(places, _placed(trained, users, codes[places]), users, trained.barred(users))
    if (places := np.flatnonzero(is_new)).size:
        history = Interactions.stacked([each.history for each in visitors if each.history])
        scorer = folded_in(trained, history, positions[places], codes[places])
        users = np.arange(len(places), dtype=np.int32)
        yield Cohort(places, scorer, users, Allowed.of(users, history, trained.repeats).barred)


def _placed(trained: TrainedRanker, users: Ints, codes: Ints) -> ListScorer:
    """The model's own scorer, with these users in these combinations of groups."""
    pricing: Any = trained.adjustment
    users, codes = users[users >= 0], codes[users >= 0]
    if (pricing.codes[users] != codes).any():
        pricing = replace(pricing, codes=pricing.codes.copy())
        pricing.codes[users] = codes
    return replace(trained.scorer(), adjustment=pricing)
