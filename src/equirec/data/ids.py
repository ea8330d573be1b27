"""Ids are text. Numbers become the text that a person would write for them."""

from typing import Any

import numpy as np
import polars as pl

from equirec.arrays import Ints

_LARGEST_EXACT = 2**53
WHOLE_FLOAT = r"^(0|-?[1-9][0-9]*)\.0$"


def as_text(values: pl.Series) -> pl.Series:
    """Any column as trimmed text, null where empty. A whole float loses its `.0`."""
    if values.dtype.is_float():
        values = values.fill_nan(None)
        is_whole = (values == values.floor()) & (values.abs() <= _LARGEST_EXACT)
        whole = values.cast(pl.Int64, strict=False).cast(pl.String)
        return whole.zip_with(is_whole, values.cast(pl.String))
    if values.dtype.is_integer():
        return values.cast(pl.String)
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary, pl.Duration):
        values = pl.Series(values.name, [cell_text(value) for value in values.to_list()], pl.String)
    return values.cast(pl.String).str.strip_chars().replace("", None)


def as_ids(values: Any) -> pl.Series:
    """A series, array or iterable of integers, whole floats or text, as ids."""
    if isinstance(values, pl.Series):
        return as_text(values)
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        return as_text(pl.Series(values))
    return as_text(pl.Series([cell_text(value) for value in values], dtype=pl.String))


def cell_text(value: Any) -> str | None:
    """One Python value as text, by the rules of `as_text`. A list is joined by `|`."""
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return None
        if abs(float(value)) <= _LARGEST_EXACT and value == int(value):
            return str(int(value))
    elif isinstance(value, list | tuple | np.ndarray):
        return "|".join(str(part) for part in value if part is not None)
    elif isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if value is None else str(value)


def positions(ids: pl.Series, known: pl.Series) -> Ints:
    """Where each id stands among the distinct ids `known`, or -1."""
    found = ids.cast(pl.Enum(known), strict=False).to_physical()
    return found.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)


def sort_ids(ids: pl.Series) -> pl.Series:
    """The distinct ids: whole numbers first, by value, and then the others, by text."""
    text = pl.col(ids.name)
    digits = pl.when(text.str.contains(r"^[0-9]+$")).then(text.str.strip_chars_start("0"))
    order = (digits.str.len_bytes(), digits, text)
    return ids.unique().to_frame().sort(order, nulls_last=True).to_series()
