"""JSON rows and files as frames for the store.

A frame for the store has its table's columns, with ids in their stored form. Where a caller spells
some in another way, `user_spelling` or `item_spelling` holds the first such spelling, and
`is_respelt` marks the rows with a different one.
"""

import re
import threading
import time
from typing import Annotated, Any, get_type_hints

import numpy as np
import polars as pl
from pydantic import FailFast, TypeAdapter

from equirec.data.attributes import fold
from equirec.data.events import NOT_CHOSEN, UNTYPED, EventTypes, graded, type_name
from equirec.errors import InputError, TooLargeError
from equirec.reading.columns import kinds
from equirec.reading.single import read_table
from equirec.reading.state import Reading
from equirec.reading.values.ids import ROUNDED_NUMBER
from equirec.service.errors import InvalidFields, invalid_field
from equirec.service.rows import EventRow, ItemRow, RatingRow, UserRow, parse
from equirec.service.settings import MAX_FIELDS, MAX_ID, MAX_TEXT
from equirec.service.store import attributes
from equirec.service.store.bulk import schema_of
from equirec.service.store.connections import to_json
from equirec.service.store.ids import ROLES, spelt, stored_id
from equirec.service.store.projects import Kind
from equirec.service.store.reading import TABLES

Scale = tuple[float, float] | None


_ROW_TYPES: dict[Kind, Any] = {
    "users": UserRow,
    "items": ItemRow,
    "ratings": RatingRow,
    "feedback": RatingRow,
    "events": EventRow,
}
# A million bad rows are refused at the first.
ROWS: dict[Kind, TypeAdapter[Any]] = {
    kind: TypeAdapter(Annotated[list[row], FailFast()])  # type: ignore[arg-type, valid-type]
    for kind, row in _ROW_TYPES.items()
}
_SCHEMAS = {
    kind: schema_of(column for column in TABLES[kind].c if column.name in get_type_hints(row))
    for kind, row in _ROW_TYPES.items()
}
_KINDS = {
    "users": kinds.USERS,
    "items": kinds.ITEMS,
    "ratings": kinds.RATINGS,
    "feedback": kinds.FEEDBACK,
    "events": kinds.INTERACTIONS,
}
_ROUNDED = re.compile(ROUNDED_NUMBER, re.MULTILINE)
_clock_lock, _last_arrival = threading.Lock(), [0]
# As spreadsheets write them in the larger languages.
_TRUE = "true yes 1 wahr vrai verdadero verdadeiro vero waar sant prawda истина"
_FALSE = "false no 0 falsch faux falso onwaar falskt fałsz ложь"
_FLAGS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)


def from_rows(kind: Kind, parsed: list[Any]) -> pl.DataFrame:
    """Rows that `ROWS[kind]` has parsed."""
    columns = {name: [row.get(name) for row in parsed] for name in _SCHEMAS[kind]}
    for row, described in enumerate(columns.get("attributes", ()), 1):
        if taken := (described or {}).keys() & (columns.keys() - {"attributes"}):
            raise invalid_field("attributes", f"{min(taken)!r} is a field, not an attribute", row)
    for name in columns.keys() & {"attributes", "tags"}:
        columns[name] = [None if value is None else to_json(value) for value in columns[name]]
    frame = pl.DataFrame(columns, schema=_SCHEMAS[kind])
    if kind == "events" and any("rating" in row for row in parsed):
        grades = pl.Series("grade", [row.get("rating") for row in parsed], pl.Float64)
        frame = frame.hstack([grades])
    return _with_stored_ids(frame)


def with_effects(events: pl.DataFrame, types: EventTypes, min_rating: float | None) -> pl.DataFrame:
    """With what each one's type and rating mean. The reader has done this for a file."""
    given = events["type"].fill_null(UNTYPED)
    names = {label: label if label == NOT_CHOSEN else type_name(label) for label in given.unique()}
    types.require_known(names.values(), "The request")
    labels = given.replace({label: types.deciding(name) for label, name in names.items()})
    if (grades := events.get_column("grade", default=None)) is not None:
        for label, rows in graded(grades.to_numpy(), min_rating).items():
            labels = labels.set(grades.is_not_null() & pl.Series(rows), label)
    effects = {label: int(types.effect(label) or 0) for label in labels.unique()}
    return events.with_columns(labels, effect=labels.replace_strict(effects, return_dtype=pl.Int64))


def require_on_scale(frame: pl.DataFrame, scale: Scale) -> None:
    if scale and "rating" in frame.columns and len(ratings := frame["rating"]):
        (low, high), values = scale, ratings.to_numpy()
        if values.min() < low or values.max() > high:
            outside = ~ratings.is_between(low, high)
            _refuse(ratings, outside, f"is outside the scale {low:g} to {high:g}")


def from_file(kind: Kind, source: Any, reading: Reading | None = None) -> pl.DataFrame:
    """A file or frame, through the reader that the commands use, in the columns of its table."""
    reading = reading or Reading()
    frame = read_table(_KINDS[kind], source, reading)
    try:
        return _as_stored(kind, frame)
    except InvalidFields as error:
        # Its rows are the frame's, and the file's have headers, titles and blank lines between.
        fault = error.faults[0]
        where = reading.locate((fault["row"] or 1) - 1)
        raise InvalidFields([fault | {"row": None}], where) from None


