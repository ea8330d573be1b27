"""Lists and predictions, against the library itself and across processes."""

import polars as pl
import pytest

import equirec
from equirec.service import live_models
from equirec.service.app import create_app
from tests.service.support import (
    MUSIC,
    add_sample,
    new_key,
    ok,
    open_client,
    open_service,
    small_sample,
    train,
)


@pytest.fixture(scope="module")
def library():
    data = equirec.load(**small_sample(), scale=(1, 5))
    return equirec.FairRecommender(group="gender").fit(data)


@pytest.fixture
def other(trained_url):
    """A second instance, which shares nothing with `music` but the database."""
    with open_service(trained_url) as service, open_client(create_app(service)) as client:
        yield client


def listed(client, user="u1", **query):
    return ok(client.get(f"{MUSIC}/users/{user}/recommendations", params=query))["data"]


def items(client, user="u1", **query):
    return [row["item"] for row in listed(client, user, **query)]


def test_lists_and_predictions_are_the_librarys(music, library):
    for query in ({}, {"n": 3, "tag": "jazz"}, {"rank_by": "rating"}, {"min_rating": 3.5}):
        expected = library.recommend(["u7"], **query)
        for _ in range(3):  # From the database, from the model, and from memory.
            rows = listed(music, "u7", **query)
            assert [row["item"] for row in rows] == expected["item"].to_list()
            assert [row["name"] for row in rows] == expected["name"].to_list()
            assert [row["prediction"] for row in rows] == pytest.approx(
                list(expected["prediction"])
            )
    pairs = [{"user": u, "item": i} for u, i in (("u2", "s9"), ("who", "s9"), ("u2", "what"))]
    rows = ok(music.post(f"{MUSIC}/predictions", json=pairs))["data"]
    assert rows == [pytest.approx(row) for row in library.predict(pl.DataFrame(pairs)).to_dicts()]
    assert [row["source"] for row in rows] == ["model", "fallback", "fallback"]
    assert ok(music.post(f"{MUSIC}/predictions", json=[]))["data"] == []


def test_an_item_leaves_the_list_at_once_in_every_instance(music, other):
    changes = (
        lambda item: music.post(
            f"{MUSIC}/ratings", json=[{"user": "u1", "item": item, "rating": 2}]
        ),
        lambda item: music.post(
            f"{MUSIC}/feedback", json=[{"user": "u1", "item": item, "rating": 2}]
        ),
        lambda item: music.post(f"{MUSIC}/items", json=[{"item": item, "available": False}]),
        lambda item: music.delete(f"{MUSIC}/items/{item}"),
    )
    for change in changes:
        before = items(other)
        assert items(other) == before
        assert change(before[0]).is_success
        after = items(other)
        assert len(after) == 10
        assert before[0] not in after
        assert before[1] in after


def test_an_item_comes_back_when_it_is_available_again(music):
    before = listed(music)
    for available in (False, True):
        ok(music.post(f"{MUSIC}/items", json=[{"item": before[0]["item"], "available": available}]))
        assert (listed(music) == before) == available


def test_filters_and_lengths(music, library):
    first = items(music)
    rest = [each.item for each in library.for_user("u1").recommend(exclude=first[:2])]
    assert items(music, exclude=first[:2]) == items(music, exclude=",".join(first[:2])) == rest
    assert not set(first[:2]) & set(rest)
    assert items(music, tag="no such tag") == []
    rated = small_sample()["ratings"].filter(user="u1")["item"]
    assert set(items(music, n=1000)) == set(small_sample()["items"]["item"]) - set(rated)
    refusal = ok(music.get(f"{MUSIC}/users/u1/recommendations?n=1001"), 422)
    assert refusal["errors"][0]["field"] == "n"


