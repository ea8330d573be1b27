"""Ids that look the same are one id, as in a model.

Rows are stored under an id's plain form. A user or item also keeps the caller's spelling, if that
differs, and replies give it back. A change to the plain form needs a migration.
"""

from unicodedata import normalize

import polars as pl

from equirec.data.ids import PLAIN_LETTERS, is_ascii

ROLES = ("user", "item")

# What Pydantic and Polars trim. Python's own `strip` also takes four control characters.
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_INVISIBLE = "\u200b"


def spelt(text: str) -> str:
    """Trimmed, as a write trims it, and with each accent as part of its letter."""
    return normalize("NFC", text.strip(_SPACES))


def stored_id(text: str) -> str:
    """The plain form. That of an id with nothing to show is not empty, or no run could read it."""
    if (text := spelt(text)).isascii():
        return text
    return spelt(text.translate(PLAIN_LETTERS)) or _INVISIBLE


def in_stored_form(ids: pl.Series) -> pl.Series:
    """`stored_id` of each of these trimmed ids."""
    if is_ascii(ids):
        return ids
    distinct = ids.drop_nulls().unique()
    return ids.replace({old: new for old in distinct if (new := stored_id(old)) != old})
