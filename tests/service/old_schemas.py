"""Databases as earlier versions left them."""

import shutil
from contextlib import contextmanager

from equirec.service.srh.app import MIGRATIONS as SRH_MIGRATIONS
from equirec.service.store.database import MIGRATIONS
from tests.service.support import new_database, open_service


@contextmanager
def old_database(server, folder, schema=1):
    """A service whose database has an early schema, SRH's first, and an empty project."""
    with new_database(server, folder) as url, open_service(url) as service:
        for versions, table, count in (
            (MIGRATIONS, "alembic_version", schema),
            (SRH_MIGRATIONS, "srh_version", 1),
        ):
            (first := folder / table).mkdir()
            for file in sorted(versions.glob("*.py"))[:count]:
                shutil.copy(file, first)
            service.database.migrate(first, table)
        insert(
            service, "projects (number, id, created_at) VALUES (1, 'music', '2026-01-01 00:00:00')"
        )
        yield service


def insert(service, *rows):
    with service.database.write() as connection:
        for row in rows:
            connection.exec_driver_sql(f"INSERT INTO {row}")
