"""Projects and their rows: writing, reading, paging, exporting and refusing."""

import gzip
import io
import json
from urllib.parse import quote

import polars as pl
import pytest

from tests.service.support import MUSIC, add_sample, ok, small_sample

ODD_IDS = [
    "007",
    "7",
    "a/b",
    "100%",
    "%2F",
    "NA",
    "x y?#",
    "é☃",
    "=1+1",
    "<b>",
    '"',
    "\\.",
    "9" * 20,
]


@pytest.fixture
def api(client):
    ok(client.post("/v1/projects", json={"id": "music", "scale": [0, 5]}), 201)
    return client


def rating(user, item, value=3, **more):
    return {"user": user, "item": item, "rating": value} | more


def parquet(**columns):
    pl.DataFrame(columns).write_parquet(file := io.BytesIO())
    return file.getvalue()


def everything(api, kind, project=MUSIC, **query):
    rows, cursor = [], ""
    while cursor is not None:
        page = ok(api.get(f"{project}/{kind}", params={"limit": 1000, "cursor": cursor} | query))
        rows, cursor = rows + page["data"], page["next"]
    assert len(rows) == page["total"]
    return rows


def test_projects(api):
    assert "exists already" in ok(api.post("/v1/projects", json={"id": "music"}), 409)["detail"]
    for bad in ({"id": "a/b"}, {"id": "x", "scale": [5, 1]}, {"id": "x", "scael": [1, 5]}):
        assert ok(api.post("/v1/projects", json=bad), 422)["errors"][0]["field"] == list(bad)[-1]
    assert "Content-Type" in ok(api.post("/v1/projects", data={"id": "x"}), 422)["detail"]
    add_sample(api, "other")
    ok(api.post(f"{MUSIC}/ratings", json=[rating("a", "b")]))
    assert [row["id"] for row in everything(api, "projects", "/v1", limit=1)] == ["music", "other"]
    ok(api.delete("/v1/projects/other"), 204)
    ok(api.get("/v1/projects/other/ratings"), 404)
    ok(api.post("/v1/projects", json={"id": "other"}), 201)
    assert not any(ok(api.get("/v1/projects/other"))["counts"].values())
    project = ok(api.get(MUSIC))
    assert project["scale"] == [0, 5]
    assert project["counts"] == {"users": 1, "items": 1, "ratings": 1, "feedback": 0}


@pytest.mark.parametrize("padding", [0, 600], ids=["few rows", "bulk"])
def test_ids_come_back_unchanged(api, padding):
    rows = [rating(id, id, 0) for id in ODD_IDS] + [rating("p", f"i{n}") for n in range(padding)]
    for _ in range(2):
        ok(api.post(f"{MUSIC}/ratings", json=rows))
    assert len(everything(api, "ratings", limit=97)) == len(rows)
    for id in ODD_IDS:
        path = quote(id, safe="")
        assert ok(api.get(f"{MUSIC}/ratings/{path}/{path}")) == rating(id, id, 0, timestamp=None)
        assert len(everything(api, "ratings", user=id)) == 1
        ok(api.delete(f"{MUSIC}/users/{path}"), 204)
        ok(api.get(f"{MUSIC}/users/{path}"), 404)
    assert len(everything(api, "ratings")) == padding


def test_numbers_as_ids_match_their_text(api):
    rows = [rating(7, 1.0, 1), rating("7", " 1 ", 2), rating(10**20, 1)]
    reply = ok(api.post(f"{MUSIC}/ratings", json=rows))
    assert (reply["written"], reply["duplicates"]) == (2, 1)
    assert ok(api.get(f"{MUSIC}/ratings/7/1"))["rating"] == 2
    ok(api.get(f"{MUSIC}/users/{10**20}"))


def test_the_latest_time_wins_else_the_last_row(api):
    def stored_after(*rows):
        ok(api.post(f"{MUSIC}/ratings", json=[rating("u", "i", v, timestamp=t) for v, t in rows]))
        return ok(api.get(f"{MUSIC}/ratings/u/i"))["rating"]

    assert stored_after((1, 200), (2, 100)) == 1
    assert stored_after((3, 150)) == 1
    assert stored_after((4, 200)) == 4
    assert stored_after((5, None), (0, None)) == 0


