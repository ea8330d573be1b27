"""The users or the items of all tables in one order, and how well the tables' ids match."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from equirec.arrays import Ints, Mask
from equirec.data.dataset import Tags, as_attribute
from equirec.data.ids import comparable, one_form, positions, sort_ids
from equirec.errors import InputError, Option
from equirec.reading.columns.fit import count_known
from equirec.reading.entries import Entries
from equirec.reading.members import Members
from equirec.reading.state import IdMatch, Reading
from equirec.reading.table import advice, shown

IdTable = Entries | Members
_DENSE = 8
"""Integers are looked up in an array if it needs no more than this many slots for each."""


@dataclass(eq=False)
class IdMap:
    """`found` has, for each table, the position in `ids` of each of its own ids, or -1 for null."""

    role: str
    ids: pl.Series
    found: dict[IdTable, Ints]
    members: Members | None
    reading: Reading

    @classmethod
    def of(
        cls, role: str, tables: list[Entries], members: Members | None, reading: Reading
    ) -> "IdMap":
        own: dict[IdTable, pl.Series] = {table: table.coded(role).ids for table in tables}
        if members:
            own[members] = members.frame[role]
        columns = list(own.values())
        ids, found = _of_numbers(columns) or _of_texts(role, columns, len(tables), reading)
        id_map = cls(role, ids.alias(role), dict(zip(own, found, strict=True)), members, reading)
        if members and tables:
            id_map._match_members(members, tables)
        return id_map

    def positions(self, table: Entries) -> Ints:
        """The position of each row's id."""
        return self.found[table].take(table.coded(self.role).codes)

    def holds(self, *tables: IdTable) -> Mask:
        """Which of the ids any of these tables has."""
        held = np.zeros(len(self.ids) + 1, dtype=bool)
        for table in tables:
            held[self.found[table]] = True
        return held[:-1]

    def require_match(self, table: IdTable, *others: IdTable) -> IdMatch:
        """Refuse a table that has none of the others' ids."""
        own, theirs = self.holds(table), self.holds(*others)
        label, names = table.label, " or ".join(other.label for other in others)
        n_own, n_both, n_theirs = (int(ids.sum()) for ids in (own, own & theirs, theirs))
        match = IdMatch(self.role, label, n_own, n_both, names, n_theirs)
        if not match.shared:
            first, second = (
                ", ".join(map(shown, self.ids.filter(ids).head(4))) for ids in (own, theirs)
            )
            raise InputError(
                f"No {self.role} id in {label} matches {names}. It has {first or 'none'}, against "
                f"{second}. Ids are compared as text: check that the tables use the same ones.",
                *(self._other_column(table, theirs) if isinstance(table, Members) else ()),
            )
        self.reading.matches.append(match)
        return match

    def attributes(self) -> pl.DataFrame:
        """The members' columns, with a row for each id."""
        if self.members is None or self.members.frame.width == 1:
            return pl.DataFrame(height=len(self.ids))
        frame, found = self.members.frame.drop(self.role), self.found[self.members]
        if np.array_equal(found, np.arange(len(self.ids))):
            return frame
        rows = np.full(len(self.ids), len(frame), dtype=np.uint32)
        rows[found] = np.arange(len(frame))
        return pl.concat((frame, frame.clear(1)), rechunk=True)[rows]

    def _match_members(self, members: Members, tables: list[Entries]) -> None:
        match = self.require_match(members, *tables)
        unlisted = match.other_ids - match.shared
        what = "ratings" if "rating" in tables[0].kind.required else "other tables"
        note = f"{unlisted:,} of the {match.other_ids:,} {self.role}s in the {what} are not in "
        self.reading.count(f"unlisted_{self.role}s", unlisted, f"{note}{members.label}.")
        numbered = [table for table in tables if table.is_numbered]
        listed = self.holds(members)
        # Ids from 1 match all but one of the row numbers, and each would get its neighbour's row.
        is_shifted = self.ids[0] == "0" and not listed[0] and listed[1:].all()
        if numbered and is_shifted and not self.holds(*tables)[-1]:
            raise InputError(
                f"{numbered[0].label} is a matrix, whose {self.role}s are numbered from 0, but "
                f"{members.label} numbers them from 1. Number them from 0 there too."
            )

    def _other_column(self, members: Members, theirs: Mask) -> list[str | Option]:
        """The remedy, if another of the members' columns has the ids."""
        role, known, frame = self.role, comparable(self.ids.filter(theirs)), members.frame
        table = next(t for t in self.reading.tables[::-1] if t.label == members.label)
        headers = [column.header for column in table.columns if column.header in frame.columns[1:]]
        most = min(len(known), len(frame))
        better = [header for header in headers if 2 * count_known(frame[header], known) >= most > 0]
        options = {h: Option("columns", {role: self.reading.adding(role, h)}) for h in better[:3]}
        return advice(*((f"{shown(h)} is the {role}", option) for h, option in options.items()))


