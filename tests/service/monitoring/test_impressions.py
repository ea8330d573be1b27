"""The log of lists that were shown, and live fairness from it, against plain Python."""

import io
import math
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa

import equirec
from equirec.service import recorder
from equirec.service.fairness import of_lists
from equirec.service.store import impressions
from equirec.service.store.projects import lock_project
from tests.service.support import (
    MUSIC,
    is_stored,
    new_key,
    ok,
    on_postgresql,
    on_sqlite,
    serving,
    train,
)
from tests.service.test_interactions import EVENTS, event, plays

LOG, FAIRNESS, DAY = f"{MUSIC}/impressions", f"{MUSIC}/fairness", 86_400
MIDNIGHT = time.time() // DAY * DAY - 5 * DAY
GENDERS = dict(plays()["users"]["user", "gender"].rows())
ARTISTS = dict(plays()["items"]["item", "artist"].rows())


def ask(api, user, **query):
    return ok(api.get(f"{MUSIC}/users/{user}/recommendations", params=query))


def items_of(reply):
    return [row["item"] for row in reply["data"]]


def date_of(seconds):
    return datetime.fromtimestamp(seconds, UTC).date().isoformat()


def another_rankers(api, lists=900):
    """Three days of lists, on which 22% of women and 80% of men click; and those clicks."""
    random, shown, clicks = np.random.default_rng(0), [], []
    clickers = {user for user, g in GENDERS.items() if random.random() < {"F": 0.22, "M": 0.8}[g]}
    for at in np.sort(random.random(lists) * 3 * DAY + MIDNIGHT).round(3).tolist():
        user, items = random.choice([*GENDERS]).item(), random.choice([*ARTISTS][:90], 5, False)
        place = random.choice(["home", "cart"]).item()
        shown.append({"user": user, "items": items.tolist(), "timestamp": at, "placement": place})
        if user in clickers and random.random() < 0.6:
            clicks.append(event(user, random.choice(items).item(), timestamp=at + 9))
    assert ok(api.post(LOG, json=shown))["new"] == lists
    return shown, clicks


def click_rates(shown, clicks, keep=lambda row: True):
    """By gender. Each click belongs to its user's latest list of 24 hours that held the item."""
    places, clicked = Counter(), defaultdict(set)
    for row in filter(keep, shown):
        places[row["user"]] += len(row["items"])
    for click in clicks:
        held = [
            row
            for row in shown
            if row["user"] == click["user"] and click["item"] in row["items"]
            if 0 <= click["timestamp"] - row["timestamp"] <= DAY
        ]
        if held and keep(held[-1]):
            clicked[click["user"]].add((held[-1]["timestamp"], click["item"]))
    return {
        gender: np.mean([len(clicked[u]) / n for u, n in places.items() if GENDERS[u] == gender])
        for gender in "FM"
    }


def rates_in(block):
    return {
        name: each["precision"] for name, each in block["groupings"]["gender"]["groups"].items()
    }


def test_every_list_that_is_served_is_stored_paged_and_exported(api, live):
    replies = [ask(api, "u1", placement="home") for _ in range(2)]
    replies += [ask(api, "stranger", n=3)]
    given = {"user": "u2", "candidates": ["s3", "unknown", "s4"], "placement": "search"}
    replies += [ok(api.post(f"{MUSIC}/rerank", json=given))]
    assert ask(api, "u3", log=False)["list"] is None
    rows, cursor = {}, ""
    while cursor is not None:
        page = ok(api.get(LOG, params={"limit": 3, "cursor": cursor}))
        rows, cursor = rows | {row["list"]: row for row in page["data"]}, page["next"]
    assert page["total"] == len(rows) == 4
    stored = [rows[reply["list"]] for reply in replies]
    assert [row["items"] for row in stored] == [*map(items_of, replies)]
    assert [row["placement"] for row in stored] == ["home", "home", None, "search"]
    assert [row["groups"]["gender"] for row in stored[1:3]] == [GENDERS["u1"], None]
    assert {(row["run"], row["variant"], row["arm"]) for row in stored} == {
        (live["id"], "fair", None)
    }
    assert ok(api.get(LOG, params={"user": "u1"}))["total"] == 2
    places = pl.read_csv(
        io.BytesIO(api.get(LOG, params={"format": "csv"}).content), infer_schema=False
    )
    assert places.filter(list=replies[3]["list"])["item"].to_list() == items_of(replies[3])
    assert len(places) == 26
    ok(api.get(LOG, headers=new_key(api, "read")), 403)


