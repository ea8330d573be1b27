"""What pages do with mistakes, odd text and a database that is away."""

import html
import re
from dataclasses import asdict, fields
from itertools import chain

import psycopg
import pytest
import sqlalchemy as sa

from equirec.options import RunOptions
from equirec.service.app import create_app
from equirec.service.settings import MAX_BODY
from equirec.service.training import execute_run
from tests.service import support
from tests.service.console.support import MUSIC, Visitor
from tests.service.support import ok, open_service, small_sample, stored_text, train

ODD = "<script>alert('a/b')</script> 100%"


def _alert(reply, status):
    assert reply.status_code == status
    return html.unescape(re.search(r'role="alert">(.*?)</p>', reply.text, re.DOTALL)[1])


def test_the_console_has_a_policy_and_stays_out_of_the_api(admin, music):
    assert not [
        path for path in ok(music.get("/openapi.json"))["paths"] if path == "/" or "console" in path
    ]
    assert admin.get("/v1/nothing").headers["content-type"] == "application/problem+json"
    for path, status in ((MUSIC, 200), ("/console/nothing", 404), (f"{MUSIC}/data/songs", 422)):
        reply = admin.get(path)
        assert (reply.status_code, reply.headers["cache-control"]) == (status, "no-store")
        assert reply.headers["content-security-policy"].startswith("default-src 'none'")
        assert "unsafe" not in reply.headers["content-security-policy"]


def test_users_text_stays_text(admin, music):
    api = support.MUSIC
    users = [
        {"user": f"u{number}", "attributes": {ODD: ODD[number % 2 :]}} for number in range(200)
    ]
    ok(music.post(f"{api}/users", json=[*users, {"user": ODD, "attributes": {ODD: ODD}}]))
    items = small_sample()["items"]["item"]
    ok(music.post(f"{api}/items", json=[{"item": i, "name": ODD, "tags": [ODD]} for i in items]))
    ok(music.post(f"{api}/ratings", json=[{"user": ODD, "item": ODD, "rating": 5}]))
    first = ok(music.get(api))["live_run"]
    run = train(music, group=ODD, recommender="baseline", folds=2)
    ok(music.post(f"{api}/feedback", json=[{"user": ODD, "item": "s1", "rating": 5}]))
    ok(music.post("/v1/projects", json={"id": "odd", "name": ODD}), 201)
    ok(music.post("/v1/keys", json={"project": "odd", "role": "read", "name": ODD}), 201)

    link = re.search(r'href="([^"]*user=%3Cscript[^"]*)"', admin.get(f"{MUSIC}/data/users").text)[1]
    parts = ["", "/runs", "/runs/new", f"/runs/{run['id']}", "/fairness"]
    parts += [f"/compare?run={first}&run={run['id']}"]
    parts += [f"/data/{kind}" for kind in ("users", "items", "ratings", "feedback")]
    for url in (link, "/console/keys", "/console/projects", *(MUSIC + part for part in parts)):
        page = ok(admin.get(url)).text
        assert "<script>" not in page, url
        assert ODD in html.unescape(page), url
    assert ">2 rated<" in admin.get(link.replace("/user?", "/lists?")).text


def test_the_run_form_offers_the_attributes_and_every_option(admin, music):
    page = admin.get(f"{MUSIC}/runs/new").text
    offered = re.findall(r'name="group" value="([^"]+)"', page)
    assert [spec.partition(":")[0] for spec in offered[:4]] == ["gender", "age", "region", "plan"]
    assert re.fullmatch(r"age:\d+,\d+,\d+", offered[1])
    assert all(f'name="{field.name}"' in page for field in fields(RunOptions))

    options = {"method": "perturb", "k": 7, "tolerance": 0.0, "as_published": True, "seed": 3}
    reply = admin.submit(
        f"{MUSIC}/runs/new", group="", other_group="gender+plan", hold=True, **options
    )
    run = ok(music.get(reply.headers["location"].replace("/console", "/v1")))
    assert run["options"] == asdict(RunOptions(group="gender+plan", **options))

    page = admin.get(reply.headers["location"]).text
    assert "equirec worker" in page
    again = admin.get(html.unescape(_after_cancelling(admin, reply.headers["location"]))).text
    assert again.count('value="true" checked') == 2
    for kept in ('value="gender+plan"', 'name="tolerance" value="0.0"', "<details open>"):
        assert kept in again


def _after_cancelling(admin, url):
    admin.submit(f"{url}/cancel")
    return re.search(r'href="([^"]*)">Run again', admin.get(url).text)[1]


