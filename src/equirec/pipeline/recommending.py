"""The verbs of every model. They turn ids into a request, and its lists back into ids."""

import copy
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_threads
from equirec.compute.ranking.shortlist import Barred
from equirec.compute.workers import connect
from equirec.data.dataset import Dataset
from equirec.data.ids import as_ids, cell_text, positions
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.errors import InputError, Option
from equirec.groups.combinations import Groupings
from equirec.options import RankBy
from equirec.pipeline.catalogue import Catalogue, Id, Ids, source_column
from equirec.pipeline.filters import Where
from equirec.pipeline.ordering import places_of, rows_of
from equirec.pipeline.reasons import reasons
from equirec.pipeline.request import Allowed, GivenCandidates, Query, Request, require_model_of
from equirec.pipeline.rules import Rules
from equirec.pipeline.stages import Pipeline, Scored
from equirec.pipeline.view import ListView
from equirec.reading.columns.kinds import ITEMS
from equirec.reading.formats.sources import Source
from equirec.reading.loading import load
from equirec.reading.single import read_table
from equirec.storable import replace_keeping

Recent = Ids | Mapping[Any, float]
"""Items, oldest first; or each item's count or rating."""


class TrainedModel(ABC):
    """What training gives, addressed by position. It never changes, so threads can share it."""

    catalogue: Catalogue
    row: ClassVar[Any]
    """The type of one listed item. Its fields between `item` and `source` are its figures."""

    @abstractmethod
    def pipeline(self, query: Query) -> Pipeline:
        """The stages that answer this query. It refuses options that it has no use for."""

    def read_candidates(self, source: Any, users: Ids | None, query: Query) -> GivenCandidates:
        return GivenCandidates.of_pairs(self.catalogue.locate(source), users, self.catalogue)

    def barred(self, users: Ints) -> Barred:
        """What these users' lists may not hold."""
        return Barred.of(users, self.catalogue.rated.by_user)

    def request(
        self,
        query: Query,
        users: Ints,
        barred: Barred,
        unavailable: Ints,
        exclude: Ids = (),
        candidates: RankedLists | None = None,
        groups: Ints | None = None,
        strict: bool = False,
    ) -> Request:
        """The query by position. With `strict`, a tag or value that no item has is refused."""
        catalogue = self.catalogue
        conditions = query.where or None, None if query.tag is None else {"tag": query.tag}
        filters = [catalogue.filters.passing(c, strict) for c in conditions if c is not None]
        allowed = Allowed(barred, catalogue.open_items(unavailable, filters, exclude))
        rules = Rules.of(query, catalogue, strict) if query.has_rules else None
        return Request(query, users, allowed, candidates, groups, rules, not filters)

    def with_items(self, items: pl.DataFrame, priced_by: Sequence[str]) -> Self:
        """Only the items that it has: it cannot score others."""
        if added := np.count_nonzero(positions(items["item"], self.catalogue.item_ids) < 0):
            logging.getLogger("equirec").warning(
                f"{added:,} new item(s) are left out: this model can list them only after training."
            )
        return replace_keeping(self, ("_ranker",), catalogue=self.catalogue.described(items))

    def explained(self, request: Request, found: Scored) -> list[Any]:
        raise InputError(Option("explain"), " needs a model that knows its users' items.")


class Update(NamedTuple):
    """One user with their recent events. `history` is None if the model need not fold them in."""

    history: Interactions | None
    values: Floats
    """Their ratings or counts, by which a grouping may place them."""
    barred: Ints
    """The items that leave their lists, beside those that the model bars."""


