"""Runs, and the models that they leave."""

import polars as pl

from equirec.models.ratings import RECOMMENDERS
from equirec.service.app import create_app
from equirec.service.settings import MAX_ATTEMPTS, MAX_UNFINISHED_RUNS
from equirec.service.store import runs, tables
from equirec.service.training import execute_run
from tests.service.support import (
    MUSIC,
    during_training,
    ok,
    open_client,
    open_service,
    read_run,
    serving_run,
    start,
    stored_model,
    train,
)
from tests.storage.support import assert_same


def test_every_recommender_and_method_trains_serves_and_forgets(music):
    ok(music.post(f"{MUSIC}/ratings", json=[{"user": "u1", "item": "s1", "rating": 4}]))
    service = music.app.state.service
    # The two databases share the recommenders, and each sees both methods.
    for number, name in enumerate(list(RECOMMENDERS)[service.database.is_sqlite :: 2]):
        method = ("calibrated", "perturb")[number % 2]
        run = train(music, recommender=name, method=method, k=5, folds=2)
        assert run["status"] == "succeeded", run["error"]
        assert run["live"] == (method == "calibrated") == (run["held"] is None)
        assert run["report"]["held_out"]["fair"]["rmse"] > 0
        assert ok(music.post(f"{MUSIC}/runs/{run['id']}/activate"))["live"]
        ok(music.post(f"{MUSIC}/ratings", json=[{"user": name, "item": "s1", "rating": 5}]))
        for user in ("u1", name, "stranger"):
            reply = ok(music.get(f"{MUSIC}/users/{user}/recommendations"))
            assert (reply["run"], len(reply["data"])) == (run["id"], 10)
        expected = stored_model(service, run).without_users(gone := f"u{number + 2}")
        ok(music.delete(f"{MUSIC}/users/{gone}"), 204)
        assert_same(stored_model(service, run), expected)
    page = music.get(f"{MUSIC}/runs/{run['id']}/report")
    assert "ynthetic" not in page.text
    assert "<html" in page.text
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]


def test_a_run_can_wait_for_a_person_and_an_earlier_one_can_return(music):
    first = serving_run(music)
    asked = train(music, activate=False)
    assert (asked["live"], serving_run(music)) == (False, first)
    assert "asked" in asked["held"]
    ok(music.post(f"{MUSIC}/runs/{asked['id']}/activate"))
    assert (serving_run(music), read_run(music, asked["id"])["held"]) == (asked["id"], None)
    ok(music.post(f"{MUSIC}/runs/{first}/activate"))
    assert serving_run(music) == first

    slow, quick = start(music), train(music)
    execute_run(music.app.state.service, slow)
    assert "later run" in read_run(music, slow)["held"]

    with music.app.state.service.database.write() as connection:
        connection.execute(tables.ratings.delete().where(tables.ratings.c.item < "s4"))
    assert "under half" in train(music)["held"]
    assert serving_run(music) == quick["id"]


def test_an_admins_choice_stands_and_the_model_that_just_served_is_kept(trained_url, monkeypatch):
    with (
        open_service(trained_url, keep_models=1) as service,
        open_client(create_app(service)) as music,
    ):
        first, quick = serving_run(music), {"recommender": "baseline", "folds": 2}
        assert train(music, **quick)["live"]
        with monkeypatch.context() as patch:
            during_training(patch, lambda: ok(music.post(f"{MUSIC}/runs/{first}/activate")))
            assert "An admin" in train(music, **quick)["held"]
        assert serving_run(music) == first
        assert train(music, **quick)["live"]
        assert read_run(music, first)["has_model"]


def test_the_newest_models_and_the_live_one_are_kept(trained_url):
    with (
        open_service(trained_url, keep_models=1) as service,
        open_client(create_app(service)) as music,
    ):
        dropped, _ = (train(music, activate=False, folds=2) for _ in range(2))
        assert "model is no longer kept" in read_run(music, dropped["id"])["held"]
        page = ok(music.get(f"{MUSIC}/runs?limit=2"))
        rest = ok(music.get(f"{MUSIC}/runs", params={"cursor": page["next"]}))
        assert [run["has_model"] for run in page["data"] + rest["data"]] == [True, False, True]
        assert read_run(music, dropped["id"])["report"]
        ok(music.post(f"{MUSIC}/runs/{dropped['id']}/activate"), 409)


