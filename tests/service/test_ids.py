"""Ids that look the same are one id, in the service as in a model."""

import hashlib
import json
import runpy
import zlib
from pathlib import Path

import polars as pl
import sqlalchemy as sa

from equirec.api.saving import Saveable
from equirec.data.ids import comparable
from equirec.service.app import create_app
from equirec.service.data.erasure import delete_users
from equirec.service.store.connections import to_json
from equirec.service.store.database import MIGRATIONS
from equirec.service.store.erased import any_deleted
from equirec.service.store.ids import stored_id
from equirec.service.store.models import split_model, write_model
from equirec.service.store.reports import split_report, write_report
from tests.service.console.support import Visitor
from tests.service.old_schemas import insert, old_database
from tests.service.support import MUSIC, ok, on_sqlite, open_client, stored_model, train

PLAIN, WIDE, UNBROKEN, MARKED = "a 1", "\uff41\u3000\uff11", "a\u00a01", "\ufeffa 1\u200b"


def rows(client, kind, *fields, **query):
    data = ok(client.get(f"{MUSIC}/{kind}", params=query))["data"]
    return [tuple(row[field] for field in fields) for row in data]


def listed(client, user, **query):
    return [
        item for (item,) in rows(client, f"users/{user}/recommendations", "item", n=999, **query)
    ]


def test_the_store_the_migration_and_the_library_agree_on_every_character():
    plain = runpy.run_path(str(MIGRATIONS / "0009_look_alike_ids.py"))["plain"]
    letters = [chr(code) for code in (*range(1, 0xD800), *range(0xE000, 0x10000))]
    ids = [text for letter in letters for text in (f"x{letter}x", f"{letter}x")]
    stored = [stored_id(text) for text in ids]
    assert stored == comparable(pl.Series(ids)).str.strip_chars().to_list()
    assert stored == list(map(plain, ids)) == list(map(stored_id, stored))
    assert stored_id("\ufeff") == stored_id("\u00ad \u2060") == plain("\ufeff") != ""


def test_every_spelling_reaches_one_row_which_keeps_the_callers_own(client):
    ok(client.post("/v1/projects", json={"id": "music", "scale": [1, 5]}), 201)
    ok(client.post(f"{MUSIC}/ratings", json=[{"user": WIDE, "item": UNBROKEN, "rating": 1}]))
    both = [{"user": each, "item": each, "rating": 2} for each in (PLAIN, MARKED)]
    assert ok(client.post(f"{MUSIC}/ratings", json=both))["duplicates"] == 1
    assert ok(client.post(f"{MUSIC}/feedback", json=both[1:]))["new"] == 1
    file = f"user,item,rating\n{UNBROKEN},{WIDE},3\n"
    assert ok(client.post(f"{MUSIC}/ratings", content=file))["changed"] == 1
    assert ok(client.get(MUSIC))["counts"] == {"users": 1, "items": 1, "ratings": 1, "feedback": 1}
    for each in (PLAIN, WIDE, UNBROKEN, MARKED):
        found = rows(client, "ratings", "user", "item", "rating", user=each, item=each)
        assert found == [(WIDE, UNBROKEN, 3)]
        assert ok(client.get(f"{MUSIC}/feedback/{each}/{each}"))["user"] == WIDE
    assert (
        client.get(f"{MUSIC}/ratings?format=csv").text.splitlines()[1] == f"{WIDE},{UNBROKEN},3.0"
    )

    assert ok(client.post(f"{MUSIC}/users", json=[{"user": PLAIN}]))["changed"] == 1
    assert ok(client.post(f"{MUSIC}/items", content=f"item,name\n{WIDE},A song\n"))["changed"] == 1
    assert rows(client, "ratings", "user", "item") == [(PLAIN, WIDE)]

    console, page = Visitor(client.app), "/console/projects/music/data/ratings"
    assert WIDE in console.get(page, params={"search": UNBROKEN}).text
    ok(console.submit(f"{page}/delete?user={MARKED}&item={WIDE}"), 303)
    assert rows(client, "ratings", "user") == []
    ok(client.delete(f"{MUSIC}/items/{MARKED}"), 204)
    assert ok(client.post(f"{MUSIC}/erasures", json=[UNBROKEN, WIDE]))["erased"] == 1
    assert not any(ok(client.get(MUSIC))["counts"].values())


