"""A shop's pages through the API and the console: visitors, products, rules and new items."""

import pytest

from equirec.data.writing import csv_bytes
from tests.service.support import MUSIC, new_key, ok, on_sqlite, stored_model, train
from tests.shop import shop_events, shop_items

LISTS = f"{MUSIC}/recommendations"


@pytest.fixture
def shop(client):
    ok(client.post("/v1/projects", json={"id": "music", "kind": "interactions"}), 201)
    for kind, table in (("events", shop_events(400)), ("items", shop_items())):
        ok(client.post(f"{MUSIC}/{kind}", content=csv_bytes(table)))
    run = train(client, group=None, providers="seller")
    assert run["live"], run["error"]
    client.model = stored_model(client.app.state.service, run)
    return client


def listed(client, **request):
    return [row["item"] for row in ok(client.post(LISTS, json=request))["data"]]


def test_the_one_route_gives_the_librarys_lists(shop):
    rules = {
        "where": {"price": {"max": 30}, "brand": {"not": "B3"}},
        "cap": {"seller": 2},
        "pin": {"2": "i1"},
        "boost": [{"where": {"seller": ["S2"]}, "by": 3}],
        "tag": ["odd", "aisle 2"],
    }
    for user, session, more in (
        ("u1", [], rules),
        (None, ["i90", "i5"], {}),
        ("u2", [], {"like": ["i5"]}),
    ):
        expected = shop.model.for_user(user, interactions=session).recommend(7, **more)
        assert listed(shop, user=user, session=session, n=7, **more) == [r.item for r in expected]
    similar = ok(shop.get(f"{MUSIC}/items/i5/similar?n=4&tag=odd&tag=aisle 1"))["data"]
    expected = shop.model.similar("i5", 4, tag=["odd", "aisle 1"])
    assert [row["item"] for row in similar] == expected["similar"].to_list()
    assert len(listed(shop)) == 10
    assert ok(shop.get(MUSIC))["counts"]["users"] == 400
    short = ok(shop.get(f"{MUSIC}/users/u1/recommendations"))["data"]
    assert listed(shop, user="u1") == [row["item"] for row in short]


def test_events_since_the_run_count_in_their_order_and_a_session_follows_them(shop):
    for user, order in (("a", (5, 90)), ("b", (90, 5))):
        rows = [
            {"user": user, "item": f"i{n}", "timestamp": 2e9 + at} for at, n in enumerate(order)
        ]
        ok(shop.post(f"{MUSIC}/events", json=rows))
    assert [listed(shop, user=user, n=1) for user in "ab"] == [["i91"], ["i6"]]
    (row,) = ok(shop.post(LISTS, json={"user": "b", "session": ["i90"], "n": 1, "explain": True}))[
        "data"
    ]
    assert (row["item"], row["because"]["items"][0]) == ("i91", "i90")


def test_what_was_taken_back_since_the_run_shapes_no_list(shop):
    kept = [("i5", "view"), ("i90", "view"), ("i90", "cart")]
    taken_back = [("i90", "buy"), ("i90", "cancel"), ("i45", "cart"), ("i45", "remove_from_cart")]
    returned = [("i45", "buy"), ("i45", "return")]
    for user, steps in (("a", kept), ("b", kept + taken_back), ("c", kept + returned)):
        rows = [
            {"user": user, "item": item, "type": kind, "timestamp": 2e9 + at}
            for at, (item, kind) in enumerate(steps)
        ]
        ok(shop.post(f"{MUSIC}/events", json=rows))
    everything = {"n": 1000, "log": False}
    expected = listed(shop, user="a", **everything)
    assert listed(shop, user="b", **everything) == expected
    short = ok(shop.get(f"{MUSIC}/users/b/recommendations", params=everything))["data"]
    assert [row["item"] for row in short] == expected
    assert listed(shop, user="c", n=5) == listed(shop, user="a", n=5, exclude=["i45"])
    assert "i45" in {*expected} - {*listed(shop, user="c", **everything)}


def test_an_item_counts_as_soon_as_it_is_written_and_after_a_restart(shop):
    new = {
        "item": "fresh",
        "name": "Fresh",
        "tags": ["aisle 2"],
        "attributes": {"brand": "B2", "price": 99},
    }
    dear = {"session": ["i85"], "where": {"price": {"min": 60}}}
    assert listed(shop, **dear) == []
    ok(shop.post(f"{MUSIC}/items", json=[new]))
    (row,) = ok(shop.post(LISTS, json=dear))["data"]
    assert (row["item"], row["name"], row["source"]) == ("fresh", "Fresh", "model")
    assert int(ok(shop.get(f"{MUSIC}/items/fresh/similar"))["data"][0]["item"][1:]) // 40 == 2
    ok(shop.post(f"{MUSIC}/items", json=[{"item": "i3", "attributes": {"price": 70}}]))
    assert listed(shop, **dear) == ["fresh", "i3"]
    service = shop.app.state.service
    service.live.forget(service.project("music").number)
    assert listed(shop, **dear) == ["fresh", "i3"]
    ok(shop.post(f"{MUSIC}/items", json=[{"item": "i3", "attributes": {"price": None}}]))
    assert listed(shop, **dear) == ["fresh"]
    ok(shop.post(f"{MUSIC}/items", json=[{"item": "fresh", "available": False}]))
    assert listed(shop, **dear) == []
    ok(shop.post(f"{MUSIC}/items", json=[{"item": "fresh", "available": True}]))
    assert listed(shop, **dear) == ["fresh"]
    ok(shop.delete(f"{MUSIC}/items/fresh"), 204)
    assert listed(shop, **dear) == []


@on_sqlite
def test_a_read_key_asks_and_a_mistake_is_named(shop):
    reader = new_key(shop, "read")
    asked = {"candidates": ["i9", "other", "i2", "i3"], "cap": {"seller": 1}}
    found = ok(shop.post(LISTS, json=asked, headers=reader))["data"]
    assert len(found) == 3
    assert "other" in [row["item"] for row in found]
    ok(shop.get(f"{MUSIC}/items/nothing/similar"), 404)
    for request, cause in (
        ({"wher": {}}, "wher"),
        ({"where": {"colour": "red"}}, "no attribute 'colour'"),
        ({"cap": {"seller": 0}}, "cap on 'seller'"),
        ({"pin": {"first": "i1"}}, "place of a pin"),
        ({"like": ["nothing"]}, "knows no item"),
        ({"min_rating": 3}, "predicts no ratings"),
    ):
        assert cause in ok(shop.post(LISTS, json=request), 422)["detail"]


@on_sqlite
def test_a_visitors_next_page_goes_on_where_the_last_one_ended(shop):
    asked = {"visitor": "v1", "session": ["i5"], "n": 4, "placement": "product"}
    first = ok(shop.post(LISTS, json=asked))
    pages = [row["item"] for row in first["data"]] + listed(shop, **asked, after=first["list"])
    assert pages == listed(shop, **asked | {"n": 8})
    ok(shop.post(LISTS, json={"visitor": "v2", "after": "1" + first["list"][1:]}), 422)
