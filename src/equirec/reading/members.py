"""Tables with a row for each user or each item."""

from typing import NamedTuple

import polars as pl

from equirec.data.attributes import FORMULA_ERRORS, attribute_text, fold, one_spelling
from equirec.data.ids import as_text, one_form
from equirec.data.writing import split_tags
from equirec.reading.columns.kinds import ITEMS, RATINGS, USERS, Kind, open_table
from equirec.reading.columns.names import rank
from equirec.reading.columns.roles import find_roles
from equirec.reading.formats.sources import Source
from equirec.reading.state import Reading
from equirec.reading.table import Table, shown
from equirec.reading.values.ids import undo_floats


class Members(NamedTuple):
    """`frame` has each id once, in its first column. Items' tags came from `tags_header`."""

    label: str
    frame: pl.DataFrame
    tags_header: str | None = None


def read_user_table(source: Source, reading: Reading, *, main: bool = True) -> Members:
    table, rows, _ = _rows(source, USERS, reading, main)
    return Members(table.label, _merged(table, rows, reading))


def read_item_table(source: Source, reading: Reading, *, main: bool = True) -> Members:
    """The frame always has `name` and `tags`. Rows of one item pool their tags."""
    table, rows, titles = _rows(source, ITEMS, reading, main)
    for role in ITEMS.optional:
        text = pl.col(role) if role in rows.columns else pl.lit(None, pl.String)
        rows = rows.with_columns(text.alias(role))
    tags = rows.select("item", split_tags(pl.col("tags"))).explode("tags")
    tags = tags.with_columns(one_spelling(attribute_text(tags["tags"], ["(no genres listed)"])))
    tags = tags.group_by("item", maintain_order=True).agg(
        pl.col("tags").drop_nulls().unique(maintain_order=True)
    )
    if (
        not rows["tags"].str.contains("|", literal=True).any()
        and rows["tags"].str.contains("[,;]").any()
    ):
        reading.notes.append(f"{table.label}: only | separates tags, so each cell is one tag.")
    items = _merged(table, rows.drop("tags"), reading).with_columns(tags["tags"])
    items = items.select("item", "name", "tags", pl.exclude("item", "name", "tags"))
    return Members(table.label, items, titles.get("tags"))


def _rows(
    source: Source, kind: Kind, reading: Reading, main: bool
) -> tuple[Table, pl.DataFrame, dict[str, str]]:
    """Every column as text, under its role or else its header; and each role's own header."""
    table = open_table(source, kind, reading)
    roles = find_roles(table, kind, reading, main=main)
    member = kind.required[0]
    cells = table.collect(pl.col(map(str, range(len(table.headers)))))
    columns = {member: one_form(undo_floats(table, member, as_text(cells[str(roles[member])])))}
    names = {column: role for role, column in roles.items()}
    taken = {*kind.required, *kind.optional}
    for column, header in enumerate(table.headers):
        is_attribute = header or not table.has_header
        if column == roles[member] or not (is_attribute or column in names):
            continue
        name = names.get(column, table.title(column))
        if column not in names and fold(name) in taken:
            name = f"{name} (column {column + 1})"
        taken.add(fold(name))
        codes = reading.missing_codes(name, table.title(column))
        values = cells[str(column)]
        # "?" and "Null" are fine names for a song.
        columns[name] = (
            as_text(values).replace(FORMULA_ERRORS, None)
            if names.get(column) == "name" and not codes
            else attribute_text(values, codes)
        )
    rows = pl.DataFrame(columns)
    has_values = rows.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    for row in (has_values & rows[member].is_null()).arg_true().head(1):
        title = shown(table.title(roles[member]))
        raise table.fault(row, f"the {member} ({title}) is empty. Fill it in, or delete the row.")
    return (
        table,
        rows.filter(has_values),
        {role: table.headers[n] or role for role, n in roles.items()},
    )


def _holds_ratings(table: Table) -> bool:
    return all(any(rank(h, role) is not None for h in table.headers) for role in RATINGS.required)


def _merged(table: Table, rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """One row for each id, with the last value given in each column."""
    member = rows.columns[0]
    if rows[member].n_unique() == len(rows):
        return rows
    by_id = rows.group_by(member, maintain_order=True)
    variety = by_id.agg(pl.all().drop_nulls().str.to_lowercase().n_unique()).drop(member)
    if _holds_ratings(table):
        # What varies from rating to rating is no attribute.
        varying = [
            column.name for column in variety if (column > 1).any() and column.name != "name"
        ]
        return by_id.agg(pl.exclude(varying).drop_nulls().last())
    conflicts = int((variety.max_horizontal() > 1).sum()) if variety.width else 0
    reading.count(
        f"conflicting_{member}s",
        conflicts,
        f"{table.label}: {conflicts:,} {member}(s) have rows that disagree. The last one counts.",
    )
    return by_id.agg(pl.all().drop_nulls().last())
