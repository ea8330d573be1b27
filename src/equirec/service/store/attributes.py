"""Attributes as they are stored: one JSON object a row, in which null means no value."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import polars as pl
import sqlalchemy as sa
from pydantic_core import from_json

from equirec.data.attributes import fold
from equirec.data.ids import cell_text
from equirec.errors import InputError, TooLargeError
from equirec.service.settings import MAX_ATTRIBUTE_NAMES, MAX_FIELDS
from equirec.service.store.connections import to_json


def decoded(text: str | None) -> dict[str, Any]:
    return {name: value for name, value in from_json(text or "{}").items() if value is not None}


def as_texts(text: str | None) -> dict[str, str]:
    """Each value as the library would read it from a file."""
    return {name: cell_text(value) or "" for name, value in decoded(text).items()}


def as_table(stored: pl.DataFrame) -> pl.DataFrame:
    """Stored users or items as a file would hold them: tags as lists, a column an attribute."""
    if "attributes" not in stored.columns:
        return stored
    # `Gender` in one upload and `gender` in the next are one column.
    names: dict[str, str] = {}
    spelling = cache(lambda name: names.setdefault(fold(name), name))
    texts = stored["attributes"].fill_null("{}")
    distinct = texts.unique(maintain_order=True)
    rows = [{spelling(name): value for name, value in as_texts(text).items()} for text in distinct]
    if len(names) > MAX_ATTRIBUTE_NAMES:
        raise InputError(f"The rows have over {MAX_ATTRIBUTE_NAMES:,} different attribute names.")
    table = stored.drop("attributes")
    if "tags" in table.columns:
        tags = pl.col("tags").fill_null("[]").str.json_decode(pl.List(pl.String))
        table = table.with_columns(tags, pl.col("available").fill_null(True))
    places = texts.replace_strict(
        distinct, pl.int_range(len(rows), eager=True), return_dtype=pl.Int64
    )
    columns = (
        pl.Series(name, [row.get(name) for row in rows], pl.String) for name in names.values()
    )
    return table.hstack([column.gather(places) for column in columns])


def combined(texts: Iterable[str]) -> str:
    """Several updates as one. `Gender` and `gender` are one name, and keep the first spelling."""
    spellings: dict[str, str] = {}
    values: dict[str, Any] = {}
    for text in texts:
        for name, value in from_json(text).items():
            name = spellings.setdefault(fold(name), name)
            # A file gives 31 as "31", which changes nothing.
            if not isinstance(value, str) or value != cell_text(values.get(name)):
                values[name] = value
    return to_json(values)


def merged(stored: str | None, update: str | None) -> str | None:
    """`stored` with the update applied; or the very same text, if that changes no value."""
    if update is None or update == stored:
        return stored
    values = decoded(combined([stored or "{}", update]))
    if len(values) > MAX_FIELDS:
        raise TooLargeError(
            f"With those that are stored, a row would have over {MAX_FIELDS} attributes. "
            "Send null for those to remove."
        )
    return stored if values == decoded(stored) else to_json(values)


def has_new_name(
    connection: sa.Connection, stored: sa.Select[Any], updates: Iterable[str | None]
) -> bool:
    """Whether `updates` has a name that the attributes which `stored` selects lack."""
    (column,) = stored.selected_columns
    holding = (column.contains(f"{to_json(name)}:", autoescape=True) for name in _names(updates))
    return not all(connection.scalar(stored.where(each).limit(1)) for each in holding)


def require_few_names(texts: Iterable[str | None], kind: str) -> None:
    """Runs and exports make a column of each name."""
    if len({fold(name) for name in _names(texts)}) > MAX_ATTRIBUTE_NAMES:
        raise TooLargeError(
            f"The project's {kind} would have over {MAX_ATTRIBUTE_NAMES:,} different attribute "
            'names. Put what varies in the value: {"city": "Recife"}, not {"Recife": true}.'
        )


def _names(texts: Iterable[str | None]) -> set[str]:
    return {name for text in set(texts) for name in decoded(text)}
