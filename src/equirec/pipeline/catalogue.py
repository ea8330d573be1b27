"""A model's ids, item names and tags, and who has rated what."""

from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.forks import require_polars_threads
from equirec.data.attributes import fold
from equirec.data.dataset import Dataset, Scale, Tags
from equirec.data.ids import TEXT, IdTypes, Index, as_ids, one_form, positions
from equirec.data.ratings import Ratings
from equirec.errors import InputError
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

    @classmethod
    def of(cls, data: Dataset) -> "Catalogue":
        ratings = replace(data.ratings, times=None)
        feedback = None if data.feedback is None else replace(data.feedback, times=None)
        if feedback is not None and data.history is not None:
            feedback = feedback.without(ratings)
        names = data.item_attributes.get_column("name", default=None)
        ids = data.user_ids, data.item_ids
        return cls(*ids, names, data.tags, ratings, feedback, data.scale, data.id_types)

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

    def has_tag(self, tag: str) -> Mask:
        """Which items have this tag, in any letter case."""
        marked = np.zeros(len(self.item_ids), np.bool_)
        if (code := self._tag_codes.get(fold(str(tag)))) is not None:
            entries = np.flatnonzero(self.tags.codes == code)
            marked[np.searchsorted(self.tags.starts, entries, "right") - 1] = True
        return marked

    def require_tag(self, tag: str | None) -> None:
        """A misspelt tag would give empty lists, as if nothing were left to recommend."""
        if tag is None or (folded := fold(str(tag))) in self._tag_codes:
            return
        remedy = "Tags come from the table of items that the model was trained with."
        for near in get_close_matches(folded, self._tag_codes, 1):
            remedy = f"Did you mean {self.tags.names[self._tag_codes[near]]!r}?"
        raise InputError(f"No item has the tag {tag!r}. {remedy}")

    def open_items(self, unavailable: Ints, tag: str | None = None, exclude: Ids = ()) -> Mask:
        """Which items a list may hold: those with the tag, less the unavailable and excluded."""
        is_open = np.ones(len(self.item_ids), np.bool_) if tag is None else self.has_tag(tag)
        is_open[unavailable] = False
        for item in each_id(exclude):
            if (position := self.item_positions[item]) >= 0:
                is_open[position] = False
        return is_open

    def with_names(self, lists: pl.DataFrame, items: Ints) -> pl.DataFrame:
        if self.item_names is None:
            return lists
        return lists.with_columns(name=self.item_names.gather(pl.Series(items).replace(-1, None)))

    def keep_users(self, kept: Mask) -> "Catalogue":
        return replace_keeping(
            self,
            ("item_positions", "item_list", "given_items", "_tag_codes"),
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
    def _tag_codes(self) -> dict[str, int]:
        return {fold(name): code for code, name in enumerate(self.tags.names)}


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
