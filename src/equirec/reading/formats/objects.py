"""Tables that are Python objects: frames, arrays, dicts and lists. Columns keep their types."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from equirec.data.ids import cell_text
from equirec.errors import InputError, TooLargeError
from equirec.reading.table import Table, by_position, frame_cells

MOST_FIELDS = 100
"""Objects with more distinct keys than this are kept as text, since each key takes a column."""
_DEEPEST = 20
_LISTS = (list, tuple, np.ndarray)


def object_cells(source: Any, label: str) -> Table:
    if hasattr(source, "toPandas"):  # Spark
        source = source.toPandas()
    if hasattr(source, "to_frame") and not hasattr(source, "columns"):
        source = source.to_frame()
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return frame_cells(label, source)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return _pandas_cells(source, label)
    if hasattr(source, "__arrow_c_stream__"):
        return frame_cells(label, pl.DataFrame(source))
    if hasattr(source, "tocoo"):
        return _sparse_cells(source, label)
    if isinstance(source, np.ndarray) and source.dtype.names:
        source = {name: source[name] for name in source.dtype.names}
    if isinstance(source, Mapping) and _all_rows(source.values()):
        if len({len(values) for values in source.values()}) > 1:
            raise InputError(f"The columns of {label} differ in length.")
        return frame_cells(label, pl.DataFrame({str(n): column(v) for n, v in source.items()}))
    if isinstance(source, Mapping) and _all_of(source.values(), Mapping):
        return replace(_keyed_cells(source, label), is_keyed=True)
    if isinstance(source, list | tuple) and _all_of(source, Mapping):
        return frame_cells(label, _records(source))
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return _unnamed_cells((source.A if isinstance(source, np.matrix) else source).T, label)
    if isinstance(source, _LISTS) and getattr(source, "ndim", 1) == 1 and _all_rows(source):
        widths = np.fromiter(map(len, source), np.int32)
        return replace(_unnamed_cells(zip_longest(*source), label), widths=lambda: widths)
    raise InputError(
        f"{label} must be a path, a pandas or Polars frame, a matrix, or a list of rows, "
        f"not {type(source).__name__}."
    )


def indexed_cells(frame: pl.DataFrame, index: Sequence[Any], label: str) -> Table:
    """A frame that pandas wrote with an index, but without the index's name."""
    if frame.columns == list(map(str, range(frame.width))):
        return frame_cells(label, frame, named=False)
    # An empty corner would mark a users × items sheet, and JSON does not say which way that lies.
    header = "index" if all(dtype.is_numeric() for dtype in frame.dtypes) else ""
    if header not in frame.columns:
        frame = frame.select(column(index).alias(header), pl.all())
    return frame_cells(label, frame)


def flat_headers(upper: Sequence[Any], lower: Sequence[Any], index_levels: int) -> list[str]:
    """One header for each of pandas' two-level columns, as `pivot_table` and `agg` make them."""
    if len(upper) == 1 or (index_levels == 1 and set(upper[1:]) <= {upper[0], ""}):
        return list(map(str, upper if len(upper) == 1 else lower))
    return [f"{top} {bottom}".strip() for top, bottom in zip(upper, lower, strict=True)]


def column(values: Any, depth: int = 0) -> pl.Series:
    """Numbers, lists and dicts keep their type if the whole column has it. The rest is text."""
    if depth > _DEEPEST:
        raise TooLargeError(f"A cell is nested over {_DEEPEST} levels deep. Write flatter rows.")
    if isinstance(values, pl.Series):
        return values
    if hasattr(values, "factorize"):
        return _pandas_column(values)
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf" and values.ndim == 1:
        return pl.Series(np.ascontiguousarray(values, values.dtype.newbyteorder("=")))
    values = list(values)
    types = set(map(type, values)) - {NoneType}
    if np.ndarray in types and any(getattr(value, "ndim", 1) == 0 for value in values):
        values = [v.item() if isinstance(v, np.ndarray) and not v.ndim else v for v in values]
        types = set(map(type, values)) - {NoneType}
    if types <= {str}:
        return pl.Series(values, dtype=pl.String)
    if (numbers := _numbers(values, types)) is not None:
        return numbers
    if any(issubclass(kind, (*_LISTS, Mapping)) for kind in types):
        values = [_plain(value) for value in values]
        held = [value for value in values if value is not None]
        if _all_of(held, _LISTS):
            return _lists(values, depth + 1)
        if _all_of(held, Mapping) and 0 < len(set().union(*held)) <= MOST_FIELDS:
            fields = _records([value or {} for value in values], depth + 1)
            return fields.to_struct().set(pl.Series([value is None for value in values]), None)
    return pl.Series([cell_text(value) for value in values], dtype=pl.String)


def _numbers(values: list[Any], types: set[type]) -> pl.Series | None:
    """None where a numeric type would change a value, such as an id of 30 digits."""
    whole = {kind for kind in types if kind is int or issubclass(kind, np.integer)}
    if not types - whole <= {float, np.float64}:
        return None
    numbers = pl.Series(values, dtype=pl.Int64 if types == whole else pl.Float64, strict=False)
    is_rounded = whole and types != whole and (numbers.fill_nan(None).abs() >= 2**53).any()
    return None if is_rounded or numbers.null_count() > values.count(None) else numbers