def test_lists_and_erasure_take_any_spelling(music):
    new = [(WIDE, "s1"), ("u1", WIDE), ("\u200b", "s2")]
    ok(music.post(f"{MUSIC}/ratings", json=[{"user": u, "item": i, "rating": 5} for u, i in new]))
    run = train(music, recommender="baseline", folds=2)
    assert WIDE in listed(music, PLAIN) == listed(music, MARKED)
    assert "s2" not in listed(music, "\ufeff")
    assert WIDE not in listed(music, PLAIN, exclude=UNBROKEN)
    pair = {"user": MARKED, "item": UNBROKEN}
    (predicted,) = ok(music.post(f"{MUSIC}/predictions", json=[pair]))["data"]
    assert predicted.items() >= (pair | {"source": "model"}).items()
    ok(music.post(f"{MUSIC}/feedback", json=[pair | {"rating": 1}]))
    assert WIDE not in listed(music, WIDE)

    ok(music.delete(f"{MUSIC}/users/{UNBROKEN}"), 204)
    assert not stored_model(music.app.state.service, run).knows(WIDE)
    for each in (PLAIN, WIDE, MARKED):
        ok(music.get(f"{MUSIC}/users/{each}/recommendations"), 404)
        ok(music.post(f"{MUSIC}/predictions", json=[pair | {"user": each}]), 404)


def test_the_upgrade_merges_spellings_and_loses_nothing(
    database_server, tmp_path, monkeypatch, caplog
):
    digest = hashlib.sha256("2026-01-01T00:00:00+00:00 \uff47one".encode()).hexdigest()
    with old_database(database_server, tmp_path, 7) as service:
        insert(
            service,
            f"""users (project, "user", attributes, version, first_rated) VALUES
                (1, '{PLAIN}', '{{"a": 1}}', 1, 4), (1, '{WIDE}', '{{"a": 2, "b": 2}}', 2, 2),
                (1, '{MARKED}', NULL, 3, NULL), (1, '\uff5a', NULL, 1, 1)""",
            f"""items (project, item, name, available) VALUES (1, '{WIDE}', 'A song', NULL),
                (1, '{UNBROKEN}', NULL, false), (1, 'x', NULL, NULL)""",
            *(
                f"""{table} (project, "user", item, rating, "timestamp", version) VALUES
                (1, '{PLAIN}', 'x', 1, NULL, 1), (1, '{WIDE}', 'x', 2, NULL, 2),
                (1, '{WIDE}', '{WIDE}', 3, 20, 1), (1, '{MARKED}', '{UNBROKEN}', 4, 10, 2),
                (1, '\uff5a', '{UNBROKEN}', 5, NULL, 1)"""
                for table in ("ratings", "feedback")
            ),
            f"""events VALUES (1, '{PLAIN}', 'x', 1, 1, 1), (1, '{WIDE}', 'x', 1, 2, 1),
                (1, '{WIDE}', 'x', 2, 1, 2)""",
            *(f"live_lists VALUES (1, '{WIDE}', {n}, 'r', '[]', '[]', '{{}}')" for n in (1, 2)),
            f"deleted_users VALUES (1, '{digest}')",
            "srh_admins (id, name, login, email, password) VALUES (1, '', '', '', '')",
            "srh_projects (id, project, admin_id, description, situation, visible) "
            "VALUES (1, 1, 1, '', 'OPEN', true)",
            f"""srh_items (id, project_id, project, item, description)
                VALUES (7, 1, 1, '{UNBROKEN}', NULL), (8, 1, 1, '{WIDE}', 'Live')""",
            f"""srh_evaluators (id, project, "user") VALUES (1, 1, '{PLAIN}'), (2, 1, '{WIDE}'),
                (3, 1, '\uff5a')""",
            'srh_raters SELECT 1, id, 1, "user", true FROM srh_evaluators',
            "srh_skips VALUES (8, 2)",
            "srh_recommendations (id, matrix_id, evaluator_id, item_id, weight, fallback) "
            "VALUES (1, 1, 3, 7, 4, false), (2, 1, 2, 8, 3, false)",
            f"""srh_feedback (recommendation_id, project, "user", item, date)
                VALUES (1, 1, '\uff5a', '{UNBROKEN}', '2026-01-01 00:00:00'),
                (2, 1, '{WIDE}', '{WIDE}', '2026-01-01 00:00:00')""",
        )
        monkeypatch.chdir(tmp_path)
        service.migrate()
        (file,) = tmp_path.glob("equirec-merged-*.jsonl")
        saved = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
        ratings = [row["rating"] for row in saved if row["table"] == "ratings"]
        assert sorted(ratings) == [1, 2, 3, 4]
        assert "4 ratings into 2" in caplog.text
        assert str(file) in caplog.text
        service.ensure_admin_key()
        with open_client(create_app(service)) as client:
            users = rows(client, "users", "user", "attributes")
            assert users == [(PLAIN, {"a": 2, "b": 2}), ("\uff5a", {})]
            assert rows(client, "items", "item", "name", "available")[0] == (WIDE, "A song", False)
            for kind in ("ratings", "feedback"):
                merged = [(PLAIN, WIDE, 3), (PLAIN, "x", 2), ("\uff5a", WIDE, 5)]
                assert rows(client, kind, "user", "item", "rating") == merged
                assert ok(client.get(MUSIC))["counts"][kind] == 3
        expected = {
            '"user" FROM users JOIN projects USING (version)': [(PLAIN,), ("z",)],
            '"user", first_rated FROM users': [(PLAIN, 2), ("z", 1)],
            '"user", "timestamp", "count" FROM events': [(PLAIN, 1, 3), (PLAIN, 2, 1)],
            "id, item, description FROM srh_items": [(7, PLAIN, "Live")],
            "id, evaluator_id, item_id FROM srh_recommendations": [(1, 3, 7), (2, 1, 7)],
            'id, "user" FROM srh_evaluators': [(1, PLAIN), (3, "z")],
            'evaluator_id, "user" FROM srh_raters': [(1, PLAIN), (3, "z")],
            '"user", item FROM srh_feedback': [(PLAIN, PLAIN), ("z", PLAIN)],
            "* FROM srh_skips": [(7, 1)],
        }
        with service.reading("music") as (connection, project):
            assert {
                q: sorted(connection.execute(sa.text(f"SELECT {q}"))) for q in expected
            } == expected
            assert any_deleted(connection, project, ["\uff47one"])


