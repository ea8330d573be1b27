"""What a caller asks of lists: a Query in their own terms, and a Request by position."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from equirec.arrays import Ints, Mask
from equirec.compute.ranking.shortlist import Barred
from equirec.data.dataset import Dataset
from equirec.data.ids import as_text, comparable, positions
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.errors import InputError, Option
from equirec.options import RankBy, require_choice, require_number, require_whole
from equirec.pipeline.catalogue import Catalogue, Id, Ids
from equirec.pipeline.filters import Where
from equirec.pipeline.ordering import take_lists
from equirec.reading.formats.sources import Source
from equirec.reading.loading import load_lists
from equirec.reading.single import Pairs


@dataclass(frozen=True)
class Query:
    """The options of `recommend`."""

    n: int = 10
    tag: str | Sequence[str] | None = None
    fair: bool = True
    keep_order: bool = False
    rank_by: RankBy | None = None
    min_rating: float | None = None
    where: Where | None = None
    cap: Mapping[str, int] | None = None
    pin: Mapping[Any, Id] | None = None
    boost: Sequence[Mapping[str, Any]] | None = None
    explain: bool = False

    def __post_init__(self) -> None:
        require_whole("n", self.n, 1)
        vars(self)["n"] = int(self.n)
        if self.rank_by is not None:
            require_choice("rank_by", self.rank_by, RankBy)
        if self.min_rating is not None:
            require_number("min_rating", self.min_rating, -math.inf)

    @property
    def has_rules(self) -> bool:
        return bool(self.cap or self.pin or self.boost)


def require_model_of(data: str, **is_given: bool) -> None:
    """Refuse the arguments that only a model of this other kind of `data` takes."""
    for name, given in is_given.items():
        if given:
            raise InputError(Option(name), f" needs a model that was trained on {data}.")


class Allowed(NamedTuple):
    """A list may hold the items that are open, apart from those barred in its row."""

    barred: Barred
    is_open: Mask

    @classmethod
    def of(cls, users: Ints, history: Interactions, repeats: bool = False) -> "Allowed":
        """Every item that the user has not blocked; without `repeats`, none that they have had."""
        pairs = history.blocked if repeats else history.closed
        barred = Barred.nothing(len(users)) if pairs is None else Barred.of(users, pairs.by_user)
        return cls(barred, np.ones(history.n_items, np.bool_))

    @property
    def closed(self) -> Ints:
        return (~self.is_open).nonzero()[0].astype(np.int32)

    def of_rows(self, rows: slice | Ints | Mask) -> "Allowed":
        return Allowed(self.barred.of_rows(rows), self.is_open)


class Request(NamedTuple):
    """A row for each list. The position -1 is an unknown user, or among candidates a new item."""

    query: Query
    users: Ints
    allowed: Allowed
    candidates: RankedLists | None = None
    """Only these may be listed. Ties keep their order."""
    groups: Ints | None = None
    """Each row's combination of groups, in place of the one that the model has for its user."""
    rules: Any = None
    """The query's caps, boosts and pins, as `rules.Rules`."""
    admits_new: bool = True
    """Whether a new item may be listed. It has no tag or attribute, so it passes no filter."""

    @property
    def n(self) -> int:
        """No list can be longer than the catalogue, or than all the candidates."""
        most = len(self.allowed.is_open if self.candidates is None else self.candidates)
        return min(self.query.n, most or 1)

    def of_rows(self, rows: slice | Ints | Mask) -> "Request":
        given, groups = self.candidates, None if self.groups is None else self.groups[rows]
        if given is not None:
            given = take_lists(given, np.arange(len(self.users))[rows])
        users, allowed = self.users[rows], self.allowed.of_rows(rows)
        return Request(self.query, users, allowed, given, groups, self.rules, self.admits_new)


class GivenCandidates(NamedTuple):
    """A caller's table of candidates, with a row of `lists` for each of `users`."""

    users: pl.Series
    lists: RankedLists
    ids: Callable[[Ints, Ints], tuple[pl.Series, pl.Series]]
    """The user of some rows and the item of some entries, in the types that the table has."""

    @classmethod
    def of_pairs(cls, pairs: Pairs, users: Ids | None, catalogue: Catalogue) -> "GivenCandidates":
        """They have no order of their own, so they get the catalogue's. A prediction is a score."""
        table, owners = pairs.table, as_text(pairs.table["user"])
        named = catalogue.named_users(owners if users is None else users)
        key = comparable(table["item"].cast(pl.String))
        table = (
            table.with_columns(row=positions(owners, named), position=pairs.items, key=key)
            .filter(pl.col("row") >= 0)
            .unique(["row", "key"], keep="last")
            .sort("row", "position", "key")
        )
        starts = table["row"].to_numpy().searchsorted(np.arange(len(named) + 1))
        scores = table["prediction"].to_numpy() if "prediction" in table else None
        lists = RankedLists(starts, table["position"].to_numpy(writable=True), scores)
        return cls(named, lists, lambda _, at: (table["user"][at], table["item"][at]))

    @classmethod
    def of_lists(
        cls, source: Source | Dataset, users: Ids | None, catalogue: Catalogue
    ) -> "GivenCandidates":
        """In the order of their ranks or scores."""
        data = source if isinstance(source, Dataset) else load_lists(source, as_candidates=True)
        if data.lists is None:
            raise InputError("Give the candidates as a frame or a file: this Dataset holds none.")
        named = data.user_ids if users is None else catalogue.named_users(users)
        given = take_lists(data.lists, positions(named, data.user_ids))
        user_ids, item_ids = (
            data.id_types.restore(ids.to_frame(role))[role]
            for role, ids in (("user", named), ("item", data.item_ids))
        )
        items = positions(data.item_ids, catalogue.item_ids)[given.items]
        lists = RankedLists(given.starts, items, given.scores)
        return cls(named, lists, lambda rows, at: (user_ids[rows], item_ids[given.items[at]]))
