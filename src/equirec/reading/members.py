"""Tables with a row for each user or each item."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl

from equirec.data.attributes import FORMULA_ERRORS, attribute_text, fold, one_spelling
from equirec.data.ids import as_text, one_form
from equirec.data.writing import split_tags
from equirec.errors import TooLargeError
from equirec.reading.columns.choice import Choice
from equirec.reading.columns.fit import NO_VALUE, are_numbers
from equirec.reading.columns.header import open_table
from equirec.reading.columns.kinds import IDS, ITEMS, Kind
from equirec.reading.columns.roles import find_roles
from equirec.reading.formats.sources import Source
from equirec.reading.names import is_personal, is_summary, names_role
from equirec.reading.state import Reading
from equirec.reading.table import Table, is_number, shown
from equirec.reading.values.ids import undo_floats

_MOST_GROUPS = 1_000
_LEAST_ROWS = 10
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_PRINTED = r"""(?s)^(set\(\)|[\[({]+\s*(['"].*)?[\])}]|\[[\[\s]*\].*\])$"""
_NAME = r"""['"]name['"]:\s*"""


@dataclass(frozen=True, eq=False)
class Members:
    """`frame` has each id once, in its first column, as text or as the integers that it was.

    Items also have `name` and `tags`, which came from `tags_header`. `place` tells where a row
    of the frame stands in the source.
    """

    label: str
    frame: pl.DataFrame
    place: Callable[[int], str]
    tags_header: str | None = None


def read_members(source: Source, kind: Kind, reading: Reading) -> Members:
    """Users or items. Rows of one id are merged, and those of one item pool their tags."""
    table = _widened(open_table(source, kind, reading), kind)
    cells = table.collect(pl.col(map(str, range(len(table.headers)))))
    table = replace(table, frame=cells.lazy(), widths=None)
    choice, member = find_roles(table, kind, reading), kind.required[0]
    ids = cells[str(choice.columns[member])]
    if not ids.dtype.is_integer():
        ids = one_form(undo_floats(table, member, as_text(ids)))
    rows = pl.DataFrame({member: ids, **_attributes(choice, cells)})
    kept = _real_rows(choice, rows)
    rows = rows.filter(kept) if not kept.all() else rows
    frame, tags_header = _merged(table, rows, reading), None
    if kind == ITEMS:
        tags: pl.Series | pl.Expr = pl.lit([], pl.List(pl.String))
        if (column := choice.columns.get("tags")) is not None:
            codes = choice.missing_codes("tags")
            tags = _tags(rows[member], cells[str(column)].filter(kept), codes)
            tags_header = table.headers[column] or "tags"
        name = pl.col("name") if "name" in frame.columns else pl.lit(None, pl.String)
        frame = frame.with_columns(name=name, tags=tags)
        frame = frame.select("item", "name", "tags", pl.exclude("item", "name", "tags"))
    choice.record(len(frame), "attribute")

    def place(row: int) -> str:
        return f"{table.label}, {table.place(int((ids == frame[member][row]).arg_true()[-1]))}"

    return Members(table.label, frame, place, tags_header)


def _widened(table: Table, kind: Kind) -> Table:
    """RecTools holds attributes as rows of `id`, `feature` and `value`."""
    headers = list(map(fold, table.headers))
    named = [n for n, header in enumerate(headers) if header]
    if len(named) != 3 or not {"feature", "value"} < set(headers):
        return table
    feature, value = str(headers.index("feature")), str(headers.index("value"))
    (member,) = {str(column) for column in named} - {feature, value}
    long = table.collect(pl.col(member, feature, value)).with_row_index("row")
    long = long.with_columns(as_text(long[feature]), as_text(long[value])).drop_nulls(feature)
    names = long[feature].unique(maintain_order=True).to_list()
    if len(names) > _MOST_GROUPS:
        raise TooLargeError(
            f"{table.label} has {len(names):,} features, and the limit is {_MOST_GROUPS:,}. Keep "
            "those to group by."
        )
    values = long.group_by(member, feature, maintain_order=True).agg(
        pl.col(value).drop_nulls().unique(maintain_order=True).str.join("|")
    )
    wide = long.group_by(member, maintain_order=True).agg(pl.col("row").first())
    rows = wide.drop_in_place("row")
    for number, part in enumerate(values.partition_by(feature, include_key=False), start=1):
        wide = wide.join(part.rename({value: f"_{number}"}), member, "left", maintain_order="left")
    return table.reshaped([kind.required[0], *names], wide, lambda row: table.place(rows[row]))


def _attributes(choice: Choice, cells: pl.DataFrame) -> dict[str, pl.Series]:
    """Every column but the ids and tags as text, under its role or else its header."""
    table, reading = choice.table, choice.reading
    roles = {column: role for role, column in choice.columns.items()}
    attributes, taken = {}, set(choice.kind.roles)
    for column, header in enumerate(table.headers):
        role = roles.get(column)
        if role in (*IDS, "tags") or not (role or header or not table.has_header):
            continue
        name = role or table.title(column)
        if not role and fold(name) in taken:
            name = f"{name} (column {column + 1})"
        taken.add(fold(name))
        codes = reading.missing_codes(name, table.title(column))
        values = cells[str(column)]
        if role == "name" and not codes:  # "?" and "Null" are fine names for a song.
            attributes[name] = as_text(values).replace(FORMULA_ERRORS, None)
        elif values.dtype.is_numeric():
            attributes[name] = attribute_text(values, codes)
        else:
            attributes[name] = _words(values, codes, name, choice)
    return attributes


def _words(cells: pl.Series, codes: list[str], name: str, choice: Choice) -> pl.Series:
    """`attribute_text`, which also settles R's `NA` and names spellings that are one value."""
    table, reading = choice.table, choice.reading
    # Most columns have few values, and few of those change.
    text = cells if cells.dtype == pl.String else as_text(cells)
    given = text.unique().drop_nulls()
    values = attribute_text(given, codes)
    if (changed := given.ne_missing(values)).any():
        text = text.replace(given.filter(changed), values.filter(changed))
        values = values.unique().drop_nulls()
    if table.is_text and "NA" in values:
        number = int((text == "NA").sum())
        others = values.filter(values != "NA").head(200).to_list()
        start = f"{table.label}: 'NA' under {shown(name)} was taken"
        # Nobody's age or gender is North America.
        if is_personal(name) or all(map(is_number, others)):
            reading.count("not_available", number, f"{start} as no value, {number:,} time(s).")
            text = text.replace("NA", None)
        else:
            reading.notes.append(f"{start} as a value. If it means 'none', declare it as missing.")
    if len(values) <= _MOST_GROUPS:
        spellings: dict[str, list[str]] = {}
        for value in sorted(values):
            spellings.setdefault(fold(value), []).append(value)
        alike = [same for same in spellings.values() if len(same) > 1]
        examples = "; ".join(" = ".join(map(shown, same[:4])) for same in alike[:3])
        note = f"{table.label}: under {shown(name)}, these are one value: {examples}."
        reading.count("spellings", sum(map(len, alike)) - len(alike), note)
    return text


def _real_rows(choice: Choice, rows: pl.DataFrame) -> pl.Series:
    """All but the empty rows, and a row of totals at the foot."""
    table, member = choice.table, rows.columns[0]
    kept = rows[member].is_not_null()
    if not kept.all():
        has_values = rows.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        for row in (has_values & ~kept).arg_true().head(1):
            raise choice.empty_cell(member, row)
    if table.has_header and len(rows) > _LEAST_ROWS and _is_second_header(choice):
        raise table.fault(0, f"this is a second header, and no {member}. Delete the row.")
    for row in kept.arg_true()[1:].tail(3).reverse():
        label, *values = (str(value) for value in rows.row(row) if value is not None)
        # "Mean" may be a song, and a song has words beside it.
        is_sum = not values or are_numbers(values) or (member == "user" and "total" in fold(label))
        is_remark = not values and label.count(" ") > 1 + str(rows[0, 0]).count(" ")
        is_sum = ((is_sum and is_summary(label)) or is_remark) and rows.width > 1
        if not is_sum or label in choice.reading.known_ids(member):
            break
        kept[row] = False
        note = f"{table.label}: the row {shown(label)} at its foot was left out."
        choice.reading.count("totals", 1, note)
    return kept


def _is_second_header(choice: Choice) -> bool:
    """Surveys put their questions below the header: words above the ids, and above numbers."""
    table, ids = choice.table, choice.columns[choice.kind.required[0]]
    first = table.preview[0]
    worded = [n for n, cell in enumerate(first) if cell and not re.search(r"\d", cell)]
    numeric = [n for n in worded if (below := table.sample(n)[1:]) and all(map(is_number, below))]
    return (
        ids in worded
        and any(n != ids and fold(first[n]) not in NO_VALUE for n in numeric)
        and all(re.search(r"\d", cell) for cell in table.sample(ids)[1:])
        and not any(cell in table.sample(n)[1:] for n, cell in enumerate(first))
        and first[ids] not in choice.reading.known_ids(choice.kind.required[0])
    )


def _merged(table: Table, rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """One row for each id, with the last value given in each column."""
    member = rows.columns[0]
    if (distinct := rows[member].n_unique()) == len(rows):
        return rows
    by_id = rows.group_by(member, maintain_order=True)
    variety = by_id.agg(pl.all().drop_nulls().str.to_lowercase().n_unique()).drop(member)
    has_other_id = any(names_role(name, *IDS, tier=1) for name in variety.columns)
    if all(map(table.names, IDS)) and (has_other_id or table.names("rating")):
        # The attributes stand beside ratings or interactions. What varies among those is none.
        varying = [c.name for c in variety if (c > 1).any() and c.name != "name"]
        return by_id.agg(pl.exclude(varying).drop_nulls().last())
    conflicts = int((variety.max_horizontal() > 1).sum()) if variety.width else 0
    reading.count(
        f"conflicting_{member}s",
        conflicts,
        f"{table.label}: {conflicts:,} {member}(s) have rows that disagree. The last one counts.",
    )
    merged = len(rows) - distinct
    note = f"{table.label}: {merged:,} row(s) repeat an earlier {member}, and were merged with it."
    reading.count(f"repeated_{member}s", merged, note)
    return by_id.agg(pl.all().drop_nulls().last())


def _tags(items: pl.Series, cells: pl.Series, codes: list[str]) -> pl.Series:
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
