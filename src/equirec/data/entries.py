"""Tables of (user, item) rows: ratings, feedback, predictions and pairs."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import polars as pl

from equirec.arrays import Floats, Mask
from equirec.data.headers import is_summary
from equirec.data.id_columns import Coded, code_ids, keep_rows, plain_ids
from equirec.data.matrix import is_matrix, unpivot
from equirec.data.numbers import plain_numbers, read_numbers
from equirec.data.reading import Reading
from equirec.data.roles import Roles, find_roles
from equirec.data.sources import FEEDBACK, RATINGS, Kind, Source, open_table
from equirec.data.table import Table, shown
from equirec.data.timestamps import plain_times, read_times
from equirec.errors import InputError

_FOOT_ROWS = 20


@dataclass(eq=False)
class Entries:
    """Rows in the order of the source. `numbers` has a column for each role beyond the ids."""

    label: str
    users: Coded
    items: Coded
    numbers: dict[str, Floats]
    time_fault: str | None = None
    """Why the timestamps could not be read. That matters only if they are needed."""


def read_entries(source: Source, kind: Kind, reading: Reading, *, main: bool = True) -> Entries:
    """Rows without a rating are dropped and counted; any other fault is refused."""
    table = open_table(source, kind, reading)
    if kind in (RATINGS, FEEDBACK) and is_matrix(table, reading):
        table = unpivot(table, reading)
        roles = {role: column for column, role in enumerate(table.headers)}
    else:
        roles = find_roles(table, kind, reading, main=main)
    plain = table.collect(*(_first_pass(table, role, n) for role, n in roles.items()))
    users, items = code_ids(plain.drop_in_place("user")), code_ids(plain.drop_in_place("item"))
    numbers = {
        role: read_numbers(table, roles[role], role, plain.drop_in_place(role), reading)
        for role in kind.required[2:]
    }
    kept = _complete_rows(table, roles, users, items, numbers, reading)
    time_fault = None
    if "timestamp" in roles:
        try:
            numbers["timestamp"] = read_times(
                table, roles["timestamp"], plain["timestamp"], reading
            )
        except InputError as error:
            if reading.time_format:
                raise
            time_fault = str(error)
    if not kept.all():
        numbers = {role: values[kept] for role, values in numbers.items()}
    users, items = keep_rows(table, "user", users, kept), keep_rows(table, "item", items, kept)
    return Entries(table.label, users, items, numbers, time_fault)


def _first_pass(table: Table, role: str, column: int) -> pl.Expr:
    passes = {"user": plain_ids, "item": plain_ids, "timestamp": plain_times}
    return passes.get(role, plain_numbers)(table, column).alias(role)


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
    if "rating" in numbers:
        unrated = int(np.count_nonzero(~kept & ~blank))
        reading.count(
            "unrated", unrated, f"{table.label}: {unrated:,} row(s) with no rating were left out."
        )
        if not kept.any():
            raise InputError(f"{table.label} has no ratings. It needs at least one row with one.")
        _require_on_scale(table, numbers["rating"], kept, reading)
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


def _require_on_scale(table: Table, ratings: Floats, kept: Mask, reading: Reading) -> None:
    scale = reading.scale
    if scale and (outside := kept & ((ratings < scale.low) | (ratings > scale.high))).any():
        value = f"{ratings[outside.argmax()]:.12g}"
        raise table.fault(
            int(outside.argmax()),
            f"the rating {value} is outside the scale {scale.low:g}:{scale.high:g}. Correct it, "
            f"widen the scale or, if it means 'not rated', add --missing rating={value}.",
        )
