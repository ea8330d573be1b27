"""A stored database opens in every later version."""

import hashlib
import shutil

import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from equirec.service.app import create_app
from equirec.service.core import MIGRATIONS
from equirec.service.store import tables
from equirec.srh.app import MIGRATIONS as SRH_MIGRATIONS
from tests.service.support import MUSIC, new_database, ok, open_client, open_service

# A database that has had a migration never runs it again. To change a table, add another.
APPLIED = {
    MIGRATIONS / "0001_first_schema.py": "a4301abf6000",
    MIGRATIONS / "0002_mark_the_sample.py": "684d5b85d544",
    MIGRATIONS / "0003_errors_as_parts.py": "567206455b39",
    SRH_MIGRATIONS / "0001_first_schema.py": "ac15594a8cdb",
}


def test_no_migration_has_been_edited():
    files = [*MIGRATIONS.glob("*.py"), *SRH_MIGRATIONS.glob("*.py")]
    assert {f: hashlib.sha256(f.read_text().encode()).hexdigest()[:12] for f in files} == APPLIED


def test_the_first_schema_becomes_the_declared_one_and_keeps_its_rows(database_server, tmp_path):
    def ours(name, kind, parents):
        return kind != "table" or name in tables.metadata.tables

    (first := tmp_path / "first").mkdir()
    shutil.copy(MIGRATIONS / "0001_first_schema.py", first)
    with new_database(database_server, tmp_path) as url, open_service(url) as service:
        service.database.migrate(first, "alembic_version")
        with service.database.write() as connection:
            for row in (
                "projects (number, id, created_at) VALUES (1, 'music', '2026-01-01 00:00:00')",
                """users (project, "user", attributes) VALUES (1, 'ana', '{"age": 31}')""",
                """ratings (project, "user", item, rating) VALUES (1, 'ana', 's1', 4)""",
                "runs (id, project, options, activate, status, error, created_at) VALUES "
                """('r', 1, '{}', true, 'failed', 'No "é" [1].', '2026-01-01 00:00:00')""",
            ):
                connection.execute(sa.text(f"INSERT INTO {row}"))
        service.migrate()
        service.ensure_admin_key()
        with service.database.read() as connection:
            options = {"include_name": ours, "compare_server_default": True}
            context = MigrationContext.configure(connection, opts=options)
            assert compare_metadata(context, tables.metadata) == []
        with open_client(create_app(service)) as client:
            assert ok(client.get(f"{MUSIC}/users/ana"))["attributes"] == {"age": 31}
            assert ok(client.get(f"{MUSIC}/ratings/ana/s1"))["rating"] == 4
            assert ok(client.get(f"{MUSIC}/runs/r"))["error"] == 'No "é" [1].'
