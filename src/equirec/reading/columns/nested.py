"""Lists that come a user at a time, as a table with one item a row."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from equirec.data.attributes import fold
from equirec.data.ids import as_text
from equirec.errors import InputError
from equirec.reading.columns.fit import are_distinct, are_ids, are_numbers
from equirec.reading.formats import objects
from equirec.reading.formats.sources import Source
from equirec.reading.names import is_known, names_role, says_id
from equirec.reading.state import Reading
from equirec.reading.table import Table, shown

_SEPARATORS = ("|", ",", ";", " ")


def is_by_row(source: Any) -> bool:
    """Whether it is the (ids, scores) of `implicit`, in which row r is the list of user r."""
    return _are_arrays(source) and len(source) == 2


def as_table(source: Any) -> Source:
    """A ranker's own result as a table. Anything else comes back as it is."""
    if hasattr(source, "to_df"):  # LensKit's ItemListCollection
        return source.to_df()
    if isinstance(source, tuple) and [getattr(part, "ndim", 0) for part in source] == [1, 1]:
        raise InputError("These are one user's ids and scores. Say whose: give {user: ids}.")
    if _are_arrays(source):
        *given, items, scores = source
        users = objects.column(given[0] if given else np.arange(len(items)))
        if items.shape != scores.shape or len(users) != len(items):
            raise InputError("The users, ids and scores of the lists must have as many rows.")
        rows, places = np.divmod(np.arange(items.size), items.shape[1])
        # Past the catalogue's end, `implicit` pads a list with item 0 at score 0.
        is_padding = (items == 0) & (scores == 0) & ((items == 0).cumsum(axis=1) > 1)
        ranked = {"rank": places, "score": np.where(is_padding, -np.inf, scores).ravel()}
        return {"user": users.gather(rows), "item": items.ravel(), **ranked}
    is_dict = isinstance(source, Mapping) and not hasattr(source, "tocoo")  # SciPy's DOK is one.
    if is_dict and source and not any(is_known(str(key)) for key in source):
        if not all(isinstance(each, Mapping) for each in source.values()):
            return {"user": list(source), "items": list(source.values())}
        return [{"user": u, "item": i, "score": s} for u in source for i, s in source[u].items()]
    return source


def _are_arrays(source: Any) -> bool:
    is_few = isinstance(source, tuple) and len(source) in (2, 3)
    return is_few and all(getattr(part, "ndim", 0) == 2 for part in source[-2:])


def flattened(table: Table) -> Table:
    """Where the ids lie in objects, as in `{"input": {"userId": 7}}`, each field is a column."""
    schema = table.frame.collect_schema()
    if pl.Struct not in schema.dtypes() or all(map(table.names, ("user", "item"))):
        return table
    cells = table.frame.collect().get_columns()
    named = [column.alias(header) for column, header in zip(cells, table.headers, strict=False)]
    parts = [p for c in named for p in (c.struct.unnest() if c.dtype == pl.Struct else [c])]
    return flattened(table.reshaped([part.name for part in parts], parts, table.place))


def unnest(table: Table, reading: Reading) -> Table:
    """If one cell holds a user's items in order, give each item a row, with its rank."""
    table = _joined_places(table, reading)
    nested = table.list_columns()
    scores = [n for n in nested if names_role(table.headers[n], "score")][: len(nested) - 1]
    lists = [column for column in nested if column not in scores]
    named = [n for n in lists if reading.is_given("item", table.headers[n])]
    plain = [n for n in table.filled() if n not in nested]
    has_item = any(names_role(table.headers[n], "item", tier=0) for n in plain)
    if has_item and lists:
        return table
    column, separator = ((named or lists)[0], None) if lists else _text_lists(table)
    if column is None:
        return table
    beside = [n for n in plain if n != column]
    whole = table.collect(pl.col(map(str, (*beside, column, *scores))))
    cells = whole[str(column)]
    cells = _split(table, cells, separator) if separator else _as_list(cells)
    lengths = cells.list.len().fill_null(0).to_numpy().astype(np.int64)
    is_blank = whole.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
    empty = np.count_nonzero((lengths == 0) & ~is_blank)
    reading.count("empty_lists", empty, f"{table.label}: {empty:,} list(s) are empty.")
    rows = np.repeat(np.arange(len(lengths)), lengths)
    items, found_scores = _parts(table, cells.filter(lengths > 0).explode())
    for n in scores:
        found_scores = _as_list(whole[str(n)]).filter(lengths > 0).explode()
        if len(found_scores) != len(items):
            raise table.doubt("has lists of items and of scores that differ in length.")
    places = np.arange(len(rows)) - np.repeat(np.cumsum(lengths) - lengths, lengths) + 1
    columns = [*(whole[str(n)].gather(rows) for n in beside), items, pl.Series(places)]
    columns += [] if found_scores is None else [found_scores]
    headers = [table.headers[n] for n in beside] if table.has_header else ["user"]
    is_named = reading.is_given("item", table.headers[column])
    headers += [table.headers[column] if is_named else "item", "rank", "score"]
    return table.reshaped(headers[: len(columns)], columns, lambda row: table.place(int(rows[row])))


