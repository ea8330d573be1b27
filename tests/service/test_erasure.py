"""A deleted user leaves no trace."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from equirec.service.app import create_app
from equirec.service.data import erasure, uploads
from equirec.service.store import deleting, runs, scrubbing
from equirec.service.training import execute_run
from tests.service.support import (
    MUSIC,
    during_training,
    erase_beside_writes,
    is_stored,
    ok,
    on_sqlite,
    open_client,
    open_service,
    read_run,
    serving_run,
    start,
    stored_model,
    stored_text,
    train,
    wait_for,
)
from tests.storage.support import assert_same

USER, SECRET = "someone-to-forget", "their-secret-faith"
PATH = f"{MUSIC}/users/{USER}"


@pytest.fixture
def service(music):
    attributes = {"gender": "F", "faith": SECRET}
    ok(music.post(f"{MUSIC}/users", json=[{"user": USER, "attributes": attributes}]))
    rows = [{"user": USER, "item": f"s{n}", "rating": 1 + n % 5} for n in range(1, 31)]
    ok(music.post(f"{MUSIC}/ratings", json=rows[:25]))
    ok(music.post(f"{MUSIC}/feedback", json=rows[25:]))
    return music.app.state.service


def vectors(model, user):
    trained = model.trained
    position = trained.catalogue.user_positions[user]
    return [part.users[position, :8].tobytes() for part in (trained.rater.model, trained.ranker)]


def test_rows_models_and_reports_forget_the_user(music, service):
    named = train(music, method="perturb", group="user", k=3, folds=2)
    live = train(music, folds=2)
    traces = USER.encode(), SECRET.encode(), *vectors(stored_model(service, live), USER)
    assert USER in str(named["report"])
    assert all(is_stored(service, trace) for trace in traces)
    ok(music.get(f"{PATH}/recommendations"))
    others = ok(music.get(f"{MUSIC}/users/u1/recommendations?log=false"))
    before = {run["id"]: stored_model(service, run) for run in (named, live)}

    ok(music.delete(PATH), 204)
    assert not is_stored(service, *traces)
    for run_id, model in before.items():
        expected = model.without_users(USER)
        assert_same(stored_model(service, {"id": run_id}), expected)
        assert read_run(music, run_id)["report"] == expected.report.to_dict()
    assert USER not in str(read_run(music, named["id"]))
    for run in (named, live):
        assert len(stored_model(service, run).trained.catalogue.rated) == run["ratings"] - 30
    for response in (
        music.get(PATH),
        music.delete(PATH),
        music.get(f"{PATH}/recommendations"),
        music.post(f"{MUSIC}/predictions", json=[{"user": USER, "item": "s1"}]),
    ):
        assert response.status_code == 404
    assert ok(music.get(f"{MUSIC}/users/u1/recommendations?log=false")) == others

    ok(music.post(f"{MUSIC}/users", json=[{"user": USER}]))
    assert ok(music.get(f"{PATH}/recommendations"))["data"][0]["source"] == "fallback"


@on_sqlite
def test_an_id_with_a_look_alike_is_found_and_erased_as_it_was_written(music, service):
    odd = ["no\u00a0break", "unseen\u200b", "\uff57ide"]
    rows = [{"user": user, "item": "s1", "rating": 4} for user in odd]
    ok(music.post(f"{MUSIC}/ratings", json=rows))
    run = train(music, recommender="baseline", folds=2)
    for user in odd:
        assert ok(music.get(f"{MUSIC}/users/{user}"))["user"] == user
        assert stored_model(service, run).knows(user)
        ok(music.delete(f"{MUSIC}/users/{user}"), 204)
        assert not stored_model(service, run).knows(user)


@on_sqlite
def test_a_process_follows_erasures_without_reading_its_model_again(music, service, monkeypatch):
    def served(user):
        rows = ok(music.get(f"{MUSIC}/users/{user}/recommendations"))["data"]
        return [(row["item"], row["prediction"]) for row in rows]

    def expected(user):
        return [each[:2] for each in model.without_items("s3").for_user(user).recommend()]

    # Its predictions for one user rest on the others' ratings.
    model = stored_model(service, train(music, recommender="collaborative", folds=2))
    ok(music.post(f"{MUSIC}/items", json=[{"item": "s3", "available": False}]))
    first = served("u1")
    monkeypatch.setattr("equirec.service.live_models.read_model", None)
    for numbers in (range(20, 200, 2), range(21, 99, 2)):
        users = [f"u{n}" for n in numbers]
        assert ok(music.post(f"{MUSIC}/erasures", json=[*users, "nobody"]))["erased"] == len(users)
        model = model.without_users(users)
        assert served("u1") == expected("u1") != first
        assert served("u199") == expected("u199")


@on_sqlite
def test_no_record_is_left_behind_as_rows_move_between_pages(music, service):
    model = stored_model(service, {"id": serving_run(music)})
    users = [f"u{n}" for n in np.random.default_rng(0).permutation(range(100, 200))]
    for start_at in range(0, len(users), 5):
        ok(music.post(f"{MUSIC}/erasures", json=users[start_at : start_at + 5]))
    assert not is_stored(service, *(each for user in users for each in vectors(model, user)))


@on_sqlite
def test_a_group_of_one_leaves_the_model_and_the_reports_that_held_its_member(music, service):
    earlier = train(music, recommender="baseline", folds=2, group=["gender", "plan"])
    ok(music.post(f"{MUSIC}/users", json=[{"user": "late", "attributes": {"gender": SECRET}}]))
    rows = [{"user": "late", "item": f"s{n}", "rating": 1 + n % 5} for n in range(1, 31)]
    ok(music.post(f"{MUSIC}/ratings", json=rows))
    run = train(music, recommender="baseline", folds=2, group=["gender", "plan"])
    model = stored_model(service, run)
    assert SECRET in str(run["report"])
    ok(music.delete(f"{MUSIC}/users/late"), 204)
    assert_same(stored_model(service, run), model.without_users("late"))
    assert read_run(music, earlier["id"])["report"] == earlier["report"]
    ok(music.delete(PATH), 204)
    assert not is_stored(service, SECRET.encode())


@on_sqlite
def test_an_export_that_is_under_way_leaves_no_trace_in_the_log(music, service):
    with ThreadPoolExecutor(1) as pool:
        with service.reading("music"):
            deletion = pool.submit(music.delete, PATH)
            wait_for(lambda: USER not in stored_text(service))
            assert not wait([deletion], timeout=1.5).done
        ok(deletion.result(), 204)
    assert not is_stored(service, USER.encode())


def test_a_run_in_flight_forgets_the_user(music, service, monkeypatch):
    during_training(monkeypatch, lambda: ok(music.delete(PATH), 204))
    run = train(music)
    assert run["live"]
    assert len(stored_model(service, run).trained.catalogue.rated) == run["ratings"] - 30
    assert USER not in stored_text(service)


def test_the_error_of_a_failed_run_forgets_the_user(music, service, monkeypatch):
    ok(music.post(f"{MUSIC}/users", json=[{"user": USER, "attributes": {"age": SECRET}}]))
    assert USER in train(music, group="age:30")["error"]
    assert SECRET in train(music, group="faith")["error"]
    during_training(monkeypatch, lambda: ok(music.delete(PATH), 204))
    assert "deleted" in train(music, group="age:30")["error"]
    assert USER not in stored_text(service)
    assert SECRET not in stored_text(service)


def test_a_run_that_starts_again_keeps_a_user_who_came_back(music, service):
    run_id = start(music)
    with service.database.write() as connection:
        runs.update_run(connection, run_id, status="running", attempt=1)
    ok(music.delete(PATH), 204)
    ok(music.post(f"{MUSIC}/ratings", json=[{"user": USER, "item": "s1", "rating": 5}]))
    execute_run(service, run_id)
    reply = ok(music.get(f"{PATH}/recommendations?n=1000"))
    assert reply["run"] == run_id
    assert "s1" not in [row["item"] for row in reply["data"]]


def test_erasures_in_several_instances_at_once_undo_none_of_each_other(music, trained_url):
    def delete(user):
        with open_service(trained_url) as service:
            erasure.delete_users(service, "music", [user])

    users = [f"u{n}" for n in range(1, 7)]
    with ThreadPoolExecutor(len(users)) as pool:
        list(pool.map(delete, users))
    model = stored_model(music.app.state.service, {"id": ok(music.get(MUSIC))["live_run"]})
    assert [model.knows(user) for user in (*users, "u7")] == [False] * len(users) + [True]


@on_sqlite
def test_what_sqlite_leaves_in_unused_space_goes_by_itself_even_after_a_restart(database_url):
    with open_service(database_url) as service, open_client(create_app(service)) as client:
        ok(client.post("/v1/projects", json={"id": "music"}), 201)
        ok(client.post(f"{MUSIC}/users", json=[{"user": USER}, {"user": "who-stays"}]))
        # A copy such as SQLite leaves, for one row in some hundreds, as it moves rows.
        with service.database.write() as connection:
            for statement in (
                "PRAGMA secure_delete = OFF",
                f"INSERT INTO items (project, item, name) VALUES (1, 'a', '{USER}'), (1, 'b', '')",
                "DELETE FROM items WHERE item = 'a'",
                "PRAGMA secure_delete = ON",
            ):
                connection.exec_driver_sql(statement)
        ok(client.delete(PATH), 204)
        assert is_stored(service, USER.encode())
    with open_service(database_url) as service, open_client(create_app(service)):
        wait_for(lambda: not is_stored(service, USER.encode()), 60)
        assert is_stored(service, b"who-stays")


@on_sqlite
def test_deletions_beside_a_long_reader_share_one_checkpointer(music, service, monkeypatch):
    waiting, sleep = set(), time.sleep

    def pause(seconds):
        waiting.add(threading.get_ident())
        sleep(0.01)

    monkeypatch.setattr(scrubbing, "time", SimpleNamespace(sleep=pause))
    with ThreadPoolExecutor(9) as pool, service.reading("music"):
        for n in range(1, 10):
            pool.submit(erasure.delete_users, service, "music", [f"u{n}"])
        wait_for(lambda: ok(music.get(MUSIC))["counts"]["users"] == 201 - 9 and waiting)
        assert len(waiting) == 1


def test_rows_from_before_an_erasure_stay_out_until_the_user_is_written_again(music, service):
    def rating(item, **more):
        return {"user": USER, "item": item, "rating": 3} | more

    def post(kind="ratings", **sent):
        reply = ok(music.post(f"{MUSIC}/{kind}", **sent))
        return reply["new"], reply["dropped"].get("erased", 0), reply["duplicates"]

    ahead = [rating("s40", timestamp=time.time() + 60)]
    old = [rating("s41", timestamp=1e9), rating("s42", timestamp=1e9) | {"user": "other"}]
    assert post(json=ahead) == (1, 0, 0)
    ok(music.delete(PATH), 204)
    assert post(json=ahead) == (0, 1, 0)
    assert post(json=old) == post("feedback", json=old) == (1, 1, 0)
    undated = "user,item,rating\n" + "".join(f"{USER},s{n},4\n" for n in range(600))
    assert post(content=undated) == (0, 600, 0)
    assert not is_stored(service, USER.encode())

    assert post(json=[rating("s43")]) == (1, 0, 0)
    assert post(json=old) == (0, 1, 0)
    (note,) = ok(music.post(f"{MUSIC}/users", json=[{"user": USER}, {"user": "u1"}]))["notes"]
    assert note.startswith("1 of these users had been erased")
    assert post(json=old) == (1, 0, 0)


@pytest.mark.parametrize("is_back", [False, True])
def test_feedback_that_was_prepared_before_an_erasure_is_left_out(
    music, service, monkeypatch, is_back
):
    def prepared_and_overtaken(*arguments):
        rows = prepare(*arguments)
        with service.database.write() as connection:
            deleting.delete_users(connection, "music", [USER])
        if is_back:
            uploads.upload(service, "music", "users", [{"user": USER}])
        return rows

    prepare = uploads.with_predictions
    monkeypatch.setattr(uploads, "with_predictions", prepared_and_overtaken)
    reply = ok(music.post(f"{MUSIC}/feedback", json=[{"user": USER, "item": "s50", "rating": 2}]))
    assert (reply["written"], reply["dropped"]) == (0, {"erased": 1})
    assert ok(music.get(f"{MUSIC}/feedback", params={"user": USER}))["data"] == []


def test_no_write_that_races_an_erasure_leaves_a_trace(music, service):
    def writes(user):
        row = {"user": user, "item": "s9", "rating": 3, "timestamp": 1e9}
        file = f"user,item,rating\n{user},s8,4\nu1,s8,4\n"
        return product(("ratings", "feedback"), ({"json": [row]}, {"content": file}))

    users = [f"{USER}-{n}" for n in range(10)]
    ok(music.post(f"{MUSIC}/users", json=[{"user": user} for user in users]))
    erase_beside_writes(music, [USER, *users], writes)
    assert not is_stored(service, USER.encode(), SECRET.encode())
