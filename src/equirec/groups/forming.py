"""Groups of users or of items, formed from a SPEC such as `gender`, `age:18,35` or `95-5`."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Annotated

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.forks import require_polars_threads
from equirec.data.attributes import fold
from equirec.data.dataset import Dataset
from equirec.data.ratings import Ratings
from equirec.errors import InputError, Option
from equirec.groups.specs import ActivityRule, ClusterRule, Labels, Rule, parse_spec
from equirec.storable import storable

_JOINER = "+"
_EVERYONE_ALONE = "user"
_FEW_GROUPS = 8
_LEAST_MEAN_SIZE = 3


@storable("Groups")
class Groups:
    """Each user's position in `names`, or each item's if `of_items`. The code -1 means none."""

    spec: str
    names: Annotated[tuple[str, ...], "[groups]"]
    codes: Annotated[Ints, "i4[users]"]
    notes: tuple[str, ...] = ()
    of_items: bool = False
    rules: tuple[Rule, ...] = ()
    """What places a newcomer: one rule for each part of an intersection."""

    @classmethod
    def of_everyone(cls, n_users: int) -> "Groups":
        """One group, named `all`."""
        return cls("all", ("all",), np.zeros(n_users, np.int32))

    @property
    def individual(self) -> bool:
        """Whether everyone is alone, in a group named by their id."""
        return fold(self.spec) == _EVERYONE_ALONE

    @property
    def by_activity(self) -> bool:
        """Whether the number of a user's ratings or interactions helps to decide their group."""
        return any(isinstance(rule, ActivityRule | ClusterRule) for rule in self.rules)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """The members' rows of `values`, for each group."""
        order = np.argsort(self.codes, kind="stable")
        starts = np.searchsorted(self.codes[order], np.arange(len(self.names)))
        return np.split(values[order], starts)[1:]

    def place(self, user: str, attributes: Mapping[str, str], values: Floats) -> int:
        """The group of a newcomer who has these attributes and gave these ratings, or -1."""
        parts = [rule.label(user, attributes, values) for rule in self.rules]
        if not parts or self.of_items or None in parts:
            return -1
        quoted, bare = (fold(_name(filter(None, parts), quote)) for quote in (True, False))
        return self._by_name.get(quoted, self._by_name.get(bare, -1))

    def keep_users(self, kept: Mask) -> "Groups":
        """The groups of the kept users, with nothing left of the others."""
        if self.of_items:
            return self
        if not self.individual:
            return replace(self, codes=self.codes[kept])
        names = tuple(self.names[code] for code in self.codes[kept])
        return replace(self, names=names, codes=np.arange(len(names), dtype=np.int32))

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {fold(name): code for code, name in enumerate(self.names)}


def form_groups(spec: str, data: Dataset, seen: Ratings, seed: int = 0) -> Groups:
    """Apply a SPEC. Activity and clusters are worked out from the ratings in `seen` alone."""
    require_polars_threads()
    if fold(spec) == _EVERYONE_ALONE:
        groups = Groups(spec, tuple(data.user_ids), np.arange(len(data.user_ids), dtype=np.int32))
        _require_two(groups, "users")
        return groups
    of_items, parts = parse_spec(spec, data, seen, seed)
    members = "items" if of_items else "users"
    active = are_present(data, of_items)
    names, codes = _intersect(parts, active)
    notes = [note for part in parts for note in part.notes]
    if ungrouped := int(np.count_nonzero(active & (codes < 0))):
        notes.append(
            f"{ungrouped:,} of {int(active.sum()):,} {members} have no value for '{spec}', "
            "and are in no group."
        )
    groups = Groups(spec, names, codes, tuple(notes), of_items, tuple(p.rule for p in parts))
    _require_two(groups, members)
    grouped = int(np.count_nonzero(active & (codes >= 0)))
    if len(names) > _FEW_GROUPS and grouped < _LEAST_MEAN_SIZE * len(names):
        size = f"{len(names):,} groups for {grouped:,} {members}"
        start = f"'{spec}' has nearly unique values: {size}."
        if coarser := next((part.suggestion for part in parts if part.suggestion), None):
            raise InputError(start, " Cut it into ranges: ", Option("group", coarser), ".")
        raise InputError(
            f"{start} Choose a column with fewer values, or give a numeric one cut points "
            "(age:18,35,50)."
        )
    return groups


def user_groups(spec: str, data: Dataset, seed: int) -> Groups:
    """Apply a SPEC to the users whose lists are judged."""
    if fold(spec) == _EVERYONE_ALONE:
        raise InputError(
            "One list is too little to judge a user by, so lists have no grouping 'user'. The "
            "table by user has everyone's figures."
        )
    if fold(spec).startswith("item:"):
        column = spec.partition(":")[2].strip()
        raise InputError(
            "Groups of items are providers here: use ", Option("providers", column), "."
        )
    seen = data.ratings or data.feedback or data.ratings
    groups = form_groups(spec, data, seen, seed)
    if seen is data.feedback and groups.by_activity:
        note = "There is no history, so users' activity was taken from the feedback."
        return replace(groups, notes=(*groups.notes, note))
    return groups


def are_present(data: Dataset, of_items: bool) -> Mask:
    """The users, or items, that are in more than their own table of attributes."""
    active = np.zeros(len(data.item_ids if of_items else data.user_ids), dtype=bool)
    for ratings in (data.ratings, data.feedback, data.unpredicted):
        if ratings is not None:
            active |= (ratings.item_counts if of_items else ratings.user_counts) > 0
    if data.log is not None and not of_items:
        active[data.log["user"]] = True
    elif data.lists is not None and not of_items:
        active |= data.lists.lengths > 0
    return active


def _intersect(parts: list[Labels], active: Mask) -> tuple[tuple[str, ...], Ints]:
    """The combinations that occur among the active members, and everyone's code."""
    rows: list[list[str]] = [[]]
    codes = np.zeros(len(active), dtype=np.int32)
    for part in parts:
        width = len(part.names)
        keys = codes.astype(np.int64) * width + part.codes
        keys[np.minimum(codes, part.codes) < 0] = -1
        present = pl.Series(keys[active]).unique().sort().to_numpy()
        present = present[present >= 0]
        rows = [[*rows[key // width], part.names[key % width]] for key in present.tolist()]
        places = np.searchsorted(present, keys).astype(np.int32)
        codes = np.where(np.append(present, -2).take(places) == keys, places, np.int32(-1))
    names = tuple(_name(row, quote=False) for row in rows)
    if len(set(map(fold, names))) < len(names):
        names = tuple(_name(row, quote=True) for row in rows)
    return names, codes


def _name(values: Iterable[str], quote: bool) -> str:
    """A combination's name. Quotes tell `"p+q"+r` from `p+"q+r"`."""
    return _JOINER.join(
        json.dumps(value, ensure_ascii=False) if quote and {_JOINER, '"'} & set(value) else value
        for value in values
    )


def _require_two(groups: Groups, members: str) -> None:
    if len(groups.names) < 2:
        found = f"only one group, '{groups.names[0]}'" if groups.names else "no group"
        raise InputError(
            f"'{groups.spec}' gives {found}, among the {members} in the data. Comparing needs "
            "at least two: choose another grouping."
        )
