"""Fairness on feedback: the predictions and the groups of the run that was live."""

from datetime import UTC, datetime

import numpy as np
import pytest

from equirec.service.store import tables
from tests.service.support import (
    MUSIC,
    add_sample,
    ok,
    on_sqlite,
    read_run,
    serving_run,
    small_sample,
    stored_model,
    train,
)

QUICK = {"recommender": "baseline", "folds": 2}


def fairness(client, **query):
    return ok(client.get(f"{MUSIC}/fairness", params=query))


def stored_groups(client, run):
    model = stored_model(client.app.state.service, run)
    (groups,) = model.groupings
    names = [groups.names[code] for code in groups.codes]
    return dict(zip(model.trained.catalogue.user_ids, names, strict=True))


def upset(client):
    """New ratings, which change who is active, and new attributes."""
    rows = [
        {"user": f"u{u}", "item": f"n{i}", "rating": 1} for u in range(1, 30) for i in range(150)
    ]
    ok(client.post(f"{MUSIC}/ratings", json=rows))
    users = [{"user": f"u{u}", "attributes": {"gender": "X"}} for u in range(1, 60)]
    ok(client.post(f"{MUSIC}/users", json=users))


def send_feedback(client, seed, **more):
    """One or two unrated items for most users. Returns them with the live predictions."""
    random = np.random.default_rng(seed)
    rated = set(small_sample()["ratings"]["user", "item"].iter_rows())
    pairs = [(f"u{n % 150 + 1}", f"s{seed * 200 + n + 1}") for n in range(200)]
    pairs = [{"user": user, "item": item} for user, item in pairs if (user, item) not in rated]
    predicted = ok(client.post(f"{MUSIC}/predictions", json=pairs))["data"]
    ratings = [{"rating": int(random.integers(1, 6))} | more for _ in pairs]
    ok(client.post(f"{MUSIC}/feedback", json=list(map(dict.__or__, pairs, ratings))))
    return list(map(dict.__or__, predicted, ratings))


def by_hand(rows, column, group=None):
    group = group or dict(small_sample()["users"]["user", "gender"].iter_rows())
    errors = {}
    for row in rows:
        errors.setdefault(row["user"], []).append((row[column] - row["rating"]) ** 2)
    losses = {user: np.mean(squares) for user, squares in errors.items()}
    names = {group[user] for user in losses}
    groups = [np.mean([losses[u] for u in losses if group[u] == name]) for name in names]
    rmse = np.sqrt(np.mean(np.concatenate(list(errors.values()))))
    return pytest.approx([np.var(groups), np.var(list(losses.values())), rmse, len(rows)])


def test_fairness_judges_the_predictions_that_were_live(music):
    assert ok(music.get(f"{MUSIC}/fairness"))["r_grp"] is None
    first, early = read_run(music, serving_run(music)), send_feedback(music, 0)
    with music.app.state.service.database.write() as connection:
        connection.execute(tables.feedback.update().values(received=86_400 * 365))
    second = train(music, recommender="baseline")
    assert second["ratings"] == first["ratings"] + len(early)
    late = send_feedback(music, 1)
    # Sent again, a pair keeps its first prediction; and one that the model learnt is not judged.
    learnt = small_sample()["ratings"].drop("timestamp").row(0, named=True)
    again = {name: early[0][name] for name in learnt}
    ok(music.post(f"{MUSIC}/feedback", json=[learnt, again]))
    stored = ok(music.get(f"{MUSIC}/feedback/{again['user']}/{again['item']}"))
    assert (stored["run"], stored["prediction"]) == (first["id"], early[0]["prediction"])

    result = ok(music.get(f"{MUSIC}/fairness?period=month"))
    assert (result["group"], result["not_judged"]) == ("gender", 1)
    assert [block["run"] for block in result["runs"]] == [first["id"], second["id"]]
    assert result["periods"][0]["start"] == "1971-01-01"
    blocks = [result, *result["runs"], *result["periods"]]
    for block, rows in zip(blocks, [early + late, early, late, early, late], strict=True):
        for figures, column in ((block, "prediction"), (block["base"], "base")):
            names = "r_grp", "r_indv", "rmse", "ratings"
            assert [figures[name] for name in names] == by_hand(rows, column)

    for spec, count in (("age:30", 2), ("80-20", 2), ("clusters:3", 3), ("item:decade", 6)):
        assert len(ok(music.get(f"{MUSIC}/fairness", params={"group": spec}))["groups"]) == count
    assert "colour" in ok(music.get(f"{MUSIC}/fairness?group=colour"), 422)["detail"]
    ok(music.get(f"{MUSIC}/fairness?group=clusters:{'9' * 5_000}"), 422)


