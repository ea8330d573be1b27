"""Taking erased rows out of SQLite's files: from its log at once, and from its pages soon after.

Deleted rows are zeroed, but one that was ever moved can have left a copy in a page's unused space.
Those go when their table is written anew, since the pages that this frees are zeroed whole.
"""

import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

import sqlalchemy as sa

from equirec.service.errors import log
from equirec.service.store.connections import SQLITE_WAIT_SECONDS, connect_sqlite
from equirec.service.store.tables import metadata

_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table'"
_TRIGGERS = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?"
_ATTEMPT_SECONDS, _PAUSE_SECONDS = 0.02, 0.2


def ask_for_scrub(connection: sa.Connection) -> None:
    """In the transaction that erases, so that the request outlives a crash."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"PRAGMA user_version = {1 + secrets.randbelow(2**30)}")


class Scrubber:
    """`turn` is the lock that this process's writers hold."""

    def __init__(self, url: sa.URL, turn: AbstractContextManager[Any]) -> None:
        self._url, self._turn = url, turn
        self._checkpointing = threading.Lock()

    def empty_log(self, patience: float = SQLITE_WAIT_SECONDS) -> None:
        """That waits for the readers that began earlier; in the background, past `patience`."""
        emptying = threading.Thread(target=self._checkpoint, daemon=True)
        emptying.start()
        emptying.join(patience)
        if emptying.is_alive():
            log.warning("A reader keeps deleted rows in SQLite's log. They go when it ends.")

    def scrub(self) -> None:
        """Rewrite the tables, if anyone was erased since the last time. Only writers wait."""
        with closing(connect_sqlite(self._url)) as connection:
            if (asked := connection.execute("PRAGMA user_version").fetchone()) == (0,):
                return
            connection.execute("PRAGMA foreign_keys = OFF")
            for (table,) in connection.execute(_TABLES).fetchall():
                # Not the queue's; nor the models' shared files, which are large and name nobody.
                if table != "models" and (table in metadata.tables or table.startswith("srh_")):
                    with self._writing(connection):
                        _rewrite(connection, table)
            with self._writing(connection):
                # Someone may have been erased meanwhile.
                if connection.execute("PRAGMA user_version").fetchone() == asked:
                    connection.execute("PRAGMA user_version = 0")
        self.empty_log()

    def scrub_until(self, stop: threading.Event, seconds: float) -> None:
        while not stop.is_set():
            try:
                self.scrub()
            except sqlite3.Error as error:
                log.warning("SQLite's file may still hold erased ids: %s.", error)
            stop.wait(seconds)

    @contextmanager
    def _writing(self, connection: sqlite3.Connection) -> Iterator[None]:
        with self._turn, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield
        time.sleep(_ATTEMPT_SECONDS)  # For the writers that have waited.

    def _checkpoint(self) -> None:
        # An attempt holds writers up, so they are short, and come one at a time. Each takes the
        # writers' turn: before 3.51.3, SQLite can lose a commit that races a checkpoint.
        with self._checkpointing, closing(connect_sqlite(self._url)) as connection:
            connection.execute(f"PRAGMA busy_timeout = {_ATTEMPT_SECONDS * 1000:.0f}")
            while True:
                with self._turn:
                    if not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                        return
                time.sleep(_PAUSE_SECONDS)


def _rewrite(connection: sqlite3.Connection, table: str) -> None:
    triggers = dict(connection.execute(_TRIGGERS, [table]))
    for statement in (
        *(f'DROP TRIGGER "{name}"' for name in triggers),
        f'CREATE TEMPORARY TABLE kept AS SELECT * FROM "{table}"',
        f'DELETE FROM "{table}"',
        f'INSERT INTO "{table}" SELECT * FROM kept',
        "DROP TABLE kept",
        *triggers.values(),
    ):
        connection.execute(statement)
