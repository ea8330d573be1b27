"""The keys of users' rows in models and reports, which take look-alike ids for one user."""

import polars as pl

from equirec.data.ids import comparable


def keys_of(ids: pl.Series) -> pl.Series:
    """Of a model's distinct ids. An early model can hold look-alikes apart, and those stay so."""
    keys = comparable(ids)
    return ids.str.normalize("NFC").zip_with(keys.is_duplicated(), keys)


def possible_keys(users: list[str]) -> list[str]:
    """Every key under which these stored users can stand."""
    return list({*users, *comparable(pl.Series(users, dtype=pl.String))})