def test_feedback_from_one_group_gives_no_r_grp(music):
    ok(music.post(f"{MUSIC}/items", json=[{"item": "new"}]))
    ok(music.post(f"{MUSIC}/feedback", json=[{"user": "u1", "item": "new", "rating": 5}]))
    result = ok(music.get(f"{MUSIC}/fairness"))
    assert (result["ratings"], result["r_grp"], set(result["groups"])) == (1, None, {"F", "M"})


@on_sqlite
def test_the_groups_are_the_runs_own_and_past_figures_never_move(music):
    run = train(music, group="clusters:4", **QUICK)
    rows = send_feedback(music, 0, timestamp=86_400)
    before, other = fairness(music), fairness(music, group="80-20")
    figures = [before[name] for name in ("r_grp", "r_indv", "rmse", "ratings")]
    assert figures == by_hand(rows, "prediction", stored_groups(music, run))
    assert (before["notes"], len(other["notes"])) == ([], 1)

    upset(music)
    assert (fairness(music), fairness(music, group="80-20")) == (before, other)
    later = train(music, group="clusters:4", group_loss="ratings", **QUICK)
    with music.app.state.service.database.write() as connection:
        connection.execute(tables.models.delete().filter_by(run=run["id"]))
    send_feedback(music, 1)
    after = fairness(music)
    assert (after["runs"][0], after["periods"][0]) == (before["runs"][0], before["periods"][0])
    # One run's first cluster is not another's.
    assert {f"cluster 1 of run {each['id'][:8]}" for each in (run, later)} <= set(after["groups"])
    assert after["users"] == 150


def test_feedback_from_before_groups_were_kept_gets_those_of_its_model(music):
    service = music.app.state.service
    send_feedback(music, 0)
    before = fairness(music)
    with service.database.write() as connection:
        connection.execute(tables.feedback.update().values(groups=None))
    assert "today's attributes" in fairness(music)["notes"][0]
    upset(music)
    service.migrate()
    assert fairness(music) == before


@on_sqlite
def test_periods_follow_the_feedbacks_own_dates(music):
    for seed, month in enumerate((11, 9, 10)):
        send_feedback(music, seed, timestamp=datetime(2026, month, 30, tzinfo=UTC).timestamp())
    starts = [block["start"] for block in fairness(music, period="month")["periods"]]
    assert starts == ["2026-09-01", "2026-10-01", "2026-11-01"]
    rows = [{"user": "u1", "item": t, "rating": 3, "timestamp": t} for t in (1e12, -1e12)]
    ok(music.post(f"{MUSIC}/feedback", json=rows))
    today = datetime.now(UTC).date().isoformat()
    assert fairness(music)["periods"][-1]["start"] == max(today, "2026-11-30")


@on_sqlite
def test_users_with_no_group_are_shown_and_a_newcomer_gets_theirs(music):
    ok(music.post(f"{MUSIC}/users", json=[{"user": "ana", "attributes": {"gender": "f"}}]))
    rows = [{"user": user, "item": "s1", "rating": 2} for user in ("ana", "bob", "cat")]
    ok(music.post(f"{MUSIC}/feedback", json=rows))
    result = fairness(music)
    assert (result["users"], result["groups"]["F"]["users"], result["ungrouped"]["users"]) == (
        3,
        1,
        2,
    )
    assert result["verdict"] == "too_little_data"
    assert "too little data" in result["summary"][0]


@on_sqlite
def test_feedback_that_cannot_be_ratings_is_refused(client):
    add_sample(client, scale=None)
    assert train(client, **QUICK)["live"]
    for values in ([0] * 15 + [1] * 5, [1.7e9]):
        rows = [{"user": "u1", "item": n, "rating": value} for n, value in enumerate(values)]
        assert "not clicks" in ok(client.post(f"{MUSIC}/feedback", json=rows), 422)["detail"]
    ok(
        client.post(
            f"{MUSIC}/feedback", json=[{"user": n, "item": 1, "rating": 1} for n in range(20)]
        )
    )
