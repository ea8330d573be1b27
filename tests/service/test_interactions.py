"""Projects of clicks: events, runs, lists, re-ranking, live fairness and erasure."""

import json
from functools import cache

import numpy as np
import polars as pl
import pytest

from equirec.data.sample import play_tables
from equirec.data.writing import csv_bytes
from equirec.service.store import histories
from tests.model.rerank_cases import uneven_tables
from tests.service.support import (
    MUSIC,
    erase_beside_writes,
    is_stored,
    new_key,
    ok,
    on_sqlite,
    stored_model,
    train,
)

EVENTS = f"{MUSIC}/events"


@cache
def plays():
    tables = play_tables()
    kept = pl.col("user").is_in(tables["users"]["user"].head(200).to_list())
    return tables | {name: tables[name].filter(kept) for name in ("history", "feedback", "users")}


@pytest.fixture
def api(client):
    ok(client.post("/v1/projects", json={"id": "music", "kind": "interactions"}), 201)
    return client


@pytest.fixture
def live(api):
    for kind, name in (("events", "history"), ("users", "users"), ("items", "items")):
        ok(api.post(f"{MUSIC}/{kind}", content=csv_bytes(plays()[name])))
    run = train(api, recommender="item-knn", providers="artist")
    assert run["live"], run["error"]
    return run


def event(user, item, **more):
    return {"user": user, "item": item} | more


def listed(api, user, **query):
    rows = ok(api.get(f"{MUSIC}/users/{user}/recommendations", params=query))["data"]
    return [row["item"] for row in rows]


def test_events_add_up_and_a_retry_is_stored_once(api):
    timed = [event("u", "a", timestamp=100), event("u", "a", timestamp=200.5, count=2)]
    assert [ok(api.post(EVENTS, json=timed))["new"] for _ in range(2)] == [2, 0]
    assert ok(api.post(EVENTS, json=timed[:1]))["ignored"] == 1
    for rows in ([event("u", "a")], [event("u", "a")], [event("u", "a")] * 2 + [event("v", "b")]):
        ok(api.post(EVENTS, json=rows))
    assert ok(api.get(MUSIC))["counts"] == {"events": 6, "users": 2, "items": 2}

    counts, cursor = [], ""
    while cursor is not None:
        page = ok(api.get(EVENTS, params={"user": "u", "limit": 2, "cursor": cursor}))
        counts, cursor = counts + [row["count"] for row in page["data"]], page["next"]
    assert counts == [1, 2, 1, 1, 2]
    assert ok(api.post(EVENTS, content=api.get(f"{EVENTS}?format=csv").content))["ignored"] == 6
    ok(api.delete(f"{EVENTS}/u/a"), 204)
    ok(api.delete(f"{MUSIC}/items/b"), 204)
    assert ok(api.get(EVENTS))["total"] == 0


@on_sqlite
def test_each_kind_of_project_refuses_what_belongs_to_the_other(api):
    ok(api.post("/v1/projects", json={"id": "x", "kind": "interactions", "scale": [1, 5]}), 422)
    assert ok(api.post("/v1/projects", json={"id": "films"}), 201)["kind"] == "ratings"
    ok(api.post("/v1/projects/films/events", json=[event("u", "a")]), 409)
    ok(api.post("/v1/projects/films/rerank", json={"user": "u", "candidates": ["a"]}), 409)
    ok(api.post("/v1/projects/films/runs", json={"group": "a", "providers": "b"}), 422)
    ok(api.post(EVENTS, json=[event("u", "a", count=0)]), 422)
    for kind in ("ratings", "feedback"):
        refusal = api.post(f"{MUSIC}/{kind}", json=[event("u", "a", rating=1)])
        assert "has events" in ok(refusal, 409)["detail"]
        ok(api.get(f"{MUSIC}/{kind}"), 409)
    for options in ({"method": "perturb"}, {"recommender": "als"}):
        assert ok(api.post(f"{MUSIC}/runs", json=options), 422)["errors"][0]["field"] in options
    assert ok(api.get(f"{MUSIC}/fairness"))["verdict"] == "too_little_data"


