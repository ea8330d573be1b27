"""One process's database, queue and live models: the first argument of every operation."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from alembic.util import CommandError

from equirec.errors import InputError
from equirec.service.live import LiveModels
from equirec.service.settings import Settings
from equirec.service.store.database import UNAVAILABLE, Database
from equirec.service.store.keys import ensure_admin_key
from equirec.service.store.projects import Project, get_project
from equirec.service.store.queue import RunQueue
from equirec.service.throttle import Throttle

MIGRATIONS = Path(__file__).parent / "store" / "migrations" / "versions"


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.database)
        self.queue = RunQueue(self.database)
        self.live = LiveModels()
        self.logins = Throttle()
        self.scrubbing = threading.Lock()

    def migrate(self) -> None:
        """Create the tables, or bring them up to this version."""
        try:
            self.database.migrate(MIGRATIONS, "alembic_version")
        except (sa.exc.DatabaseError, *UNAVAILABLE) as error:
            reason = str(getattr(error, "orig", error)).splitlines()[0]
            raise InputError(f"Cannot open the database {self.database.url}: {reason}") from None
        except CommandError:
            raise InputError(
                f"The database {self.database.url} belongs to a later equirec, or another program."
            ) from None
        self.queue.migrate()

    def ensure_admin_key(self) -> str | None:
        """Make sure that someone can get in. Returns a key only if it had to generate one."""
        with self.database.write() as connection:
            return ensure_admin_key(connection, self.settings.admin_key)

    @contextmanager
    def reading(self, project_id: str) -> Iterator[tuple[sa.Connection, Project]]:
        """One snapshot of the database, and the project as it is in that snapshot."""
        with self.database.read() as connection:
            yield connection, get_project(connection, project_id)

    def close(self) -> None:
        self.database.close()
