"""A stored database opens in every later version."""

import hashlib
import shutil
from contextlib import contextmanager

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
    MIGRATIONS / "0004_versions_groups_and_staging.py": "5da5ab6c3551",
    MIGRATIONS / "0005_ids_in_one_form.py": "bd312e22fbba",
    MIGRATIONS / "0006_first_rating_of_users.py": "d5fb06348f14",
    MIGRATIONS / "0007_projects_of_interactions.py": "30f214be91cd",
    SRH_MIGRATIONS / "0001_first_schema.py": "ac15594a8cdb",
    SRH_MIGRATIONS / "0002_serve_the_live_run.py": "a660e499472b",
}


@contextmanager
def old_database(server, folder):
    """A service whose database has the first schemas, and an empty project."""
    with new_database(server, folder) as url, open_service(url) as service:
        for versions, table in ((MIGRATIONS, "alembic_version"), (SRH_MIGRATIONS, "srh_version")):
            (first := folder / table).mkdir()
            shutil.copy(versions / "0001_first_schema.py", first)
            service.database.migrate(first, table)
        insert(
            service, "projects (number, id, created_at) VALUES (1, 'music', '2026-01-01 00:00:00')"
        )
        yield service


def insert(service, *rows):
    with service.database.write() as connection:
        for row in rows:
            connection.exec_driver_sql(f"INSERT INTO {row}")


def test_no_migration_has_been_edited():
    files = [*MIGRATIONS.glob("*.py"), *SRH_MIGRATIONS.glob("*.py")]
    assert {f: hashlib.sha256(f.read_text().encode()).hexdigest()[:12] for f in files} == APPLIED


def test_ids_in_two_unicode_forms_become_one(database_server, tmp_path):
    joined, apart = "jos\u00e9", "jose\u0301"
    with old_database(database_server, tmp_path) as service:
        insert(
            service,
            f"""users (project, "user", attributes, version) VALUES
                (1, '{joined}', '{{"a": 1}}', 1),
                (1, '{apart}', '{{"b": 2}}', 2)""",
            f"items (project, item, name) VALUES (1, '{apart}', 'A song'), (1, 'x', NULL)",
            f"""ratings (project, "user", item, rating, version) VALUES (1, '{joined}', 'x', 1, 1),
                (1, '{apart}', 'x', 2, 2), (1, '{apart}', '{apart}', 3, 2)""",
            "srh_admins (id, name, login, email, password) VALUES (1, '', '', '', '')",
            "srh_projects (id, project, admin_id, description, situation, visible) "
            "VALUES (1, 1, 1, '', 'OPEN', true)",
            f"srh_items (id, project_id, project, item) VALUES (7, 1, 1, '{apart}')",
        )
        service.migrate()
        service.ensure_admin_key()
        with open_client(create_app(service)) as client:
            users = ok(client.get(f"{MUSIC}/users"))["data"]
            assert users == [{"user": joined, "attributes": {"a": 1, "b": 2}}]
            ratings = ok(client.get(f"{MUSIC}/ratings"))["data"]
            assert [tuple(row.values())[:3] for row in ratings] == [
                (joined, joined, 3),
                (joined, "x", 2),
            ]
            assert ok(client.get(f"{MUSIC}/items/{joined}"))["name"] == "A song"
        with service.database.read() as connection:
            assert connection.scalar(sa.text("SELECT item FROM srh_items WHERE id = 7")) == joined


def test_the_first_schema_becomes_the_declared_one_and_keeps_its_rows(database_server, tmp_path):
    def ours(name, kind, parents):
        return kind != "table" or name in tables.metadata.tables

    with old_database(database_server, tmp_path) as service:
        insert(
            service,
            """users (project, "user", attributes) VALUES (1, 'ana', '{"age": 31}')""",
            """ratings (project, "user", item, rating) VALUES (1, 'ana', 's1', 4)""",
            "runs (id, project, options, activate, status, error, created_at) VALUES "
            """('r', 1, '{}', true, 'failed', 'No "é" [1].', '2026-01-01 00:00:00')""",
        )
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