def test_a_user_whom_an_early_model_holds_twice_leaves_it_whole(
    database_server, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    model = Saveable.load(Path(__file__).parents[1] / "model/stored/format-1/als.zip")
    ids = model.trained.catalogue.user_ids
    twice = ids.clone().scatter([0, 1], [UNBROKEN, WIDE])
    object.__setattr__(model.trained.catalogue, "user_ids", twice)
    with old_database(database_server, tmp_path, 8) as service:
        insert(
            service,
            "runs (id, project, options, activate, status, created_at, data_version) VALUES "
            "('r', 1, '{}', true, 'succeeded', '2026-01-01 00:00:00', 1)",
            f"""users (project, "user", first_rated)
                VALUES (1, '{UNBROKEN}', 0), (1, '{WIDE}', 0)""",
        )
        with service.database.write() as connection:
            parts = split_model(model)
            apart = parts.users.sort("position").with_columns(user=twice)
            write_model(connection, "r", parts._replace(users=apart))
            edits = [zlib.compress(to_json([[[], user, 0, 1]]).encode()) for user in twice[:2]]
            patches = pl.DataFrame({"user": twice[:2], "content": edits})
            write_report(connection, "r", split_report(model.report)._replace(patches=patches))
        service.migrate()
        named = {UNBROKEN, WIDE}
        assert named < stored_model(service, {"id": "r"}).report.document.keys()
        assert delete_users(service, "music", [PLAIN]) == 1
        erased = stored_model(service, {"id": "r"})
        assert erased.trained.catalogue.user_ids.equals(ids[2:])
        assert named.isdisjoint(erased.report.document)


@on_sqlite
def test_a_write_says_how_many_rows_it_took_for_a_look_alike(client):
    def merged(kind, *rows):
        reply = ok(client.post(f"{MUSIC}/{kind}", json=rows))
        assert bool(reply["notes"]) == bool(reply["merged"])
        return reply["merged"]

    ok(client.post("/v1/projects", json={"id": "music"}), 201)
    assert [merged("users", {"user": WIDE}, {"user": "x"}) for _ in range(2)] == [0, 0]
    assert merged("ratings", *({"user": u, "item": "i", "rating": 1} for u in (PLAIN, "x"))) == 1
    assert merged("items", {"item": PLAIN}, {"item": WIDE}, {"item": MARKED}) == 2
    assert merged("users", {"user": "\uff58"}, {"user": "jos\u00e9"}, {"user": "jose\u0301"}) == 1
