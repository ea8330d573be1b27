"""Tables of (user, item) rows: ratings, feedback, predictions and pairs."""

import os
import re
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl

from equirec.arrays import Floats, Mask
from equirec.compute.parallel import map_threads
from equirec.data.dataset import Scale
from equirec.data.ids import TEXT, IdTypes
from equirec.errors import InputError, Option
from equirec.reading.columns.kinds import FEEDBACK, RATINGS, Kind, open_table
from equirec.reading.columns.matrix import is_matrix, unpivot
from equirec.reading.columns.names import is_summary
from equirec.reading.columns.roles import Roles, find_roles
from equirec.reading.formats.files import Upload
from equirec.reading.formats.sources import Source
from equirec.reading.state import Reading
from equirec.reading.table import Table, shown
from equirec.reading.values.ids import Coded, code_ids, keep_rows, plain_ids
from equirec.reading.values.numbers import plain_numbers, read_numbers
from equirec.reading.values.timestamps import plain_times, read_times

_FOOT_ROWS = 20


@dataclass(eq=False)
class Entries:
    """Rows in the order of the source. `numbers` has a column for each role beyond the ids."""

    label: str
    users: Coded
    items: Coded
    numbers: dict[str, Floats]
    id_types: IdTypes
    time_fault: InputError | None = None
    """Why the timestamps could not be read. That matters only if they are needed."""


def read_entries(source: Source, kind: Kind, reading: Reading, *, main: bool = True) -> Entries:
    """Rows without a rating are dropped and counted; any other fault is refused."""
    table = open_table(source, kind, reading)
    if kind in (RATINGS, FEEDBACK) and is_matrix(table, reading):
        table = unpivot(table, reading)
        roles = {role: column for column, role in enumerate(table.headers)}
    else:
        roles = find_roles(table, kind, reading, main=main)
    plain = _first_pass(table, roles, reading)
    users, items = map_threads(
        lambda role: code_ids(table, roles[role], plain.pop(role)), ("user", "item")
    )
    numbers = {
        role: read_numbers(table, roles[role], role, plain.pop(role), reading)
        for role in kind.required[2:]
    }
    kept = None
    if users.has_empty() or items.has_empty() or any(np.isnan(n.sum()) for n in numbers.values()):
        kept = _complete_rows(table, roles, users, items, numbers, reading)
    if "rating" in numbers:
        _require_ratings(table, numbers["rating"], kept, reading.declared_scale)
    time_fault = None
    if "timestamp" in roles:
        try:
            numbers["timestamp"] = read_times(
                table, roles["timestamp"], plain.pop("timestamp"), reading
            )
        except InputError as error:
            if reading.time_format:
                raise
            time_fault = error
    if kept is not None:
        numbers = {role: values[kept] for role, values in numbers.items()}
    users, items = keep_rows(table, "user", users, kept), keep_rows(table, "item", items, kept)
    types = table.frame.collect_schema()
    id_types = IdTypes(*(str(types[str(roles[role])]) for role in ("user", "item")))
    is_file = isinstance(source, str | os.PathLike | Upload)
    return Entries(table.label, users, items, numbers, TEXT if is_file else id_types, time_fault)


def _first_pass(table: Table, roles: Roles, reading: Reading) -> dict[str, pl.Series]:
    """Each role's column, with nulls for the cells that need a closer look."""
    if table.parse:
        types = {str(n): t for role, n in roles.items() if (t := _type_of(table, role, n, reading))}
        table = replace(table, frame=table.parse(types))

    def cells(role: str, column: int) -> pl.Expr:
        if role == "timestamp":
            return plain_times(table, column, reading.time_format)
        return (plain_ids if role in ("user", "item") else plain_numbers)(table, column)

    return table.collect(*(cells(role, n).alias(role) for role, n in roles.items())).to_dict()


def _type_of(table: Table, role: str, column: int, reading: Reading) -> type[pl.DataType] | None:
    """The type of number that a column's first cells have, if they are plain ones."""
    sample = table.sample(column)
    if role in ("user", "item"):
        return pl.UInt32 if all(re.fullmatch("[0-9]{1,6}", text) for text in sample) else None
    if role == "timestamp":
        is_whole = not reading.time_format and all(map(str.isdecimal, sample))
        return pl.Int64 if is_whole else None
    return None if any("," in text for text in sample) else pl.Float64


def _complete_rows(
    table: Table,
    roles: Roles,
    users: Coded,
    items: Coded,
    numbers: dict[str, Floats],
    reading: Reading,
) -> Mask:
    empty = {"user": users.empty(), "item": items.empty()}
    empty |= {role: np.isnan(values) for role, values in numbers.items()}
    blank = reduce(np.logical_and, empty.values())
    if totals := _totals(users, items, empty):
        blank[totals] = True
        reading.notes.append(f"{table.label}: the totals at its foot were left out.")
    kept = ~(blank | empty.get("rating", False))
    for role, is_empty in empty.items():
        if (is_empty := is_empty & kept).any():
            raise table.fault(
                int(is_empty.argmax()),
                f"the {role} ({shown(table.title(roles[role]))}) is empty. Fill it in, or "
                "delete the row.",
            )
    unrated = int(np.count_nonzero(~kept & ~blank))
    note = f"{table.label}: {unrated:,} row(s) with no rating were left out."
    reading.count("unrated", unrated, note)
    return kept


def _totals(users: Coded, items: Coded, empty: dict[str, Mask]) -> list[int]:
    """Rows at the foot that have a word such as "Total" for one id, and nothing for the other."""
    foot = range(len(users.codes))[-_FOOT_ROWS:]
    return [
        row
        for row in foot
        for coded, other in ((users, "item"), (items, "user"))
        if empty[other][row] and is_summary(coded.ids[int(coded.codes[row])] or "")
    ]


def _require_ratings(table: Table, values: Floats, kept: Mask | None, scale: Scale | None) -> None:
    if not (len(values) if kept is None else kept.any()):
        raise InputError(f"{table.label} has no ratings. It needs at least one row with one.")
    if scale is None:
        return
    outside = (values < scale.low) | (values > scale.high)
    for row in np.flatnonzero(outside if kept is None else outside & kept)[:1]:
        value = f"{values[row]:.12g}"
        raise table.fault(
            row,
            f"the rating {value} is outside the scale {scale.low:g}:{scale.high:g}. Correct it, "
            "widen the scale or, if it means 'not rated', add ",
            Option("missing", {"rating": value}),
        )