class ModelOfUsers(TrainedModel):
    """A model that has learnt users' tastes, and can fold in others."""

    data: ClassVar[str]
    """What it learns from: `ratings` or `interactions`."""
    view: ClassVar[type[ListView]]

    @property
    def scores_tell_groups(self) -> bool:
        """Whether a list's scores alone can give its user's group away."""
        return False

    @abstractmethod
    def knows(self, user: int) -> bool: ...

    @abstractmethod
    def history_of(self, user: int) -> Interactions: ...

    @abstractmethod
    def baskets(self, owners: Ints, items: Ints) -> Interactions:
        """The histories of users who have just had these items, and no other. Both are sorted."""

    def groups_of(self, request: Request) -> Ints:
        return (
            np.full(len(request.users), -1, np.int32) if request.groups is None else request.groups
        )

    def explained(self, request: Request, found: Scored) -> list[Any]:
        """`because`, for each entry."""

        def of_row(row: int) -> list[Any]:
            own, history = np.array([row]), self.history_of(request.users[row])
            return reasons(self, history, request.of_rows(own), found.of_rows(own))

        return [*chain.from_iterable(map_threads(of_row, range(len(request.users))))]

    @abstractmethod
    def update(self, user: int, recent: Any) -> Update: ...

    @abstractmethod
    def fold_in(self, history: Interactions, users: Ints, groups: Ints) -> Self:
        """A model of those in `history` alone, who have these positions in this one, or -1."""

    @abstractmethod
    def keep_users(self, kept: Mask) -> Self: ...

    def with_newer(self, data: Dataset, groupings: Any) -> tuple[Self, Groupings | None]:
        raise InputError(
            "This model learnt from ratings. Give newer ones to for_user, or fit again."
        )


Trained = TypeVar("Trained", bound=TrainedModel)
OfUsers = TypeVar("OfUsers", bound=ModelOfUsers)


