"""Frames into tables and out of them, at the speed of each database's own bulk load."""

import io
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa
from sqlalchemy.sql.selectable import ExecutableReturnsRows

_ROWS_A_STATEMENT = 250
_ROWS_A_CHUNK = 50_000
# No other thread runs while rows are converted, or a value is decoded, so each step is short.
# A request waits for one each time that it gives up the GIL, which it does dozens of times.
ROWS_A_STEP = 500
_PART_BYTES = 2**20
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
    if frame.is_empty():
        return 0
    constants = constants or {}
    columns = (*constants, *frame.columns)
    start, ending = _around_values(table, columns, on_conflict)
    if connection.dialect.name == "sqlite" or len(frame) <= _ROWS_A_STATEMENT:
        return _insert_values(connection, start, frame, constants, ending)
    frame = frame.select(*(pl.lit(value).alias(name) for name, value in constants.items()), "*")
    if not on_conflict:
        _copy(connection, table.name, frame)
        return len(frame)
    empty = f'SELECT {_quoted(columns)} FROM "{table.name}" WITH NO DATA'
    connection.exec_driver_sql(f"CREATE TEMPORARY TABLE staged AS {empty}")
    _copy(connection, "staged", frame)
    written = connection.exec_driver_sql(f"{start}SELECT * FROM staged{ending}").rowcount
    connection.exec_driver_sql("DROP TABLE staged")
    return written


class Rows(NamedTuple):
    """Up to a few hundred, with the same fields. `on_conflict` is as for `insert_frame`."""

    table: sa.Table
    rows: list[dict[str, Any]]
    on_conflict: str


def insert_rows(connection: sa.Connection, *inserts: Rows) -> list[set[tuple[Any, ...]]]:
    """Insert into each table once, and give the keys written to each.

    PostgreSQL gets one statement, since a round trip costs more than a small insert.
    """
    texts = [_inserting(connection, each) for each in inserts]
    values = [tuple(value for row in each.rows for value in row.values()) for each in inserts]
    if connection.dialect.name == "sqlite" or len(inserts) == 1:
        results = map(connection.exec_driver_sql, texts, values)
        return [set(map(tuple, written)) for written in results]
    steps = ", ".join(f"step{number} AS ({text})" for number, text in enumerate(texts))
    keys = ", ".join(f"(SELECT json_agg(step{n}) FROM step{n})" for n in range(len(texts)))
    written = connection.exec_driver_sql(f"WITH {steps} SELECT {keys}", sum(values, ())).one()
    return [{tuple(key.values()) for key in each or ()} for each in written]


def _inserting(connection: sa.Connection, insert: Rows) -> str:
    table, rows, on_conflict = insert
    start, ending = _around_values(table, tuple(rows[0]), on_conflict)
    marks = ", ".join([f"({', '.join([_mark(connection)] * len(rows[0]))})"] * len(rows))
    return f"{start}VALUES {marks}{ending} RETURNING {_quoted(table.primary_key.columns.keys())}"


def insert_parts(connection: sa.Connection, table: sa.Table, content: bytes, **row: Any) -> None:
    """Store bytes of any length as rows with a `part` and its `content`."""
    for part, first in enumerate(range(0, len(content), _PART_BYTES)):
        piece = content[first : first + _PART_BYTES]
        connection.execute(table.insert(), row | {"part": part, "content": piece})


def read_frame(connection: sa.Connection, query: ExecutableReturnsRows) -> pl.DataFrame:
    """The rows of a query over text, numbers and booleans."""
    schema = {column.name: _DTYPES[column.type.python_type] for column in query.exported_columns}
    chunks = [pl.DataFrame(schema=schema)]
    with connection.execute(query) as result:
        # The driver's own tuples: wrapping each in a Row would double the time.
        while rows := result.cursor.fetchmany(ROWS_A_STEP):
            chunks.append(pl.DataFrame(rows, schema=schema, orient="row"))
    return pl.concat(chunks, rechunk=True)


@cache
def _around_values(
    table: sa.Table, columns: tuple[str, ...], on_conflict: str | None
) -> tuple[str, str]:
    key = _quoted(table.primary_key.columns.keys())
    ending = f" ON CONFLICT ({key}) {on_conflict}" if on_conflict else ""
    return f'INSERT INTO "{table.name}" ({_quoted(columns)}) ', ending


def _mark(connection: sa.Connection) -> str:
    return "?" if connection.dialect.name == "sqlite" else "%s"


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _insert_values(
    connection: sa.Connection,
    start: str,
    frame: pl.DataFrame,
    constants: Mapping[str, int],
    ending: str,
) -> int:
    mark = _mark(connection)
    row = f"({', '.join([*(f'{value:d}' for value in constants.values()), *[mark] * frame.width])})"
    step, written = _ROWS_A_STATEMENT * frame.width, 0
    for chunk in frame.iter_slices(ROWS_A_STEP):
        columns = (column.to_list() for column in chunk)
        values = tuple(chain.from_iterable(zip(*columns, strict=True)))
        for first in range(0, len(values), step):
            batch = values[first : first + step]
            rows = ", ".join([row] * (len(batch) // frame.width))
            written += connection.exec_driver_sql(f"{start}VALUES {rows}{ending}", batch).rowcount
    return written


def _copy(connection: sa.Connection, table: str, frame: pl.DataFrame) -> None:
    statement = f'COPY "{table}" ({_quoted(frame.columns)}) FROM STDIN (FORMAT csv)'
    in_hex = (r"\x" + pl.col(pl.Binary).bin.encode("hex")).name.keep()
    driver: Any = connection.connection.driver_connection
    with driver.cursor() as cursor, cursor.copy(statement) as copy:
        for chunk in frame.iter_slices(_ROWS_A_CHUNK):
            text = io.BytesIO()
            chunk = chunk.with_columns(in_hex)
            chunk.write_csv(text, include_header=False, quote_style="non_numeric")
            copy.write(text.getbuffer())
