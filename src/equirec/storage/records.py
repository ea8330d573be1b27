"""A model as one shared file and a record for each user, so that a user can be deleted alone.

The fields' stored sizes say whose a value is. One that runs over `users` or `entries` goes to those
users' records. One that runs over `groups` goes to every member's record, so a group's name leaves
with its last member. In the shared file, a placeholder says how to put the value together again.
"""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equirec.arrays import Ints
from equirec.compute.compiled import kernel
from equirec.storable import STORED_NAMES, shape_of

Bytes = NDArray[np.uint8]

_FORM = "per user"
_LENGTH = np.dtype("<u4")


class _Column(NamedTuple):
    """One field of every record, end to end, and how many bytes each has."""

    data: Bytes
    lengths: Ints


def split(content: dict[str, Any], n_users: int) -> tuple[dict[str, Any], list[bytes]]:
    """What belongs to no user, ready for `pack`; and the users' records, in order."""
    columns: list[_Column] = []
    placeholders: dict[int, Any] = {}

    def placeholder(owner: Any, field: str) -> Any:
        value = getattr(owner, field)
        shape = (shape_of(owner.__dataclass_fields__[field]) or ("", ""))[1]
        size = shape.partition(",")[0].partition("+")[0]
        if value is None or size not in ("users", "entries", "groups"):
            return _mapped(value, placeholder)
        if isinstance(value, int):
            return {_FORM: "count"}
        if id(value) not in placeholders:  # An array that several parts share is stored once.
            more = {"codes": placeholder(owner, "codes")} if size == "groups" else {}
            form, column, rest = _take(owner, field, size, n_users)
            placeholders[id(value)] = {_FORM: form, "column": len(columns), "rest": rest, **more}
            columns.append(column)
        return placeholders[id(value)]

    shared = _mapped(content, placeholder)
    return {"columns": len(columns), "content": shared}, _records(columns)


def join(shared: dict[str, Any], records: Sequence[bytes]) -> dict[str, Any]:
    """The content, with the users of any of its records. A group with no member is left blank."""
    columns, built = _columns(records, shared["columns"]), dict[int, Any]()

    def filled(value: Any) -> Any:
        if not isinstance(value, dict) or _FORM not in value:
            return _mapped(value, lambda owner, field: filled(getattr(owner, field)))
        if value[_FORM] == "count":
            return len(records)
        if (number := value["column"]) not in built:
            codes = filled(value.get("codes"))
            built[number] = _put(value[_FORM], columns[number], value["rest"], codes)
        return built[number]

    return filled(shared["content"])


def _mapped(value: Any, change: Callable[[Any, str], Any]) -> Any:
    """A copy in which each field of the outermost stored objects is `change(object, field)`."""
    if type(value) in STORED_NAMES:
        return replace(value, **{field.name: change(value, field.name) for field in fields(value)})
    if isinstance(value, dict):
        return {key: _mapped(each, change) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(_mapped(each, change) for each in value)
    return value


def _take(owner: Any, field: str, size: str, n_users: int) -> tuple[str, _Column, Any]:
    """A value's form, the users' shares of it, and the rest."""
    value, one_each = getattr(owner, field), np.ones(n_users, np.int64)
    if isinstance(value, pl.Series):
        return "ids", _texts(value), value.name
    if isinstance(value, tuple):
        used, own = set(owner.codes.tolist()), pl.Series([*value, ""]).gather(owner.codes)
        return "names", _texts(own), tuple("" if n in used else v for n, v in enumerate(value))
    if size == "groups":
        codes, rest = owner.codes[owner.codes >= 0], value.copy()
        rest[codes] = 0
        return "by group", _rows(value[codes], owner.codes >= 0), rest
    if size == "users" and field != "starts":
        return "rows", _rows(value[:n_users], one_each), value[n_users:]
    is_cut = hasattr(owner, "starts")
    counts = np.diff(owner.starts) if is_cut else np.bincount(owner.users, minlength=n_users)
    if field in ("starts", "users"):
        return field, _rows(counts.astype(np.int64), one_each), value[:0]
    return "rows", _rows(value, counts), value[:0]


def _put(form: str, column: _Column, rest: Any, codes: Any) -> Any:
    """The value that `_take` took apart."""
    match form:
        case "ids":
            return pl.Series(rest, _decoded(column), pl.String)
        case "names":
            named = dict(zip(codes.tolist(), _decoded(column), strict=True))
            return tuple(named.get(code, name) for code, name in enumerate(rest))
        case "by group":
            rest[codes[codes >= 0]] = column.data.view(rest.dtype)
            return rest
        case "starts":
            return np.append(0, column.data.view(np.int64).cumsum()).astype(rest.dtype)
        case "users":
            counts = column.data.view(np.int64)
            return np.arange(len(counts), dtype=rest.dtype).repeat(counts)
    return np.concatenate((column.data.view(rest.dtype).reshape(-1, *rest.shape[1:]), rest))


def _rows(array: NDArray[Any], counts: NDArray[Any]) -> _Column:
    """`counts` rows for each user."""
    row_bytes = array.itemsize * np.prod(array.shape[1:], dtype=np.int64)
    return _Column(np.require(array, None, ["C", "W"]).ravel().view(np.uint8), counts * row_bytes)


def _texts(texts: pl.Series) -> _Column:
    data = np.frombuffer(bytearray("".join(texts.to_list()), "utf-8"), np.uint8)
    return _Column(data, texts.str.len_bytes().to_numpy().astype(np.int64))


def _decoded(column: _Column) -> list[str]:
    return [piece.decode() for piece in _cut(column.data, column.lengths)]


def _cut(data: Bytes, lengths: Ints) -> list[bytes]:
    view = data.data
    return [bytes(view[start:end]) for start, end in pairwise([0, *lengths.cumsum().tolist()])]


def _records(columns: list[_Column]) -> list[bytes]:
    """A record holds the length of each of its fields, and then the fields."""
    lengths = np.stack([column.lengths for column in columns], axis=1).astype(_LENGTH)
    columns = [_rows(lengths, np.ones(len(lengths), np.int64)), *columns]
    sizes = np.sum([column.lengths for column in columns], axis=0)
    data, places = np.empty(sizes.sum(), np.uint8), _firsts(sizes)
    for column in columns:
        _copy(column.data, _firsts(column.lengths), data, places, column.lengths)
        places += column.lengths
    return _cut(data, sizes)


def _columns(records: Sequence[bytes], count: int) -> list[_Column]:
    data = np.frombuffer(bytearray().join(records), np.uint8)
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    places, ends = _firsts(sizes), sizes.cumsum()

    def read(lengths: Ints) -> _Column:
        nonlocal places
        if (places + lengths > ends).any():
            raise ValueError("a user's record is cut short")
        column = _Column(np.empty(lengths.sum(), np.uint8), lengths)
        _copy(data, places, column.data, _firsts(lengths), lengths)
        places = places + lengths
        return column

    header = read(np.full(len(records), count * _LENGTH.itemsize, np.int64))
    return [read(each.astype(np.int64)) for each in header.data.view(_LENGTH).reshape(-1, count).T]


def _firsts(lengths: Ints) -> Ints:
    return lengths.cumsum() - lengths


@kernel
def _copy(source: Bytes, starts: Ints, target: Bytes, places: Ints, lengths: Ints) -> None:
    """For each user, `lengths` bytes from `starts` in the source to `places` in the target."""
    for user in range(len(lengths)):
        piece, room = source[starts[user] :], target[places[user] :]
        for byte in range(lengths[user]):
            room[byte] = piece[byte]
