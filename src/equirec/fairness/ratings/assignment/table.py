"""A checked table of losses, with each row's group and weight."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import kernel
from equirec.compute.parallel import map_blocks
from equirec.errors import InputError

LARGEST_LOSS = 1e100
"""Past this, sums of squared losses could overflow."""


@dataclass(frozen=True, eq=False)
class LossTable:
    """Row r costs `losses[r, c]` under candidate c, and belongs to the group `names[codes[r]]`."""

    losses: Floats
    names: Any
    codes: Ints
    weights: Floats
    row_low: Floats
    row_high: Floats
    lowest: Ints
    """Each row's first candidate with the least loss."""

    @classmethod
    def checked(cls, losses: Any, groups: Any, weights: Any = None) -> "LossTable":
        losses = _as_table(losses)
        names, codes = read_groups(groups, len(losses))
        table = cls(losses, names, codes, _as_weights(weights, len(losses)), *_row_ranges(losses))
        if not table.sizes.all():
            name = names.tolist()[table.sizes.argmin()]
            raise InputError(f"Group {name!r} is empty: every row of it has the weight 0.")
        return table

    @cached_property
    def sizes(self) -> Floats:
        """Each group's total weight."""
        return np.bincount(self.codes, self.weights, len(self.names)).astype(float)

    @cached_property
    def shares(self) -> Floats:
        """Each row's part in its group's loss."""
        return self.weights / self.sizes[self.codes]

    @cached_property
    def low(self) -> Floats:
        return self.by_group(self.row_low)

    @cached_property
    def high(self) -> Floats:
        return self.by_group(self.row_high)

    @cached_property
    def members(self) -> tuple[Ints, Ints]:
        """(starts, rows): group g's rows of some weight are `rows[starts[g]:starts[g + 1]]`."""
        counted = np.flatnonzero(self.weights)
        # NumPy sorts small integers in linear time.
        codes = self.codes[counted].astype(np.min_scalar_type(len(self.names)))
        starts = np.concatenate(([0], np.cumsum(np.bincount(codes))))
        return starts, counted[np.argsort(codes, kind="stable")]

    def by_group(self, row_losses: Floats) -> Floats:
        return np.bincount(self.codes, row_losses * self.shares, len(self.names)).astype(float)

    def group_losses(self, choice: Ints) -> Floats:
        return self.by_group(self.losses[np.arange(len(choice)), choice])

    def mean_loss(self, group_losses: Floats) -> float:
        return float(np.average(group_losses, weights=self.sizes))


def _as_numbers(values: Any, name: str) -> Floats:
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c" or isinstance(values, Mapping):
            raise TypeError("they are not real numbers")
        return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} must be an array of numbers: {error}") from error


def _as_table(losses: Any) -> Floats:
    table = _as_numbers(losses, "losses")
    if table.ndim != 2 or not len(table):
        raise InputError(
            "The losses must be a table with a row for each user and a column for each "
            f"candidate, but their shape is {table.shape}."
        )
    if table.shape[1] < 1:
        raise InputError(
            "The losses have no column: k, the number of candidates, must be 1 or more."
        )
    # Another type or layout compiles the kernels again, which only a large table is worth.
    return np.require(table, np.float64, ["C", "W"]) if table.size < 10_000_000 else table


def _as_weights(weights: Any, n_rows: int) -> Floats:
    if weights is None:
        return np.ones(n_rows)
    weights = _as_numbers(weights, "weights").astype(np.float64)
    if weights.shape != (n_rows,):
        raise InputError(f"Give one weight for each of the {n_rows:,} rows, not {weights.shape}.")
    for row in np.flatnonzero(~((weights >= 0) & (weights < np.inf)))[:1]:
        raise InputError(f"Row {row} has the weight {weights[row]}. Use finite weights from 0 up.")
    return weights


