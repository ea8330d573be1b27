"""Connections, transactions and migrations, on SQLite and PostgreSQL alike."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from equirec.errors import InputError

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
_SQLITE_WAIT_SECONDS = 120
_MIGRATION_LOCK = int.from_bytes(b"equirec")

to_json = partial(json.dumps, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


class Database:
    def __init__(self, url: str) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        if self.is_sqlite:
            _create_private(Path(str(self.url.database)))
        self.engine = sa.create_engine(
            self.url,
            connect_args={"timeout": _SQLITE_WAIT_SECONDS} if self.is_sqlite else POSTGRES_OPTIONS,
            pool_size=8,
            max_overflow=32 if self.is_sqlite else 12,
            pool_pre_ping=not self.is_sqlite,
            hide_parameters=True,
            json_serializer=to_json,
        )
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _configure_sqlite)
        # SQLite's waiting writers poll, and one can starve; on a lock they take turns.
        self._turn = threading.Lock() if self.is_sqlite else nullcontext()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """One snapshot, which neither waits for writers nor holds them up."""
        with self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """One transaction, on disk when the block ends. Never open one inside another."""
        with self._turn, self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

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
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    def flush_deleted(self) -> None:
        """Empty SQLite's log, which would keep deleted rows until it is next overwritten."""
        if self.is_sqlite:
            # While it waits for a long reader it holds writers up, so it gives up soon.
            connection = sqlite3.connect(str(self.url.database), timeout=1)
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            connection.close()

    def close(self) -> None:
        self.engine.dispose()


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
