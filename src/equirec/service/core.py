"""One process's database, queue and live models: the first argument of every operation."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from alembic.util import CommandError
from psycopg.errors import InsufficientPrivilege

from equirec.errors import InputError
from equirec.service.access import Logins
from equirec.service.live_models import LiveModel, LiveModels
from equirec.service.recorder import Recorder
from equirec.service.settings import Settings
from equirec.service.store.database import MIGRATIONS, UNAVAILABLE, Database, reason_of
from equirec.service.store.keys import ensure_admin_key
from equirec.service.store.paging import count
from equirec.service.store.projects import Project, get_project, lock_project
from equirec.service.store.queue import RunQueue
from equirec.service.store.tables import now, workers
from equirec.service.upgrade import finish_upgrade, keep_merged_rows

_GRANTS = (
    " Its role must be able to create tables, and the schema `dbos`. As an administrator, run: "
    "GRANT CREATE ON DATABASE name TO role; GRANT CREATE ON SCHEMA public TO role;"
)


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.database)
        self.queue = RunQueue(self.database)
        self.live = LiveModels()
        self.recorder = Recorder(self.database)
        self.logins = Logins(self.database)

    def migrate(self) -> None:
        """Create the tables, or bring them up to this version."""
        try:
            self.database.migrate(MIGRATIONS, "alembic_version", keep_merged_rows)
            self.queue.migrate()
        except (sa.exc.DatabaseError, *UNAVAILABLE) as error:
            problem = f"Cannot open the database {self.database.url}: {reason_of(error)}."
            is_denied = isinstance(getattr(error, "orig", None), InsufficientPrivilege)
            raise InputError(problem, _GRANTS * is_denied) from None
        except CommandError:
            raise InputError(
                f"The database {self.database.url} belongs to a later equirec, or another program."
            ) from None
        finish_upgrade(self.database, self.queue)
        # The last process may have died between a deletion and this step of it.
        self.database.flush_deleted(patience=5)

    def ensure_admin_key(self) -> str | None:
        """Make sure that someone can get in. Returns a key only if it had to generate one."""
        with self.database.write() as connection:
            return ensure_admin_key(connection, self.settings.admin_key)

    @contextmanager
    def reading(self, project_id: str) -> Iterator[tuple[sa.Connection, Project]]:
        """One snapshot of the database, and the project as it is in that snapshot."""
        with self.database.read() as connection:
            yield connection, get_project(connection, project_id)

    @contextmanager
    def writing(self, project_id: str, **changes: Any) -> Iterator[tuple[sa.Connection, Project]]:
        """One transaction, and the project as `lock_project` gives it with these `changes`."""
        with self.database.write() as connection:
            yield connection, lock_project(connection, project_id, **changes)

    def project(self, project_id: str) -> Project:
        with self.database.autocommit() as connection:
            return get_project(connection, project_id)

    def live_model(self, project_id: str) -> LiveModel:
        with self.reading(project_id) as (connection, project):
            return self.live.current(connection, project)

    def forget(self, number: int) -> None:
        """Drop what memory and SQLite's log hold of a project that was deleted or emptied."""
        self.live.forget(number)
        self.database.flush_deleted()

    def count_workers(self) -> int:
        lately = now() - timedelta(seconds=self.settings.worker_timeout)
        with self.database.autocommit() as connection:
            return count(connection, workers.select().where(workers.c.last_beat > lately))

    def close(self) -> None:
        self.recorder.flush()
        self.database.close()