def _row_ranges(losses: Floats) -> tuple[Floats, Floats, Ints]:
    n_rows, k = losses.shape
    low, high, lowest = np.empty(n_rows), np.empty(n_rows), np.empty(n_rows, np.int64)
    map_blocks(
        lambda start, stop: _scan_rows(losses, start, stop, low, high, lowest),
        n_rows,
        1 + 1_000_000 // k,
    )
    for row in np.flatnonzero(~((low > -LARGEST_LOSS) & (high < LARGEST_LOSS)))[:1]:
        column = np.argmin(np.abs(losses[row].astype(np.float64)) < LARGEST_LOSS)
        value = "NaN" if np.isnan(losses[row, column]) else losses[row, column]
        raise InputError(
            f"The loss in row {row}, column {column} is {value}. Every loss must be a finite "
            f"number below {LARGEST_LOSS:g}; leave out rows whose loss is unknown."
        )
    return low, high, lowest


@kernel
def _scan_rows(
    losses: Floats, start: int, stop: int, low: Floats, high: Floats, lowest: Ints
) -> None:
    """Each row's minimum, its column, and its maximum, which is NaN if the row holds one."""
    for row in range(start, stop):
        least = most = losses[row, 0]
        column, unknown = 0, False
        for candidate in range(losses.shape[1]):
            loss = losses[row, candidate]
            unknown |= loss != loss
            most = loss if loss > most else most
            column = candidate if loss < least else column
            least = loss if loss < least else least
        low[row], high[row], lowest[row] = least, np.nan if unknown else most, column


def read_groups(groups: Any, n_rows: int) -> tuple[Any, Ints]:
    """An array of the groups' names, and each row's position in it."""
    if isinstance(groups, Mapping):
        return _from_members(groups, n_rows)
    if isinstance(groups, str | bytes) or not hasattr(groups, "__len__"):
        raise InputError(
            f"groups must be one label for each row, or lists of row numbers, not {groups!r}."
        )
    if isinstance(groups, list | tuple):
        if groups and _is_collection(groups[0]):
            return _from_members(dict(enumerate(groups)), n_rows)
        if len(set(map(type, groups))) > 1:
            # NumPy would make text of them all, and so a label of NaN.
            groups = np.fromiter(groups, object)
    return _from_labels(np.asarray(groups), n_rows)


def _is_collection(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes)


def _from_labels(labels: Any, n_rows: int) -> tuple[Any, Ints]:
    if labels.shape != (n_rows,):
        raise InputError(
            f"The losses have {n_rows:,} rows, but the group labels have the shape "
            f"{labels.shape}. Give one label for each row."
        )
    try:
        names, codes = _distinct(labels)
        if names[0] is None or (names != names).any():
            raise TypeError("a label is missing")
    except TypeError as error:
        raise InputError(
            "Every row needs a group label, all text or all numbers, and none None or NaN. "
            "Leave out rows that have no group."
        ) from error
    return names, codes


def _distinct(labels: Any) -> tuple[Any, Ints]:
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    # Hashing Python's objects is many times faster than sorting them.
    codes = {name: code for code, name in enumerate(sorted(set(labels)))}
    return np.fromiter(codes, object), np.fromiter(map(codes.__getitem__, labels), np.int64)


def _from_members(groups: Mapping[Any, Any], n_rows: int) -> tuple[Any, Ints]:
    names = np.fromiter(groups, object)
    codes = np.full(n_rows, -1)
    for code, (name, members) in enumerate(groups.items()):
        rows = _member_rows(name, members, n_rows)
        for row in rows[codes[rows] >= 0][:1]:
            raise InputError(
                f"Groups {names[codes[row]]!r} and {name!r} overlap: both hold row {row}. "
                "Put each row in one group."
            )
        codes[rows] = code
    for row in np.flatnonzero(codes < 0)[:1]:
        raise InputError(f"Row {row} is in no group. Put it in one, or leave it out of the losses.")
    return names, codes


def _member_rows(name: Any, members: Any, n_rows: int) -> Ints:
    if not _is_collection(members):
        raise InputError(f"Group {name!r} must be a list of row numbers, not {members!r}.")
    if not len(members):
        raise InputError(f"Group {name!r} is empty. Give it a row, or leave it out.")
    for member in members:
        is_number = isinstance(member, int | np.integer) and not isinstance(member, bool)
        if not (is_number and 0 <= member < n_rows):
            raise InputError(
                f"Group {name!r} names the unknown row {np.asarray(member).tolist()!r}. "
                f"Rows are numbered from 0 to {n_rows - 1}."
            )
    return np.fromiter(members, np.int64)