def test_the_next_page_leaves_out_all_pages_before_it(api, live):
    pages = [ask(api, "u1", n=4)]
    for _ in range(2):
        pages.append(ask(api, "u1", n=4, after=pages[-1]["list"]))
    assert [item for page in pages for item in items_of(page)] == items_of(ask(api, "u1", n=12))
    for user, after in (("u2", "0" * 16), ("u1", "soon")):
        ok(api.get(f"{MUSIC}/users/{user}/recommendations", params={"after": after}), 422)


def test_the_next_page_waits_for_no_write(api, live):
    expected = items_of(ask(api, "u1", n=8, log=False))
    with ThreadPoolExecutor(1) as pool, api.app.state.service.database.write() as connection:
        lock_project(connection, "music")
        first = ask(api, "u1", n=4)
        second = pool.submit(ask, api, "u1", n=4, after=first["list"]).result(5)
    assert items_of(first) + items_of(second) == expected
    assert ok(api.get(LOG))["total"] == 2


@on_postgresql
def test_a_locked_project_holds_up_no_other_projects_log(api, live):
    service, other = api.app.state.service, "/v1/projects/other"
    ok(api.post("/v1/projects", json={"id": "other", "kind": "interactions"}), 201)
    ok(api.post(f"{other}/events", content=api.get(EVENTS, params={"format": "csv"}).content))
    assert train(api, "other", group=None, recommender="item-knn")["live"]
    with service.database.write() as connection:
        lock_project(connection, "other")
        ok(api.get(f"{other}/users/u1/recommendations"))
        service.recorder.catch_up("other")
        ask(api, "u1")
        assert ok(api.get(LOG))["total"] == 1
    assert ok(api.get(f"{other}/impressions"))["total"] == 1


def test_click_rates_and_exposure_are_those_of_the_lists_that_were_shown(api, live):
    ok(api.post(EVENTS, json=[event("u1", "s1", timestamp=1_200_000_000)]))
    assert ok(api.get(FAIRNESS))["lists"] == 0
    shown, clicks = another_rankers(api)
    assert ok(api.post(LOG, json=shown[:5]))["ignored"] == 5
    for part in (clicks[100:], *([each] for each in clicks[:3]), clicks[:100]):
        ok(api.post(EVENTS, json=part))
    found = ok(api.get(FAIRNESS))
    assert (found["lists"], found["events"], found["verdict"]) == (900, len(clicks), "gap")
    assert rates_in(found) == pytest.approx(click_rates(shown, clicks))
    assert found["summary"][0].startswith('By gender, "F" is served worst')
    for block in found["periods"]:
        own = click_rates(shown, clicks, lambda row: date_of(row["timestamp"]) == block["start"])  # noqa: B023
        assert rates_in(block) == pytest.approx(own)
    noon = MIDNIGHT + DAY / 2
    query = {"placement": "cart", "from": noon, "to": date_of(MIDNIGHT + DAY)}
    assert rates_in(ok(api.get(FAIRNESS, params=query))) == pytest.approx(
        click_rates(
            shown,
            clicks,
            lambda r: r["placement"] == "cart" and noon <= r["timestamp"] < MIDNIGHT + 2 * DAY,
        )
    )
    assert [each["placement"] for each in found["placements"]] == ["cart", "home"]
    assert ok(api.get(FAIRNESS, params={"run": live["id"]}))["lists"] == 0
    assert ok(api.get(FAIRNESS, params={"group": "plan"}))["groupings"]["plan"]["gap"]

    exposure = Counter()
    for row in shown:
        exposure.update({ARTISTS[i]: 0 for i in row["items"]})
        for rank, item in enumerate(row["items"]):
            exposure[ARTISTS[item]] += 1 / math.log2(rank + 2)
    demand = Counter(ARTISTS[item] for _, item in set(plays()["history"]["user", "item"].rows()))
    missing = (n / demand.total() - exposure[a] / exposure.total() for a, n in demand.items())
    assert found["providers"]["shortfall"] == pytest.approx(sum(max(0, m) for m in missing))

    metrics = api.get("/metrics").text
    rate = rates_in(found)["F"]
    assert f'equirec_click_rate{{group="F",grouping="gender",project="music"}} {rate}' in metrics
    for headers in ({"Authorization": ""}, new_key(api, "read")):
        assert "music" not in api.get("/metrics", headers=headers).text