def _plain(value: Any) -> Any:
    """Spark's rows and named tuples become dicts. pandas has NaN for a missing list."""
    if names := getattr(value, "_fields", None) or getattr(value, "__fields__", None):
        return dict(zip(names, value, strict=True))
    return None if isinstance(value, float) and np.isnan(value) else value


def _lists(values: list[Any], depth: int) -> pl.Series:
    lists = [() if value is None else value for value in values]
    lengths = np.fromiter(map(len, lists), np.int64)
    parts = {"row": np.arange(len(lists)).repeat(lengths), "": column(chain(*lists), depth)}
    filled = pl.DataFrame(parts).group_by("row", maintain_order=True).agg("")[""]
    positions = pl.Series(np.cumsum(lengths > 0) - 1).set(pl.Series(lengths == 0), None)
    return filled.gather(positions).fill_null([]).set(pl.Series([v is None for v in values]), None)


def _records(rows: Sequence[Mapping[Any, Any]], depth: int = 0) -> pl.DataFrame:
    names = dict.fromkeys(chain.from_iterable(rows))
    return pl.DataFrame({str(n): column([row.get(n) for row in rows], depth) for n in names})


def _all_of(values: Iterable[Any], kinds: Any) -> bool:
    return all(issubclass(kind, kinds) for kind in set(map(type, values)))


def _all_rows(rows: Iterable[Any]) -> bool:
    kinds = set(map(type, rows))
    return all(hasattr(k, "__len__") and not issubclass(k, str | bytes | Mapping) for k in kinds)


def _unnamed_cells(columns: Iterable[Any], label: str) -> Table:
    frame = by_position(map(column, columns))
    return replace(frame_cells(label, frame, named=False), is_listed=True)


def _keyed_cells(source: Mapping[Any, Mapping[Any, Any]], label: str) -> Table:
    """pandas' `columns` and `index` orients. Labels of rows have digits, and are the many."""

    def as_rows(keys: Collection[Any]) -> tuple[bool, int]:
        return all(re.search(r"\d", str(key)) for key in keys), len(keys)

    inner = list(dict.fromkeys(chain.from_iterable(source.values())))
    if as_rows(source) > as_rows(inner):
        return indexed_cells(_records(list(source.values())), list(source), label)
    columns = {str(name): column(map(cells.get, inner)) for name, cells in source.items()}
    return indexed_cells(pl.DataFrame(columns), inner, label)


def _sparse_cells(matrix: Any, label: str) -> Table:
    """A row for each stored entry."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(f"{label} must be a matrix of real numbers, with a row for each user.")
    entries = matrix.tocoo(copy=matrix.format == "bsr")
    if matrix.format == "bsr":
        entries.eliminate_zeros()  # They only fill its blocks up.
    values = entries.data.astype(np.uint8) if matrix.dtype == bool else entries.data
    frame = pl.DataFrame({"user": entries.row, "item": entries.col, "rating": values})
    cells = frame_cells(label, frame, lambda n: f"entry [{entries.row[n]}, {entries.col[n]}]")
    return replace(cells, is_sparse=True, is_numbered=True)


def _pandas_cells(frame: Any, label: str) -> Table:
    """Column by column through NumPy, since Polars' own conversion needs pyarrow."""
    columns = list(frame.items())
    if frame.columns.nlevels == 2:
        upper, lower = zip(*frame.columns, strict=True)
        names = flat_headers(upper, lower, frame.index.nlevels)
        columns = [(name, values) for name, (_, values) in zip(names, columns, strict=True)]
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns[:0] = [(name, frame.index.get_level_values(name)) for name in levels]
    named = bool(levels) or list(frame.columns) != list(range(frame.shape[1]))
    # Numbers in an index are what filtering left of the row numbers, unless it is a sheet's.
    is_sheet = frame.columns.name is not None or frame.columns.inferred_type == "integer"
    has_ids = frame.index.inferred_type == "string" or (is_sheet and frame.shape[1] > 4)
    if named and frame.index.names == [None] and has_ids:
        columns.insert(0, ("", frame.index))
    names = [str(name) for name, _ in columns]
    if len(set(names)) < len(names):
        raise InputError(f"The frame has two columns of one name: {', '.join(names)}.")
    converted = pl.DataFrame({str(name): column(values) for name, values in columns})
    return frame_cells(label, converted, named=named)


def _pandas_column(values: Any) -> pl.Series:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iufb":
        return pl.Series(values.to_numpy())
    if values.dtype.kind == "M":
        times = values.astype("datetime64[us]") if "date32" in str(values.dtype) else values
        return pl.Series(times.to_numpy(dtype="datetime64[us]"))
    try:
        codes, distinct = values.factorize()
    except (TypeError, NotImplementedError):  # Lists and dicts cannot be hashed.
        return column(values.to_numpy(dtype=object, na_value=None))
    return column([None, *distinct.tolist()]).gather(codes + 1)
