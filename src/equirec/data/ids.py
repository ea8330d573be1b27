"""Ids are text. Numbers become the text that a person would write for them.

Ids that look the same are one id: an accent may be stored as part of its letter or after it, a
space may be a no-break one, a letter or digit may be a full-width one, and an invisible character
counts for nothing.
"""

import unicodedata
from collections.abc import Iterable
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from equirec.arrays import Ints
from equirec.errors import InputError
from equirec.storable import storable

ANONYMOUS = "(anonymous)"
"""In a log, the user of the lists that were shown to nobody known."""
_LARGEST_EXACT = 2**53
_NUMBERS = (f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64))
_ID_TYPES = {name: getattr(pl, name) for name in (*_NUMBERS, "Float32", "Float64", "Categorical")}
LOOKALIKES = dict.fromkeys("\u00a0\u2007\u2009\u202f", " ") | dict.fromkeys(
    "\u00ad\u200b\u200e\u200f\u2060\ufeff", ""
)
"""Spaces that pass for the plain one, and characters that do not show."""
_FULL_WIDTH = {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)} | {"\u3000": " "}
"""As Chinese and Japanese keyboards type ASCII."""
PLAIN_LETTERS = str.maketrans(LOOKALIKES | _FULL_WIDTH)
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
    if values.dtype.is_decimal():
        return values.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "$1")
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary, pl.Duration):
        values = pl.Series(values.name, [cell_text(value) for value in values.to_list()], pl.String)
    return values.cast(pl.String).str.strip_chars().replace("", None)


@storable("IdTypes")
class IdTypes:
    """The Polars types in which a frame gave its user and item ids, by name. Files give text."""

    user: str = "String"
    item: str = "String"

    def restore(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Cast the text columns `user` and `item` to those types, where that changes no id."""
        for role, name in vars(self).items():
            if name in _ID_TYPES and role in frame.columns:
                typed = frame[role].cast(_ID_TYPES[name], strict=False)
                frame = frame.with_columns(typed) if as_text(typed).equals(frame[role]) else frame
        return frame


TEXT = IdTypes()


def as_ids(values: Any) -> pl.Series:
    """One integer, whole float or text, or a series, array or iterable of them, as ids."""
    if hasattr(values, "columns"):
        raise InputError("Give one id or a list of ids, not a table: take its column of ids.")
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values]
    if isinstance(values, pl.Series):
        return as_text(values)
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        return as_text(pl.Series(values))
    return as_text(pl.Series([cell_text(value) for value in values], dtype=pl.String))


def cell_text(value: Any) -> str | None:
    """One Python value as text, by the rules of `as_text`. A list is joined by `|`."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return None
        if abs(float(value)) <= _LARGEST_EXACT and value == int(value):
            return str(int(value))
    elif isinstance(value, list | tuple | np.ndarray):
        return "|".join(str(part) for part in value if part is not None)
    elif isinstance(value, bytes):
        text = value.decode(errors="surrogateescape")
        is_uuid = len(value) == 16 and not text.isprintable()
        return str(UUID(bytes=value)) if is_uuid else value.decode(errors="backslashreplace")
    return None if value is None else str(value)


def positions(ids: pl.Series, known: pl.Series) -> Ints:
    """Where each id stands among the distinct ids `known`, or -1."""
    wanted, keys, rows = ids.cast(pl.String), comparable(known), None
    if not ids.dtype.is_integer():
        wanted = comparable(wanted)
    if 4 * len(ids) < len(known):
        # To pass over an id costs a tenth of what it does to index it.
        rows = keys.is_in(wanted.implode()).arg_true()
    are_plain, keys = keys is known, keys if rows is None else keys[rows]
    if not are_plain and keys.n_unique() < len(keys):
        # A saved model may hold look-alikes apart. Each keeps its place.
        index = Index.of(known)
        return np.array([index[text] for text in ids], np.int32)
    found = wanted.cast(pl.Enum(keys), strict=False).to_physical()
    found = found if rows is None else rows.gather(found)
    return found.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)


class Index(dict[Any, int]):
    """`positions`, for one id at a time: `index[id]`."""

    @classmethod
    def of(cls, known: pl.Series) -> "Index":
        index, keys = cls(), comparable(known)
        for form in (keys,) if keys is known else (keys, known.str.normalize("NFC")):
            index.update(zip(form.to_list(), range(len(known)), strict=True))
        return index

    def __missing__(self, value: Any) -> int:
        if type(value) is int:
            return self.get(str(value), -1)
        text = unicodedata.normalize("NFC", cell_text(value) or "").strip()
        plain = unicodedata.normalize("NFC", text.translate(PLAIN_LETTERS)).strip()
        return self.get(text, self.get(plain, -1))


def composed(ids: pl.Series) -> pl.Series:
    """One form of each accent and space, and no invisible character: an id as it may be stored."""
    if is_ascii(ids):
        return ids
    return ids.str.normalize("NFC").str.replace_many(LOOKALIKES).str.strip_chars()


def comparable(ids: pl.Series) -> pl.Series:
    """The form in which ids are compared."""
    if is_ascii(ids):
        return ids
    # A plain letter can take up an accent that its full-width form could not.
    return composed(ids).str.replace_many(_FULL_WIDTH).str.normalize("NFC")


def one_form(ids: pl.Series) -> pl.Series:
    """Where an id is stored in several ways, write them all in one."""
    if is_ascii(ids):
        return ids
    forms = pl.DataFrame({"id": ids, "key": comparable(ids)})
    plainest = pl.col("key").filter(pl.col("id") == pl.col("key")).max()
    chosen = pl.coalesce(plainest.over("key"), pl.col("id").max().over("key"))
    return forms.select(chosen.alias(ids.name)).to_series()


def is_ascii(ids: pl.Series) -> bool:
    return ids.str.len_bytes().sum() == ids.str.len_chars().sum()


def sort_ids(ids: pl.Series) -> pl.Series:
    """The distinct ids: whole numbers first, by value, and then the others, by text."""
    ids, text = one_form(ids).unique(), pl.col("text")
    digits = pl.when(text.str.contains(r"^[0-9]+$")).then(text.str.strip_chars_start("0"))
    order = (digits.str.len_bytes(), digits, text)
    return (
        pl.DataFrame({"id": ids, "text": comparable(ids)})
        .sort(order, nulls_last=True)["id"]
        .alias(ids.name)
    )
