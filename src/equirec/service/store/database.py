"""Connections, transactions and migrations, on SQLite and PostgreSQL alike."""

import json
import os
import selectors
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from equirec.errors import InputError
from equirec.service.errors import log

UNAVAILABLE = (
    sa.exc.OperationalError,
    sa.exc.InterfaceError,
    sa.exc.TimeoutError,
    psycopg.OperationalError,
    sqlite3.OperationalError,
)
"""What is raised while the database is down, full or too busy."""

POSTGRES_OPTIONS: dict[str, Any] = {
    "connect_timeout": 5,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 10,
    "client_encoding": "utf8",
}
SERVER_PROCESS = "SELECT pg_backend_pid()"
"""Differs from what the connection was told only behind a pooler such as PgBouncer, where the next
transaction may reach a server process that lacks the statements prepared in this one.
"""
_BEGIN_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ"
# The default one takes four system calls, and the GIL is given up for each.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
_WRITERS, _READERS = 10, 14
_SQLITE_WAIT_SECONDS = 120
_FULL_SECONDS = 30
_LEAST_FREE_BYTES = 2**20
# PostgreSQL's codes: a lost connection or server, too many of them, and a clash of transactions.
_PASSING = ("08", "57P", "53300", "40", "SQLITE_BUSY", "SQLITE_LOCKED")
_FULL = ("53100", "SQLITE_FULL", "SQLITE_IOERR_WRITE")
_MIGRATION_LOCK = int.from_bytes(b"equirec")

to_json = partial(json.dumps, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


class Database:
    def __init__(self, url: str) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        if self.is_sqlite:
            _create_private(Path(str(self.url.database)))
        # Two pools, so that writers who wait for a lock never take a reader's connection.
        self.engine, self._readers = self._engine(_WRITERS), self._engine(_READERS, "AUTOCOMMIT")
        self._full_until = 0.0
        # SQLite's waiting writers poll, and one can starve; on a lock they take turns.
        self._turn = threading.Lock() if self.is_sqlite else nullcontext()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """One snapshot, which neither waits for writers nor holds them up."""
        with self.autocommit() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else _BEGIN_SNAPSHOT)
            yield connection

    def autocommit(self) -> sa.Connection:
        """`read` for a lone query, which needs no transaction and so makes one round trip."""
        return self._readers.connect()

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """One transaction, on disk when the block ends. Never open one inside another."""
        try:
            with self._turn, self.engine.begin() as connection:
                if self.is_sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        except UNAVAILABLE as error:
            if is_full(error):
                self._full_until = time.monotonic() + _FULL_SECONDS
            raise
        self._full_until = 0.0

    def lacks_space(self) -> bool:
        """Whether the last write, if it was recent, met a full disk; or SQLite's disk is full."""
        if self.is_sqlite and shutil.disk_usage(str(self.url.database)).free < _LEAST_FREE_BYTES:
            return True
        return time.monotonic() < self._full_until

    def migrate(self, versions: Path, version_table: str) -> None:
        """Apply the Alembic revisions in `versions`. Processes that start together take turns."""
        config = Config(attributes={"version_table": version_table})
        config.set_main_option("path_separator", "newline")
        for option, folder in (
            ("script_location", Path(__file__).parent / "migrations"),
            ("version_locations", versions),
        ):
            config.set_main_option(option, str(folder).replace("%", "%%"))
        with self.write() as connection:
            if not self.is_sqlite:
                connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    def flush_deleted(self, patience: float = _SQLITE_WAIT_SECONDS) -> None:
        """Empty SQLite's log, which would keep deleted rows until it is next overwritten.

        That waits for the readers that began earlier. If one outlasts `patience` seconds, the
        waiting goes on in the background.
        """
        if self.is_sqlite:
            flushing = threading.Thread(target=self._checkpoint, daemon=True)
            flushing.start()
            flushing.join(patience)
            if flushing.is_alive():
                log.warning("A reader keeps deleted rows in SQLite's log. They go when it ends.")

    def _engine(self, connections: int, isolation: str | None = None) -> sa.Engine:
        engine = sa.create_engine(
            self.url,
            connect_args={"timeout": _SQLITE_WAIT_SECONDS} if self.is_sqlite else POSTGRES_OPTIONS,
            isolation_level=None if self.is_sqlite else isolation,
            pool_size=connections,
            max_overflow=0,  # Those would be opened and closed again for each burst of requests.
            pool_use_lifo=True,
            hide_parameters=True,
            json_serializer=to_json,
        )
        if self.is_sqlite:
            sa.event.listen(engine, "connect", _configure_sqlite)
        else:
            sa.event.listen(engine, "connect", _configure_postgres)
            sa.event.listen(engine, "checkout", _require_alive)
        return engine

    def _checkpoint(self) -> None:
        # An attempt holds writers up, so each is short.
        with closing(sqlite3.connect(str(self.url.database), timeout=0.2)) as connection:
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                time.sleep(0.3)

    def close(self) -> None:
        self.engine.dispose()
        self._readers.dispose()


def is_passing(error: Exception) -> bool:
    """Whether the same statement may work later. An error with no code never reached a server."""
    code = _code_of(error)
    return code is None or code.startswith(_PASSING)


def is_full(error: BaseException) -> bool:
    return _code_of(error) in _FULL


def reason_of(error: Exception) -> str:
    """The database's own words, without the statement."""
    return str(getattr(error, "orig", error)).partition("\n")[0].rstrip(".")


def _code_of(error: BaseException) -> str | None:
    cause = getattr(error, "orig", error)
    return getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", None)


def _parse(text: str) -> sa.URL:
    remedy = "Write sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME."
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(f"The database is not a URL. {remedy}") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError(f"The database {url} cannot be used. {remedy}")
    return sa.URL.create("sqlite", database=str(Path(url.database).resolve()))


def _create_private(file: Path) -> None:
    # An existing file is never opened: closing it would drop this process's SQLite locks.
    with suppress(FileExistsError):
        os.close(os.open(file, os.O_CREAT | os.O_EXCL, 0o600))


def _configure_postgres(connection: psycopg.Connection[Any], record: Any) -> None:
    if connection.execute(SERVER_PROCESS).fetchone() != (connection.info.backend_pid,):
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


def _configure_sqlite(connection: sqlite3.Connection, record: Any) -> None:
    connection.isolation_level = None
    for pragma in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON", "cache_size=-32000"):
        connection.execute(f"PRAGMA {pragma}")
    # The switch to a log ignores the timeout, so it fails if two processes make a file together.
    for _ in range(50):
        with suppress(sqlite3.OperationalError):
            connection.execute("PRAGMA journal_mode=WAL")
            return
        time.sleep(0.1)
    connection.execute("PRAGMA journal_mode=WAL")
