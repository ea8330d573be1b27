"""The one way to connect, for SQLAlchemy's pools, the fast path and the queue.

No setting of a PostgreSQL session is relied on: behind a pooler, each transaction has another.
"""

import json
import os
import selectors
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import psycopg
import sqlalchemy as sa

from equirec.errors import InputError

SQLITE_WAIT_SECONDS = 120
_LEAST_SQLITE = (3, 35)
_POSTGRES_DEFAULTS = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 10}
_SERVER_PROCESS = "SELECT pg_backend_pid()"
"""Differs from what the connection was told only behind a pooler such as PgBouncer, where the next
transaction may reach a server process that lacks the statements prepared in this one.
"""
# The default one takes four system calls, and the GIL is given up for each.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)

to_json = partial(json.dumps, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def parse_url(text: str) -> sa.URL:
    """Also creates a missing SQLite file, for its owner alone."""
    remedy = "Write sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME."
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(f"The database is not a URL. {remedy}") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError(f"The database {url} cannot be used. {remedy}")
    if sqlite3.sqlite_version_info < _LEAST_SQLITE:
        raise InputError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and the service needs 3.35 or "
            "later. Use a newer Python, or PostgreSQL."
        )
    file = Path(url.database).resolve()
    # An existing file is never opened: closing it would drop this process's SQLite locks.
    with suppress(FileExistsError):
        os.close(os.open(file, os.O_CREAT | os.O_EXCL, 0o600))
    return sa.URL.create("sqlite", database=str(file))


def create_engine(url: sa.URL, connections: int, isolation: str = "READ COMMITTED") -> sa.Engine:
    is_sqlite = url.get_backend_name() == "sqlite"
    engine = sa.create_engine(
        url,
        connect_args={} if is_sqlite else _arguments(url) | {"cursor_factory": _BinaryCursor},
        isolation_level=None if is_sqlite else isolation,
        pool_size=connections,
        max_overflow=0,  # Those would be opened and closed again for each burst of requests.
        pool_use_lifo=True,
        hide_parameters=True,
        json_serializer=to_json,
    )
    if is_sqlite:
        sa.event.listen(engine, "do_connect", lambda *_: connect_sqlite(url))
    else:
        sa.event.listen(engine, "connect", _prepare_unless_pooled)
        sa.event.listen(engine, "checkout", _require_alive)
        sa.event.listen(engine, "handle_error", _read_only_as_outage)
    return engine


def connect_sqlite(url: sa.URL, timeout: float = SQLITE_WAIT_SECONDS) -> sqlite3.Connection:
    connection = sqlite3.connect(
        str(url.database), timeout, isolation_level="IMMEDIATE", check_same_thread=False
    )
    for pragma in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON", "cache_size=-32000"):
        connection.execute(f"PRAGMA {pragma}")
    # The switch to a log ignores the timeout, so it fails if two processes make a file together.
    for _ in range(50):
        with suppress(sqlite3.OperationalError):
            connection.execute("PRAGMA journal_mode=WAL")
            return connection
        time.sleep(0.1)
    connection.execute("PRAGMA journal_mode=WAL")
    return connection


class _BinaryCursor(psycopg.Cursor[Any]):
    """As text, floats and times would follow `extra_float_digits` and `DateStyle`."""

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        # Not several statements in one text, which take no parameters; nor the catalog's own types.
        options["binary"] = bool(params) and "pg_catalog." not in str(query)
        return super().execute(query, params, **options)


async def connect_async(url: sa.URL) -> psycopg.AsyncConnection[Any]:
    """To PostgreSQL, for lone queries that ask for binary rows."""
    connection = await psycopg.AsyncConnection.connect(**_arguments(url), autocommit=True)
    cursor = await connection.execute(_SERVER_PROCESS)
    is_direct = await cursor.fetchone() == (connection.info.backend_pid,)
    connection.prepare_threshold = 0 if is_direct else None
    return connection


@contextmanager
def configuring_other_pools() -> Iterator[None]:
    """Around a library's call that makes its own PostgreSQL engine from our URL."""
    sa.event.listen(sa.Pool, "connect", _prepare_unless_pooled)
    try:
        yield
    finally:
        sa.event.remove(sa.Pool, "connect", _prepare_unless_pooled)


def _arguments(url: sa.URL) -> dict[str, Any]:
    """As SQLAlchemy reads the URL. Written out again, a space would be a `+`, which libpq keeps."""
    _, given = url.get_dialect()().create_connect_args(url)
    return _POSTGRES_DEFAULTS | dict(given) | {"client_encoding": "utf8"}


def _prepare_unless_pooled(connection: psycopg.Connection[Any], *_: Any) -> None:
    if connection.execute(_SERVER_PROCESS).fetchone() != (connection.info.backend_pid,):
        connection.prepare_threshold = None
    connection.rollback()


def _require_alive(connection: psycopg.Connection[Any], *_: Any) -> None:
    """An idle connection has nothing to read, unless it was closed or its keepalives failed.

    The pool then opens another. A ping would cost a round trip each time.
    """
    with _Selector() as selector:
        selector.register(connection.fileno(), selectors.EVENT_READ)
        if selector.select(0):
            raise sa.exc.DisconnectionError


def _read_only_as_outage(context: sa.engine.ExceptionContext) -> Exception | None:
    """A session can stay read-only once the server takes writes again, so all are replaced."""
    if not isinstance(error := context.original_exception, psycopg.errors.ReadOnlySqlTransaction):
        return None
    context.is_disconnect = True
    return sa.exc.OperationalError(None, None, error)