@on_sqlite
def test_an_event_belongs_to_the_list_that_it_names_or_else_the_latest(api, live):
    first, _ = ask(api, "u1", placement="first"), ask(api, "u1", placement="second")
    a, b, c = items_of(first)[:3]
    late = time.time() + 2 * DAY
    rows = [
        event("u1", a, list=first["list"], timestamp=late),
        event("u1", b, timestamp=int(time.time())),
    ]
    ok(
        api.post(
            EVENTS, json=[*rows, event("u1", b), event("u1", c, timestamp=late), event("u2", a)]
        )
    )
    found = ok(api.get(FAIRNESS))["placements"]
    assert [(each["clicks"], each["events"]) for each in found] == [(1, 1), (1, 2)]


@on_sqlite
def test_each_run_is_judged_by_its_own_providers(api, live):
    ask(api, "u1")
    later = train(api, recommender="popular", n=5, activate=False)
    ok(api.post(f"{MUSIC}/runs/{later['id']}/activate"))
    ask(api, "u1")
    runs = ok(api.get(FAIRNESS))["runs"]
    assert [(each["run"], each["providers"]["spec"]) for each in runs] == [
        (live["id"], "artist"),
        (later["id"], "item"),
    ]


def test_a_long_log_is_sampled_by_user_and_its_exposure_is_not(api, live, monkeypatch):
    monkeypatch.setattr(impressions, "_MOST_PARTS", 2)
    shown, clicks = another_rankers(api)
    for row in shown[:6]:
        ok(api.post(LOG, json=row | {"timestamp": row["timestamp"] + 1}))
    ok(api.post(EVENTS, json=clicks))
    whole = ok(api.get(FAIRNESS))
    monkeypatch.setattr(impressions, "_LISTS_AT_ONCE", 200)
    assert ok(api.get(FAIRNESS)) == whole
    monkeypatch.setattr(of_lists, "MOST_READ", 453)
    found = ok(api.get(FAIRNESS))
    assert (found["sampled"], found["lists"], found["verdict"]) == (0.5, 906, "gap")
    assert 75 < found["all"]["users"] < 125
    assert found["providers"]["shortfall"] == pytest.approx(whole["providers"]["shortfall"])
    assert "a random 50% of the users" in found["notes"][0]


def test_old_lists_expire_and_their_daily_sums_stay(api, live):
    ok(api.post(EVENTS, json=another_rankers(api)[1]))
    before = ok(api.get(FAIRNESS, params={"placement": "home"}))["periods"]
    assert ok(api.patch(MUSIC, json={"keep_days": 3}))["keep_days"] == 3
    after = ok(api.get(FAIRNESS, params={"placement": "home"}))
    assert [each["expired"] for each in after["periods"]] == [True, True, False]
    assert after["lists"] == before[2]["lists"] < ok(api.get(LOG))["total"] < 400
    for old, new in zip(before, after["periods"], strict=True):
        assert (new["lists"], rates_in(new)) == (old["lists"], pytest.approx(rates_in(old)))
        assert new["providers"]["shortfall"] == pytest.approx(old["providers"]["shortfall"])


def test_impressions_leave_with_their_user_and_do_not_return(api, live):
    service, visitor = api.app.state.service, "visitor-4711"
    old = {"user": visitor, "items": ["s1"], "timestamp": MIDNIGHT}
    ok(api.post(LOG, json=[old, old | {"user": "u2"}]))
    ask(api, visitor)
    served_from = service.live_model("music")
    ok(api.delete(f"{MUSIC}/users/{visitor}"), 204)
    service.recorder.record(served_from, visitor, ["s1"])
    assert ok(api.post(LOG, json=[old]))["dropped"] == {"erased": 1}
    assert ok(api.get(LOG))["total"] == ok(api.get(FAIRNESS))["lists"] == 1
    assert not is_stored(service, visitor.encode())
    ok(api.post(f"{MUSIC}/users", json=[{"user": visitor}]))
    ask(api, visitor)
    assert ok(api.get(LOG, params={"user": visitor}))["total"] == 1


