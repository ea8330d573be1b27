"""One table at a time, as a Polars frame with the usual column names, text ids and rows in order.

The options are those of `equirec.load`.
"""

from typing import Any

import polars as pl

from equirec.data.entries import read_entries
from equirec.data.formats.files import Upload
from equirec.data.members import read_item_table, read_user_table
from equirec.data.movielens import movielens_tables
from equirec.data.reading import Reading
from equirec.data.sources import PAIRS, RATINGS, SCORED_PAIRS, Kind, Source
from equirec.errors import InputError

__all__ = ["Source", "Upload", "read_items", "read_pairs", "read_ratings", "read_users"]


def read_ratings(source: Source, **options: Any) -> pl.DataFrame:
    """user, item, rating and any timestamp, in seconds since 1970. Repeated pairs are kept."""
    return _entries(movielens_tables(source).get("ratings", source), RATINGS, Reading(**options))


def read_pairs(source: Source, *, with_prediction: bool = False, **options: Any) -> pl.DataFrame:
    """user, item and, if it is asked for, prediction."""
    return _entries(source, SCORED_PAIRS if with_prediction else PAIRS, Reading(**options))


def read_users(source: Source, **options: Any) -> pl.DataFrame:
    """user and the attributes, as text. Each user comes once."""
    return read_user_table(movielens_tables(source).get("users", source), Reading(**options)).frame


def read_items(source: Source, **options: Any) -> pl.DataFrame:
    """item, name, tags (a list) and the other columns, as text. Each item comes once."""
    return read_item_table(movielens_tables(source).get("items", source), Reading(**options)).frame


def _entries(source: Source, kind: Kind, reading: Reading) -> pl.DataFrame:
    entries = read_entries(source, kind, reading)
    if entries.time_fault:
        raise InputError(entries.time_fault)
    columns = {"user": entries.users.texts(), "item": entries.items.texts(), **entries.numbers}
    return pl.DataFrame(columns, nan_to_null=True)