def tags_and_attributes(items: IdMap) -> tuple[Tags, pl.DataFrame]:
    """Tags also stay an attribute under their header, so that `item:genre` can group by them."""
    rows, starts = items.attributes(), np.zeros(len(items.ids) + 1, dtype=np.int64)
    tags = Tags((), starts, np.empty(0, dtype=np.int32))
    if items.members is None:
        return tags, rows
    lists = rows.drop_in_place("tags")
    if items.members.tags_header:
        tags = Tags.of(lists)
        rows = rows.with_columns(as_attribute(lists).alias(items.members.tags_header))
    return tags, rows.drop("name") if rows["name"].is_null().all() else rows


def _of_numbers(columns: list[pl.Series]) -> tuple[pl.Series, list[Ints]] | None:
    """If every id is a plain whole number, they are ordered and found as numbers: it is quick."""
    arrays = []
    for column in columns:
        numbers = column.cast(pl.Int64, strict=False)
        is_same = numbers.null_count() == column.null_count() and (
            column.dtype.is_integer() or numbers.cast(pl.String).equals(column)
        )
        if not is_same or (numbers < 0).any():
            return None
        arrays.append(numbers.fill_null(-1).to_numpy())
    every = np.concatenate([np.array([-1]), *arrays])
    if (high := int(every.max())) < _DENSE * len(every):
        is_id = np.zeros(high + 2, dtype=bool)
        is_id[every] = True
        places = np.cumsum(is_id, dtype=np.int32) - 1
        places[-1] = -1
        ids, found = np.flatnonzero(is_id[:-1]), [places[array] for array in arrays]
    else:
        distinct, inverse = np.unique(every, return_inverse=True)
        ends = np.cumsum([len(array) for array in arrays])[:-1]
        ids, found = distinct[1:], np.split(inverse[1:].astype(np.int32) - 1, ends)
    return pl.Series(ids).cast(pl.String), found


def _of_texts(
    role: str, columns: list[pl.Series], n_entries: int, reading: Reading
) -> tuple[pl.Series, list[Ints]]:
    """An id keeps the spelling that the first `n_entries` columns have for it."""
    texts = [column.cast(pl.String) for column in columns]
    nothing = pl.Series(dtype=pl.String)
    spelt = pl.concat([nothing, *texts[:n_entries]]).drop_nulls().unique()
    ids = one_form(spelt).unique()
    if merged := len(spelt) - len(ids):
        example = shown(spelt.filter(~spelt.is_in(ids.implode())).min())
        note = f"{merged:,} {role} id(s) look the same as another, and were merged with it"
        reading.count(f"lookalike_{role}s", merged, f"{note}: {example}.")
    for listed in texts[n_entries:]:
        ids = pl.concat((ids, listed.filter(~comparable(listed).is_in(comparable(ids).implode()))))
    ids = sort_ids(ids)
    ends = np.cumsum([len(text) for text in texts])[:-1]
    return ids, np.split(positions(pl.concat([nothing, *texts]), ids), ends)
