"""Which items have a tag, or pass a condition on their attributes."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np
import polars as pl

from equirec.arrays import Ints, Mask
from equirec.data.attributes import fold, folded
from equirec.data.dataset import Tags
from equirec.data.ids import cell_text
from equirec.errors import InputError, Option
from equirec.groups.specs import distinct_values
from equirec.options import require_number
from equirec.reading.values.numbers import to_numbers

Where = Mapping[str, Any]
"""For each attribute: a value, a list of values, or a mapping with `min`, `max`, `in` or `not`."""

_TAG = "tag", "tags"
_KEPT = 128


@dataclass(frozen=True, eq=False)
class ItemFilters:
    """Names and values match in any letter case. A page asks the same again, so answers are kept.

    With `strict`, a value that no item has is refused. Otherwise a slip of the pen would give empty
    lists, as if nothing were left to recommend.
    """

    tags: Tags
    attributes: Mapping[str, pl.Series]
    _kept: dict[Any, Any] = field(default_factory=dict)

    def passing(self, where: Where, strict: bool = False) -> Mask:
        """The items that pass every condition. The mask is shared, so it must not be changed."""
        if not isinstance(where, Mapping):
            raise InputError(Option("where"), f" maps attributes to values, and is not {where!r}.")

        def every() -> Mask:
            masks = [self._passing(str(name), each, strict) for name, each in where.items()]
            return np.logical_and.reduce([np.ones(len(self.tags.starts) - 1, np.bool_), *masks])

        return self._once(("where", repr(where), strict), every)

    def codes(self, names: tuple[str, ...]) -> Ints:
        """A row for each attribute, with each item's value as a number from 1, or else 0.

        One more column stands for a new item.
        """
        rows = (np.append(self._values(name)[1] + 1, 0) for name in names)
        return self._once(("codes", names), lambda: np.array([*rows], np.int32))

    def _passing(self, name: str, condition: Any, strict: bool) -> Mask:
        if not isinstance(condition, Mapping):
            return self._among(name, condition, strict)
        if not condition or condition.keys() - {"min", "max", "in", "not"}:
            raise InputError(
                f"A condition on {name!r} has min, max, in or not. This is {condition!r}."
            )
        passes = ~self._among(name, condition.get("not", ()), strict)
        if "in" in condition:
            passes &= self._among(name, condition["in"], strict)
        for key, compare in (("min", np.greater_equal), ("max", np.less_equal)):
            if key in condition:
                require_number(f"The {key} of {name!r}", condition[key], -math.inf)
                passes &= compare(self._numbers(name), condition[key])
        return passes

    def _among(self, name: str, wanted: Any, strict: bool) -> Mask:
        is_tag = fold(name) in _TAG
        several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
        values, codes = (
            (pl.Series(self.tags.names), self.tags.codes) if is_tag else self._values(name)
        )
        places = self._once(("places", fold(name)), lambda: _places(values))
        is_wanted = np.zeros(len(values) + 1, np.bool_)
        for value in wanted if several else [wanted]:
            key = fold(cell_text(value) or "")
            if strict and key not in places:
                what = f"the tag {value!r}" if is_tag else f"the value {value!r} for {name!r}"
                near = [values[places[each][0]] for each in get_close_matches(key, places, 1)]
                remedy = f"{name.title()}s come from the table of items that the model was given."
                remedy = f"Did you mean {near[0]!r}?" if near else remedy * is_tag
                raise InputError(f"No item has {what}. {remedy}".strip())
            is_wanted[places.get(key, [])] = True
        if not is_tag:
            return is_wanted[codes]
        return np.diff(np.flatnonzero(is_wanted[codes]).searchsorted(self.tags.starts)) > 0

    def _numbers(self, name: str) -> Any:
        def read() -> Any:
            values, codes = self._values(name)
            if np.isnan(numbers := to_numbers(values)).all():
                raise InputError(f"min and max need numbers, and the items' {name!r} holds none.")
            return np.append(numbers, np.nan)[codes]

        return self._once(("numbers", fold(name)), read)

    def _values(self, name: str) -> tuple[pl.Series, Ints]:
        def read() -> tuple[pl.Series, Ints]:
            for header, column in self.attributes.items():
                if fold(header) == fold(name):
                    return distinct_values(column)
            known = f"They have: {', '.join(self.attributes)}." if self.attributes else _NONE
            raise InputError(f"The items have no attribute {name!r}. {known}")

        return self._once(("values", fold(name)), read)

    def _once(self, key: Any, work: Callable[[], Any]) -> Any:
        if (found := self._kept.get(key)) is None:
            if len(self._kept) >= _KEPT:
                self._kept.clear()
            found = self._kept[key] = work()
        return found


_NONE = (
    "Attributes come from the table of items, and this model has none. Give one, and train again."
)


def _places(values: pl.Series) -> dict[str, list[int]]:
    """Where each folded value stands. A cell such as `red|blue` has both values, and its own."""
    cells = values.cast(pl.String).to_frame("value").with_row_index("place")
    parts = cells.with_columns(pl.col("value").str.split("|")).explode("value")
    found = pl.concat((cells, parts)).group_by(folded(pl.col("value"))).agg("place")
    return dict(found.iter_rows())