def test_a_newcomer_is_folded_in_with_their_groups_step(music, library):
    ratings = dict(small_sample()["ratings"].filter(user="u3")["item", "rating"].iter_rows())
    for user, gender in (("ana", "F"), ("rui", "M")):
        ok(music.post(f"{MUSIC}/users", json=[{"user": user, "attributes": {"gender": gender}}]))
        assert listed(music, user) == listed(music, "a stranger")
        assert {row["source"] for row in listed(music, user)} == {"fallback"}
        rows = [{"user": user, "item": item, "rating": value} for item, value in ratings.items()]
        ok(music.post(f"{MUSIC}/ratings", json=rows))
        view = library.for_user(user, ratings=ratings, attributes={"gender": gender})
        expected = view.recommend()
        served = listed(music, user)
        assert [row["item"] for row in served] == [each.item for each in expected]
        assert {row["source"] for row in served} == {"model"}
        pairs = [{"user": "u1", "item": "s1"}, {"user": user, "item": expected[0].item}]
        predicted = ok(music.post(f"{MUSIC}/predictions", json=pairs))["data"]
        assert predicted[0]["user"] == "u1"
        assert predicted[1]["prediction"] == pytest.approx(expected[0].prediction)
    assert listed(music, "ana") != listed(music, "rui")


def test_ids_with_separate_accents_are_served_and_judged_like_any_other(music):
    user, rated, offered = "Jose\u0301", "canc\u0327a\u0303o", "forro\u0301"
    row = {"user": user, "item": rated, "rating": 5}
    ok(music.post(f"{MUSIC}/ratings", json=[row, row | {"user": "u1", "item": offered}]))
    train(music, recommender="baseline", folds=2)
    assert {"can\u00e7\u00e3o", "forr\u00f3"} & set(items(music, user, n=1000)) == {"forr\u00f3"}
    ok(music.post(f"{MUSIC}/feedback", json=[row, row | {"item": offered}]))
    assert "forr\u00f3" not in items(music, user, n=1000)
    assert [each["unseen"] for each in ok(music.get(f"{MUSIC}/feedback"))["data"]] == [False, True]


def test_a_read_key_never_sees_base(music):
    reader = new_key(music, "read")
    for _ in range(3):
        assert "base" in listed(music)[0]
        reply = music.get(f"{MUSIC}/users/u1/recommendations", headers=reader)
        assert set(ok(reply)["data"][0]) == {"item", "name", "prediction", "source"}
        assert [row["prediction"] for row in reply.json()["data"]] == [
            row["prediction"] for row in listed(music)
        ]
    reply = music.post(f"{MUSIC}/predictions", json=[{"user": "u1", "item": "s1"}], headers=reader)
    assert set(ok(reply)["data"][0]) == {"user", "item", "prediction", "source"}


def test_a_new_run_and_a_new_project_of_the_same_id_reach_every_instance(music, other):
    path = f"{MUSIC}/users/u1/recommendations"
    ok(other.get(path))
    run = train(music, recommender="baseline")
    assert ok(other.get(path))["run"] == run["id"]
    ok(music.delete(MUSIC), 204)
    ok(other.get(path), 404)
    add_sample(music)
    assert "no live model" in ok(other.get(path), 409)["detail"]


def test_a_write_or_deletion_of_items_rereads_only_those_items(music, monkeypatch):
    def listed():
        rows = ok(music.get(f"{MUSIC}/users/u1/recommendations"))["data"]
        return {row["item"]: row["name"] for row in rows}

    def counting(*arguments):
        rows = offers(*arguments)
        read.append(len({row.item for row in rows}))
        return rows

    before, offers, read = listed(), live_models._changed_items, []
    first, second = list(before)[:2]
    monkeypatch.setattr(live_models, "_changed_items", counting)
    for row, is_right in (
        ({"item": first, "name": before[first], "available": True}, before.__eq__),
        ({"item": "brand new"}, before.__eq__),
        ({"item": first, "available": False}, lambda now: first not in now),
        ({"item": second, "name": "Renamed"}, lambda now: now[second] == "Renamed"),
        ({"item": first, "available": True}, (before | {second: "Renamed"}).__eq__),
    ):
        ok(music.post(f"{MUSIC}/items", json=[row]))
        assert is_right(listed())
    ok(music.delete(f"{MUSIC}/items/{first}"), 204)
    assert first not in listed()
    ok(music.post(f"{MUSIC}/items", json=[{"item": first, "name": "Back"}]))
    ok(music.delete(f"{MUSIC}/items/{first}"), 204)
    ok(music.post(f"{MUSIC}/items", json=[{"item": first, "name": "Back again"}]))
    assert listed()[first] == "Back again"
    assert read == [1] * 6
