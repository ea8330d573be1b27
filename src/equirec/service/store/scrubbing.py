"""Taking erased rows out of SQLite's files: from its log at once, and from its pages soon after.

Deleted rows are zeroed, but one that was ever moved can have left a copy in a page's unused space.
Only a rewrite of the file finds those.
"""

import secrets
import sqlite3
import threading
import time
from contextlib import AbstractContextManager, closing
from typing import Any

import sqlalchemy as sa

from equirec.service.errors import log
from equirec.service.store.connections import SQLITE_WAIT_SECONDS, connect_sqlite

_ATTEMPT_SECONDS, _PAUSE_SECONDS = 0.02, 0.2


def ask_for_vacuum(connection: sa.Connection) -> None:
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

    def vacuum(self) -> None:
        """Rewrite the file, if anyone was erased since the last time. Only writers wait."""
        with closing(connect_sqlite(self._url)) as connection:
            if (asked := connection.execute("PRAGMA user_version").fetchone()) == (0,):
                return
            with self._turn, connection:
                connection.execute("VACUUM")
                connection.execute("BEGIN IMMEDIATE")
                # Another process may have erased someone in between.
                if connection.execute("PRAGMA user_version").fetchone() == asked:
                    connection.execute("PRAGMA user_version = 0")
        self.empty_log()

    def vacuum_until(self, stop: threading.Event, seconds: float) -> None:
        while not stop.is_set():
            try:
                self.vacuum()
            except sqlite3.Error as error:
                log.warning("SQLite's file may still hold erased ids: VACUUM said %s.", error)
            stop.wait(seconds)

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