class Listing(Generic[Trained]):
    """Holds the result of the latest `fit`, and makes its lists."""

    _trained: Trained | None = None
    _unavailable: Ints = np.empty(0, np.int32)

    @property
    def trained(self) -> Trained:
        """The arrays behind the answers, addressed by position. It is not a stable interface."""
        if self._trained is None:
            raise InputError(f"This {type(self).__name__} is not trained yet. Call fit first.")
        return self._trained

    def recommend(
        self,
        users: Ids | None = None,
        n: int | None = None,
        *,
        exclude: Ids = (),
        tag: str | Sequence[str] | None = None,
        where: Where | None = None,
        cap: Mapping[str, int] | None = None,
        pin: Mapping[Any, Id] | None = None,
        boost: Sequence[Mapping[str, Any]] | None = None,
        explain: bool = False,
        candidates: Source | Dataset | None = None,
        keep_order: bool = False,
        rank_by: RankBy | None = None,
        min_rating: float | None = None,
        fair: bool = True,
        scheduler: str | None = None,
    ) -> pl.DataFrame:
        """The top-N lists of one user, several or all.

        No list holds an item that its user has rated or had, unless the model has `repeats`.

        Args:
            users: One id or several; by default everyone, or all who have `candidates`. An unknown
                user gets an average user's list or, after interactions, the most popular items.
            n: The most items in a list. By default 10, or the model's own `n`.
            exclude: Further items to leave out.
            tag: Only items with this tag, or with any of these.
            where: Only items with these attributes, as in
                `{"brand": ["A", "B"], "price": {"max": 20}, "colour": {"not": "red"}}`.
            cap: The most items with one value of an attribute, as in `{"seller": 2}`.
            pin: Items by their place from 1, as in `{1: "s7"}`. One that another rule leaves out
                stays out.
            boost: Factors on the scores, as in `[{"where": {"brand": "A"}, "by": 1.5}]`.
            explain: Add `because`: the user's `items` that count most, the `tags` that the listed
                item shares with those, and whether it was `lifted_by` a price, boost or pin.
            candidates: A frame or file of user and item, which may be new. Only these are listed.
                A fair model of interactions also reads their rank or score, and an Adjuster needs
                the outside model's prediction. After `rerank`, the default is its own.
            keep_order: After interactions: let only prices move the candidates' ranking.
            rank_by: For ratings: `relevance`, the default, favours items that the user would both
                pick and like. `rating` sorts by the prediction alone, as an Adjuster always does.
            min_rating: For ratings: leave out items that are predicted lower.
            fair: False gives the base recommender's lists.
            scheduler: The address of a Dask scheduler to spread the work over.

        Returns:
            A row for each listed item: user, rank, item, prediction (after interactions, score),
            source and any name. `source` is `fallback` where the model has no evidence. Ids have
            the types of `candidates`, or else those of training.

        Example:
            >>> import equirec
            >>> clicks = [("ana", "soup"), ("ana", "pie"), ("rui", "pie"), ("eva", "tea")]
            >>> equirec.ItemKNN().fit(clicks).recommend("rui").drop("score").rows()
            [('rui', 1, 'soup', 'model'), ('rui', 2, 'tea', 'fallback')]
        """
        trained, catalogue = self.trained, self.trained.catalogue
        rules = where, cap, pin, boost, explain
        query = Query(
            self._n if n is None else n, tag, fair, keep_order, rank_by, min_rating, *rules
        )
        pipeline, given = trained.pipeline(query), None
        if candidates is not None:
            given = trained.read_candidates(candidates, users, query)
        named = given.users if given else catalogue.named_users(users)
        located = positions(named, catalogue.user_ids)
        limits = trained.barred(located), self._unavailable, exclude
        request = trained.request(query, located, *limits, given and given.lists, strict=True)
        with connect(scheduler) as workers:
            lists, details = found = (self._shortcut(request) or pipeline).run(request, workers)
        rows, figure = rows_of(lists), trained.row._fields[1]
        if given:
            user_ids, item_ids = given.ids(rows, details["entry"])
        else:
            user_ids = catalogue.as_given("user", named).gather(rows)
            item_ids = catalogue.given_items.gather(lists.items)
        table = {"user": user_ids, "rank": places_of(lists) + 1, "item": item_ids}
        table[figure] = details.get(figure, lists.scores)
        table["source"] = source_column(details["is_fallback"])
        frame = catalogue.with_names(pl.DataFrame(table), lists.items)
        if not explain:
            return frame
        texts = pl.List(pl.String)
        kind = {"items": pl.List(catalogue.given_items.dtype), "tags": texts, "lifted_by": texts}
        return frame.with_columns(
            because=pl.Series(trained.explained(request, found), dtype=pl.Struct(kind))
        )

    def with_items(self, items: Source) -> Self:
        """Take in new items, and changes to known ones, without training again.

        The blend, and so any fair model of interactions, scores a new item by its tags, attributes
        and name, if it was trained with a table of items. A model of ratings leaves new items out.

        Args:
            items: An item column, and any name, tags and attributes. Columns left out stay.

        Returns:
            A copy with those items. A new one has the price of its provider's others.

        Example:
            >>> import equirec
            >>> model = equirec.Popular().fit([("ana", "soup"), ("rui", "pie")])
            >>> model = model.with_items({"item": ["tea"], "kind": ["drink"]})
            >>> model.recommend("ana", where={"kind": "drink"})["item"].to_list()
            ['tea']
        """
        table = read_table(ITEMS, items)
        has_none = {
            "name": table["name"].is_null().all(),
            "tags": not table["tags"].list.len().sum(),
        }
        return self._with_items(table.drop(name for name, empty in has_none.items() if empty))

    def _with_items(self, table: pl.DataFrame) -> Self:
        newer = copy.copy(self)
        newer._trained = self.trained.with_items(table, self._priced_by)
        return newer

    def without_items(self, items: Ids) -> Self:
        """Keep items out of all lists, such as those that are out of stock.

        Args:
            items: One id or several. Unknown ones are ignored.

        Returns:
            A copy that shares this model's arrays. The exclusion is not saved with it, and any
            `predict` still answers for those items.

        Example:
            >>> import equirec
            >>> model = equirec.ALS().fit(equirec.sample())
            >>> best = model.recommend("u1")["item"][0]
            >>> best in model.without_items([best]).recommend("u1")["item"]
            False
        """
        known = self.trained.catalogue.item_positions
        found = np.array([known[item] for item in as_ids(items).to_list()], np.int32)
        limited = copy.copy(self)
        limited._unavailable = np.union1d(self._unavailable, found[found >= 0])
        return limited

    @property
    def _n(self) -> int:
        return Query.n

    @property
    def _priced_by(self) -> Sequence[str]:
        """The attribute of each column of providers, and then of each floor."""
        return ()

    def _shortcut(self, request: Request) -> Pipeline | None:
        """Stages that give the same lists sooner."""
        return None

    def _take(self, trained: Trained) -> None:
        """Switch to a new training, and find the unavailable items among its ids."""
        old, self._trained = self._trained, trained
        if old is not None:
            found = positions(old.catalogue.item_ids[self._unavailable], trained.catalogue.item_ids)
            self._unavailable = found[found >= 0]


