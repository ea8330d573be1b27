"""Frames into tables and out of them, at the speed of each database's own bulk load."""

import io
from collections.abc import Mapping
from itertools import chain
from typing import Any

import polars as pl
import sqlalchemy as sa

_ROWS_A_STATEMENT = 250
_ROWS_A_CHUNK = 50_000
# Both databases refuse a value of a gigabyte.
_PART_BYTES = 2**24
_DTYPES = {str: pl.String, float: pl.Float64, int: pl.Int64, bool: pl.Boolean}


def insert_frame(
    connection: sa.Connection,
    table: sa.Table,
    frame: pl.DataFrame,
    *,
    constants: Mapping[str, int] | None = None,
    on_conflict: str | None = None,
) -> int:
    """Insert `frame`, with the same `constants` in every row, and count the rows written.

    `on_conflict` is the SQL that follows `ON CONFLICT (primary key)`, such as `DO NOTHING`.
    """
    constants = constants or {}
    columns = _quoted([*constants, *frame.columns])
    key = _quoted(table.primary_key.columns.keys())
    ending = f" ON CONFLICT ({key}) {on_conflict}" if on_conflict else ""
    start = f'INSERT INTO "{table.name}" ({columns}) '
    if connection.dialect.name == "sqlite" or len(frame) <= _ROWS_A_STATEMENT:
        return _insert_values(connection, start, frame, constants, ending)
    frame = frame.select(*(pl.lit(value).alias(name) for name, value in constants.items()), "*")
    if not on_conflict:
        _copy(connection, table.name, frame)
        return len(frame)
    stage = f'CREATE TEMPORARY TABLE staged AS SELECT {columns} FROM "{table.name}" WITH NO DATA'
    connection.exec_driver_sql(stage)
    _copy(connection, "staged", frame)
    written = connection.exec_driver_sql(f"{start}SELECT * FROM staged{ending}").rowcount
    connection.exec_driver_sql("DROP TABLE staged")
    return written


def insert_parts(connection: sa.Connection, table: sa.Table, content: bytes, **row: Any) -> None:
    """Store bytes of any length as rows with a `part` and its `content`."""
    for part, first in enumerate(range(0, len(content), _PART_BYTES)):
        piece = content[first : first + _PART_BYTES]
        connection.execute(table.insert(), row | {"part": part, "content": piece})


def read_frame(connection: sa.Connection, query: sa.Select | sa.CompoundSelect) -> pl.DataFrame:
    """The rows of a query over text, numbers and booleans."""
    schema = {column.name: _DTYPES[column.type.python_type] for column in query.selected_columns}
    chunks = [pl.DataFrame(schema=schema)]
    with connection.execute(query) as result:
        # The driver's own tuples: wrapping each in a Row would double the time.
        while rows := result.cursor.fetchmany(_ROWS_A_CHUNK):
            chunks.append(pl.DataFrame(rows, schema=schema, orient="row"))
    return pl.concat(chunks, rechunk=True)


def _quoted(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _insert_values(
    connection: sa.Connection,
    start: str,
    frame: pl.DataFrame,
    constants: Mapping[str, int],
    ending: str,
) -> int:
    mark = "?" if connection.dialect.name == "sqlite" else "%s"
    row = f"({', '.join([*(f'{value:d}' for value in constants.values()), *[mark] * frame.width])})"
    step, written = _ROWS_A_STATEMENT * frame.width, 0
    for chunk in frame.iter_slices(_ROWS_A_CHUNK):
        columns = (column.to_list() for column in chunk)
        values = tuple(chain.from_iterable(zip(*columns, strict=True)))
        for first in range(0, len(values), step):
            batch = values[first : first + step]
            rows = ", ".join([row] * (len(batch) // frame.width))
            written += connection.exec_driver_sql(f"{start}VALUES {rows}{ending}", batch).rowcount
    return written


def _copy(connection: sa.Connection, table: str, frame: pl.DataFrame) -> None:
    statement = f'COPY "{table}" ({_quoted(frame.columns)}) FROM STDIN (FORMAT csv)'
    driver: Any = connection.connection.driver_connection
    with driver.cursor() as cursor, cursor.copy(statement) as copy:
        for chunk in frame.iter_slices(_ROWS_A_CHUNK):
            text = io.BytesIO()
            chunk.write_csv(text, include_header=False, quote_style="non_numeric")
            copy.write(text.getbuffer())
