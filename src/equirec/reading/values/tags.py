"""A column of tags, however they are listed."""

import polars as pl

from equirec.data.attributes import attribute_text, one_spelling
from equirec.data.ids import as_text
from equirec.data.writing import split_tags

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_PRINTED = r"""(?s)^(set\(\)|[\[({]+\s*(['"].*)?[\])}]|\[[\[\s]*\].*\])$"""
_NAME = r"""['"]name['"]:\s*"""


def read_tags(items: pl.Series, cells: pl.Series, codes: list[str]) -> pl.Series:
    """For each distinct item in order, the list of the tags that its rows have."""
    tags = pl.DataFrame({"item": items, "tags": _as_lists(cells)})
    while isinstance(tags["tags"].dtype, pl.List | pl.Array):
        tags = tags.explode("tags", empty_as_null=True, keep_nulls=True)
    text = attribute_text(tags["tags"], ["(no genres listed)", *codes])
    by_item = tags.with_columns(one_spelling(text)).group_by("item", maintain_order=True)
    return by_item.agg(pl.col("tags").drop_nulls().unique(maintain_order=True))["tags"]


def _as_lists(cells: pl.Series) -> pl.Series:
    """`a|b`; a list as Python or JSON prints it; and `a, b` or `a; b` where no cell has a bar."""
    inner = getattr(cells.dtype, "inner", None)
    if isinstance(inner, pl.Struct) and "name" in dict(inner):
        return cells.list.eval(pl.element().struct.field("name"))
    if cells.dtype.is_nested():
        return cells
    text = as_text(cells)
    if text.count() and text.str.contains(_PRINTED).all():
        # Of objects such as TMDB's {"id": 18, "name": "Drama"}, only the names are tags.
        has_names = text.str.contains(_NAME).any()
        found = text.str.extract_all(f"{_NAME if has_names else ''}(?:{_QUOTED})")
        quoted = pl.element().str.replace(f"^{_NAME}", "")
        return found.list.eval(
            quoted.str.head(-1).str.slice(1).str.replace_all(r"""\\(['"])""", "$1")
        )
    if text.count() and text.str.contains(r"^\{[^|]*\}$").all():  # PostgreSQL's arrays
        found = text.str.head(-1).str.slice(1).str.extract_all(r'"[^"]*"|[^,]+')
        return found.list.eval(pl.element().str.strip_chars('"'))
    if text.str.contains("|", literal=True).any():
        return text.to_frame().select(split_tags(pl.first())).to_series()
    return text.str.split(";" if text.str.contains(";", literal=True).any() else ",")