class Recommending(Listing[OfUsers]):
    """The verbs of a model that knows its users, with or without a fairness step."""

    _groupings: Groupings | None = None

    def for_user(
        self,
        user: Id | None,
        *,
        ratings: Mapping[Any, float] | None = None,
        interactions: Recent | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> Any:
        """Serve one user quickly, without frames, even if they are new since training.

        Args:
            user: Their id, or None for a visitor without one.
            ratings: Their rating of each item id. These items leave their lists, and a new user is
                folded in from them. A known user's predictions change only at the next training.
            interactions: For a model of those: the item ids that they have had since training,
                oldest first, or a mapping from item id to count. They are added to the user's
                history, for this view alone. Unknown items are ignored.
            attributes: A new user's value of each attribute, which decides their group.

        Returns:
            A ListView, with `recommend`; or on ratings a UserView, which also has `predict`.

        Example:
            >>> import equirec
            >>> clicks = [("ana", "soup"), ("ana", "pie"), ("rui", "pie"), ("eva", "tea")]
            >>> new = equirec.ItemKNN().fit(clicks).for_user("new", interactions=["soup"])
            >>> new.recommend(1)[0].item
            'pie'
        """
        recent = {"ratings": ratings, "interactions": interactions}
        own = recent.pop(self.trained.data)
        for other, given in recent.items():
            require_model_of(other, **{other: given is not None})
        return next(self._views([(user, own, attributes)]))[1]

    def similar(
        self,
        items: Ids | None = None,
        n: int = 10,
        *,
        exclude: Ids = (),
        tag: str | Sequence[str] | None = None,
        where: Where | None = None,
        cap: Mapping[str, int] | None = None,
        boost: Sequence[Mapping[str, Any]] | None = None,
        fair: bool = True,
    ) -> pl.DataFrame:
        """The items that go with each item: what a visitor who has had only that one wants next.

        Args:
            items: One id or several; by default all.
            n: The most items in a list.
            exclude, tag, where, cap, boost, fair: As for `recommend`.

        Returns:
            A row for each listed item: item, rank, similar, score, source and any name.

        Example:
            >>> import equirec
            >>> clicks = [("ana", "soup"), ("ana", "pie"), ("rui", "pie"), ("eva", "tea")]
            >>> equirec.ItemKNN().fit(clicks).similar("soup", n=1).select("item", "similar").rows()
            [('soup', 'pie')]
        """
        trained, catalogue = self.trained, self.trained.catalogue
        query = Query(n, tag, fair, where=where, cap=cap, boost=boost)
        named = catalogue.item_ids if items is None else as_ids(items).unique(maintain_order=True)
        if ((located := positions(named, catalogue.item_ids)) < 0).any():
            raise InputError(f"The model has no item {named[int(located.argmin())]!r}.")
        owners = np.arange(len(located), dtype=np.int32)
        baskets, nobody = trained.baskets(owners, located), np.full_like(owners, -1)
        pipeline = trained.fold_in(baskets, nobody, nobody).pipeline(query)
        if pipeline.scorer.fixed_candidates(owners) is not None:
            raise InputError(
                "This model reorders another ranker's candidates, and finds no others."
            )
        limits = Barred.of(owners, baskets.pairs.by_user), self._unavailable, exclude
        lists, details = pipeline.run(trained.request(query, owners, *limits, strict=True))
        ids = catalogue.given_items
        table = {"item": ids[located[rows_of(lists)]], "rank": places_of(lists) + 1}
        table |= {"similar": ids[lists.items], "score": np.asarray(lists.scores, np.float64)}
        table["source"] = source_column(details["is_fallback"])
        return catalogue.with_names(pl.DataFrame(table), lists.items)

    def compare_lists(
        self, users: Sequence[tuple[Id, Recent, Mapping[str, Any] | None]]
    ) -> dict[str, list[list[Id]]]:
        """The fair and the base list that `for_user` would give each of several users, sooner.

        Args:
            users: For each, the arguments of `for_user`: their id, recent events and attributes.

        Returns:
            Under `fair` and `base`, each user's items, best first and at most the model's `n`.

        Example:
            >>> import equirec
            >>> clicks = [("ana", "soup"), ("ana", "pie"), ("rui", "pie"), ("eva", "tea")]
            >>> equirec.ItemKNN().fit(clicks).compare_lists([("new", ["soup"], None)])["base"]
            [['pie', 'tea']]
        """
        catalogue = self.trained.catalogue
        found: dict[str, list[list[Id]]] = {"fair": [[]] * len(users), "base": [[]] * len(users)}
        for places, view in self._views(users):
            allowed = Allowed(view.barred, catalogue.open_items(self._unavailable))
            for name, answers in found.items():
                request = Request(
                    Query(self._n, fair=name == "fair"), view.users, allowed, None, view.groups
                )
                lists = view.trained.pipeline(request.query).run(request).lists
                for place, items in zip(
                    places, np.split(lists.items, lists.starts[1:-1]), strict=True
                ):
                    answers[place] = [catalogue.item_list[item] for item in items.tolist()]
        return found

    def knows(self, user: Id) -> bool:
        """Whether the model was trained on any rating or interaction of this `user`."""
        return self.trained.knows(self.trained.catalogue.user_positions[user])

    def with_interactions(
        self, interactions: Source | Dataset, users: Source | None = None
    ) -> Self:
        """For a model of interactions: take in newer ones, without training again.

        Args:
            interactions: A frame or file of user, item, and any count and timestamp. New users
                join, in the groups that `for_user` would give them. New items are ignored.
            users: A user column, and the attributes that decide the new users' groups.

        Returns:
            A copy whose lists follow those interactions. Weights, strengths and prices stay.

        Example:
            >>> import equirec
            >>> model = equirec.ItemKNN().fit([("ana", "soup"), ("ana", "pie"), ("rui", "pie")])
            >>> model.with_interactions({"user": ["new"], "item": ["soup"]}).knows("new")
            True
        """
        if not isinstance(data := interactions, Dataset):
            data = load(data, users, implicit=True)
        elif users is not None:
            raise InputError("A Dataset is already read. Give the users to equirec.load.")
        newer = copy.copy(self)
        newer._trained, newer._groupings = self.trained.with_newer(data, self._groupings)
        return newer

    def without_users(self, users: Ids) -> Self:
        """Erase users, without training again.

        Args:
            users: One id or several. Unknown ones are ignored.

        Returns:
            A copy without their ids, ratings or interactions, vectors, candidates and groups. What
            the items learnt from them stays until the next training.

        Example:
            >>> import equirec
            >>> equirec.ALS().fit(equirec.sample()).without_users("u1").knows("u1")
            False
        """
        smaller = copy.copy(self)
        smaller._keep_users(self.trained.catalogue.others(users))
        return smaller

    def _keep_users(self, kept: Mask) -> None:
        self._trained = self.trained.keep_users(kept)
        self._groupings = self._groupings and self._groupings.keep_users(kept)

    def _views(self, asked: Sequence[tuple[Any, Any, Any]]) -> Iterator[tuple[list[int], ListView]]:
        """The users whom the model has as they are, and those it folds in; with their places."""
        batches: dict[bool, list[Any]] = {}
        for place, (user, recent, attributes) in enumerate(asked):
            position = self.trained.catalogue.user_positions[user]
            history, values, had = self.trained.update(position, () if recent is None else recent)
            group = self._group_of(user, position, attributes, values)
            batches.setdefault(history is not None, []).append(
                (place, position, group, history, had)
            )
        for is_folded, batch in batches.items():
            places, users, groups, histories, more = zip(*batch, strict=True)
            trained, (located, codes) = self.trained, np.array([users, groups], np.int32)
            barred = trained.barred(located).with_more(more)
            folded = Interactions.stacked(histories) if is_folded else None
            if folded is not None:
                trained = trained.fold_in(folded, located, codes)
                located = np.arange(len(batch), dtype=np.int32)
            yield (
                list(places),
                trained.view(trained, located, barred, codes, self._unavailable, folded),
            )

    def _group_of(self, user: Id, position: int, attributes: Any, values: Floats) -> int:
        """The `attributes` place only a user whom training did not know, or put in no group."""
        if (groupings := self._groupings) is None:
            return -1
        own = int(groupings.codes[position]) if position >= 0 else -1
        if position >= 0 and (attributes is None or (own >= 0 and self.trained.knows(position))):
            return own
        return groupings.place(cell_text(user) or "", attributes or {}, values)
