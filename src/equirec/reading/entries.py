"""Tables of (user, item) rows: ratings, interactions, predictions, pairs and lists."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from equirec.arrays import Floats, Mask
from equirec.compute.columns import compress
from equirec.compute.parallel import map_threads
from equirec.data.events import Effect
from equirec.data.ids import ANONYMOUS, TEXT, IdTypes, as_text
from equirec.errors import InputError
from equirec.reading.columns.choice import BY_LAYOUT, BY_NAME, Choice
from equirec.reading.columns.header import open_table
from equirec.reading.columns.kinds import IDS, INTERACTIONS, LATER, LISTS, PREDICTIONS, Kind
from equirec.reading.columns.matrix import is_matrix, unpivot
from equirec.reading.columns.nested import as_table, flattened, unnest
from equirec.reading.columns.roles import find_roles, holds_interactions
from equirec.reading.columns.types import TypeColumns
from equirec.reading.formats.sources import Source
from equirec.reading.names import is_summary
from equirec.reading.state import Reading
from equirec.reading.table import Table, advice, numbered
from equirec.reading.values.ids import Coded, IdColumn, keep_rows, without_guests
from equirec.reading.values.numbers import plain_numbers, read_numbers, require_ratings
from equirec.reading.values.times import find_times, plain_times, read_times

_LIST_IDS = ("list", "list_id", "impression_id", "request_id")
_SMALL_ID = re.compile("[0-9]{1,8}")
_FOOT_ROWS = 20
_LEFT_OUT = {
    "user": ("guests", "with no user"),
    "item": ("itemless", "with no item"),
    "rating": ("unrated", "with no rating"),
    "type": ("neither", "that show no interest"),
    "count": ("uncounted", "whose count is empty or 0"),
    "score": ("unscored", "with no score"),
}


@dataclass(eq=False)
class Entries:
    """Rows in the order of the source. `numbers` has a column for each role beyond the ids."""

    label: str
    kind: Kind
    users: Coded
    items: Coded
    numbers: dict[str, Floats]
    id_types: IdTypes
    is_numbered: bool
    """Whether the ids are the numbers of a matrix's rows and columns."""
    place: Callable[[int], str] = numbered
    """Where a row stands in the source. It keeps the source in memory, so only some callers ask."""
    time_fault: InputError | None = None
    """Why the timestamps could not be read. That matters only if they are needed."""
    types: tuple[str, ...] = ()
    """What the positions in `numbers["type"]` stand for."""

    def coded(self, role: str) -> Coded:
        return self.users if role == "user" else self.items


def read_entries(source: Source, kind: Kind, reading: Reading, *, placed: bool = False) -> Entries:
    """Rows without a rating, count or score are dropped and counted; any other fault is refused."""
    choice = _choose(source, kind, reading)
    time_fault = find_times(choice) if "timestamp" in kind.roles else None
    if time_fault and choice.kind.is_interactions:
        raise time_fault
    table, roles, is_events = choice.table, choice.columns, choice.kind.is_interactions
    ids, types = {role: IdColumn(table, roles[role]) for role in IDS}, TypeColumns(choice)
    plain = _first_pass(choice, ids, types)
    users, items = map_threads(lambda role: ids.pop(role).coded(plain.pop(role)), IDS)
    if is_events:
        users, items = without_guests(choice, "user", users), without_guests(choice, "item", items)
    numbers = {
        role: read_numbers(choice, role, plain.pop(role))
        for role in roles
        if role not in (*IDS, "timestamp")
    }
    labels: tuple[str, ...] = ()
    if is_events:
        lacks_id = [each.empty() for each in (users, items) if each.has_empty()]
        labels = types.read(plain.pop("type", np.zeros(1, np.uint32)), numbers, lacks_id)
    if choice.kind in (LISTS, LATER) and (lists := _list_ids(choice)) is not None:
        numbers["list"] = lists
        if kind.is_lists and "timestamp" in roles and users.has_empty():
            users = users.filled(~items.empty() & (lists > 0), ANONYMOUS)
    if "count" in numbers:
        numbers["count"][numbers["count"] == 0] = np.nan
    kept = None
    if users.has_empty() or items.has_empty() or not all(map(_is_complete, numbers.values())):
        kept = _complete_rows(choice, users, items, numbers)
    count = len(users.codes) if kept is None else int(kept.sum())
    if not count and kind.name not in ("pairs", "candidates"):
        what = "ratings" if "rating" in numbers else "lists" if kind.is_lists else "interactions"
        why = "".join(f" {note}" for note in reading.notes[-1:] if "left out" in note)
        raise InputError(f"{table.label} has no {what}. It needs at least one row with one.{why}")
    if "rating" in numbers:
        clicks = choice.remedy(count=roles["rating"]) if kind.or_interactions else None
        require_ratings(table, numbers, reading, clicks)
    if "timestamp" in roles:
        try:
            numbers["timestamp"] = read_times(choice, plain.pop("timestamp"))
        except InputError as error:
            # The order of ratings seldom matters. That of interactions always does.
            if reading.time_format or is_events:
                error.args += (*advice(choice.remedy_without("timestamp", "times do not matter")),)
                raise
            time_fault = error.with_traceback(None)
    if kept is not None:
        numbers = dict(zip(numbers, compress(kept, list(numbers.values())), strict=True))
    sides = list(zip(IDS, (users, items), strict=True))
    users, items = map_threads(lambda side: keep_rows(table, *side, kept), sides)
    choice.record(count)
    for role, coded in zip(IDS, (users, items), strict=True):
        reading.add_ids(role, coded.ids)

    def place(row: int) -> str:
        return f"{table.label}, {table.place(row if kept is None else np.flatnonzero(kept)[row])}"

    names = (str(table.dtype(roles[role]).base_type()) for role in IDS)
    id_types = TEXT if table.is_file else IdTypes(*names)
    found = Entries(table.label, choice.kind, users, items, numbers, id_types, table.is_numbered)
    return replace(found, place=place if placed else numbered, time_fault=time_fault, types=labels)


