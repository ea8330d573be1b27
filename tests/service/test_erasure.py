"""A deleted user leaves no trace."""

import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from equirec.model.fair import FairRecommender
from equirec.service.data import erasure
from equirec.service.jobs.training import execute_run
from equirec.service.store import runs, writing
from tests.service.support import (
    MUSIC,
    during_training,
    ok,
    on_sqlite,
    open_service,
    serving_run,
    start,
    stored_text,
    train,
    wait_for,
)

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


def stored_model(service, run):
    with service.database.read() as connection:
        return FairRecommender.from_bytes(runs.read_model(connection, run["id"]))


def test_rows_models_and_reports_forget_the_user(music, service):
    named = train(music, method="perturb", group="user", k=3, folds=2)
    live = train(music)
    assert USER in str(named["report"])
    ok(music.get(f"{PATH}/recommendations"))
    others = ok(music.get(f"{MUSIC}/users/u1/recommendations"))

    ok(music.delete(PATH), 204)
    assert USER not in stored_text(service)
    assert SECRET not in stored_text(service)
    if service.database.is_sqlite:
        # Another process reads the files, since closing one here would drop SQLite's locks.
        files = list(Path(service.database.url.database).parent.iterdir())
        assert subprocess.run(["grep", "-e", USER, "-e", SECRET, *files]).returncode == 1
    for run in (named, live):
        assert len(stored_model(service, run).trained.catalogue.rated) == run["ratings"] - 30
    for response in (
        music.get(PATH),
        music.delete(PATH),
        music.get(f"{PATH}/recommendations"),
        music.post(f"{MUSIC}/predictions", json=[{"user": USER, "item": "s1"}]),
    ):
        assert response.status_code == 404
    assert ok(music.get(f"{MUSIC}/users/u1/recommendations")) == others

    ok(music.post(f"{MUSIC}/users", json=[{"user": USER}]))
    assert ok(music.get(f"{PATH}/recommendations"))["data"][0]["source"] == "fallback"


def test_only_what_holds_the_users_is_rewritten_and_once_for_them_all(music, service, monkeypatch):
    def recording(connection, run_id, content):
        rewritten.append(run_id)
        write_model(connection, run_id, content)

    earlier, later = serving_run(music), train(music, recommender="baseline", folds=2)["id"]
    write_model, rewritten = runs.write_model, []
    monkeypatch.setattr(runs, "write_model", recording)
    ok(music.post(f"{MUSIC}/ratings", json=[{"user": "new", "item": "s1", "rating": 1}]))
    ok(music.delete(f"{MUSIC}/users/new"), 204)
    ok(music.delete(PATH), 204)
    assert rewritten == [later]
    assert ok(music.post(f"{MUSIC}/erasures", json=["u111", "u112", "nobody"])) == {"erased": 2}
    assert sorted(rewritten) == sorted([later, later, earlier])
    assert not any(user in stored_text(service) for user in (USER, "u111", "u112"))


@on_sqlite
def test_an_export_that_is_under_way_leaves_no_trace_in_the_log(music, service):
    with ThreadPoolExecutor(1) as pool:
        with service.reading("music"):
            deletion = pool.submit(music.delete, PATH)
            wait_for(lambda: USER not in stored_text(service))
            assert not wait([deletion], timeout=1.5).done
        ok(deletion.result(), 204)
    files = list(Path(service.database.url.database).parent.iterdir())
    assert subprocess.run(["grep", "-e", USER, *files]).returncode == 1


def test_a_run_in_flight_forgets_the_user(music, service, monkeypatch):
    during_training(monkeypatch, lambda: ok(music.delete(PATH), 204))
    run = train(music)
    assert run["live"]
    assert len(stored_model(service, run).trained.catalogue.rated) == run["ratings"] - 30
    assert USER not in stored_text(service)


def test_the_error_of_a_failed_run_forgets_the_user(music, service, monkeypatch):
    ok(music.post(f"{MUSIC}/users", json=[{"user": USER, "attributes": {"age": SECRET}}]))
    unrelated = train(music, group="colour")
    assert USER in train(music, group="age:30")["error"]
    during_training(monkeypatch, lambda: ok(music.delete(PATH), 204))
    assert "deleted" in train(music, group="age:30")["error"]
    assert USER not in stored_text(service)
    assert SECRET not in stored_text(service)
    assert ok(music.get(f"{MUSIC}/runs/{unrelated['id']}")) == unrelated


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


def test_an_erasure_that_a_crash_cut_short_is_finished(music, service):
    train(music)
    with service.database.write() as connection:
        writing.delete_user(connection, "music", USER)
    ok(music.get(f"{PATH}/recommendations"), 404)
    assert USER in stored_text(service)
    assert erasure.scrub_runs(service)
    assert USER not in stored_text(service)


def test_erasures_in_several_instances_at_once_undo_none_of_each_other(music, trained_url):
    def delete(user):
        with open_service(trained_url) as service:
            erasure.delete_user(service, "music", user)

    users = [f"u{n}" for n in range(1, 7)]
    with ThreadPoolExecutor(len(users)) as pool:
        list(pool.map(delete, users))
    model = stored_model(music.app.state.service, {"id": ok(music.get(MUSIC))["live_run"]})
    assert [model.knows(user) for user in (*users, "u7")] == [False] * len(users) + [True]