def test_a_mistake_is_named_above_the_form_as_it_was_filled_in(admin, music):
    reply = admin.submit(f"{MUSIC}/runs/new", group="gender", folds="1", seed="42")
    assert "“Folds” must be" in _alert(reply, 422)
    assert 'name="seed" value="42"' in reply.text
    own_class = admin.submit(f"{MUSIC}/runs/new", group="gender", recommender="module:Class")
    assert "“Recommender”" in _alert(own_class, 422)
    assert "exists already" in _alert(admin.submit("/console/projects", id="music"), 409)
    assert "“Highest rating”" in _alert(admin.submit("/console/projects", id="films", low="1"), 422)
    assert "“Project”" in _alert(admin.submit("/console/keys", role="admin"), 422)
    assert "Choose a file" in _alert(admin.submit(f"{MUSIC}/data/users"), 422)
    assert "empty project" in _alert(admin.submit(f"{MUSIC}/sample"), 409)
    admin.submit("/console/projects", id="likes", low="0", high="1")
    assert "1 to 5" in _alert(admin.submit("/console/projects/likes/sample"), 409)
    assert not any(ok(music.get("/v1/projects/likes"))["counts"].values())
    assert "just the sample" in _alert(admin.submit(f"{MUSIC}/fairness/sample"), 409)
    assert "Tick from 2" in _alert(admin.get(f"{MUSIC}/compare"), 422)
    assert "“Length”" in _alert(admin.get(f"{MUSIC}/lists?user=u1&n=0"), 422)
    failed = train(music, group="height")
    assert "no column 'height'" in _alert(admin.get(f"{MUSIC}/runs/{failed['id']}"), 200)


def test_a_nul_character_is_refused_before_it_reaches_the_database(admin):
    for url in (f"{MUSIC}%00", f"{MUSIC}/runs/a%00", f"{MUSIC}/fairness?group=%00"):
        assert "NUL" in _alert(admin.get(url), 422)
    assert "NUL" in _alert(admin.submit("/console/projects", id="films", name="a\0b"), 422)
    assert admin.get("/console/static/a%00").status_code == 404


def test_fairness_shows_any_grouping_even_on_one_rating(admin, music):
    item = ok(music.get(f"{support.MUSIC}/users/u1/recommendations"))["data"][0]["item"]
    ok(music.post(f"{support.MUSIC}/feedback", json=[{"user": "u1", "item": item, "rating": 1}]))
    for group in ("gender", "user", "95-5", "item:decade"):
        assert "too little data" in ok(admin.get(f"{MUSIC}/fairness?group={group}")).text
    assert "no column 'height'" in _alert(admin.get(f"{MUSIC}/fairness?group=height"), 422)


def test_a_stranger_gets_a_marked_fallback_and_a_deleted_user_nothing(admin, music):
    assert "fallback" in admin.get(f"{MUSIC}/lists?user=nobody").text
    assert "fallback" not in admin.get(f"{MUSIC}/lists?user=u1").text
    ok(music.delete(f"{support.MUSIC}/users/u1"), 204)
    assert "was deleted" in _alert(admin.get(f"{MUSIC}/lists?user=u1"), 404)


def test_uploads_take_reading_options_and_export_as_the_api_does(admin, music):
    preview = admin.preview(
        "users", b"age;who\n-1;x1\n30;x2\n", user_column="who", missing="age=-1; age=0"
    )
    ok(music.get(f"{support.MUSIC}/users/x1"), 404)
    other_tab = admin.preview("users", b"user,age\nx3,1\nu1,99\n")
    assert "Rows to store: 2 (1 new, 1 changed)." in other_tab.text
    for page in (admin.store("users", preview), admin.store("users", preview)):
        assert "Rows stored: 2 (2 new, 0 changed)." in ok(page).text
    assert "Rows stored: 2 (2 new" in admin.get(preview.url, follow_redirects=True).text
    assert "Rows stored: 2 (1 new" in admin.store("users", other_tab).text
    assert not ok(music.get(f"{support.MUSIC}/users/x1"))["attributes"].get("age")
    exported = music.get(f"{support.MUSIC}/users?format=csv").content
    assert admin.get(f"{MUSIC}/data/users/export").content == b"\xef\xbb\xbf" + exported