def test_a_field_that_is_left_out_keeps_its_value(api):
    song = {"item": "s", "name": "So What", "tags": ["jazz"], "attributes": {"year": 1959}}
    ok(api.post(f"{MUSIC}/items", json=[song, {"item": "s", "available": False}]))
    ok(api.post(f"{MUSIC}/items", content="item,name\ns,So What\n"))
    ok(api.post(f"{MUSIC}/users", json=[{"user": "u", "attributes": {"age": 31, "vip": True}}]))
    ok(api.post(f"{MUSIC}/users", json=[{"user": "u"}]))
    ok(api.post(f"{MUSIC}/ratings", json=[rating("u", "s")]))
    assert ok(api.get(f"{MUSIC}/items/s")) == song | {"available": False}
    assert ok(api.get(f"{MUSIC}/users/u"))["attributes"] == {"age": 31, "vip": True}
    for kind in ("users", "items", "ratings", "feedback"):
        assert ok(api.post(f"{MUSIC}/{kind}", json=[]))["written"] == 0
        ok(api.get(f"{MUSIC}/{kind}?format=csv"))


@pytest.mark.parametrize("size", [1, 300], ids=["few rows", "bulk"])
def test_new_changed_and_ignored_rows_are_counted(api, size):
    def counts(kind, *rows):
        sent = [row | {"user": f"{row['user']}{n}"} for row in rows for n in range(size)]
        reply = ok(api.post(f"{MUSIC}/{kind}", json=sent))
        assert reply["written"] == reply["new"] + reply["changed"]
        return [reply[name] / size for name in ("new", "changed", "ignored")]

    first = [rating("u", item, timestamp=100) for item in "abc"] + [rating("v", "d")]
    assert counts("ratings", *first) == [4, 0, 0]
    same, older, newer = first[0], first[1] | {"timestamp": 50}, first[2] | {"rating": 1}
    assert counts("ratings", same, older, newer, rating("u", "d"), rating("w", "a")) == [2, 1, 2]
    aged = {"user": "u", "attributes": {"age": 31}}
    assert counts("users", aged, {"user": "v"}, {"user": "x"}) == [1, 1, 1]
    assert counts("users", aged | {"attributes": {"AGE": "31", "plan": None}}) == [0, 0, 1]


def test_attributes_are_merged_and_null_removes_one(api):
    def stored_after(**sent):
        ok(api.post(f"{MUSIC}/users", **sent))
        return ok(api.get(f"{MUSIC}/users/u"))["attributes"]

    ok(api.post(f"{MUSIC}/users", content="user,gender\nu,F\n"))
    assert stored_after(content="user,age\nu,31\n") == {"gender": "F", "age": "31"}
    updates = [{"Gender": "X", "plan": "free"}, {"age": None}]
    rows = [{"user": "u", "attributes": each} for each in updates]
    assert stored_after(json=rows) == {"gender": "X", "plan": "free"}
    assert stored_after(content="user,plan\nu,\nv,paid\n") == {"gender": "X"}


def test_too_many_attribute_names_are_refused_at_the_write(api):
    def send(user, first, count=200, value=1):
        attributes = {f"a{n}": value for n in range(first, first + count)}
        return api.post(f"{MUSIC}/users", json=[{"user": user, "attributes": attributes}])

    for user in range(5):
        ok(send(user, 200 * user))
    assert "1,000 different" in ok(send("late", 1_000, 1), 422)["detail"]
    assert "200 attributes" in ok(send(0, 200, 1), 422)["detail"]
    ok(api.get(f"{MUSIC}/users/late"), 404)
    ok(api.get(f"{MUSIC}/users?format=csv"))
    ok(send(0, 0, 1, None))
    ok(send("late", 1_000, 1))


def test_an_accented_id_is_one_row_in_either_unicode_form(api):
    joined, apart = "jos\u00e9", "jose\u0301"
    ok(api.post(f"{MUSIC}/ratings", json=[rating(joined, joined, 1), rating(apart, apart, 2)]))
    ok(api.post(f"{MUSIC}/users", content=f"user,age\n{apart},31\n"))
    assert ok(api.get(MUSIC))["counts"] == {"users": 1, "items": 1, "ratings": 1, "feedback": 0}
    assert everything(api, "ratings", user=apart) == [rating(joined, joined, 2, timestamp=None)]
    ok(api.delete(f"{MUSIC}/users/{apart}"), 204)
    assert everything(api, "users") == []


