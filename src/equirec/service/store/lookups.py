"""The queries behind a request for a list: `versions` gives the key's role and what has changed,
and `rows` a few rows of a statement that `bulk.for_ids` could run.

They run on the event loop, through the drivers themselves: a hop to a thread, or SQLAlchemy,
would each cost more than the rest of the request.
"""

import asyncio
import sys
from collections.abc import Awaitable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import psycopg
import sqlalchemy as sa
from anyio import to_thread
from sqlalchemy.dialects import sqlite

from equirec.service.errors import FAILURES
from equirec.service.store.connections import connect_async, connect_sqlite, to_json
from equirec.service.store.database import Database
from equirec.service.store.keys import Role

Question = tuple[str, str, str]
"""A key's digest, a project and a user."""
Query = sa.Select[Any] | sa.CompoundSelect[Any]

_PARAMETERS = ("digest", "project", "who")
_TIMEOUT_SECONDS = 10
_QUERY = """
SELECT keys.role, keys.project, projects.number, projects.items_version, projects.live_run,
    (SELECT revision FROM runs WHERE runs.id = projects.live_run),
    (SELECT version FROM users WHERE users.project = projects.number AND users."user" = asked.who)
FROM {asked}
LEFT JOIN keys ON keys.secret_digest = asked.digest AND keys.revoked_at IS NULL
LEFT JOIN projects ON projects.id = asked.project
"""
_ONE = _QUERY.format(asked="(SELECT :digest AS digest, :project AS project, :who AS who) AS asked")
_MANY = (
    _QUERY.format(
        asked="(SELECT q->>0 AS digest, q->>1 AS project, q->>2 AS who, place "
        "FROM jsonb_array_elements(%s::jsonb) WITH ORDINALITY AS questions (q, place)) AS asked"
    )
    + "ORDER BY asked.place"
)


class Versions(NamedTuple):
    """The key's role and project, and the versions that say what is still current.

    What does not exist is None, the role included.
    """

    role: Role
    project: str | None
    project_number: int
    items_version: int
    live_run: str | None
    revision: int | None
    user_version: int | None


class SqliteLookups:
    """In WAL mode a read never waits, and this one takes microseconds."""

    def __init__(self, database: Database) -> None:
        self._connection = connect_sqlite(database.url, timeout=5)
        self._dialect = sqlite.dialect(paramstyle="named")

    async def versions(self, question: Question) -> Versions:
        return Versions(*self._connection.execute(_ONE, _named(question)).fetchall()[0])

    async def rows(self, query: Query, ids: list[str], **values: Any) -> list[Any]:
        return self._connection.execute(*_for_driver(query, self._dialect, ids, values)).fetchall()

    async def close(self) -> None:
        self._connection.close()


class PooledLookups:
    """Through SQLAlchemy, on a thread. Async psycopg cannot run on Windows' event loop."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def versions(self, question: Question) -> Versions:
        (row,) = await to_thread.run_sync(self._rows, sa.text(_ONE), _named(question))
        return Versions(*row)

    async def rows(self, query: Query, ids: list[str], **values: Any) -> list[Any]:
        return await to_thread.run_sync(self._rows, query, values | {"ids": to_json(ids)})

    async def close(self) -> None:
        pass

    def _rows(self, query: sa.Executable, values: dict[str, Any]) -> list[Any]:
        with self._database.autocommit() as connection:
            return list(connection.execute(query, values))


class PostgresLookups:
    """Requests that arrive during one query share the next, so no answer predates its request."""

    def __init__(self, database: Database) -> None:
        self._url = database.url
        self._connection: psycopg.AsyncConnection | None = None
        self._waiting: list[tuple[Question, asyncio.Future[Any]]] = []
        self._asking: asyncio.Task[None] | None = None
        self._dialect, self._turn = database.engine.dialect, asyncio.Lock()

    async def versions(self, question: Question) -> Versions:
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((question, answer))
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._answer_all())
        return Versions(*await answer)

    async def rows(self, query: Query, ids: list[str], **values: Any) -> list[Any]:
        return await self._rows(*_for_driver(query, self._dialect, ids, values))

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def _answer_all(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            questions, answers = zip(*batch, strict=True)
            await settle(answers, self._rows(_MANY, [to_json(questions)]))

    async def _rows(self, text: str, values: Any) -> list[tuple]:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS), self._turn:
                try:
                    return await self._query(text, values)
                except BaseException:
                    await self.close()
                    raise
        except TimeoutError:
            raise psycopg.OperationalError from None

    async def _query(self, text: str, values: Any) -> list[tuple]:
        if self._connection:
            try:
                return await _fetch(self._connection, text, values)
            except psycopg.OperationalError:
                await self.close()  # It may date from before a restart of the server.
        self._connection = await connect_async(self._url)
        return await _fetch(self._connection, text, values)


async def settle(futures: Sequence[asyncio.Future[Any]], work: Awaitable[Sequence[Any]]) -> None:
    """Give each of the callers who share some work its own outcome, which may be an error."""
    try:
        outcomes = await work
    except FAILURES as error:
        outcomes = [error] * len(futures)
    for future, outcome in zip(futures, outcomes, strict=True):
        if not future.done():  # Else its caller has left.
            is_error = isinstance(outcome, BaseException)
            (future.set_exception if is_error else future.set_result)(outcome)


async def _fetch(connection: psycopg.AsyncConnection, text: str, values: Any) -> list[tuple]:
    cursor = await connection.execute(text, values, binary=True)
    return await cursor.fetchall()


def _for_driver(
    query: Query, dialect: sa.Dialect, ids: list[str], values: dict[str, Any]
) -> tuple[str, Any]:
    compiled = _compiled(query, dialect)
    return compiled.string, compiled.construct_params(values | {"ids": to_json(ids)})


@lru_cache(maxsize=32)
def _compiled(query: Query, dialect: sa.Dialect) -> sa.Compiled:
    return query.compile(dialect=dialect)


def _named(question: Question) -> dict[str, str]:
    return dict(zip(_PARAMETERS, question, strict=True))


Lookups = SqliteLookups | PostgresLookups | PooledLookups


def open_lookups(database: Database) -> Lookups:
    if database.is_sqlite:
        return SqliteLookups(database)
    return (PooledLookups if sys.platform == "win32" else PostgresLookups)(database)
