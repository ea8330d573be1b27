"""One table at a time, as a Polars frame with the usual column names, text ids and rows in order.

The options are those of `equirec.load`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from equirec.arrays import Ints
from equirec.data.ids import positions
from equirec.errors import InputError
from equirec.reading.entries import Entries, read_entries
from equirec.reading.formats.files import Upload
from equirec.reading.formats.sources import Source
from equirec.reading.kinds import PAIRS, RATINGS, SCORED_PAIRS
from equirec.reading.members import read_item_table, read_user_table
from equirec.reading.movielens import movielens_tables
from equirec.reading.options import Reading

__all__ = [
    "Source",
    "Upload",
    "locate_pairs",
    "read_items",
    "read_pairs",
    "read_ratings",
    "read_users",
]


def read_ratings(source: Source, **options: Any) -> pl.DataFrame:
    """user, item, rating and any timestamp, in seconds since 1970. Repeated pairs are kept."""
    ratings = movielens_tables(source).get("ratings", source)
    with _reading(options) as reading:
        return _frame(read_entries(ratings, RATINGS, reading))


def read_pairs(
    source: Source, *, with_prediction: bool = False, notes: list[str] | None = None, **options: Any
) -> pl.DataFrame:
    """user, item and, if it is asked for, prediction. What was guessed is added to `notes`."""
    reading = Reading(**options)
    entries = read_entries(source, SCORED_PAIRS if with_prediction else PAIRS, reading)
    if notes is not None:
        notes += reading.notes
    return _frame(entries)


def read_users(source: Source, **options: Any) -> pl.DataFrame:
    """user and the attributes, as text. Each user comes once."""
    with _reading(options) as reading:
        return read_user_table(movielens_tables(source).get("users", source), reading).frame


def read_items(source: Source, **options: Any) -> pl.DataFrame:
    """item, name, tags (a list) and the other columns, as text. Each item comes once."""
    with _reading(options) as reading:
        return read_item_table(movielens_tables(source).get("items", source), reading).frame


def locate_pairs(
    source: Source, user_ids: pl.Series, item_ids: pl.Series, *, with_prediction: bool = False
) -> tuple[pl.DataFrame, Ints, Ints]:
    """As `read_pairs`, with each user's and item's position among known ids, or -1."""
    entries = read_entries(source, SCORED_PAIRS if with_prediction else PAIRS, Reading())
    sides = (entries.users, user_ids), (entries.items, item_ids)
    users, items = (positions(coded.ids, known).take(coded.codes) for coded, known in sides)
    return _frame(entries), users, items


@contextmanager
def _reading(options: dict[str, Any]) -> Iterator[Reading]:
    reading = Reading(**options)
    yield reading
    reading.require_missing_used()


def _frame(entries: Entries) -> pl.DataFrame:
    if entries.time_fault:
        raise InputError(entries.time_fault)
    columns = {"user": entries.users.texts(), "item": entries.items.texts(), **entries.numbers}
    return pl.DataFrame(columns, nan_to_null=True)