def test_an_id_is_read_and_erased_as_it_was_written_with_any_padding(api):
    spaces = [chr(code) for code in range(0x3001) if chr(code).isspace()]
    padded = [f"{space}u{number}{space}" for number, space in enumerate(spaces)]
    ok(api.post(f"{MUSIC}/ratings", json=[rating(user, " i ", 3) for user in padded]))
    ok(api.delete(f"{MUSIC}/ratings/%20/i"), 404)
    assert everything(api, "ratings", user=" ") == []
    assert len(everything(api, "ratings", item=" i ")) == len(padded)
    for user in padded:
        ok(api.delete(f"{MUSIC}/users/{quote(user)}"), 204)
    assert everything(api, "users") == []


def test_a_bad_row_refuses_the_request_and_is_named(api):
    bad_ratings = [
        ("rating", rating("u", "i", 5.5)),
        ("rating", rating("u", "i", "good")),
        ("rating", rating("u", "i", True)),
        ("rating", rating("u", "i", float("nan"))),
        ("rating", {"user": "u", "item": "i"}),
        ("user", rating(" ", "i")),
        ("user", rating("u\0", "i")),
        ("item", rating("u", "i" * 256)),
        ("item", rating("u", None)),
        ("item", rating("u", 1.2345e19)),
        ("stars", rating("u", "i", stars=4)),
    ]
    cases = [("ratings", rating("a", "b"), *case) for case in bad_ratings] + [
        ("users", {"user": "a"}, "attributes", {"user": "u", "attributes": {"a": {"b": 1}}}),
        ("users", {"user": "a"}, "attributes", {"user": "u", "attributes": {"user": "x"}}),
        ("items", {"item": "a"}, "tags", {"item": "i", "tags": "jazz"}),
    ]
    for kind, good, field, bad in cases:
        response = api.post(f"{MUSIC}/{kind}", content=json.dumps([good, bad], indent=1))
        problem = ok(response, 422)
        assert response.headers["content-type"] == "application/problem+json"
        assert (problem["errors"][0]["row"], problem["errors"][0]["field"]) == (2, field)
        assert problem["detail"].startswith(f"Row 2, field '{field}'")
    as_json = {"Content-Type": "application/json"}
    for body in ("", "{}", "[1", "[" * 10_000, '[{"user": "\\ud800"}]'):
        ok(api.post(f"{MUSIC}/users", content=body, headers=as_json), 422)
    assert not any(ok(api.get(MUSIC))["counts"].values())


def test_a_bad_file_refuses_the_request_and_names_the_place(api):
    for kind, text, words in (
        (
            "ratings",
            "user,item,rating\na,b,3\nc,d,9\n",
            ["line 3", "9", "?missing=rating=9", "a new project with the scale 0:9"],
        ),
        ("ratings", "a,b,c,d\nu,i,1,2\n", ["user_column"]),
        ("ratings", f"user,item,rating\na,b,3\n{'c' * 300},d,2\n", ["line 3", "user"]),
        ("items", "item,Available\na,true\nb,perhaps\n", ["line 3", "available", "perhaps"]),
        ("items", f"item,tags\na,b\nc,{'d' * 256}\n", ["line 3", "tags", "255"]),
        ("items", f"item,tags\na,{'|'.join(map(str, range(201)))}\n", ["line 2", "tags", "200"]),
        ("items", parquet(item=["a"], tags=["b\0"]), ["row 1", "tags", "NUL"]),
        ("users", f"user,{'h' * 256}\na,b\n", ["header", "255"]),
        ("users", "", ["empty"]),
    ):
        detail = ok(api.post(f"{MUSIC}/{kind}", files={"file": ("f.csv", text)}), 422)["detail"]
        assert all(word in detail for word in words), detail
    assert not any(ok(api.get(MUSIC))["counts"].values())


def test_an_option_that_would_be_ignored_is_refused(api):
    text, path = "user,item,rating\nu,i,0\n", f"{MUSIC}/ratings"
    assert "mising" in ok(api.post(f"{path}?mising=rating=0", content=text), 422)["detail"]
    in_form = api.post(path, files={"file": text}, data={"missing": "rating=0"})
    assert "query" in ok(in_form, 422)["detail"]
    assert not any(ok(api.get(MUSIC))["counts"].values())


