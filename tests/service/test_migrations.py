"""A stored database opens in every later version."""

import hashlib
import json
from math import log2
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from equirec.api.saving import Saveable
from equirec.service.app import create_app
from equirec.service.srh.app import MIGRATIONS as SRH_MIGRATIONS
from equirec.service.store import queue, tables
from equirec.service.store.database import MIGRATIONS
from equirec.service.store.models import read_model
from tests.service.old_schemas import insert, old_database
from tests.service.support import MUSIC, is_stored, ok, open_client
from tests.storage.support import assert_same

# A database that has had a migration never runs it again. To change a table, add another.
APPLIED = {
    MIGRATIONS / "0001_first_schema.py": "a4301abf6000",
    MIGRATIONS / "0002_mark_the_sample.py": "684d5b85d544",
    MIGRATIONS / "0003_errors_as_parts.py": "567206455b39",
    MIGRATIONS / "0004_versions_groups_and_staging.py": "5da5ab6c3551",
    MIGRATIONS / "0005_ids_in_one_form.py": "bd312e22fbba",
    MIGRATIONS / "0006_first_rating_of_users.py": "d5fb06348f14",
    MIGRATIONS / "0007_projects_of_interactions.py": "30f214be91cd",
    MIGRATIONS / "0008_users_apart_and_counts.py": "b83299327369",
    MIGRATIONS / "0009_look_alike_ids.py": "a002215c9d2f",
    MIGRATIONS / "0010_deleted_items.py": "c6ef51fb4396",
    MIGRATIONS / "0011_final_erasure.py": "30b0adcac107",
    MIGRATIONS / "0012_types_of_event.py": "bb622bd616d7",
    MIGRATIONS / "0013_impressions.py": "14ec5fd0f1af",
    SRH_MIGRATIONS / "0001_first_schema.py": "ac15594a8cdb",
    SRH_MIGRATIONS / "0002_serve_the_live_run.py": "a660e499472b",
}


def test_no_migration_has_been_edited():
    files = [*MIGRATIONS.glob("*.py"), *SRH_MIGRATIONS.glob("*.py")]
    assert {f: hashlib.sha256(f.read_text().encode()).hexdigest()[:12] for f in files} == APPLIED


