"""Finding the rows of many ids.

The ids travel as one JSON array, so a statement is the same for any number of them, and neither
SQLAlchemy, the driver nor the database has to parse it again.
"""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from equirec.service.store.bulk import ROWS_A_STEP
from equirec.service.store.database import to_json

_IDS_A_QUERY = 2_000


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
) -> Iterator[sa.Row[Any]]:
    """The rows of `query` whose `column` is one of any number of `ids`."""
    return for_ids(connection, query.where(is_asked(column)), ids)
