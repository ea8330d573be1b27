"""Tables that come with typed columns: frames, Parquet and JSON."""

import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import polars as pl
from polars import selectors

from equirec.data.ids import cell_text
from equirec.errors import InputError, TooLargeError
from equirec.reading.formats.cells import Cells, first_line, frame_cells
from equirec.reading.formats.files import Upload

PARQUET_SIGNATURE = b"PAR1"
POLARS_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_MOST_BRACKETS = 100


def object_cells(source: Any, label: str) -> Cells:
    """A Polars or pandas frame, a dict of columns, or a list of dicts or of rows."""
    if hasattr(source, "to_frame") and not hasattr(source, "columns"):
        source = source.to_frame()
    named = True
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        frame = source
    elif hasattr(source, "iloc") and hasattr(source, "columns"):
        named = list(source.columns) != list(range(source.shape[1]))
        frame = _from_pandas(source)
    elif hasattr(source, "__arrow_c_stream__"):
        frame = pl.DataFrame(source)
    elif isinstance(source, Mapping) and _all_rows(source.values()):
        if len({len(values) for values in source.values()}) > 1:
            raise InputError(f"The columns of {label} differ in length.")
        frame = pl.DataFrame({str(name): _texts(values) for name, values in source.items()})
    elif isinstance(source, list | tuple) and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        frame = pl.DataFrame({str(n): _texts(row.get(n) for row in source) for n in names})
    elif isinstance(source, list | tuple | np.ndarray) and _all_rows(source):
        frame = pl.DataFrame({str(n): _texts(c) for n, c in enumerate(zip_longest(*source))})
        return replace(frame_cells(label, frame.lazy(), _numbered, named=False), is_listed=True)
    else:
        raise InputError(
            f"{label} must be a path, a pandas or Polars frame, or a list of rows, "
            f"not {type(source).__name__}."
        )
    return frame_cells(label, frame.lazy(), _numbered, named=named)


def parquet_cells(file: Upload) -> Cells:
    try:
        frame = pl.scan_parquet(file.content)
        file.require_shape(frame.select(pl.len()).collect().item(), len(frame.collect_schema()))
        lengths = selectors.string().str.len_bytes().cast(pl.Int64).sum()
        file.require_size(sum(map(sum, frame.select(lengths).collect(engine="streaming").rows())))
        return frame_cells(file.name, frame, _numbered)
    except (*POLARS_FAULTS, OSError) as error:
        raise InputError(
            f"{file.name} cannot be read as Parquet ({first_line(error)}). Save it again."
        ) from None


def json_array_cells(file: Upload) -> Cells:
    records = _parse(file.name, file.content, 1)
    objects = [record for record in records if isinstance(record, dict)]
    for record in objects:
        if isinstance(record.get("attributes"), dict):
            record |= record.pop("attributes") | record
    widths = (len(record) for record in records if isinstance(record, list))
    width = len({key for record in objects for key in record}) or max(widths, default=0)
    file.require_shape(len(records), width)
    return object_cells(records, file.name)


def json_lines_cells(file: Upload) -> Cells:
    def lines() -> Iterable[tuple[int, bytes]]:
        return ((n, line) for n, line in enumerate(io.BytesIO(file.content), 1) if line.strip())

    # Polars follows nesting by recursion, and would take the process down with it.
    nested = rf"([\[{{][^\[{{\n]*){{{_MOST_BRACKETS}}}"
    if pl.Series([file.content]).cast(pl.String).str.contains(nested).item():
        raise TooLargeError(
            f"{file.name} has a line with {_MOST_BRACKETS} or more lists and objects. Write one "
            "flat object a line."
        )
    try:
        schema = pl.scan_ndjson(file.content, infer_schema_length=None).collect_schema()
        frame = pl.scan_ndjson(file.content, schema=schema)
        file.require_shape(file.content.count(b"\n"), len(schema))
        if schema.get("attributes") == pl.Struct:
            frame = frame.unnest("attributes")
        frame = frame.collect().lazy()
    except POLARS_FAULTS as error:
        for number, line in lines():
            _parse(file.name, line.rstrip(), number)
        raise InputError(
            f"{file.name} cannot be read as JSON Lines ({first_line(error)}). Write one flat "
            "object a line."
        ) from None
    return frame_cells(file.name, frame, lambda row: f"line {next(islice(lines(), row, None))[0]}")


def _parse(name: str, text: bytes, line: int) -> Any:
    try:
        return json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {line + error.lineno - 1}: this is not valid JSON ({error.msg}). "
            "Write one object a line, or one array of objects."
        ) from None
    except RecursionError:
        raise TooLargeError(f"{name} is nested too deeply. Write one flat object a row.") from None


def _numbered(row: int) -> str:
    return f"row {row + 1}"


def _all_rows(rows: Iterable[Any]) -> bool:
    return all(hasattr(row, "__len__") and not isinstance(row, str | Mapping) for row in rows)


def _texts(values: Iterable[Any]) -> pl.Series:
    return pl.Series([cell_text(value) for value in values], dtype=pl.String)


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Column by column through NumPy, since Polars' own conversion needs pyarrow."""
    columns = list(frame.items())
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns[:0] = [(name, frame.index.get_level_values(name)) for name in levels]
    names = [str(name) for name, _ in columns]
    if len(set(names)) < len(names):
        raise InputError(f"The frame has two columns of one name: {', '.join(names)}.")
    return pl.DataFrame({str(name): _from_pandas_column(column) for name, column in columns})


def _from_pandas_column(column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb":
        return pl.Series(column.to_numpy())
    if column.dtype.kind == "M":
        return pl.Series(column.to_numpy(dtype="datetime64[us]"))
    try:
        codes, distinct = column.factorize()
    except (TypeError, NotImplementedError):  # Lists and dicts cannot be hashed.
        return _texts(column)
    return _texts([None, *distinct.tolist()]).gather(codes + 1)
