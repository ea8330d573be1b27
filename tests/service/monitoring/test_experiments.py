"""Experiments and schedules."""

from collections import Counter
from datetime import timedelta

import numpy as np
import pytest

from equirec.evaluation.experiment import effect
from equirec.service import runs
from equirec.service.store import experiments, tables
from tests.service.monitoring.test_impressions import ARTISTS, GENDERS, ask, items_of
from tests.service.support import MUSIC, new_key, ok, on_sqlite, stored_model, train
from tests.service.test_interactions import EVENTS, event

EXPERIMENTS = f"{MUSIC}/experiments"
ARMS = {"control": {"variant": "base"}, "fair": {}}


def start(api, arms=ARMS, **more):
    return f"{EXPERIMENTS}/{ok(api.post(EXPERIMENTS, json={'arms': arms} | more), 201)['id']}"


def test_an_experiment_finds_the_better_arm_and_keeps_the_one_asked_for(api, live):
    model, url = stored_model(api.app.state.service, live), start(api)
    assert ok(api.get(url))["verdict"] == "undecided"
    ok(api.post(EXPERIMENTS, json={"arms": ARMS}), 409)
    random, rates, clicks = np.random.default_rng(0), {"control": [], "fair": []}, []
    for user in [*GENDERS][:190]:
        reply = ask(api, user)
        arm, count = reply["arm"], random.integers(2) + 4 * (reply["arm"] == "control")
        assert items_of(reply) == model.recommend(user, fair=arm == "fair")["item"].to_list()
        assert ask(api, user, log=False)["arm"] == arm
        rates[arm].append(count / 10)
        clicks += [event(user, item) for item in items_of(reply)[:count]]
    ok(api.post(EVENTS, json=clicks))
    found = ok(api.get(url))
    assert (found["verdict"], found["lopsided"], found["users_needed"]) == ("worse", False, 0)
    for name, arm in found["arms"].items():
        assert (arm["users"], arm["lists"]) == (len(rates[name]),) * 2
        assert arm["click_rate"] == pytest.approx(np.mean(rates[name]))
        assert arm["providers"]["spec"] == "artist"
    fair = found["effects"]["fair"]
    assert fair["interval"] == pytest.approx(effect(*map(np.array, rates.values()))["interval"])
    assert fair["groups"]["gender"]["M"]["verdict"] == "worse"
    assert found["summary"][0].startswith('"fair" is worse than "control"')

    ok(api.post(f"{url}/stop", json={"keep": "none"}), 422)
    ok(api.post(f"{url}/stop", headers=new_key(api, "write")), 403)
    stopped = ok(api.post(f"{url}/stop", json={"keep": "control"}))
    assert (stopped["status"], stopped["effects"]) == ("stopped", found["effects"])
    ok(api.post(f"{url}/stop"), 409)
    reply = ask(api, "u200")
    assert (reply["arm"], ok(api.get(MUSIC))["variant"]) == (None, "base")
    assert items_of(reply) == model.recommend("u200", fair=False)["item"].to_list()
    ok(api.post(f"{MUSIC}/runs/{live['id']}/activate"))
    assert items_of(ask(api, "u200")) == model.recommend("u200")["item"].to_list()
    assert [each["kept"] for each in ok(api.get(EXPERIMENTS))["data"]] == ["control"]


@on_sqlite
def test_each_arm_has_its_run_and_its_own_prices(api, live):
    service, other = api.app.state.service, train(api, recommender="popular", activate=False)
    arms = {"a": {}, "b": {}, "other": {"run": other["id"]}}
    url = start(api, arms, shares=[45, 45, 10])
    replies = {user: ask(api, user, log=False) for user in GENDERS}
    assert {(r["arm"], r["run"]) for r in replies.values()} == {
        ("a", live["id"]),
        ("b", live["id"]),
        ("other", other["id"]),
    }
    for user in [user for user, reply in replies.items() if reply["arm"] == "a"][:60] * 10:
        service.recorder.record(service.live_model("music").arms[0], user, ["s1"])
    assert ok(api.get(url))["lopsided"]
    served = service.live_model("music")
    a, b = (arm.prices for arm in served.arms[:2])
    assert np.array_equal(b, served.prices)
    assert not np.array_equal(a, b)
    gone = next(user for user, reply in replies.items() if reply["arm"] == "other")
    ok(api.delete(f"{MUSIC}/users/{gone}"), 204)
    assert not any(arm.model.knows(gone) for arm in service.live_model("music").arms)


def test_users_are_split_by_their_shares_and_anew_in_each_experiment():
    arms = [{"share": 20}, {"share": 80}]
    one, two = (experiments.Experiment(name, 1, arms, tables.now()) for name in ("one", "two"))
    counts = Counter((one.arm_of(f"u{n}"), two.arm_of(f"u{n}")) for n in range(20_000))
    shares = [counts[pair] / 20_000 for pair in sorted(counts)]
    assert shares == pytest.approx([0.04, 0.16, 0.16, 0.64], abs=0.01)


@on_sqlite
def test_an_experiment_that_cannot_run_is_refused(api, live):
    for body in (
        {"arms": {"one": {}}},
        {"arms": ARMS, "shares": [1]},
        {"arms": ARMS, "shares": [0, 1]},
    ):
        ok(api.post(EXPERIMENTS, json=body), 422)
    ok(api.post(EXPERIMENTS, json={"arms": ARMS | {"x": {"run": "none"}}}), 404)
    ok(api.get(f"{EXPERIMENTS}/none"), 404)


@on_sqlite
def test_a_control_arm_does_not_make_the_floor_look_missed(api):
    floor = f"artist={min(ARTISTS.values())}"
    assert train(api, recommender="item-knn", providers="artist", floors={floor: 30})["live"]
    start(api)
    for user in GENDERS:
        ask(api, user)
    found = ok(api.get(f"{MUSIC}/fairness"))
    by_variant = {each["variant"]: each["floors"][floor] for each in found["runs"]}
    assert by_variant["base"]["delivered"] < 0.2
    assert found["floors"][floor] == by_variant["fair"]


def test_a_schedule_repeats_the_live_run_once_for_each_time(api, live, monkeypatch):
    def started_after(days):
        monkeypatch.setattr(runs, "now", lambda: tables.now() + timedelta(days))
        runs.start_due_runs(api.app.state.service)
        return ok(api.get(f"{MUSIC}/runs"))["data"][:-1]

    for wrong in ("daily", "0 25 * * *", "0 0 30 2 *"):
        ok(api.put(f"{MUSIC}/schedule", json={"cron": wrong}), 422)
    assert "T03:00:00" in ok(api.put(f"{MUSIC}/schedule", json={"cron": "0 3 * * *"}))["next_run"]
    assert not started_after(0)
    (run,) = started_after(3)
    assert run["options"] == live["options"]
    assert len(started_after(4)) == 1
    ok(api.post(f"{MUSIC}/runs/{run['id']}/cancel"))
    assert [len(started_after(days)) for days in (4, 5)] == [1, 2]
    ok(api.delete(f"{MUSIC}/schedule"), 204)
    assert ok(api.get(f"{MUSIC}/schedule")) == {"cron": None, "next_run": None}
    again = ok(api.post(f"{MUSIC}/runs", json={"repeat": "live", "seed": 7}), 202)
    assert again["options"] == live["options"] | {"seed": 7}
