"""The forms in which `assign` takes groups: a label a row, or each group's row numbers."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from equirec.arrays import Ints
from equirec.errors import InputError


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