def _as_stored(kind: Kind, frame: pl.DataFrame) -> pl.DataFrame:
    _check_text(frame)
    if kind == "items":
        frame = frame.rename(lambda name: "available" if fold(name) == "available" else name)
    schema = _SCHEMAS[kind]
    if "attributes" in schema:
        others = [name for name in frame.columns if name == "attributes" or name not in schema]
        if others:
            frame = frame.with_columns(attributes=_stored_attributes(frame, others))
    if kind == "items":
        frame = _stored_items(frame)
    absent = (pl.lit(None).alias(name) for name in schema if name not in frame)
    frame = frame.with_columns(absent).select(list(schema)).cast(pl.Schema(schema))
    return _with_stored_ids(frame)


def _with_stored_ids(frame: pl.DataFrame) -> pl.DataFrame:
    """Each id keeps the spelling with which it first comes."""
    for ids in [frame[role] for role in ROLES if role in frame.columns]:
        text = "\n".join(distinct := ids.unique(maintain_order=True).to_list())
        if not text.isascii():
            forms = {own: stored_id(own) for own in distinct}
            first = {form: spelt(own) for own, form in reversed(forms.items())}
            spellings = {form: own for form, own in first.items() if own != form}
            later = [own for own, form in forms.items() if spelt(own) != first[form]]
            is_respelt = ids.is_in(later) | frame.get_column("is_respelt", default=False)
            ids, text = ids.replace(forms), "\n".join(first)
            spelling = ids.replace_strict(spellings, default=None, return_dtype=pl.String)
            frame = frame.with_columns(ids, spelling.alias(f"{ids.name}_spelling"))
            frame = frame.with_columns(is_respelt=is_respelt)
        # The reader refuses these, so one that got in would fail every later run.
        if _ROUNDED.search(text):
            is_rounded = ids.str.contains(ROUNDED_NUMBER)
            _refuse(ids, is_rounded, "is a rounded number. Send long ids as text")
    return frame


def _stored_attributes(frame: pl.DataFrame, names: list[str]) -> pl.Series:
    if len(names) > MAX_FIELDS:
        raise TooLargeError(f"The file has over {MAX_FIELDS} attribute columns.")
    for name in names:
        if len(name) > MAX_ID or "\0" in name:
            raise InputError(
                f"The header {name!r:.40} is over {MAX_ID} characters, or holds a NUL."
            )
    # Polars would take a header such as `^a$` for a pattern.
    texts = pl.DataFrame({str(number): frame[name] for number, name in enumerate(names)})
    return texts.to_struct().struct.rename_fields(names).struct.json_encode()


def _stored_items(frame: pl.DataFrame) -> pl.DataFrame:
    if "available" in frame.columns:
        written = frame["available"]
        flags = written.str.to_lowercase().replace_strict(
            _FLAGS, default=None, return_dtype=pl.Boolean
        )
        _refuse(written, flags.is_null() & written.is_not_null(), "is neither true nor false")
        frame = frame.with_columns(flags)
    # The reader gives empty tags to a file without that column, which must not erase any.
    if not frame["tags"].list.len().sum():
        return frame.drop("tags")
    tagged = [{"item": item, "tags": tags} for item, tags in frame["item", "tags"].iter_rows()]
    return frame.with_columns(from_rows("items", parse(ROWS["items"], tagged))["tags"])


def _check_text(frame: pl.DataFrame) -> None:
    for column in frame.select(pl.col(pl.String)):
        longest = MAX_ID if column.name in ROLES else MAX_TEXT
        text = column.alias("text")
        _refuse(column, text.str.len_chars() > longest, f"is over {longest:,} characters long")
        _refuse(column, text.str.contains("\0", literal=True), "holds a NUL character")


def _refuse(column: pl.Series, is_bad: pl.Series, problem: str) -> None:
    if is_bad.any():
        row = is_bad.arg_true()[0]
        raise invalid_field(column.name, f"{column[row]!r:.40} {problem}", row + 1)


def each_once(frame: pl.DataFrame) -> pl.DataFrame:
    """Each key once, as `put_rows` needs: as if the rows had been written one by one."""
    roles = [role for role in ROLES if role in frame.columns]
    may_repeat = all(frame[role].n_unique() < len(frame) for role in roles)
    if "count" in frame.columns:
        return _events_once(frame, may_repeat)
    if not may_repeat:
        return frame
    if "rating" not in frame.columns:
        updates = pl.col("attributes").drop_nulls().alias("updates")
        rows = frame.group_by(roles).agg(pl.all().drop_nulls().last(), updates)
        repeated = (rows["updates"].list.len() > 1).arg_true()
        joined = [attributes.combined(each) for each in rows["updates"][repeated].to_list()]
        described = rows["attributes"].scatter(repeated, pl.Series(joined, dtype=pl.String))
        return rows.drop("updates").with_columns(described)
    if frame["timestamp"].null_count() < len(frame):
        frame = frame.sort("timestamp", nulls_last=True, maintain_order=True)
    return frame.unique(roles, keep="last")


def _events_once(frame: pl.DataFrame, may_repeat: bool) -> pl.DataFrame:
    """Events without a time get that of their arrival. The lines of one order add up."""
    # Dates and Unix times round differently, so each becomes the nearest whole microsecond.
    seconds = np.rint(frame["timestamp"].fill_null(_arrival()).to_numpy() * 1e6) / 1e6
    key, count = ("user", "item", "timestamp", "type"), pl.col("count").fill_null(1)
    frame = frame.with_columns(count, timestamp=seconds)
    if not may_repeat:
        return frame
    return frame.with_columns(count.sum().over(key)).unique(key, keep="first")


def _arrival() -> float:
    """Now, in whole microseconds; never the same twice, or two events would be taken for one."""
    with _clock_lock:
        _last_arrival[0] = max(_last_arrival[0] + 1, time.time_ns() // 1_000)
        return _last_arrival[0] / 1e6
