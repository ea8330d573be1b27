"""A model's ids, item names and tags, and who has rated what."""

from collections.abc import Iterable, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.forks import require_polars_threads
from equirec.data.attributes import fold
from equirec.data.dataset import Dataset, Scale, Tags, as_attribute
from equirec.data.ids import TEXT, IdTypes, Index, as_ids, one_form, positions
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.pipeline.filters import ItemFilters
from equirec.reading.formats.sources import Source
from equirec.reading.single import Pairs, locate_pairs
from equirec.storable import replace_keeping, storable

Id = str | int | float
"""A user or item. The number 7 and the text "7" are the same id."""
Ids = Id | Iterable[Id]

_SOURCES = pl.Series("source", ["model", "fallback"])


@storable("Catalogue")
class Catalogue:
    """Translates between ids and positions. `ratings` are those that the model learnt from."""

    user_ids: Annotated[pl.Series, "[users]"]
    item_ids: Annotated[pl.Series, "[items]"]
    item_names: Annotated[pl.Series | None, "[items]"]
    tags: Tags
    ratings: Ratings
    feedback: Ratings | None
    scale: Scale
    id_types: IdTypes = TEXT
    attributes: dict[str, pl.Series] = field(default_factory=dict)
    """The items' other columns, as text."""

    @classmethod
    def of(cls, data: Dataset) -> "Catalogue":
        ratings = replace(data.ratings, times=None)
        feedback = None if data.feedback is None else replace(data.feedback, times=None)
        if feedback is not None and data.history is not None:
            feedback = feedback.without(ratings)
        attributes = data.item_attributes.to_dict()
        ids = data.user_ids, data.item_ids, attributes.pop("name", None)
        return cls(*ids, data.tags, ratings, feedback, data.scale, data.id_types, attributes)

    def locate(self, pairs: Source, with_prediction: bool = False) -> Pairs:
        """Read a table of pairs, and find the positions of its users and items."""
        return locate_pairs(pairs, self.user_ids, self.item_ids, with_prediction=with_prediction)

    def as_given(self, role: str, ids: pl.Series) -> pl.Series:
        """Ids of the role `user` or `item`, in the type that the training frame gave them in."""
        return self.id_types.restore(ids.to_frame(role))[role]

    def named_users(self, users: Ids | slice | None) -> pl.Series:
        """One id, several, a slice of everyone, or None for all; each once, in the order given."""
        require_polars_threads()
        if users is None or isinstance(users, slice):
            return self.user_ids[users or slice(None)]
        return one_form(as_ids(users).drop_nulls()).unique(maintain_order=True)

    def others(self, users: Ids) -> Mask:
        """Which users are not among these."""
        return positions(self.user_ids, self.named_users(as_ids(users))) < 0

    def open_items(
        self, unavailable: Ints, filters: Sequence[Mask] = (), exclude: Ids = ()
    ) -> Mask:
        """Which items a list may hold: those that pass, less the unavailable and excluded."""
        is_open = np.ones(len(self.item_ids), np.bool_)
        for passes in filters:
            is_open &= passes
        is_open[unavailable] = False
        for item in each_id(exclude):
            if (position := self.item_positions[item]) >= 0:
                is_open[position] = False
        return is_open

    def with_names(self, lists: pl.DataFrame, items: Ints) -> pl.DataFrame:
        if self.item_names is None:
            return lists
        return lists.with_columns(
            name=self.item_names.gather(pl.Series(items, dtype=pl.Int32).replace(-1, None))
        )

    def described(self, items: pl.DataFrame) -> "Catalogue":
        """With the columns of this table, for those of its items that the catalogue has."""
        places = positions(items["item"], self.item_ids)
        rows = np.arange(count := len(self.item_ids))
        rows[places[places >= 0]] = count + np.flatnonzero(places >= 0)
        columns: Any = {**self.attributes, "name": self.item_names}
        headers = {fold(name): name for name in columns}
        for column in items.drop("item", "tags", strict=False):
            old = columns.get(header := headers.get(fold(column.name), column.name))
            columns[header] = pl.concat((column.clear(count) if old is None else old, column))[rows]
        names, tags = columns.pop("name"), self.tags
        if "tags" in items:
            lists = pl.concat((before := tags.as_lists(), items["tags"]))[rows]
            tags, joined = Tags.of(lists), as_attribute(before)
            columns |= {
                n: as_attribute(lists) for n, c in self.attributes.items() if c.equals(joined)
            }
        kept = "item_positions", "item_list", "given_items", "user_positions", "rated"
        return replace_keeping(self, kept, item_names=names, tags=tags, attributes=columns)

    def twins(self, attribute: str) -> Ints:
        """For each item, the first with its value of this attribute; -1 for an unknown one."""
        if fold(attribute) not in map(fold, self.attributes):
            return np.full(len(self.item_ids), -1)
        codes = self.filters.codes((attribute,))[0, :-1]
        _, firsts, inverse = np.unique(codes, return_index=True, return_inverse=True)
        return firsts[inverse]

    def keep_users(self, kept: Mask) -> "Catalogue":
        return replace_keeping(
            self,
            ("item_positions", "item_list", "given_items", "filters", "tag_counts"),
            user_ids=self.user_ids.filter(kept),
            ratings=self.ratings.keep_users(kept),
            feedback=None if self.feedback is None else self.feedback.keep_users(kept),
        )

    @cached_property
    def rated(self) -> Ratings:
        """Ratings and feedback: all that a list must not repeat."""
        return self.ratings if self.feedback is None else self.ratings.merge(self.feedback)

    @cached_property
    def user_positions(self) -> Index:
        return Index.of(self.user_ids)

    @cached_property
    def item_positions(self) -> Index:
        return Index.of(self.item_ids)

    @cached_property
    def item_list(self) -> list[Any]:
        return self.given_items.to_list()

    @cached_property
    def given_items(self) -> pl.Series:
        return self.as_given("item", self.item_ids)

    @cached_property
    def filters(self) -> ItemFilters:
        return ItemFilters(self.tags, self.attributes)

    @cached_property
    def tag_counts(self) -> Ints:
        return np.bincount(self.tags.codes, minlength=len(self.tags.names))


def each_id(ids: Ids) -> Iterable[Id]:
    """A table or pairs would match no id, and so be ignored without a word."""
    if not isinstance(ids, Iterable) or isinstance(ids, str):
        return [ids]
    is_table = len(getattr(ids, "shape", ())) > 1
    listed = [] if is_table else list(ids)
    if is_table or (listed and isinstance(listed[0], tuple | list | dict)):
        raise InputError("Give the items as a list of ids, such as one column, and not as a table.")
    return listed


def source_column(is_fallback: Mask) -> pl.Series:
    return _SOURCES[is_fallback.astype(np.uint32)]


def prediction_table(pairs: Pairs, base: Floats, fair: Floats, is_fallback: Mask) -> pl.DataFrame:
    """What every `predict` returns. Ids have the types that `pairs` gave them in."""
    ids = pairs.table.select("user", "item")
    return ids.with_columns(base=base, prediction=fair, source=source_column(is_fallback))