def test_lists_follow_new_events_and_candidates_are_reranked(api, live):
    model = stored_model(api.app.state.service, live)

    def expected(user, *had, **options):
        view = model.for_user(user, interactions=dict.fromkeys(had, 1.0))
        return [each.item for each in view.recommend(**options)]

    before = listed(api, "u1")
    assert before == expected("u1")
    ok(api.post(EVENTS, json=[event("u1", before[0]), event("new", "s5")]))
    assert listed(api, "u1") == expected("u1", before[0]) != before
    assert listed(api, "new") == expected("new", "s5") != listed(api, "unknown")
    ok(api.get(f"{MUSIC}/users/u1/recommendations?rank_by=rating"), 422)
    ok(api.post(f"{MUSIC}/predictions", json=[event("u1", "s1")]), 409)

    offered, reader = [*expected("u2", n=30, fair=False), "fresh"], new_key(api, "read")
    ok(api.post(f"{MUSIC}/items", json=[{"item": "sold out", "available": False}]))
    scores = {item: 1 / (1 + place) for place, item in enumerate(offered)}
    for sent, given in (
        ([*offered, "sold out"], offered),
        ([{"item": item, "score": score} for item, score in scores.items()], scores),
    ):
        for more in ({}, {"rescore": True}):
            asked = {"user": "u2", "candidates": sent} | more
            reply = api.post(f"{MUSIC}/rerank", json=asked, headers=reader)
            ranked = [row["item"] for row in ok(reply)["data"]]
            assert ranked == expected("u2", n=len(offered), candidates=given, keep_order=not more)
            assert sorted(ranked) == sorted(offered)


@on_sqlite
def test_a_history_that_is_too_long_for_the_event_loop_is_read_whole(api, live, monkeypatch):
    limited = {kind: query.limit(3) for kind, query in histories._QUERIES.items()}
    monkeypatch.setattr(histories, "_SHORT_QUERIES", limited)
    monkeypatch.setattr(histories, "ROWS_A_STEP", 3)
    had = listed(api, "u1")
    ok(api.post(EVENTS, json=[event("u1", item) for item in had]))
    assert not {*had} & {*listed(api, "u1")}


def test_scores_tell_a_read_key_no_group(api):
    events, members = uneven_tables()
    for kind, table in {"events": events, **members}.items():
        ok(api.post(f"{MUSIC}/{kind}", content=csv_bytes(pl.DataFrame(table))))
    assert train(api, recommender="popular", group="team", providers="seller")["live"]

    def rows(user, **headers):
        asked = {"user": user, "candidates": listed(api, user)}
        ranked = ok(api.post(f"{MUSIC}/rerank", json=asked, headers=headers))["data"]
        own = ok(api.get(f"{MUSIC}/users/{user}/recommendations", headers=headers))["data"]
        return [(row["item"], row["score"]) for row in (*own, *ranked)]

    reader = new_key(api, "read")
    (items, of_a), (_, of_b) = (zip(*rows(user, **reader), strict=True) for user in "01")
    assert of_a == of_b
    assert list(items) == [item for item, _ in rows("0")]
    assert rows("1")[0][1] != rows("0")[0][1]


def test_a_run_takes_floors_and_several_columns_of_providers(api):
    for kind, table in {"events": plays()["history"], "items": plays()["items"]}.items():
        ok(api.post(f"{MUSIC}/{kind}", content=csv_bytes(table)))
    decade = plays()["items"]["decade"][0]
    options = {"providers": ["artist", "decade"], "floors": {f"decade={decade}": 40}}
    run = train(api, group=None, **options)
    assert run["live"], run["error"]
    report = ok(api.get(f"{MUSIC}/runs/{run['id']}"))["report"]
    assert 0.4 <= report["floors"][f"decade={decade}"]["delivered"] < 0.41
    assert [*report["reranking"]["delivered"]["columns"]] == ["artist", "decade"]
    ok(api.post(f"{MUSIC}/runs", json={"floors": {"small": 5}}), 422)


