"""Files as the reader sees them: its notes, sheets, row numbers and remedies, at both doors."""

import io
import re
from html import unescape

import openpyxl
import pytest

from equirec.service.console.rendering import FIELDS
from tests.service.console.support import Visitor
from tests.service.support import MUSIC, ok, on_sqlite, train

pytestmark = on_sqlite

CODED = "user,item,rating\n" + "".join(
    f"u{n % 12},i{n // 12},{-1 if n % 5 == 0 else 1 + n % 7}\n" for n in range(96)
)


@pytest.fixture
def api(client):
    ok(client.post("/v1/projects", json={"id": "music"}), 201)
    return client


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def rated(user):
    return [["user", "item", "rating"], [user, "a", 4], [user, "b", 2]]


def send(api, kind, content, query=""):
    return api.post(f"{MUSIC}/{kind}?{query}", files={"file": ("file", content)})


@pytest.mark.parametrize(
    "content",
    [CODED, workbook(Spring=rated("u"), **{"Fall & winter": rated("v")})],
    ids=["a code", "two sheets"],
)
def test_every_remedy_works_as_the_api_and_the_console_word_it(api, content):
    admin = Visitor(api.app)
    refusal = unescape(ok(admin.preview("ratings", content), 422).text)
    advised = re.findall("“([^”]+)” under the upload's “([^”]+)”", refusal)
    names = {field.get("label"): name for name, field in FIELDS.items()}
    staged = re.search(r'name="staged" value="(\w+)"', refusal)[1]
    assert len(advised) == 2
    for value, label in advised:
        assert f">{label}</label>" in refusal
        again = admin.submit(
            "/console/projects/music/data/ratings", staged=staged, **{names[label]: value}
        )
        assert "Store these ratings?" in ok(admin.follow(again)).text

    queries = re.findall(r"\?(\S+) in the upload", ok(send(api, "ratings", content), 422)["detail"])
    assert len(queries) == 2
    for query in queries:
        assert ok(send(api, "ratings", content, query))["written"]


def test_what_was_dropped_or_merged_is_in_the_reply_and_on_the_page(api):
    admin, content = Visitor(api.app), CODED + "u1,i0,3\n"
    ok(api.post(f"{MUSIC}/users", json=[{"user": "u1"}, {"user": "nobody"}]))
    preview = admin.preview("ratings", content, missing="rating=-1")
    for shown in (
        "12 user(s) and 8 item(s)",
        "Ratings go from 1 to 7",
        "the project",
        "Repeated rows merged: 1",
    ):
        assert shown in preview.text
    stored = admin.store("ratings", preview).text
    reply = ok(send(api, "ratings", content, "missing=rating=-1"))
    assert (reply["dropped"], reply["duplicates"], reply["ignored"]) == ({"unrated": 20}, 1, 76)
    assert "20 row(s) with no rating" in reply["notes"][0]
    assert all("20 row(s) with no rating" in page for page in (preview.text, stored))
    assert "Repeated rows merged: 1." in stored


def test_the_right_sheet_is_read_and_the_right_row_named(api):
    book = workbook(Ratings=rated("u"), Feedback=rated("v"))
    for kind, user in (("ratings", "u"), ("feedback", "v")):
        ok(send(api, kind, book))
        assert {row["user"] for row in ok(api.get(f"{MUSIC}/{kind}"))["data"]} == {user}
    rows = [["Our catalogue"], [], ["item", "available"], ["a", "yes"], ["b", "no"], ["c", "maybe"]]
    assert "row 6, field 'available'" in ok(send(api, "items", workbook(Items=rows)), 422)["detail"]


def test_a_run_stops_on_clicks_until_an_upload_declares_the_scale(api):
    rows = [
        {"user": u, "item": i, "rating": (u + i * u) % 3 // 2} for u in range(12) for i in range(9)
    ]
    ok(api.post(f"{MUSIC}/ratings", json=rows))
    quick = {"group": "50-50", "recommender": "baseline", "folds": 2}
    assert "?scale=0:1" in train(api, **quick)["error"]
    assert (
        "holds the rating 0" in ok(api.post(f"{MUSIC}/ratings?scale=1:5", json=[]), 409)["detail"]
    )
    ok(api.post(f"{MUSIC}/ratings?scale=0:1", json=[]))
    assert ok(api.get(MUSIC))["scale"] == [0, 1]
    assert train(api, **quick)["live"]
    assert "fixed" in ok(api.post(f"{MUSIC}/ratings?scale=0:5", json=[]), 422)["detail"]
