"""A trained ranker with its ids and history: its stages, and how it takes in newer events."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol, Self

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.ranking.shortlist import Barred
from equirec.data.dataset import Dataset
from equirec.data.events import UNTYPED, Effect, plain_effect, type_name
from equirec.data.ids import positions
from equirec.data.interactions import Interactions, type_bits
from equirec.data.ranked import RankedLists
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.groups.combinations import Groupings
from equirec.models.ranking.popular import Popularity
from equirec.models.ranking.ranker import GivenOrder, Ranker
from equirec.options import require_number
from equirec.pipeline.catalogue import Catalogue, Ids, each_id
from equirec.pipeline.recommending import ModelOfUsers, Recent, Update
from equirec.pipeline.request import GivenCandidates, Query, Request, require_model_of
from equirec.pipeline.stages import Fallback, Pipeline
from equirec.pipeline.view import ListView, ScoredItem
from equirec.storable import storable
from equirec.storage.growing import grown

_LARGEST_COUNT = 1e12


class ListPolicy(Protocol):
    """The step that makes a ranker's lists fair."""

    @property
    def base_chances(self) -> Floats | None: ...

    @property
    def tells_groups_apart(self) -> bool: ...

    @property
    def codes(self) -> Ints: ...

    def rescore(self, scorer: Any, request: Request, lists: RankedLists) -> Floats: ...

    def prices_alone(self) -> Self: ...

    def priced_like(self, first: int, twins: Sequence[Ints]) -> Self: ...

    def fold_in(self, history: Interactions, users: Ints, groups: Ints) -> Self: ...

    def keep_users(self, kept: Mask) -> Self: ...


