"""Tables of (user, item) rows: ratings, feedback, predictions and pairs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.data.ids import ROUNDED_ID, as_text
from equirec.data.matrix import is_matrix, unpivot
from equirec.data.numbers import plain_numbers, read_numbers
from equirec.data.reading import Reading
from equirec.data.roles import Roles, find_roles
from equirec.data.sources import FEEDBACK, RATINGS, Kind, Source, open_table
from equirec.data.table import Table, shown
from equirec.data.timestamps import plain_times, read_times
from equirec.errors import InputError


class Coded(NamedTuple):
    """Row r has the id `ids[codes[r]]`. An id that no row has is null."""

    codes: Ints
    ids: pl.Series

    def texts(self) -> pl.Series:
        return self.ids.gather(self.codes)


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
    plain = table.collect(*(_first_pass(table, role, n).alias(role) for role, n in roles.items()))
    users, items = _coded(plain.drop_in_place("user")), _coded(plain.drop_in_place("item"))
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
    users, items = _in_use(table, "user", users, kept), _in_use(table, "item", items, kept)
    return Entries(table.label, users, items, numbers, time_fault)


def require_whole_ids(table: Table, role: str, ids: pl.Series, codes: Ints | None = None) -> None:
    """Refuse ids such as 1.23457E+19, since different ones would have merged."""
    for found in ids.str.contains(ROUNDED_ID).arg_true().head(1):
        raise table.fault(
            found if codes is None else int(np.argmax(codes == found)),
            f"the {role} id {shown(ids[found])} is a rounded number, which has lost digits. "
            "Export the ids again, as text.",
        )


def _first_pass(table: Table, role: str, column: int) -> pl.Expr:
    if role == "timestamp":
        return plain_times(table, column)
    if role not in ("user", "item"):
        return plain_numbers(table, column)
    cells = pl.col(str(column))
    if table.frame.collect_schema()[str(column)] == pl.String:
        # Coding ids as they are parsed keeps four bytes a row, however long they are.
        return cells.cast(pl.Categorical(pl.Categories.random()))
    return cells


def _coded(column: pl.Series) -> Coded:
    """The last id is null, and is what empty cells point at."""
    if column.dtype.is_integer() and len(column) > column.null_count():
        low, high = int(column.min()), int(column.max())  # type: ignore[arg-type]
        if 0 <= low <= high < min(2 * len(column), 2**31 - 1):
            ids = pl.int_range(high + 1, eager=True).cast(pl.String).extend_constant(None, 1)
            return Coded(column.cast(pl.UInt32).fill_null(high + 1).to_numpy(), ids)
    if not isinstance(column.dtype, pl.Categorical) or column.dtype.categories.is_global():
        column = as_text(column).cast(pl.Categorical(pl.Categories.random()))
    assert isinstance(column.dtype, pl.Categorical)
    ids = as_text(column.dtype.categories.to_series())
    codes = column.to_physical().cast(pl.UInt32).fill_null(len(ids)).to_numpy()
    return Coded(codes, ids.extend_constant(None, 1))


def _complete_rows(
    table: Table,
    roles: Roles,
    users: Coded,
    items: Coded,
    numbers: dict[str, Floats],
    reading: Reading,
) -> Mask:
    empty = {"user": _empty(users), "item": _empty(items)}
    empty |= {role: np.isnan(values) for role, values in numbers.items()}
    blank = np.logical_and.reduce(list(empty.values()))
    kept = ~(empty["rating"] if "rating" in empty else blank)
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
        _require_on_scale(table, numbers["rating"], reading)
    return kept


def _empty(coded: Coded) -> Mask:
    nulls = coded.ids.is_null().to_numpy()
    return coded.codes == len(nulls) - 1 if nulls.sum() == 1 else nulls[coded.codes]


def _require_on_scale(table: Table, ratings: Floats, reading: Reading) -> None:
    if (scale := reading.scale) and (
        outside := (ratings < scale.low) | (ratings > scale.high)
    ).any():
        value = f"{ratings[outside.argmax()]:.12g}"
        raise table.fault(
            int(outside.argmax()),
            f"the rating {value} is outside the scale {scale.low:g}:{scale.high:g}. Correct it, "
            f"widen the scale or, if it means 'not rated', add --missing rating={value}.",
        )


def _in_use(table: Table, role: str, coded: Coded, kept: Mask) -> Coded:
    codes = coded.codes if kept.all() else coded.codes[kept]
    unused = np.ones(len(coded.ids), dtype=bool)
    unused[codes] = False
    ids = coded.ids.set(pl.Series(unused), None)
    require_whole_ids(table, role, ids, coded.codes)
    return Coded(codes, ids)