def test_only_an_upload_may_pass_the_limit_on_bodies(trained_url):
    with open_service(trained_url, max_upload=2 * MAX_BODY) as service:
        admin = Visitor(create_app(service))
        row = b"u1,s1,4," + b"x" * 1_015 + b"\n"
        for url, size, status in (
            (f"{MUSIC}/data/ratings", MAX_BODY, 303),
            (f"{MUSIC}/data/ratings", 2 * MAX_BODY, 413),
            ("/console/projects", MAX_BODY, 413),
        ):
            content = b"user,item,rating,note\n" + row * (size // len(row))
            assert admin.submit(url, {"file": ("ratings.csv", content)}).status_code == status


def test_paging_shows_every_row_once(admin):
    def walk(cursor, label):
        pages = []
        while cursor is not None:
            page = admin.get(f"{MUSIC}/data/users", params={"cursor": cursor}).text
            pages.append(re.findall(r"/user\?user=(\w+)", page))
            last, cursor = (
                cursor,
                (found := re.search(f'value="([^"]+)">{label}', page)) and found[1],
            )
        return pages, last

    forwards, last = walk("", "Next page")
    assert list(chain(*forwards)) == sorted(small_sample()["users"]["user"])
    assert walk(last, "Previous page")[0] == forwards[::-1]


def test_rows_are_searched_deleted_and_exported_with_their_dates(admin, music):
    row = {"user": "Ana\n50%", "item": "s1", "rating": 4, "timestamp": 1_790_000_000}
    ok(music.post(f"{support.MUSIC}/feedback", json=[row, row | {"user": "Ana 500"}]))
    page = admin.get(f"{MUSIC}/data/feedback", params={"search": "50%"}).text
    assert "2026-09-21 14:13 UTC" in page
    (place,) = re.findall(r'action="([^"]*/delete[^"]*)"', page)
    exported = admin.get(f"{MUSIC}/data/feedback/export").content
    assert b"2026-09-21T14:13:20Z" in exported
    assert ok(music.post(f"{support.MUSIC}/feedback", content=exported))["ignored"] == 2
    assert admin.submit(html.unescape(place)).status_code == 303
    assert [row["user"] for row in ok(music.get(f"{support.MUSIC}/feedback"))["data"]] == [
        "Ana 500"
    ]


def test_a_file_that_waits_goes_when_it_is_discarded_or_a_user_is_erased(admin, music):
    for leave in (
        lambda preview: admin.store("users", preview, "discard"),
        lambda _: music.delete(f"{support.MUSIC}/users/u1"),
    ):
        preview = ok(admin.preview("users", b"user,faith\nu1,a-secret\n"))
        assert "a-secret" in stored_text(music.app.state.service)
        leave(preview)
        assert "a-secret" not in stored_text(music.app.state.service)
        assert "no longer held" in admin.store("users", preview).text


def test_a_form_that_is_sent_after_the_sign_in_ended_says_so_and_returns(app):
    late = Visitor(app, key=None)
    for action in ("", "/store"):
        entrance = late.post(f"{MUSIC}/data/users{action}", files={"file": "user\nx"})
        page = late.get(entrance.headers["location"]).text
        assert "sign-in had ended" in page
        assert f'name="next" value="{MUSIC}/data/users"' in page


def test_emptying_a_project_keeps_it_and_its_keys(admin, music):
    writer = support.new_key(music, "write")
    assert "Nothing was deleted" in _alert(admin.submit(f"{MUSIC}/empty"), 409)
    assert admin.submit(f"{MUSIC}/empty", confirmation="music").status_code == 303
    project = ok(music.get(support.MUSIC, headers=writer))
    assert (sum(project["counts"].values()), project["live_run"]) == (0, None)
    ok(music.get(f"{support.MUSIC}/users/u1/recommendations"), 409)


def test_deleting_a_project_needs_its_id(admin, music):
    assert "Nothing was deleted" in _alert(admin.submit(f"{MUSIC}/delete", confirmation="x"), 409)
    ok(music.get(support.MUSIC))
    assert admin.submit(f"{MUSIC}/delete", confirmation="music").status_code == 303
    ok(music.get(support.MUSIC), 404)


def test_every_page_of_an_empty_project_says_what_to_do(service):
    admin = Visitor(create_app(service))
    admin.submit("/console/projects", id="music")
    for part in ("", "/data/items", "/runs", "/runs/new", "/lists", "/fairness"):
        assert 'class="card empty"' in ok(admin.get(MUSIC + part)).text


@pytest.mark.parametrize("database_server", ["postgresql"], indirect=True)
def test_pages_say_that_the_database_is_away_until_it_is_back(service, database_url, postgres_url):
    admin, name = Visitor(create_app(service)), sa.make_url(database_url).database
    with psycopg.connect(postgres_url, autocommit=True) as server:
        server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        service.database.close()
        for reply in (admin.get("/console/projects"), admin.post("/", data={"key": "any"})):
            assert (reply.status_code, reply.headers["retry-after"]) == (503, "2")
            assert "<h1>The database is unavailable" in reply.text
        assert admin.get("/console/static/console.css").status_code == 200
        server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert admin.get("/console/projects").status_code == 200


@support.on_sqlite
def test_several_groupings_get_a_verdict_each_on_every_page(admin, music):
    first = ok(music.get(support.MUSIC))["live_run"]
    ok(music.post(f"{support.MUSIC}/users", json=[{"user": "u1", "attributes": {"gender": "X"}}]))
    form = {"group": ["gender", "plan"], "other_group": "age:30; plan", "tolerance": "5%"}
    place = admin.submit(f"{MUSIC}/runs/new", recommender="baseline", folds=2, **form).headers[
        "location"
    ]
    execute_run(music.app.state.service, run_id := place.rpartition("/")[2])
    run, specs = support.read_run(music, run_id), ["gender", "plan", "age:30"]
    assert (run["options"]["group"], run["options"]["tolerance"]) == (specs, "5%")
    assert list(run["report"]["groupings"]) == specs
    again = admin.get(
        html.unescape(re.search(r'href="([^"]*)">Run again', admin.get(place).text)[1])
    )
    assert (
        re.findall(r'name="(?:other_)?group" value="([^"]+)"(?: checked| dir)', again.text) == specs
    )

    rows = [{"user": f"u{n}", "item": "new", "rating": 1 + n % 5} for n in range(1, 60)]
    ok(music.post(f"{support.MUSIC}/feedback", json=[*rows, rows[0] | {"user": "nobody"}]))
    live = ok(music.get(f"{support.MUSIC}/fairness"))
    page = html.unescape(ok(admin.get(f"{MUSIC}/fairness")).text)
    assert [each["group"] for each in (live, *live["further"])] == specs
    assert all(
        each["summary"][0] in page and not each["notes"] for each in (live, *live["further"])
    )
    assert page.count("In no group") == 3

    compared = ok(admin.get(f"{MUSIC}/compare", params={"run": [first, run_id]})).text
    assert re.findall("<h2>By <bdi>(.*?)<", compared) == specs
    assert compared.count("The groups changed") == 1
    ticked = admin.get(f"{MUSIC}/runs", params={"run": [first, "elsewhere"]}).text
    assert re.findall(r'name="run" value="(\w+)" checked', ticked) == [first, "elsewhere"]


def test_the_preview_shows_values_as_understood_and_store_waits_for_new_options(admin, music):
    content = "user;item;rating;date\nJos\u00e9;s1;4,5;21.09.2026\n".encode()
    preview = admin.preview("ratings", content)
    understood = re.search('id="understood"(.*?)</section>', preview.text, re.DOTALL)[1]
    assert all(value in understood for value in (">4.5<", "2026-09-21 00:00 UTC", "(1 new"))
    again = admin.store("ratings", preview, encoding="latin-1")
    assert "options had changed" in again.text
    assert ok(music.get(support.MUSIC))["counts"]["users"] == 200
    admin.store("ratings", again)
    ok(music.get(f"{support.MUSIC}/users/Jos\u00c3\u00a9"))


def test_a_user_is_found_in_any_case_and_their_page_erases_them(admin, music):
    rows = [{"user": user, "item": "s1", "rating": 4} for user in ("\u00c9lodie", "900", "1900")]
    ok(music.post(f"{support.MUSIC}/ratings", json=rows))
    found = admin.get(f"{MUSIC}/data/ratings", params={"search": "\u00e9LODIE"}).text
    assert ">\u00c9lodie<" in found
    assert "Open the page of" in admin.get(f"{MUSIC}/data/ratings?search=900").text
    assert ">1900<" not in admin.get(f"{MUSIC}/data/ratings?of=900").text

    rated = ok(music.get(f"{support.MUSIC}/ratings?user=u1"))["total"]
    (best, *_) = ok(music.get(f"{support.MUSIC}/users/u1/recommendations"))["data"]
    held = f"attributes (1), ratings ({rated}), impressions (1), entries in models (1)"
    page = ok(admin.get(f"{MUSIC}/user?user=u1")).text
    assert all(
        part in page for part in ("gender", f"All {rated}", best["name"], held, "Shown lately")
    )
    assert held in admin.follow(admin.submit(f"{MUSIC}/user/delete?user=u1")).text
    for gone in (admin.get(f"{MUSIC}/user?user=u1"), admin.submit(f"{MUSIC}/user/delete?user=u1")):
        assert gone.status_code == 404