@storable("TrainedRanker")
class TrainedRanker(ModelOfUsers):
    """A trained ranker with its ids and the history that it learnt from, ready to list."""

    data, row, view = "interactions", ScoredItem, ListView

    catalogue: Catalogue
    history: Interactions
    ranker: Ranker
    fallback: Popularity
    repeats: bool
    adjustment: ListPolicy | None = None

    @property
    def scores_tell_groups(self) -> bool:
        return self.adjustment is not None and self.adjustment.tells_groups_apart

    def pipeline(self, query: Query) -> Pipeline:
        by_rating = query.rank_by == "rating"
        require_model_of("ratings", rank_by=by_rating, min_rating=query.min_rating is not None)
        ranker, policy = (
            (self.ranker, self.adjustment) if query.fair else (self.ranker.unblended(), None)
        )
        if query.keep_order and not ranker.keeps_given_order:
            given = GivenOrder(ranker, policy and policy.base_chances, self.has_history)
            return Pipeline(given, policy and policy.prices_alone())
        fallback = Fallback(self.fallback, self.has_history) if ranker.needs_history else None
        return Pipeline(ranker, policy, fallback)

    def read_candidates(self, source: Any, users: Ids | None, query: Query) -> GivenCandidates:
        if self.adjustment is None and not query.keep_order:
            return super().read_candidates(source, users, query)
        return GivenCandidates.of_lists(source, users, self.catalogue)

    def barred(self, users: Ints) -> Barred:
        pairs = self.history.blocked if self.repeats else self._closed
        return Barred.nothing(len(users)) if pairs is None else Barred.of(users, pairs.by_user)

    def knows(self, user: int) -> bool:
        return bool(self.has_history[user])

    def history_of(self, user: int) -> Interactions:
        return self.history.of_user(user)

    def baskets(self, owners: Ints, items: Ints) -> Interactions:
        history, rows = self.history, dict[str, Any](users=owners, items=items)
        if history.times is not None:
            rows["times"] = np.full(len(items), self._latest_time + 1)
        if history.types is not None:
            rows["types"] = np.full_like(items, type_bits([UNTYPED], history.type_names))
        count = int(owners.max(initial=-1)) + 1
        return replace(history, **rows, counts=np.ones(len(items)), n_users=count, blocked=None)

    def groups_of(self, request: Request) -> Ints:
        if request.groups is not None or self.adjustment is None:
            return super().groups_of(request)
        return np.append(self.adjustment.codes, -1)[request.users]

    def with_items(self, items: pl.DataFrame, priced_by: Sequence[str]) -> "TrainedRanker":
        """New items follow the others, and take the prices of an item of the same providers."""
        if not self.ranker.unblended().can_fold_in:
            return super().with_items(items, priced_by)
        old, done = self.catalogue, dict[int, Any]()
        added = items["item"].filter(positions(items["item"], old.item_ids) < 0)
        catalogue = grown(old, len(added), done)
        if len(added):
            attributes = {n: c.extend_constant(None, len(added)) for n, c in old.attributes.items()}
            ids = pl.concat((old.item_ids, added)).rechunk()
            catalogue = replace(catalogue, item_ids=ids, attributes=attributes)
        done[id(old)] = catalogue = catalogue.described(items)
        trained = grown(self, len(added), done, catalogue)
        if trained.adjustment is None or not len(added):
            return trained
        policy = trained.adjustment.priced_like(
            len(old.item_ids), [*map(catalogue.twins, priced_by)]
        )
        return replace(trained, adjustment=policy)

    def update(self, user: int, recent: Recent) -> Update:
        """The user's history and then the recent events, if a known item is among those."""
        known, history = self.catalogue.item_positions, self.history
        given = _recent_events(recent, history.type_names)
        rows = [(at, name, count) for item, name, count in given if (at := known[item]) >= 0]
        goal = {UNTYPED, *history.goal}
        had = [
            at
            for at, name, count in rows
            if count < 0 or not (self.repeats or (history.goal and name not in goal))
        ]
        if not (rows := [row for row in rows if row[2] > 0]):
            starts, _, counts = history.pairs.by_user
            return Update(None, counts[starts[user] : starts[user + 1]], np.array(had, np.int32))
        added, names, amounts = zip(*rows, strict=True)
        is_in_order = isinstance(recent, OrderedDict) or not isinstance(recent, Mapping)
        steps = 1 + np.arange(len(added)) * is_in_order
        own = slice(*history.users.searchsorted(np.array([user, user + 1], np.int32)))
        items = np.concatenate((history.items[own], np.array(added, np.int32)))
        counts = np.concatenate((history.counts[own], amounts))
        order = items.argsort(kind="stable")
        columns: dict[str, Any] = {"items": items[order], "counts": counts[order]}
        if history.times is not None:
            columns["times"] = np.concatenate((history.times[own], steps + self._latest_time))[
                order
            ]
        if history.types is not None:
            bits = np.array([type_bits([name], history.type_names) for name in names], np.int32)
            columns["types"] = np.append(history.types[own], bits)[order]
        events = replace(
            history, users=np.zeros(len(order), np.int32), **columns, n_users=1, blocked=None
        )
        events = events.summed() if history.times is None else events
        return Update(events, events.pairs.values, np.array(had, np.int32))

    def fold_in(self, history: Interactions, users: Ints, groups: Ints) -> "TrainedRanker":
        ranker = self.ranker.with_history(history, users)
        policy = self.adjustment and self.adjustment.fold_in(history, users, groups)
        return TrainedRanker(self.catalogue, history, ranker, self.fallback, self.repeats, policy)

    def with_newer(self, data: Dataset, groupings: Any) -> tuple["TrainedRanker", Groupings | None]:
        """Every user is folded in anew. New users follow the others."""
        catalogue, newer = (
            self.catalogue,
            history_of(data) if data.history is None else data.history,
        )
        if not self.ranker.unblended().can_fold_in:
            raise InputError(
                "A recommender of your own cannot take in interactions. Train it again."
            )
        is_new = positions(data.user_ids, catalogue.user_ids) < 0
        joining = data.user_ids.filter(is_new)
        user_ids = pl.concat((catalogue.user_ids, joining)).rechunk()
        users = positions(data.user_ids, user_ids)
        items = positions(data.item_ids, catalogue.item_ids)
        if (items[newer.items] < 0).all() and not newer.blocked:
            raise InputError("The model knows none of these interactions' items. Check their ids.")
        events = newer.moved(users, items, len(user_ids), self.history.n_items)
        if events.times is None and self.history.times is not None:
            events = replace(events, times=np.full(len(events), self._latest_time + 1))
        history = self.history.merge(events)
        before = np.append(np.arange(len(catalogue.user_ids)), np.full(len(joining), -1))
        if groupings is not None:
            starts, _, counts = history.pairs.by_user
            table, edges = data.user_attributes, starts[len(catalogue.user_ids) :].tolist()
            attributes = table.filter(is_new).to_dicts() if table.width else [{}] * len(joining)
            activity = [counts[first:last] for first, last in pairwise(edges)]
            groupings = groupings.with_newcomers(zip(joining, attributes, activity, strict=True))
        feedback = catalogue.feedback and replace(catalogue.feedback, n_users=len(user_ids))
        ratings = replace(history.pairs, times=None)
        catalogue = replace(catalogue, user_ids=user_ids, ratings=ratings, feedback=feedback)
        folded = self.fold_in(history, before, before if groupings is None else groupings.codes)
        return replace(folded, catalogue=catalogue), groupings

    def keep_users(self, kept: Mask) -> "TrainedRanker":
        parts = self.catalogue.keep_users(kept), self.history.keep_users(kept)
        policy = self.adjustment and self.adjustment.keep_users(kept)
        return TrainedRanker(
            *parts, self.ranker.keep_users(kept), self.fallback, self.repeats, policy
        )

    @cached_property
    def has_history(self) -> Mask:
        """It ends with one more False, for the position -1."""
        return np.concatenate((self.history.pairs.user_counts, [0])) > 0

    @cached_property
    def _closed(self) -> Ratings:
        return self.history.closed.joined(self.catalogue.feedback)

    @cached_property
    def _latest_time(self) -> int:
        return 0 if self.history.times is None else int(self.history.times.max(initial=0))


def _recent_events(recent: Recent, positive: tuple[str, ...]) -> Iterator[tuple[Any, str, float]]:
    """The item, type and count of each. A negative count blocks the item."""
    if not isinstance(recent, Mapping):
        yield from ((item, UNTYPED, 1.0) for item in each_id(recent))
        return
    for item, counts in recent.items():
        for label, count in counts.items() if isinstance(counts, Mapping) else [(UNTYPED, counts)]:
            require_number(f"The count of {item!r}", count, -_LARGEST_COUNT, _LARGEST_COUNT)
            for name in type_name(label).split("|") if count else ():
                effect = Effect.CHOICE if name in positive else plain_effect(name) or 0
                if effect not in (Effect.NEITHER, Effect.UNDO) or count < 0:
                    yield item, name, -1.0 if effect == Effect.BLOCK else float(count)


def history_of(data: Dataset) -> Interactions:
    """Its interactions; or one for each of its ratings."""
    if not len(data.ratings):
        raise InputError("There are no interactions to learn from.")
    return Interactions.one_each(data.ratings) if data.history is None else data.history