def _joined_places(table: Table, reading: Reading) -> Table:
    """A column for each place, as in `user, rec_1, rec_2`, becomes one column of lists."""
    named = [n for n, header in enumerate(table.headers) if header]
    if len(named) < 3 or reading.given("item") or not names_role(table.headers[named[0]], "user"):
        return table
    user, *places = named
    headers = [table.headers[n] for n in places]
    stem = headers[0][:-1]
    expected = ([f"{stem}{n + first}" for n in range(len(places))] for first in (0, 1))
    rows = ([cell for cell in row[user + 1 :] if cell] for row in table.preview)
    # A score for each item could stand under such headers too, but has fractions or repeats.
    if headers not in expected or not all(are_distinct(row) and are_ids(row) for row in rows):
        return table
    cells = table.collect(pl.col(map(str, named)))
    items = pl.DataFrame([as_text(cells[str(n)]) for n in places])
    lists = items.select(pl.concat_list(pl.all()).list.drop_nulls()).to_series()
    return table.reshaped([table.headers[user], "items"], [cells[str(user)], lists], table.place)


def _as_list(cells: pl.Series) -> pl.Series:
    return cells.arr.to_list() if isinstance(cells.dtype, pl.Array) else cells


def _text_lists(table: Table) -> tuple[int | None, str | None]:
    """In a table of each user once and one more column: that column, and what parts its items."""
    columns = [n for n in table.filled() if table.headers[n] or not table.has_header]
    for n in (n for n in columns[2:] and columns if fold(table.headers[n]) == "items"):
        if all("|" in cell or cell.startswith("[") for cell in table.sample(n)):
            return n, "," if table.sample(n)[0].startswith("[") else "|"
    columns.sort(key=lambda n: not names_role(table.headers[n], "user"))
    if len(columns) != 2 or not are_distinct(table.sample(columns[0])):
        return None, None
    header, cells = table.headers[columns[1]], table.sample(columns[1])
    separator = next((mark for mark in _SEPARATORS if any(mark in cell for cell in cells)), None)
    parts = [part.strip() for cell in cells for part in cell.split(separator)]
    # Under `item`, "Toy Story" is one item.
    is_one = names_role(header, "item") and not fold(header).endswith("s")
    is_plain = separator == "|" or are_numbers(parts) or says_id(header)
    if all(cell.startswith("[") for cell in cells) or (separator and (is_plain or not is_one)):
        return columns[1], separator or ","
    return (columns[1], ",") if re.match("rec|list|top", fold(header)) else (None, None)


def _split(table: Table, cells: pl.Series, separator: str) -> pl.Series:
    """`a|b`, `a b`, and a list as Python, NumPy or JSON prints it."""
    text = as_text(cells)
    for row in text.str.contains(r"^\[\s*[\[({]|^\[\w+\(|[ ,]\.\.\.[ ,]").arg_true().head(1):
        raise table.fault(
            row,
            f"{shown(text[row])} is no plain list of ids. Save the table as Parquet, or with one "
            "row for each user, item and rank.",
        )
    text = text.str.replace(r"(?s)^\[(.*)\]$", "$1").str.replace_all(r"\s+", " ")
    part = pl.element().str.strip_chars().str.replace(r"""^'(.*)'$|^"(.*)"$""", "$1$2")
    return text.str.split(separator).list.eval(part).list.filter(pl.element() != "")


def _parts(table: Table, entries: pl.Series) -> tuple[pl.Series, pl.Series | None]:
    """The items and any scores of entries such as Spark's {item, rating}, or (item, score)."""
    if isinstance(entries.dtype, pl.List | pl.Array):
        pairs = _as_list(entries)
        return pairs.list.get(0, null_on_oob=True), pairs.list.get(1, null_on_oob=True)
    if not isinstance(entries.dtype, pl.Struct):
        return entries, None
    fields = entries.struct.unnest()
    names = [name for name in fields.columns if not names_role(name, "rank")]
    scores = [name for name in names if names_role(name, "score", "rating")]
    items = [name for name in names if name not in scores]
    items = [name for name in items if names_role(name, "item")] or items
    if len(items) != 1:
        raise table.doubt(
            f"has lists of {', '.join(fields.columns)}. Name the item's field 'item'."
        )
    return fields[items[0]], fields[scores[0]] if scores else None