def test_a_bad_run_is_refused_or_fails_and_changes_nothing(music):
    first = serving_run(music)
    for options, word in (
        ({"recommender": "collections:OrderedDict"}, "recommender"),
        ({"scheduler": "anything"}, "scheduler"),
        ({"k": 0}, "'k' must"),
        ({"method": "perturb", "max_harm": 1}, "harm"),
    ):
        refusal = music.post(f"{MUSIC}/runs", json={"group": "gender"} | options)
        assert word in ok(refusal, 422)["detail"]
    failed = train(music, group="colour")
    assert (failed["status"], failed["report"]) == ("failed", None)
    assert "colour" in failed["error"]
    for action in ("cancel", "activate"):
        ok(music.post(f"{MUSIC}/runs/{failed['id']}/{action}"), 409)

    deadly = start(music)
    with music.app.state.service.database.write() as connection:
        runs.update_run(connection, deadly, status="running", attempt=MAX_ATTEMPTS)
    execute_run(music.app.state.service, deadly)
    assert "workers died" in read_run(music, deadly)["error"]
    assert serving_run(music) == first

    for _ in range(MAX_UNFINISHED_RUNS):
        start(music)
    ok(music.post(f"{MUSIC}/runs", json={"group": "gender"}), 409)
    ok(music.post("/v1/projects", json={"id": "new"}), 201)
    assert (
        "no ratings" in ok(music.post("/v1/projects/new/runs", json={"group": "x"}), 409)["detail"]
    )


def test_a_failed_run_names_no_option_of_the_commands(client):
    ok(client.post("/v1/projects", json={"id": "music"}), 201)
    rows = [{"user": u, "item": i, "rating": u % 2 + i % 3} for u in range(9) for i in range(9)]
    ok(client.post(f"{MUSIC}/ratings", json=rows))
    for options, words in (
        ({"group": "gender"}, "as the project's users"),
        ({"group": "50-50", "recommender": "content"}, "As the project's items"),
        ({"group": "50-50", "split": "time"}, '"split": "random"'),
    ):
        error = train(client, **options)["error"]
        assert words in error
        assert "--" not in error


def test_a_panic_in_polars_fails_the_run_instead_of_leaving_it_running(music, monkeypatch):
    def panic():
        raise pl.exceptions.PanicException("which may quote a row")

    during_training(monkeypatch, panic)
    run = train(music)
    assert run["status"] == "failed"
    assert "quote" not in run["error"]


def test_cancelling(music, monkeypatch):
    first, queued, running = serving_run(music), start(music), start(music)
    assert ok(music.post(f"{MUSIC}/runs/{queued}/cancel"))["status"] == "cancelled"
    seen = []

    def cancel():
        seen.append(read_run(music, running))
        ok(music.post(f"{MUSIC}/runs/{running}/cancel"))

    during_training(monkeypatch, cancel)
    for run_id in (queued, running):
        execute_run(music.app.state.service, run_id)
        run = read_run(music, run_id)
        assert (run["status"], run["has_model"]) == ("cancelled", False)
    assert [(run["status"], run["stage"], run["progress"]) for run in seen] == [
        ("running", "Halfway", 0.5)
    ]
    assert serving_run(music) == first


def test_deleting_the_project_ends_its_run(music, monkeypatch):
    run_id = start(music)
    during_training(monkeypatch, lambda: ok(music.delete(MUSIC), 204))
    execute_run(music.app.state.service, run_id)
    with music.app.state.service.database.read() as connection:
        assert not connection.execute(tables.models.select()).first()


def test_whatever_can_be_stored_can_be_trained_on(music):
    ids = ["007", "7", "7.0", "NA", "null", "Total", "a/b", "=1+1", "'=1", "a\nb", "9" * 20]
    names = [
        "id",
        "user_id",
        "item",
        "rating",
        "title",
        "genres",
        "Name",
        "GENDER",
        "0",
        "^.*$",
        "*",
        "=A1",
    ]
    attributes = dict.fromkeys(names, "x")
    ok(music.post(f"{MUSIC}/users", json=[{"user": id, "attributes": attributes} for id in ids]))
    del attributes["item"]
    items = [{"item": id, "tags": ["a|b", "N/A"], "attributes": attributes} for id in ids]
    ok(music.post(f"{MUSIC}/items", json=items))
    ratings = [{"user": id, "item": id, "rating": 4, "timestamp": -1e12} for id in ids]
    ok(music.post(f"{MUSIC}/ratings", json=ratings))
    run = train(music, recommender="baseline", folds=2)
    assert run["live"], run["error"]
    pairs = [{"user": id, "item": id} for id in ids]
    predicted = ok(music.post(f"{MUSIC}/predictions", json=pairs))["data"]
    assert [(row["user"], row["source"]) for row in predicted] == [(id, "model") for id in ids]
    listed = ok(music.get(f"{MUSIC}/users/u1/recommendations?n=1000"))["data"]
    assert set(ids) <= {row["item"] for row in listed}
    for kind in ("users", "items"):
        header = ok(music.get(f"{MUSIC}/{kind}?format=csv")).text.partition("\n")[0]
        assert ",^.*$,*,'=A1" in header
