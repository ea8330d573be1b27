"""One table at a time, as a Polars frame with the usual column names, text ids and rows in order.

The caller's `Reading` gives the options, and takes the notes and counts.
"""

from typing import NamedTuple

import polars as pl

from equirec.arrays import Ints
from equirec.data.ids import TEXT, IdTypes, positions
from equirec.reading.columns.kinds import PAIRS, RATINGS, SCORED_PAIRS
from equirec.reading.entries import Entries, read_entries
from equirec.reading.formats.movielens import movielens_tables
from equirec.reading.formats.sources import Source
from equirec.reading.members import read_item_table, read_user_table
from equirec.reading.state import Reading


class Pairs(NamedTuple):
    """`table` has ids in the types given. `users` and `items` are their positions, or -1."""

    table: pl.DataFrame
    users: Ints
    items: Ints


def read_ratings(source: Source, reading: Reading | None = None) -> pl.DataFrame:
    """user, item, rating and any timestamp, in seconds since 1970. Repeated pairs are kept."""
    with reading or Reading() as state:
        return _frame(read_entries(movielens_tables(source).get("ratings", source), RATINGS, state))


def read_users(source: Source, reading: Reading | None = None) -> pl.DataFrame:
    """user and the attributes, as text. Each user comes once."""
    with reading or Reading() as state:
        return read_user_table(movielens_tables(source).get("users", source), state).frame


def read_items(source: Source, reading: Reading | None = None) -> pl.DataFrame:
    """item, name, tags (a list) and the other columns, as text. Each item comes once."""
    with reading or Reading() as state:
        return read_item_table(movielens_tables(source).get("items", source), state).frame


def read_pairs(
    source: Source, reading: Reading | None = None, *, with_prediction: bool = False
) -> pl.DataFrame:
    """user, item and, if it is asked for, prediction."""
    kind = SCORED_PAIRS if with_prediction else PAIRS
    return _frame(read_entries(source, kind, reading or Reading()))


def locate_pairs(
    source: Source, user_ids: pl.Series, item_ids: pl.Series, *, with_prediction: bool = False
) -> Pairs:
    """As `read_pairs`, with the ids in the types that they were given in, and their positions."""
    entries = read_entries(source, SCORED_PAIRS if with_prediction else PAIRS, Reading())
    sides = (entries.users, user_ids), (entries.items, item_ids)
    users, items = (positions(coded.ids, known).take(coded.codes) for coded, known in sides)
    return Pairs(_frame(entries, entries.id_types), users, items)


def _frame(entries: Entries, id_types: IdTypes = TEXT) -> pl.DataFrame:
    if entries.time_fault:
        raise entries.time_fault
    # Casting the distinct ids is many times quicker than casting every row.
    ids = {
        role: id_types.restore(coded.ids.to_frame(role))[role].rechunk()[coded.codes]
        for role, coded in (("user", entries.users), ("item", entries.items))
    }
    return pl.DataFrame(ids | entries.numbers, nan_to_null=True)