def test_events_lists_and_candidates_take_any_spelling_of_an_id(api, live):
    first = listed(api, "u1")[0]
    wide = first.translate({code: code + 0xFEE0 for code in range(0x21, 0x7F)})
    asked = {"user": "\uff551", "candidates": [wide, "new\u00a0song"]}
    reranked = ok(api.post(f"{MUSIC}/rerank", json=asked))["data"]
    assert {row["item"] for row in reranked} == set(asked["candidates"])
    assert ok(api.post(EVENTS, json=[event("\uff551", wide, timestamp=1)]))["new"] == 1
    assert ok(api.post(EVENTS, content=f"user,item,timestamp\nu\u200b1,{first},1\n"))["new"] == 0
    assert first not in listed(api, "u1")
    ok(api.post(EVENTS, json=[event("u1", first)]))
    assert ok(api.get(f"{MUSIC}/fairness"))["events"] == 1


def test_no_event_that_races_an_erasure_leaves_a_trace(api, live):
    def writes(user):
        late = {"json": [event(user, "s7", timestamp=1e9), event("u1", "s7")]}
        return [("events", late), ("events", {"content": f"user,item\n{user},s8\nu2,s8\n"})]

    users = [f"forgotten-{n}" for n in range(10)]
    described = [{"user": user, "attributes": {"gender": "F"}} for user in users]
    ok(api.post(f"{MUSIC}/users", json=described))
    ok(api.post(EVENTS, json=[event(user, "s1") for user in users]))
    erase_beside_writes(api, users, writes)
    assert not is_stored(api.app.state.service, b"forgotten")


def test_counts_that_no_run_could_read_are_refused(api):
    large = [event("u", "a", timestamp=n, count=3e11) for n in (1, 2)]
    ok(api.post(EVENTS, json=large[:1]))
    for sent in ({"json": large}, {"content": "user,item,count\nv,a,6e11\nv,b,1\n"}):
        assert "add up to over" in ok(api.post(EVENTS, **sent), 422)["detail"]
    assert ok(api.get(MUSIC))["counts"]["events"] == 1


@on_sqlite
def test_scored_candidates_are_read_as_a_files_are(api, live):
    def ranked(*pairs):
        candidates = [{"item": i, "score": s} for i, s in pairs]
        asked = {"user": "u1", "candidates": candidates, "log": False}
        headers = {"Content-Type": "application/json"}
        return api.post(f"{MUSIC}/rerank", content=json.dumps(asked), headers=headers)

    plain = ok(ranked(("a", 9), ("b", 5), ("c", 1)))
    assert [row["item"] for row in plain["data"]] == ["a", "b", "c"]
    assert ok(ranked(("a", 9), ("b", 5), ("a", 0), ("c", 1), ("d", np.nan), ("e", None))) == plain
    assert ok(ranked(("d", np.nan)))["data"] == []
    assert "number" in ok(ranked(("a", np.inf)), 422)["detail"]


@on_sqlite
def test_a_run_that_would_drop_what_the_live_one_is_fair_to_is_held(api, live):
    quick = {"recommender": "popular", "providers": ["artist", "decade"]}
    assert train(api, floors={"80-20=other 80%": 5}, **quick)["live"]
    assert train(api, group=None, recommender="popular")["held"] == (
        "It would drop the live run's grouping by 'gender', providers by 'artist', "
        "providers by 'decade', floor for '80-20=other 80%'."
    )
    assert "'decade'" in train(api, recommender="popular", providers="artist")["held"]
    assert train(api, group="plan", floors={"80-20=other 80%": 1}, **quick)["live"]
