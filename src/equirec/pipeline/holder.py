"""What every public model shares: its trained state, and the items that are unavailable."""

import copy
from dataclasses import replace
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from equirec.arrays import Ints, Mask
from equirec.data.ids import as_ids, positions
from equirec.errors import InputError
from equirec.pipeline.catalogue import Catalogue, Ids

NO_ITEMS = np.empty(0, np.int32)


class Catalogued(Protocol):
    @property
    def catalogue(self) -> Catalogue: ...


State = TypeVar("State", bound=Catalogued)


class Holder(Generic[State]):
    """Holds the result of the latest `fit`."""

    _trained: State | None = None
    _unavailable: Ints = NO_ITEMS

    @property
    def trained(self) -> State:
        """The arrays behind the answers, addressed by position. It is not a stable interface."""
        if self._trained is None:
            raise InputError(f"This {type(self).__name__} is not trained yet. Call fit first.")
        return self._trained

    def _take(self, trained: State) -> None:
        """Switch to a new training, and find the unavailable items among its ids."""
        old, self._trained = self._trained, trained
        if old is not None:
            found = positions(old.catalogue.item_ids[self._unavailable], trained.catalogue.item_ids)
            self._unavailable = found[found >= 0]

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


def keep_users_of(state: Any, parts: tuple[str, ...], kept: Mask) -> Any:
    """A trained state, with each of these parts, where it has them, cut to the kept users."""
    present = {name: part for name in parts if (part := getattr(state, name)) is not None}
    return replace(state, **{name: part.keep_users(kept) for name, part in present.items()})
