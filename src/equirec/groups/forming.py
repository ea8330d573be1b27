"""Groups of users or of items, formed from a SPEC such as `gender`, `age:18,35` or `95-5`."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.data.attributes import fold
from equirec.data.dataset import Dataset
from equirec.data.ratings import Ratings
from equirec.errors import InputError, Option
from equirec.groups.behaviour import Labels, Rule
from equirec.groups.specs import parse_spec
from equirec.storable import storable

_JOINER = "+"
_EVERYONE_ALONE = "user"
_FEW_GROUPS = 8
_LEAST_MEAN_SIZE = 3


@storable("Groups")
class Groups:
    """Each user's position in `names`, or each item's if `of_items`. The code -1 means none."""

    spec: str
    names: tuple[str, ...]
    codes: Ints
    notes: tuple[str, ...] = ()
    of_items: bool = False
    rules: tuple[Rule, ...] = ()
    """What places a newcomer: one rule for each part of an intersection."""

    @property
    def individual(self) -> bool:
        """Whether everyone is alone, in a group named by their id."""
        return fold(self.spec) == _EVERYONE_ALONE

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
        codes = {fold(name): code for code, name in enumerate(self.names)}
        quoted, bare = (fold(_name(filter(None, parts), quote)) for quote in (True, False))
        return codes.get(quoted, codes.get(bare, -1))

    def keep_users(self, kept: Mask) -> "Groups":
        """The groups of the kept users, with nothing left of the others."""
        if self.of_items:
            return self
        if not self.individual:
            return replace(self, codes=self.codes[kept])
        names = tuple(self.names[code] for code in self.codes[kept])
        return replace(self, names=names, codes=np.arange(len(names), dtype=np.int32))


def form_groups(spec: str, data: Dataset, seen: Ratings, seed: int = 0) -> Groups:
    """Apply a SPEC. Activity and clusters are worked out from the ratings in `seen` alone."""
    if fold(spec) == _EVERYONE_ALONE:
        groups = Groups(spec, tuple(data.user_ids), np.arange(len(data.user_ids), dtype=np.int32))
        _require_two(groups, "users")
        return groups
    of_items, parts = parse_spec(spec, data, seen, seed)
    members = "items" if of_items else "users"
    active = _has_ratings(data, of_items)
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
        remedy = next(
            (
                ["Cut it into ranges: ", Option("group", p.suggestion)]
                for p in parts
                if p.suggestion
            ),
            ["Choose a column with fewer values, or give a numeric one cut points (age:18,35,50)"],
        )
        raise InputError(
            f"'{spec}' has nearly unique values: {len(names):,} groups for {grouped:,} {members}. ",
            *remedy,
            ".",
        )
    return groups


def _has_ratings(data: Dataset, of_items: bool) -> Mask:
    active = np.zeros(len(data.item_ids if of_items else data.user_ids), dtype=bool)
    for ratings in (data.ratings, data.feedback):
        if ratings is not None:
            active |= (ratings.item_counts if of_items else ratings.user_counts) > 0
    return active


def _intersect(parts: list[Labels], active: Mask) -> tuple[tuple[str, ...], Ints]:
    """The combinations that occur among members with ratings, and everyone's code."""
    table = pl.DataFrame({str(number): part.codes for number, part in enumerate(parts)})
    present = table.filter(pl.Series(active), pl.min_horizontal(pl.all()) >= 0).unique()
    present = present.sort(present.columns)
    rows = [[p.names[code] for p, code in zip(parts, row, strict=True)] for row in present.rows()]
    names = tuple(_name(row, quote=False) for row in rows)
    if len(set(map(fold, names))) < len(names):
        names = tuple(_name(row, quote=True) for row in rows)
    matched = table.join(
        present.with_row_index("code"), table.columns, "left", maintain_order="left"
    )
    return names, matched["code"].cast(pl.Int32).fill_null(-1).to_numpy(writable=True)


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
            f"'{groups.spec}' gives {found}, among the {members} that have ratings. Comparing "
            "needs at least two: choose another grouping."
        )
