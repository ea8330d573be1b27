"""Attributes as people type them: `F`, `f.` and ` Ｆ ` are one value, and `?` is none."""

import re
import unicodedata
from collections.abc import Sequence

import polars as pl

from equirec.data.ids import LOOKALIKES, WHOLE_FLOAT, as_text

FORMULA_ERRORS: tuple[str, ...]
FORMULA_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
# As Excel words them in German, Portuguese, Spanish and French.
FORMULA_ERRORS += ("#NV", "#N/D", "#WERT!", "#VALOR!", "#¡VALOR!", "#VALEUR!", "#BEZUG!", "#¡REF!")
MISSING = ("?", "n/a", "nan", "null", "\\n", "<na>", *map(str.lower, FORMULA_ERRORS))
"""Beside the empty cell. `NA` and `None` stay values: North America, or no subscription."""
_PLAIN_LETTERS = str.maketrans(LOOKALIKES)
_LAST_STOP = r"(\w)[.,;]$"


def fold(text: str) -> str:
    """The form in which two spellings of one value or header are equal."""
    plain = unicodedata.normalize("NFKC", text).translate(_PLAIN_LETTERS).lower()
    return re.sub(_LAST_STOP, r"\1", " ".join(plain.split()))


def folded(text: pl.Expr) -> pl.Expr:
    """`fold`, for a column."""
    plain = text.str.normalize("NFKC").str.replace_many(LOOKALIKES).str.to_lowercase()
    return plain.str.replace_all(r"\s+", " ").str.strip_chars().str.replace(_LAST_STOP, "$1")


def attribute_text(values: pl.Series, codes: Sequence[str] = ()) -> pl.Series:
    """A column as text, null where missing. `codes` are further ways to say so, folded."""
    if values.dtype.is_integer() and not codes:
        return as_text(values)
    text = as_text(values).str.normalize("NFC").str.replace(WHOLE_FLOAT, "$1")
    return text.set(is_among(text, [*MISSING, *codes]), None)


def is_among(text: pl.Series, codes: Sequence[str]) -> pl.Series:
    """Whether each value is null, or a spelling of one of the folded `codes`."""
    return pl.select(folded(pl.lit(text)).is_in(codes).fill_null(True)).to_series()


def one_spelling(text: pl.Series) -> pl.Series:
    """Write each value in its commonest spelling."""
    spellings = text.rename("text").drop_nulls().value_counts()
    chosen = pl.col("text").sort_by("count", "text", descending=[True, False]).first()
    spellings = spellings.with_columns(chosen=chosen.over(folded(pl.col("text"))))
    variants = spellings.filter(pl.col("text") != pl.col("chosen"))
    return text.replace(variants["text"], variants["chosen"]) if len(variants) else text