@on_sqlite
def test_lists_go_out_while_the_log_fails_and_the_loss_is_shown(api, live, monkeypatch):
    def fail(*_):
        raise sa.exc.ProgrammingError(None, None, Exception())

    with monkeypatch.context() as patch:
        patch.setattr(recorder, "put_impressions", fail)
        assert all(ask(api, "u1")["data"] for _ in range(3))
        assert ok(api.get(FAIRNESS))["lost"] == 3
    ask(api, "u1")
    found = ok(api.get(FAIRNESS))
    assert (found["lists"], found["lost"]) == (1, 3)
    assert "equirec_impressions_lost_total 3.0" in api.get("/metrics").text


@on_sqlite
def test_a_clean_stop_loses_nothing_and_prices_outlast_it(api, live, database_url, tmp_path):
    before = items_of(ask(api, "u1", log=False, n=30))
    with serving(database_url, tmp_path, "--no-worker") as server:
        for _ in range(700):
            ask(server.client, "u1")
        server.process.terminate()
        server.process.wait()
    assert ok(api.get(LOG))["total"] == 700
    assert items_of(ask(api, "u1", log=False, n=30)) != before


@on_sqlite
def test_an_audit_of_the_export_gives_the_services_figures(api, live, tmp_path):
    now = time.time()
    for at, user in enumerate([*GENDERS] * 2):
        reply, _ = ask(api, user, n=12 - at % 3), ask(api, user, n=3)
        clicked = items_of(reply)[: at % 4 * (GENDERS[user] == "M")]
        named = {"list": reply["list"]} if at % 2 else {}
        ok(api.post(EVENTS, json=[event(user, item, **named) for item in clicked]))
    ok(api.post(LOG, json={"user": "u1", "items": ["s1"], "timestamp": now + 2 * DAY}))
    for item in ("s200", "s201"):  # To nobody known.
        ok(api.get(f"{MUSIC}/items/{item}/similar"))
    ok(api.post(f"{MUSIC}/items", json=[{"item": f"s{n}", "available": False} for n in range(99)]))
    files = {kind: tmp_path / f"{kind}.csv" for kind in ("impressions", "events", "users", "items")}
    for kind, file in files.items():
        file.write_bytes(api.get(f"{MUSIC}/{kind}", params={"format": "csv"}).content)
    log, events, users, items = files.values()
    options = {"users": users, "items": items, "group": "gender", "providers": "artist"}
    report, served = equirec.audit_lists(log, feedback=events, **options), ok(api.get(FAIRNESS))
    for audited, own in zip(
        [report, *report["periods"]], [served, *served["periods"]], strict=True
    ):
        for key in ("lists", "clicks", "events", "verdict", "all", "groupings"):
            assert audited[key] == own[key], key
        for key in ("shortfall", "random_shortfall", "never_shown", "gini"):
            assert audited["providers"][key] == pytest.approx(own["providers"][key]), key
    assert report.page().verdict == served["summary"][0]


@on_sqlite
def test_a_deleted_project_leaves_no_thread_behind(api, live):
    service, earlier = api.app.state.service, set(threading.enumerate())
    served_from = service.live_model("music")
    ask(api, "u1")
    ok(api.delete(MUSIC), 204)
    service.recorder.record(served_from, "u2", ["s1"])  # A request that was under way.
    service.recorder.flush()
    for thread in (t for t in set(threading.enumerate()) - earlier if "equirec-log" in t.name):
        thread.join(10)
        assert not thread.is_alive()


@on_sqlite
def test_no_list_is_lost_while_the_logs_thread_ends(api, live):
    service = api.app.state.service
    served_from = service.live_model("music")

    def serve(user):
        for _ in range(30):
            service.recorder.record(served_from, user, ["s1"])
            service.recorder.flush()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(serve, ["u1", "u2", "u3"]))
    assert service.recorder.counts == {"written": 90, "lost": 0}


@on_sqlite
def test_a_grouping_of_items_is_refused_with_a_remedy_that_the_api_has(api, live):
    ask(api, "u1")
    refusal = ok(api.get(FAIRNESS, params={"group": "item:artist"}), 422)
    assert refusal["detail"].endswith("providers. They show here once a run has them.")
