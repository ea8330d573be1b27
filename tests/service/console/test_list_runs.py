"""The form of a run on interactions, and what the pages say of its result."""

import html
import re

import pytest

from equirec.data.writing import csv_bytes
from equirec.report import words
from equirec.service.training import execute_run
from tests.model.rerank_cases import tables
from tests.service import support
from tests.service.console.support import MUSIC, Visitor
from tests.service.support import ok


@pytest.fixture
def admin(client):
    ok(client.post("/v1/projects", json={"id": "music", "kind": "interactions"}), 201)
    for kind, name in (("events", "history"), ("users", "users"), ("items", "items")):
        ok(client.post(f"{support.MUSIC}/{kind}", content=csv_bytes(tables()[name])))
    return Visitor(client.app)


def finished(admin, client, **form):
    reply = admin.submit(f"{MUSIC}/runs/new", recommender="popular", **form)
    execute_run(client.app.state.service, run_id := reply.headers["location"].rpartition("/")[2])
    run = support.read_run(client, run_id)
    assert run["status"] == "succeeded", run["error"]
    return run


def text(admin, path, **query):
    return html.unescape(ok(admin.get(f"{MUSIC}{path}", params=query or None)).text)


def test_targets_go_from_the_form_to_every_page_and_back(admin, client):
    form = {"providers": "seller; 80-20", "floors": "seller=s0:99%; new:1%", "visits": "none"}
    run = finished(admin, client, group="team", split="", **form)
    plain = finished(admin, client, providers="seller", keep_order="true", hold="true")
    options, delivered = run["options"], run["report"]["reranking"]["delivered"]
    assert options["providers"] == ["seller", "80-20"]
    assert options["floors"] == {"seller=s0": 99, "new": 1}
    assert (options["visits"], plain["options"]["providers"]) == ("none", "seller")
    assert (options["keep_order"], plain["options"]["keep_order"]) == (False, True)

    sizes = " → ".join(
        words.share(each["shortfall"]) for each in (delivered["baseline"], delivered)
    )
    pages = [text(admin, path) for path in ("", f"/runs/{run['id']}")]
    pages.append(text(admin, "/compare", run=[run["id"], plain["id"]]))
    assert all(sizes in page and "Shortfall by 80-20" in page for page in pages)
    assert all("The lists got worse for" in page for page in (*pages, text(admin, "/runs")))

    again = admin.get(re.search(r'href="([^"]*)">Run again', pages[1])[1]).text
    assert all(f'name="{name}" value="{value}"' in again for name, value in form.items())


@pytest.mark.parametrize("floors", ["25%", "seller=s0:most", "seller=s0:120%", "new:nan"])
def test_a_wrong_floor_is_refused_above_the_form(admin, floors):
    reply = admin.submit(f"{MUSIC}/runs/new", floors=floors)
    assert reply.status_code == 422
    assert "floor" in re.search(r'role="alert">(.*?)</p>', reply.text, re.DOTALL)[1].lower()
    assert f'value="{floors}"' in reply.text


@support.on_sqlite
def test_only_figures_that_measure_the_same_thing_share_a_row(admin, client):
    first = finished(admin, client, group="team", providers="seller")
    other = finished(admin, client, group="team", n=20, target="equal", keep_order="true")
    page = text(admin, "/compare", run=[first["id"], other["id"]])
    settings, lists = page.split("<h2>Lists</h2>")
    assert all(said in settings for said in (">yes<", ">an equal share<"))
    rows = re.findall(r'<th scope="row">(.*?)</th>(.*?)</tr>', lists, re.DOTALL)
    assert "List quality, in lists of 20" in dict(rows)
    cells = [re.findall(r"<td>\s*(.*?)\s*</td>", cells, re.DOTALL) for _, cells in rows]
    assert all(words.UNKNOWN in pair for pair in cells)


def test_the_lists_page_tries_sessions_and_rules_and_names_each_provider(admin, client):
    finished(admin, client, providers="seller")
    sellers = dict(tables()["items"].select("item", "seller").rows())
    first, second, pinned = [*sellers][:3]
    page = text(admin, "/lists", session=f"{first}; {second}", cap="seller=1", pin=f"2={pinned}")
    served = page.partition('id="after"')[2]
    providers = re.findall(r"by <bdi>(\w+)</bdi>", served)
    assert "A visitor" in page
    assert len(providers) == len(set(providers)) > 2
    assert providers[1] == sellers[pinned]
    assert served.count("Pinned.") == 1
    assert "Because of" in served
    refusal = admin.get(f"{MUSIC}/lists", params={"cap": "seller"})
    assert "is written as NAME=COUNT" in ok(refusal, 422).text


def test_the_lists_page_says_which_list_a_users_arm_is_served(admin, client):
    finished(admin, client, providers="seller")
    arms = {"control": {"variant": "base"}, "fair": {}}
    ok(client.post(f"{support.MUSIC}/experiments", json={"arms": arms}), 201)
    reader = Visitor(client.app, support.new_key(client, "read")["Authorization"].split()[1])
    seen = set()
    for user in tables()["users"]["user"][:16]:
        reply = ok(client.post(f"{support.MUSIC}/recommendations", json={"user": user}))
        before, after = text(admin, "/lists", user=user).split('id="after"')
        is_fair = reply["arm"] == "fair"
        assert ("what is served" in before, "what is served" in after) == (not is_fair, is_fair)
        shown = re.findall(r'like=(\w+)">Similar', text(reader, "/lists", user=user))
        assert shown == [row["item"] for row in reply["data"]]
        seen.add(reply["arm"])
    assert seen == {*arms}


def test_a_visitor_who_was_only_shown_lists_has_a_page_and_can_be_erased(admin, client):
    log = f"{support.MUSIC}/impressions"
    ok(client.post(log, json={"user": "cookie-7", "items": ["mug"]}))
    assert "Open the page of" in text(admin, "/data/users", search="cookie-7")
    assert "impressions (1)" in text(admin, "/user", user="cookie-7")
    ok(admin.submit(f"{MUSIC}/user/delete?user=cookie-7"), 303)
    assert ok(client.get(log))["total"] == 0
    ok(admin.get(f"{MUSIC}/user?user=cookie-7"), 404)