def test_ids_in_two_unicode_forms_become_one(database_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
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


@pytest.mark.parametrize(("schema", "name"), [(2, "als.zip"), (7, "lists/run.zip")])
def test_a_model_that_was_stored_whole_opens_and_loses_users_alone(
    database_server, tmp_path, schema, name
):
    content = (Path(__file__).parents[1] / "model/stored/format-1" / name).read_bytes()
    model = Saveable.from_bytes(content)
    due, gone, kept = (ids := model.trained.catalogue.user_ids)[:3]
    position = ids.index_of(gone)
    with old_database(database_server, tmp_path, schema) as service:
        with service.database.write() as connection:
            (old := sa.MetaData()).reflect(connection)
            run = {"id": "r", "project": 1, "options": {}, "activate": True, "data_version": 1}
            run |= {
                "status": "succeeded",
                "created_at": tables.now(),
                "report": model.report.document,
            }
            rated = {"first_rated": 0} if schema > 5 else {}
            for table, rows in {
                "runs": [run],
                "models": [
                    {"run": "r", "part": n, "content": c}
                    for n, c in enumerate((content[:9], content[9:]))
                ],
                "users": [{"project": 1, "user": user} | rated for user in (gone, kept)],
                "ratings": [
                    {"project": 1, "user": u, "item": "x", "rating": 1} for u in (gone, kept)
                ],
                "erasures": [{"run": "r", "user": due}],
            }.items():
                connection.execute(old.tables[table].insert(), rows)
        for _ in range(2):
            service.migrate()
        service.ensure_admin_key()

        def stored():
            with service.database.read() as connection:
                return read_model(connection, "r"), connection.execute(tables.models.select()).all()

        before, shared = stored()
        assert_same(before, model.without_users(due))
        factors = model.trained.ranker if schema == 2 else model.trained.ranker.parts.affinities
        assert is_stored(service, vector := factors.users[position, :8].tobytes())
        with open_client(create_app(service)) as client:
            ok(client.delete(f"{MUSIC}/users/{gone}"), 204)
            assert ok(client.get(MUSIC))["counts"]["ratings"] == 1
        after, still_shared = stored()
        assert_same(after, model.without_users(due).without_users(gone))
        assert still_shared == shared
        assert not is_stored(service, vector)


def test_an_upgrade_dates_earlier_erasures_and_takes_over_unfinished_runs(
    database_server, tmp_path
):
    def digest(user):
        return hashlib.sha256(f"2026-01-01T00:00:00+00:00 {user}".encode()).hexdigest()

    with old_database(database_server, tmp_path, 10) as service:
        insert(
            service,
            """users (project, "user") VALUES (1, 'back')""",
            f"deleted_users VALUES (1, '{digest('back')}'), (1, '{digest('gone')}')",
            "runs (id, project, options, activate, status, error, created_at) VALUES "
            """('r', 1, '{}', true, 'failed', '["Only gone."]', '2026-01-01 00:00:00'), """
            "('q', 1, '{}', true, 'queued', NULL, '2026-01-01 00:00:00')",
        )
        for _ in range(2):
            service.migrate()
        service.ensure_admin_key()
        with open_client(create_app(service)) as client:
            rows = [{"user": u, "item": "x", "rating": 1, "timestamp": 9} for u in ("back", "gone")]
            assert ok(client.post(f"{MUSIC}/ratings", json=rows))["dropped"] == {"erased": 1}
            assert ok(client.get(f"{MUSIC}/ratings"))["data"] == rows[:1]
            assert "deleted" in ok(client.get(f"{MUSIC}/runs/r"))["error"]
        (job,) = service.queue._client.list_workflows()
        assert (queue.run_of(job.workflow_id), job.app_version) == ("q", queue.VERSION)


@pytest.mark.parametrize("schema", [2, 10])
def test_an_earlier_version_can_write_no_project_key_or_beat(database_server, tmp_path, schema):
    with old_database(database_server, tmp_path, schema) as service:
        with service.database.read() as connection:
            (old := sa.MetaData()).reflect(connection)
        projects, keys, workers = (old.tables[name] for name in ("projects", "keys", "workers"))
        service.migrate()
        # How those versions lock a project, find a key and report in.
        for statement in (
            projects.update().values(version=projects.c.version + 1).returning(projects),
            sa.select(keys.c.role).filter_by(digest=""),
            workers.update().values(seen_at=tables.now()),
        ):
            with pytest.raises(sa.exc.DBAPIError, match="column"), service.database.write() as new:
                new.execute(statement)


def test_this_version_stops_writing_once_a_later_one_has_upgraded(client, service):
    ok(client.post("/v1/projects", json={"id": "music"}), 201)
    with service.database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    for reply in (client.post(f"{MUSIC}/users", json=[{"user": "a"}]), client.get("/health")):
        assert "later equirec" in ok(reply, 503)["detail"]


def test_the_lists_of_earlier_versions_become_impressions(database_server, tmp_path):
    with old_database(database_server, tmp_path, schema=10) as service:
        options = json.dumps({"group": ["gender"], "providers": None, "target": "equal"})
        insert(
            service,
            """users (project, "user") VALUES (1, 'ana')""",
            "items (project, item) VALUES (1, 'a'), (1, 'b'), (1, 'c')",
            "runs (id, project, options, activate, status, created_at) VALUES "
            f"('r', 1, '{options}', true, 'succeeded', '2026-01-01 00:00:00')",
            "events VALUES (1, 'ana', 'b', 1790000000.5, 1, 7), (1, 'ana', 'c', 1790000009, 1, 7)",
            """live_lists VALUES (1, 'ana', 7, 'r', '["a","b"]', '["c"]', '{"gender":"F"}')""",
        )
        with service.database.write() as connection:
            connection.exec_driver_sql("UPDATE projects SET kind = 'interactions'")
        service.migrate()
        service.ensure_admin_key()
        with open_client(create_app(service)) as client:
            (row,) = ok(client.get(f"{MUSIC}/impressions?user=ana"))["data"]
            assert (row["items"], row["run"], row["timestamp"]) == (["a", "b"], "r", 1790000000.5)
            found = ok(client.get(f"{MUSIC}/fairness?group=gender"))
            assert found["groupings"]["gender"]["groups"]["F"]["precision"] == 0.5
            assert "earlier version" in found["notes"][0]
            ok(client.patch(MUSIC, json={"keep_days": 1}))
            (day,) = ok(client.get(f"{MUSIC}/fairness"))["periods"]
            assert day["providers"]["above"][0]["share"] == pytest.approx(1 / (1 + 1 / log2(3)))