def test_headers_are_never_patterns(api):
    ok(api.post(f"{MUSIC}/users?delimiter=!", content="user!^a$!*!^.*$\nu!1!2!3\n"))
    assert ok(api.get(f"{MUSIC}/users/u"))["attributes"] == {"^a$": "1", "*": "2", "^.*$": "3"}


def test_files_as_people_save_them(api):
    expected = [rating("ana", "canção", 4.5, timestamp=None)]
    for content, query in (
        ("usuário;música;nota\r\nana;canção;4,5\r\n".encode("cp1252"), {}),
        (gzip.compress("userId\tmovieId\trating\nana\tcanção\t4.5\n".encode()), {}),
        (
            "what,who,a,b\ncanção,ana,1,4.5\nfado,ana,1,-1\n".encode(),
            {"user_column": "who", "item_column": "what", "rating_column": "b", "missing": "b=-1"},
        ),
    ):
        ok(api.post(f"{MUSIC}/ratings", content=content, params=query))
        assert everything(api, "ratings") == expected
        ok(api.delete(f"{MUSIC}/ratings/ana/canção"), 204)
    ok(api.delete(f"{MUSIC}/ratings/ana/canção"), 404)


def test_an_export_reads_back_the_same(client):
    add_sample(client)
    risky = {"item": "007", "name": "=1+1", "tags": ["@x", "rock|pop"], "available": False}
    ok(client.post(f"{MUSIC}/items", json=[risky | {"attributes": {"decade": "+cmd"}}]))
    ok(
        client.post(
            f"{MUSIC}/users",
            json=[{"user": "n", "attributes": {"age": "-1", "plan": "=A1", "=h": "x"}}],
        )
    )
    ok(client.post(f"{MUSIC}/ratings", json=[rating("n", "007")]))
    ok(client.post(f"{MUSIC}/feedback", json=[rating("n", "s1")]))
    ok(client.post("/v1/projects", json={"id": "copy"}), 201)
    for kind in ("users", "items", "ratings", "feedback"):
        exported = client.get(f"{MUSIC}/{kind}", headers={"Accept": "text/csv"}).content
        assert not any(start in exported for start in (b",=", b",@", b",+"))
        ok(client.post(f"/v1/projects/copy/{kind}", content=exported))
        copy, original = (everything(client, kind, path) for path in ("/v1/projects/copy", MUSIC))
        assert [row | {"received": 0} for row in copy] == [
            row | {"received": 0} for row in original
        ]
    exported = pl.read_csv(client.get(f"{MUSIC}/ratings?format=csv&user=u1").content)
    assert exported.sort("item").equals(small_sample()["ratings"].filter(user="u1").sort("item"))


def test_deleting_an_item_takes_its_ratings(api):
    for kind in ("ratings", "feedback"):
        ok(api.post(f"{MUSIC}/{kind}", json=[rating("u", "a"), rating("u", "b")]))
    ok(api.delete(f"{MUSIC}/items/a"), 204)
    assert ok(api.get(MUSIC))["counts"] == {"users": 1, "items": 1, "ratings": 1, "feedback": 1}
    ok(api.delete(f"{MUSIC}/items/a"), 404)


def test_bad_paging_and_paths(api):
    for query in ("limit=0", "limit=1001", "cursor=x", "cursor=WzEsMl0", "user=%00"):
        ok(api.get(f"{MUSIC}/ratings?{query}"), 422)
    ok(api.get(f"{MUSIC}/users/a%00"), 422)
    ok(api.get(f"{MUSIC}/users/%FF"), 404)
    assert ok(api.get("/nothing"), 404)["title"] == "Not Found"


def test_availability_is_read_in_a_spreadsheets_own_language(client):
    ok(client.post("/v1/projects", json={"id": "shop"}), 201)
    items = "/v1/projects/shop/items"
    ok(client.post(items, content="item;available\na;WAHR\nb;FALSCH\nc;VRAI\nd;FALSO\n"))
    assert [row["available"] for row in ok(client.get(items))["data"]] == [True, False] * 2