def _choose(source: Source, kind: Kind, reading: Reading) -> Choice:
    """The table with one entry a row, and the roles of its columns."""
    table = flattened(open_table(as_table(source) if kind.is_lists else source, kind, reading))
    if table.is_sparse and kind.is_lists:
        table = replace(table, headers=[*IDS, "score"])
    elif kind.is_lists:
        table = unnest(table, reading)
    is_sheet = kind.may_be_matrix and is_matrix(table, reading)
    if kind.or_interactions and not is_sheet and holds_interactions(table, reading):
        kind = INTERACTIONS
        reading.notes.append(f"{table.label} has no rating column, so it was read as interactions.")
    if not (is_sheet or (table.is_sparse and kind.may_be_matrix)):
        return find_roles(table, kind, reading)
    value = "count" if kind.is_interactions else "rating"
    table = unpivot(table, reading, value) if is_sheet else replace(table, headers=[*IDS, value])
    choice = Choice(table, kind, reading)
    for column, role in enumerate(table.headers):
        choice.give(role, column, BY_LAYOUT)
    return choice


def _first_pass(choice: Choice, ids: dict[str, IdColumn], types: TypeColumns) -> dict[str, Any]:
    """Each role's array, with NaN for the cells that need a closer look."""
    table, roles, reading = choice.table, choice.columns, choice.reading
    if table.parse:
        typed = {str(n): t for role, n in roles.items() if (t := _type_of(table, role, n, reading))}
        table = replace(table, frame=table.parse(typed))

    def cells(role: str, column: int) -> pl.Expr:
        if role == "timestamp":
            return plain_times(table, column, reading.time_format)
        return ids[role].first_pass(table) if role in IDS else plain_numbers(table, column)

    further = {"type": types.first_pass()} if types.columns else {}
    return table.arrays(**{role: cells(role, n) for role, n in roles.items()}, **further)


def _type_of(table: Table, role: str, column: int, reading: Reading) -> type[pl.DataType] | None:
    """The type of number that a column's first cells have, if they are plain ones."""
    sample = table.sample(column)
    if role in IDS:
        return pl.UInt32 if all(map(_SMALL_ID.fullmatch, sample)) else None
    if role == "timestamp":
        is_whole = not reading.time_format and all(map(str.isdecimal, sample))
        return pl.Int64 if is_whole else None
    return None if any("," in text for text in sample) else pl.Float64


def _list_ids(choice: Choice) -> Floats | None:
    """The id of each row's list, hashed to as many bits as a float holds. 0 is none."""
    column = next((n for n in choice.free() if choice.headers[n] in _LIST_IDS), None)
    if column is None:
        return None
    choice.further[column], ids = ("list", BY_NAME), as_text(choice.table.column(column))
    hashed = (ids.hash() // 2**12 + 1) * ids.is_not_null()
    return hashed.fill_null(0).cast(pl.Float64).to_numpy(writable=True)


def _is_complete(values: Floats) -> bool:
    return bool(values.min(initial=0) > -np.inf)


def _complete_rows(choice: Choice, users: Coded, items: Coded, numbers: dict[str, Floats]) -> Mask:
    """The rows to keep. The numbers of the others become NaN."""
    table, reading = choice.table, choice.reading
    empty = {"user": users.empty(), "item": items.empty()}
    empty |= {role: np.isnan(values) for role, values in numbers.items()}
    if "list" in numbers:
        empty["list"] = numbers["list"] == 0
    blank = reduce(np.logical_and, (mask for role, mask in empty.items() if role != "type"))
    empty.pop("list", None)  # A row need not name its list.
    totals = _totals(users, items, empty)
    blank[totals] = True
    reading.count("totals", len(totals), f"{table.label}: the totals at its foot were left out.")
    kept = ~blank
    if "score" in numbers:
        # A ranker may pad a short list with items that it scores at minus infinity.
        empty["score"] = np.isneginf(numbers["score"]) | (empty["score"] & ("rank" not in numbers))
    droppable = [*IDS * choice.kind.is_interactions, "rating", "type", "count", "score"]
    for role in (role for role in droppable if role in empty):
        name, words = _LEFT_OUT[role]
        if role == "type":
            neither = (t for t in reading.types_read if reading.types.effect(t) == Effect.NEITHER)
            words += f" ({', '.join(sorted(neither)[:10]) or 'by their ratings'})"
        number = np.count_nonzero(kept & empty[role])
        reading.count(name, number, f"{table.label}: {number:,} row(s) {words} were left out.")
        kept &= ~empty[role]
    if choice.kind == PREDICTIONS:
        del empty["prediction"]  # These rows are counted by group, so their ids are needed.
    for role, is_empty in empty.items():
        if (is_empty := is_empty & kept).any():
            raise choice.empty_cell(role, int(is_empty.argmax()))
    for values in numbers.values():
        values[~kept] = np.nan
    return kept


def _totals(users: Coded, items: Coded, empty: dict[str, Mask]) -> list[int]:
    """Rows at the foot that have a word such as "Total" for one id, and nothing for the other."""
    return [
        row
        for row in range(len(users.codes))[-_FOOT_ROWS:]
        for coded, other in ((users, "item"), (items, "user"))
        if empty[other][row] and is_summary(str(coded.ids[int(coded.codes[row])]))
    ]
