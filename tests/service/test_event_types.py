"""Types of event, real orders and strict parameters, through the API and the console."""

import pytest

from equirec.service.app import create_app
from tests.service.console.support import Visitor
from tests.service.old_schemas import insert, old_database
from tests.service.support import MUSIC, ok, on_sqlite, open_client, train
from tests.service.test_interactions import event, listed

EVENTS = f"{MUSIC}/events"
LOG = "user,item,type,timestamp\n" + "".join(
    f"u{user},i{(user + 3 * step) % 25},{kind},{1_700_000_000 + step}\n"
    for user in range(40)
    for step, kind in enumerate(
        ["view", "kauf", "view", "kauf", "retoure", "kauf", "kauf", "shown"]
    )
)


@pytest.fixture
def api(client):
    settings = {"positive": ["view", "kauf"], "negative": "retoure"}
    ok(client.post("/v1/projects", json={"id": "music", "kind": "interactions"} | settings), 201)
    return client


def stored(api, *names):
    return [tuple(row[name] for name in names) for row in ok(api.get(EVENTS))["data"]]


def test_types_decide_what_is_stored_learnt_and_listed(api):
    written = ok(api.post(EVENTS, content=LOG))
    assert (written["new"], written["dropped"]) == (280, {"neither": 40})
    assert ok(api.post(EVENTS, content=api.get(EVENTS, params={"format": "csv"}).text))["new"] == 0
    assert ok(api.patch(MUSIC, json={"goal": ["kauf"]}))["positive"] == ["view", "kauf"]
    run = train(api, group=None, recommender="item-knn")
    assert run["live"], run["error"]
    assert api.delete(f"{MUSIC}/users/u1").status_code == 204
    gone = {"i3", "i9", "i12", "i15", "i18"}
    assert set(listed(api, "u0", n=50)) == {f"i{n}" for n in range(25)} - gone

    kinds = {"i1": "view", "i2": "kauf", "i4": "retoure", "i5": "shown"}
    written = ok(api.post(EVENTS, json=[event("u0", i, type=kind) for i, kind in kinds.items()]))
    assert (written["new"], written["duplicates"], written["dropped"]) == (3, 0, {"neither": 1})
    assert set(listed(api, "u0", n=50)) & kinds.keys() == {"i1", "i5"}


@on_sqlite
def test_unknown_types_stop_and_ratings_are_graded(api):
    ok(api.patch(MUSIC, json={"positive": None, "min_rating": 4}))
    for body in ({"json": [event("u", "a", type="kauf")]}, {"content": "user,item,type\nu,a,kauf"}):
        assert "?positive=kauf" in ok(api.post(EVENTS, **body), 422)["detail"]
    ok(api.post(EVENTS, json=[event("u", "a", rating=4), event("u", "b", rating=3)]))
    ok(api.post(EVENTS, content="user,item,rating\nu,c,5\nu,d,2\nu,e,-1"))
    assert stored(api, "item", "type") == [
        ("a", "interaction"),
        ("c", "interaction"),
        ("e", "dislike"),
    ]
    assert "both" in ok(api.patch(MUSIC, json={"goal": "retoure"}), 422)["detail"]


def test_the_lines_of_an_order_add_up_and_a_second_upload_adds_nothing(api):
    lines = ["7,mug,25.03.2024,10:00,2", "7,mug,25.03.2024,10:00,5", "7,mug,25.03.2024,11:00,1"]
    orders = "\n".join(["Kunde,Artikel,Bestellt,Uhr,Menge", *lines, ",mug,26.03.2024,09:00,1"])
    replies = [ok(api.post(EVENTS, content=orders)) for _ in range(2)]
    assert [(each["new"], each["dropped"]) for each in replies] == [
        (2, {"guests": 1}),
        (0, {"guests": 1}),
    ]
    assert stored(api, "timestamp", "count") == [(1_711_360_800, 7), (1_711_364_400, 1)]


@on_sqlite
def test_one_instant_is_one_event_however_it_is_written(api):
    dates = [f"2024-03-25T10:00:00.{n:03}Z" for n in range(300)]
    for times in (dates, [1_711_360_800_000 + n for n in range(300)]):
        ok(api.post(EVENTS, content="user,item,time\n" + "\n".join(f"u,a,{t}" for t in times)))
    ok(api.post(EVENTS, json=[event("u", "a", timestamp=date) for date in dates]))
    assert ok(api.get(MUSIC))["counts"]["events"] == 300


@on_sqlite
def test_the_preview_shows_the_types_and_takes_their_options(api):
    visitor = Visitor(api.app)
    page = ok(
        visitor.preview("events", "user,item,action\nu,a,ansicht\nu,b,kauf", positive="ansicht")
    )
    assert "1 row(s) that show no interest (kauf)" in page.text
    ok(visitor.store("events", page))
    assert stored(api, "item", "type") == [("a", "ansicht")]


@on_sqlite
@pytest.mark.parametrize(
    "path",
    [
        "/users/u1/recommendations?fair=false",
        "/users/u1/recommendations?offset=10",
        "/users/u1/recommendations?n=3&n=4",
        "/users?offset=10",
        "/ratings?user=u1&user=u2",
        "/fairness?grup=gender",
    ],
)
def test_a_parameter_that_would_be_ignored_is_refused(music, path):
    assert ok(music.get(MUSIC + path), 422)["errors"][0]["field"] in path


def test_stored_events_open_as_they_are(database_server, tmp_path):
    with old_database(database_server, tmp_path, schema=11) as service:
        insert(
            service,
            "projects (number, id, created_at, kind) "
            "VALUES (2, 'shop', '2026-01-01 00:00:00', 'interactions')",
            """events (project, "user", item, "timestamp", "count") VALUES
            (2, 'u', 'a', 1711360800.123, 2), (2, 'u', 'a', 1711360800.1230001, 2),
            (2, 'u', 'b', 5, 1)""",
        )
        service.migrate()
        service.ensure_admin_key()
        with open_client(create_app(service)) as client:
            page = ok(client.get("/v1/projects/shop/events"))
    rows = [(row["timestamp"], row["type"], row["count"]) for row in page["data"]]
    assert (rows, page["total"]) == ([(1711360800.123, "interaction", 2), (5, "interaction", 1)], 2)
