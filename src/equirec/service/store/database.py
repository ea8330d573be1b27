"""Transactions and migrations, on SQLite and PostgreSQL alike."""

import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path

import psycopg
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext

from equirec.service.errors import Outdated
from equirec.service.store.connections import SQLITE_WAIT_SECONDS, create_engine, parse_url
from equirec.service.store.scrubbing import Scrubber

MIGRATIONS = Path(__file__).parent / "migrations" / "versions"
UNAVAILABLE = (
    sa.exc.OperationalError,
    sa.exc.InterfaceError,
    sa.exc.TimeoutError,
    psycopg.OperationalError,
    sqlite3.OperationalError,
)
"""What is raised while the database is down, full or too busy."""

_BEGIN_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ"
_READ_SCHEMA = "SELECT version_num FROM alembic_version"
_READ_SCHEMA_DURABLY = """
SELECT version_num, CASE current_setting('synchronous_commit')
    WHEN 'off' THEN set_config('synchronous_commit', 'local', true) END
FROM alembic_version
"""
_WRITERS, _READERS = 10, 14
_FULL_SECONDS = 30
_LEAST_FREE_BYTES = 2**20
# PostgreSQL's codes: a lost connection or server, too many, a clash of transactions, and read-only.
_PASSING = ("08", "57P", "53300", "40", "25006", "SQLITE_BUSY", "SQLITE_LOCKED")
_FULL = ("53100", "SQLITE_FULL", "SQLITE_IOERR_WRITE")
_TIMEOUTS = ("statement", "lock", "idle_in_transaction_session")
_MIGRATION_LOCK = int.from_bytes(b"equirec")


class Database:
    def __init__(self, url: str) -> None:
        self.url = parse_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        # Two pools, so that writers who wait for a lock never take a reader's connection.
        self.engine = create_engine(self.url, _WRITERS)
        self._readers = create_engine(self.url, _READERS, "AUTOCOMMIT")
        self._full_until = 0.0
        # SQLite's waiting writers poll, and one can starve; on a lock they take turns.
        self._turn = threading.Lock() if self.is_sqlite else nullcontext()
        self.scrubber = Scrubber(self.url, self._turn) if self.is_sqlite else None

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
            with self._begin() as connection:
                self._require_own_schema(connection)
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

    def require_writable(self, connection: sa.Connection) -> None:
        """Raise as a write would, without waiting for a writer."""
        self._require_own_schema(connection)
        if not self.is_sqlite:
            connection.exec_driver_sql("DELETE FROM workers WHERE false")

    @contextmanager
    def migrating(self) -> Iterator[sa.Connection]:
        """A transaction that processes which start together take turns at."""
        trying = sa.select(sa.func.pg_try_advisory_xact_lock(_MIGRATION_LOCK))
        while True:
            with self._begin() as connection:
                if self.is_sqlite or connection.scalar(trying):
                    for limit in () if self.is_sqlite else _TIMEOUTS:
                        connection.exec_driver_sql(f"SET LOCAL {limit}_timeout = 0")
                    yield connection
                    return
            # Outside any transaction: the queue's new indexes wait for each that is open.
            time.sleep(0.1)

    def migrate(
        self,
        versions: Path,
        version_table: str,
        before: Callable[[sa.Connection, str], None] = lambda connection, revision: None,
    ) -> None:
        """Apply the Alembic revisions in `versions`. `before` sees a stored schema as it was."""
        config = Config(attributes={"version_table": version_table})
        config.set_main_option("path_separator", "newline")
        for option, folder in (
            ("script_location", MIGRATIONS.parent),
            ("version_locations", versions),
        ):
            config.set_main_option(option, str(folder).replace("%", "%%"))
        with self.migrating() as connection:
            context = MigrationContext.configure(connection, opts=dict(config.attributes))
            revision = context.get_current_revision()
            if revision and revision < last_revision(versions):
                if not self.is_sqlite:  # Writers that have read the old revision finish first.
                    connection.exec_driver_sql(f"LOCK TABLE {version_table}")
                before(connection, revision)
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    def flush_deleted(self, patience: float = SQLITE_WAIT_SECONDS) -> None:
        """Empty SQLite's log, which would keep deleted rows until it is next overwritten."""
        if self.scrubber:
            self.scrubber.empty_log(patience)

    @contextmanager
    def _begin(self) -> Iterator[sa.Connection]:
        with self._turn, self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def _require_own_schema(self, connection: sa.Connection) -> None:
        query = _READ_SCHEMA if self.is_sqlite else _READ_SCHEMA_DURABLY
        if connection.exec_driver_sql(query).scalar_one() > last_revision(MIGRATIONS):
            raise Outdated("A later equirec has upgraded the database. Restart with that version.")

    def close(self) -> None:
        self.engine.dispose()
        self._readers.dispose()


@cache
def last_revision(versions: Path) -> str:
    return max(file.name.partition("_")[0] for file in versions.glob("*.py"))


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
