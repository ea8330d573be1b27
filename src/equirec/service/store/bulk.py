"""Many rows at once: frames into tables and out of them, and the rows of many ids.

Frames move at the speed of each database's own bulk load. Ids travel as one JSON array, so a
statement is the same for any number of them, and nothing has to parse it again.
"""

import io
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import chain
from typing import Any

import polars as pl
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.sql.selectable import ExecutableReturnsRows

from equirec.service.store.connections import to_json

_ROWS_A_STATEMENT = 250
_ROWS_A_CHUNK = 50_000
# No other thread runs while rows are converted, or a value is decoded, so each step is short.
# A request waits for one each time that it gives up the GIL, which it does dozens of times.
ROWS_A_STEP = 500
_PART_BYTES = 2**20
_DTYPES = {str: pl.String, float: pl.Float64, int: pl.Int64, bool: pl.Boolean, bytes: pl.Binary}
_IDS_A_QUERY = 2_000


def insert_frame(
    connection: sa.Connection,
    table: sa.Table,
    frame: pl.DataFrame,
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
        results = _insert_values(connection, start, frame, constants, ending)
        return sum(result.rowcount for result in results)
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


def insert_returning(
    connection: sa.Connection,
    table: sa.Table,
    frame: pl.DataFrame,
    constants: Mapping[str, int],
    on_conflict: str,
    returned: list[str],
) -> set[tuple[Any, ...]]:
    """`insert_frame` for a few rows, which gives these columns of each row that it wrote."""
    start, ending = _around_values(table, (*constants, *frame.columns), on_conflict)
    ending += f" RETURNING {_quoted(returned)}"
    results = _insert_values(connection, start, frame, constants, ending)
    return {tuple(row) for result in results for row in result}


def insert_parts(connection: sa.Connection, table: sa.Table, content: bytes, **row: Any) -> None:
    """Store bytes of any length as rows with a `part` and its `content`."""
    for part, first in enumerate(range(0, len(content), _PART_BYTES)):
        piece = content[first : first + _PART_BYTES]
        connection.execute(table.insert(), row | {"part": part, "content": piece})


def schema_of(columns: Iterable[sa.ColumnElement[Any]]) -> dict[str, Any]:
    return {column.name: _DTYPES[column.type.python_type] for column in columns}


def read_frame(connection: sa.Connection, query: ExecutableReturnsRows) -> pl.DataFrame:
    """The rows of a query over text, numbers and booleans."""
    schema = schema_of(query.exported_columns)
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


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _insert_values(
    connection: sa.Connection,
    start: str,
    frame: pl.DataFrame,
    constants: Mapping[str, int],
    ending: str,
) -> Iterator[sa.CursorResult[Any]]:
    mark = "?" if connection.dialect.name == "sqlite" else "%s"
    # A version written into the text would make each small write a new statement to prepare.
    bound = tuple(constants.values()) if len(frame) <= _ROWS_A_STATEMENT else ()
    fixed = [mark if bound else f"{value:d}" for value in constants.values()]
    row = f"({', '.join(fixed + [mark] * frame.width)})"
    for chunk in frame.iter_slices(_ROWS_A_STATEMENT):
        columns = [[value] * len(chunk) for value in bound] + [each.to_list() for each in chunk]
        values = tuple(chain.from_iterable(zip(*columns, strict=True)))
        text = f"{start}VALUES {', '.join([row] * len(chunk))}{ending}"
        yield connection.exec_driver_sql(text, values)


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


class _Worded(FunctionElement[Any]):
    """SQL that each database words in its own way."""

    inherit_cache = True
    sqlite: str
    postgresql: str


class _Among(_Worded):
    inherit_cache = True
    sqlite, postgresql = "{} IN {}", "{} = ANY (ARRAY{})"


class _Elements(_Worded):
    inherit_cache = True
    sqlite = "(SELECT value FROM json_each({}))"
    postgresql = "(SELECT json_array_elements_text(CAST({} AS json)))"


@compiles(_Worded)
def _compile(worded: _Worded, compiler: SQLCompiler, **options: Any) -> str:
    parts = (compiler.process(part, **options) for part in worded.clauses)
    return getattr(worded, compiler.dialect.name).format(*parts)


def is_among(column: sa.ColumnElement[str], ids: sa.Select[Any]) -> sa.ColumnElement[Any]:
    """`in_`, by a look-up of each id. PostgreSQL would be free to scan the table instead."""
    return _Among(column, ids.scalar_subquery())


def is_asked(column: sa.ColumnElement[str]) -> sa.ColumnElement[Any]:
    """Whether it holds one of the ids that `for_ids` is given."""
    return _Among(column, _Elements(sa.bindparam("ids", type_=sa.Text)))


def for_ids(
    connection: sa.Connection, statement: sa.Executable, ids: list[str], **values: Any
) -> Iterator[Any]:
    """The rows of a statement that uses `is_asked`, in steps that let other threads run."""
    for first in range(0, len(ids), _IDS_A_QUERY):
        few = to_json(ids[first : first + _IDS_A_QUERY])
        for rows in connection.execute(statement, {"ids": few, **values}).partitions(ROWS_A_STEP):
            yield from rows


def rows_among(
    connection: sa.Connection, query: sa.Select[Any], column: sa.ColumnElement[str], ids: list[str]
) -> Iterator[Any]:
    """The rows of `query` whose `column` is one of any number of `ids`."""
    return for_ids(connection, query.where(is_asked(column)), ids)
