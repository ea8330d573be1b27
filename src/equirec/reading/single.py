"""One table at a time, as a Polars frame with the usual column names, text ids and rows in order.

The caller's `Reading` gives the options, and takes the notes and counts.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from equirec.arrays import Ints
from equirec.compute.parallel import map_threads
from equirec.data.ids import TEXT, IdTypes, positions
from equirec.reading.columns.kinds import IDS, PAIRS, SCORED_PAIRS, Kind
from equirec.reading.entries import Entries, read_entries
from equirec.reading.formats.sources import Source, movielens_tables
from equirec.reading.members import read_members
from equirec.reading.state import Reading


class Pairs(NamedTuple):
    """`table` has ids in the types given. `users` and `items` are their positions, or -1."""

    table: pl.DataFrame
    users: Ints
    items: Ints


def read_table(kind: Kind, source: Source, reading: Reading | None = None) -> pl.DataFrame:
    """A column for each role, with times in seconds since 1970. Repeated pairs are kept.

    Users and items come once each, with their attributes as text, and their tags as a list.
    """
    source = movielens_tables(source).get(kind.name if kind.is_members else "ratings", source)
    with reading or Reading() as state:
        if kind.is_members:
            members = read_members(source, kind, state)
            state.locate = members.place
            return members.frame.cast({kind.required[0]: pl.String})
        entries = read_entries(source, kind, state, placed=True)
        state.locate = entries.place
        return next(_frames(entries))


def read_pairs_in_blocks(
    source: Source, reading: Reading, most_rows: int | None, *, with_prediction: bool
) -> Iterator[pl.DataFrame]:
    """user, item and any prediction, in blocks of one size. All rows are checked at once."""
    entries = read_entries(source, SCORED_PAIRS if with_prediction else PAIRS, reading)
    reading.require_names_met()
    count = len(entries.users.codes)
    return _frames(entries, blocks=-(-count // most_rows) if most_rows and count else 1)


def locate_pairs(
    source: Source, user_ids: pl.Series, item_ids: pl.Series, *, with_prediction: bool = False
) -> Pairs:
    """The pairs, with ids in the types that they were given in, and their positions."""
    entries = read_entries(source, SCORED_PAIRS if with_prediction else PAIRS, Reading())
    parts: list[Callable[[], Any]] = [
        lambda: next(_frames(entries, entries.id_types)),
        lambda: positions(entries.users.ids, user_ids).take(entries.users.codes),
        lambda: positions(entries.items.ids, item_ids).take(entries.items.codes),
    ]
    return Pairs(*map_threads(lambda part: part(), parts))


def _frames(entries: Entries, id_types: IdTypes = TEXT, blocks: int = 1) -> Iterator[pl.DataFrame]:
    if entries.time_fault:
        raise entries.time_fault
    # Casting the distinct ids is many times quicker than casting every row.
    distinct = {role: entries.coded(role).ids.cast(pl.String).to_frame(role) for role in IDS}
    ids = {role: id_types.restore(distinct[role])[role].rechunk() for role in IDS}
    roles = [role for role in entries.kind.roles if role in entries.numbers]
    count = len(entries.users.codes)
    for block in range(blocks):
        rows = slice(count * block // blocks, count * (block + 1) // blocks)
        columns = {role: ids[role][entries.coded(role).codes[rows]] for role in IDS}
        numbers: dict[str, Any] = {role: entries.numbers[role][rows] for role in roles}
        if entries.types:
            numbers["type"] = pl.Series(entries.types)[numbers["type"].astype(np.int32)]
        yield pl.DataFrame(columns | numbers, nan_to_null=True)
