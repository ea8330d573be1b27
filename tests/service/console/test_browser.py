"""A newcomer's whole path, in Chromium, against `equirec serve`."""

import json
import re
from contextlib import ExitStack
from functools import partial

import psycopg
import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from equirec.data.writing import csv_bytes
from equirec.report import words
from equirec.service.store.tables import feedback
from tests.service.console.proxy import proxying
from tests.service.console.support import browsing, check_layout
from tests.service.support import ADMIN_KEY, MUSIC, ok, serving, small_sample

ODD_ID = "a/b <script>alert(1)</script> 100% " + "w" * 60


@pytest.fixture
def server(database_server, database_url, tmp_path):
    """One process on SQLite. On PostgreSQL, two behind a proxy that ends TLS."""
    start = partial(serving, database_url, tmp_path, "--trusted-proxy", "localhost")
    with start(gated=True) as server, ExitStack() as others:
        if database_server:
            urls = server.url, others.enter_context(start("--no-worker")).url
            server.url = others.enter_context(proxying(urls, tmp_path))
        yield server


def test_from_signing_in_to_live_fairness(server, service, gate):
    with browsing(server.url) as page:
        _sign_in_after_a_mistake(page)
        _create_project(page, "music")
        _load_sample(page)
        first = _run_and_read_report(page, server.client, gate)
        _see_lists(page, server.client)
        _send_feedback(page)
        held = _cancel_then_hold(page, gate)
        _compare(page, server.client, first, held)
        _activate(page, server.client, held)
        _see_fairness_over_time(page, server.client, service, first, held)
        _activate(page, server.client, first)
        _upload_to_another_project(page)
        _use_a_read_key(page, server.client)


def test_a_project_of_plays_from_its_sample_to_live_fairness(server):
    with browsing(server.url) as page:
        page.goto("/")
        _sign_in(page, ADMIN_KEY)
        page.get_by_label("Project id").fill("music")
        page.get_by_label("Kind of data").select_option("interactions")
        _click(page, "Create project")
        _click(page, "Load the sample")
        _click(page, "Start a run")
        page.get_by_label("Recommender").select_option("item-knn")
        page.get_by_label("Providers").fill("artist")
        check_layout(page, "plays-new-run")
        first = _start(page)
        expect(page.locator("#status")).to_have_text("Live")
        expect(page.locator(".report")).to_contain_text("Exposure by artist")
        check_layout(page, "plays-run")
        _click(page, "Run again…")
        expect(page.get_by_label("Providers")).to_have_value("artist")
        page.get_by_label("Recommender").select_option("popular")
        page.get_by_label("Floors").fill("artist=Dara Grove:80%")
        page.get_by_label("Hold it for review").check()
        second = _start(page)
        expect(page.locator("#status")).to_have_text("Held")
        page.goto(f"/console/projects/music/compare?run={first}&run={second}")
        expect(page.get_by_role("rowheader", name="Gap by gender")).to_be_visible()
        check_layout(page, "plays-comparison")
        _click(page, "Runs")
        check_layout(page, "plays-runs")
        _see_lists(page, server.client)

        _click(page, "Runs")
        page.get_by_label("Schedule").fill("0 3 * * *")
        _click(page, "Save the schedule")
        expect(page.get_by_text("is next repeated at")).to_be_visible()
        _click(page, "Experiments")
        _click(page, "Start the experiment")
        _click(page, "Play a week of simulated visits")
        expect(page.locator(".verdict")).to_contain_text("the effect on the click rate is")
        check_layout(page, "plays-experiment")
        _click(page, "Stop, and keep challenger")
        expect(page.get_by_text("challenger went live")).to_be_visible()
        _click(page, "Experiments")
        check_layout(page, "plays-experiments")
        _click(page, "Fairness")
        expect(page.locator(".verdict")).to_contain_text(
            ok(server.client.get(f"{MUSIC}/fairness"))["summary"][0]
        )
        expect(page.locator(".report")).to_contain_text("Providers' shortfall")
        check_layout(page, "plays-fairness")

        _click(page, "Data")
        _upload(page, "events", b"user,item,plays\nzoe,s1,2\nzoe,s2,1\n")
        check_layout(page, "preview-events")
        _click(page, "Store events")
        receipt = expect(page.get_by_role("status"))
        # Read it first: Chromium refuses to reload a page that it is still swapping in.
        receipt.to_contain_text("Rows stored: 2 (2 new")
        for step in (page.reload, page.go_back):
            step()
            receipt.to_contain_text("Rows stored: 2 (2 new")
        page.get_by_label("Search").fill("zoe")
        _click(page, "Search")
        _click(page, "Delete")
        expect(page.get_by_role("link", name="zoe", exact=True)).to_have_count(1)
        check_layout(page, "plays-data")
        page.get_by_label("Search").fill("u9")
        _click(page, "Search")
        _click(page, "Open the page of u9")
        expect(page.locator("#list li")).to_have_count(10)
        check_layout(page, "user")
        _click(page, "Erase this user")
        expect(page.get_by_role("status")).to_contain_text("entries in models (2)")
        check_layout(page, "erased")
        _click(page, "Overview")
        page.get_by_text("or delete the project").click()
        check_layout(page, "plays-overview")
        page.locator("#delete").fill("music")
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_have_text("The project was deleted.")


@pytest.mark.parametrize("database_server", ["postgresql"], indirect=True)
def test_opening_a_project_by_its_id_and_waiting_out_the_database(
    trained_url, postgres_url, tmp_path
):
    name = sa.make_url(trained_url).database
    with (
        serving(trained_url, tmp_path, "--no-worker") as server,
        browsing(server.url) as page,
        psycopg.connect(postgres_url, autocommit=True) as postgres,
    ):
        reader = ok(server.client.post("/v1/keys", json={"project": None, "role": "read"}), 201)
        page.goto("/")
        _sign_in(page, reader["key"])
        page.get_by_label("Project id").fill("music")
        check_layout(page, "open-a-project")
        postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        postgres.execute(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = %s",
            [name],
        )
        _click(page, "Open")
        expect(page.get_by_role("heading", name="The database is unavailable")).to_be_visible()
        postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        expect(page.get_by_label("User id")).to_be_visible()


def _click(page, name):
    control = page.get_by_role("button", name=name, exact=True)
    control.or_(page.get_by_role("link", name=name, exact=True)).first.click()


def _sign_in(page, key):
    page.get_by_label("API key").fill(key)
    _click(page, "Sign in")


def _sign_in_after_a_mistake(page):
    page.goto("/")
    _sign_in(page, "not-the-key")
    expect(page.get_by_role("alert")).to_contain_text("unknown")
    check_layout(page, "sign-in")
    _sign_in(page, ADMIN_KEY)
    expect(page.get_by_text("No projects yet")).to_be_visible()
    assert page.evaluate("document.cookie") == ""
    assert [each["secure"] for each in page.context.cookies()] == [page.url.startswith("https")]
    check_layout(page, "no-projects")


def _create_project(page, project):
    page.get_by_label("Project id").fill(project)
    page.get_by_label("Lowest rating").fill("1")
    page.get_by_label("Highest rating").fill("5")
    _click(page, "Create project")
    expect(page.get_by_text("Add some ratings")).to_be_visible()


def _load_sample(page):
    check_layout(page, "empty-project")
    _click(page, "Load the sample")
    expect(page.get_by_role("link", name="Users 1,500")).to_be_visible()
    check_layout(page, "loaded-project")


def _start(page):
    _click(page, "Start run")
    page.wait_for_url(re.compile(r"/runs/[0-9a-f]{16}$"))
    return page.url.rpartition("/")[2]


def _run_and_read_report(page, api, gate):
    _click(page, "Start a run")
    expect(page.get_by_role("checkbox", name="gender F, M")).to_be_checked()
    page.get_by_text("More options").click()
    check_layout(page, "new-run")
    run = _start(page)
    expect(page.get_by_role("progressbar")).to_be_visible()
    check_layout(page, "progress")
    gate.unlink()
    expect(page.locator("#status")).to_have_text("Live")
    expect(page.locator(".verdict")).to_contain_text("was reduced")
    expect(page.locator(".verdict")).to_have_css("border-left-width", "5px")
    expect(page.locator(".report")).to_contain_text("Synthetic data.")
    check_layout(page, "report")
    with page.expect_download() as saved:
        _click(page, "Save JSON")
    assert json.loads(saved.value.path().read_text()) == _report(api, run)
    _click(page, "Overview")
    expect(page.get_by_role("heading", name="Live model")).to_be_visible()
    check_layout(page, "overview")
    return run


def _report(api, run):
    return ok(api.get(f"{MUSIC}/runs/{run}"))["report"]


def _listed(page, name):
    return page.locator(f"#{name} .item > small:not([class])").all_inner_texts()


def _served(api, user):
    return [row["item"] for row in ok(api.get(f"{MUSIC}/users/{user}/recommendations"))["data"]]


def _see_lists(page, api):
    _click(page, "Lists")
    _click(page, "u1")
    expect(page.get_by_text(re.compile("^gender: [FM]$"))).to_be_visible()
    assert _listed(page, "after") == _served(api, "u1")
    assert len(_listed(page, "before")) == 10
    check_layout(page, "lists")


def _send_feedback(page):
    _click(page, "Fairness")
    check_layout(page, "no-feedback")
    _click(page, "Send the sample's feedback")
    expect(page.locator("#groups tbody td:first-child")).to_have_text(["F", "M"])


def _cancel_then_hold(page, gate):
    gate.touch()
    _click(page, "Runs")
    _click(page, "Start a run")
    page.get_by_label("Recommender").select_option("bayes")
    _start(page)
    _click(page, "Cancel run")
    expect(page.locator("#status")).to_have_text("Cancelled")
    check_layout(page, "cancelled")
    gate.unlink()

    _click(page, "Run again…")
    expect(page.get_by_label("Recommender")).to_have_value("bayes")
    page.get_by_label("Recommender").select_option("baseline")
    page.get_by_text("More options").click()
    page.get_by_label("Folds").fill("2")
    page.get_by_label("Hold it for review").check()
    run = _start(page)
    _click(page, "Runs")
    expect(page.locator(".badge")).to_have_text(["Held", "Cancelled", "Live"])
    check_layout(page, "runs")
    return run


def _compare(page, api, *runs):
    for run in runs:
        page.get_by_label(f"Compare run {run[:8]}").check()
    _click(page, "Compare")
    errors = [words.number(_report(api, run)["held_out"]["fair"]["rmse"]) for run in runs]
    expect(page.get_by_role("row", name="RMSE").locator("td")).to_contain_text(errors)
    check_layout(page, "comparison")


def _activate(page, api, run):
    _click(page, "Runs")
    _click(page, run[:8])
    _click(page, "Make live")
    expect(page.locator("#status")).to_have_text("Live")
    assert ok(api.get(MUSIC))["live_run"] == run


def _see_fairness_over_time(page, api, service, first, second):
    with service.database.write() as connection:
        days_ago = 1 + feedback.c.timestamp.cast(sa.BigInteger) % 6
        dated = feedback.update().values(timestamp=feedback.c.received - 86_400 * days_ago)
        connection.execute(dated)
    users = [f"u{number}" for number in range(1, 41)]
    rows = [{"user": user, "item": _served(api, user)[0], "rating": 4} for user in users]
    ok(api.post(f"{MUSIC}/feedback", json=rows))
    _click(page, "Fairness")
    expect(page.locator("#by-run a")).to_have_text([second[:8], first[:8]])
    expect(page.locator("#over-time tbody tr")).to_have_count(7)
    expect(page.locator("#over-time figure")).to_be_visible()
    expect(page.locator(".figures")).to_contain_text(
        words.number(ok(api.get(f"{MUSIC}/fairness"))["r_grp"])
    )
    check_layout(page, "fairness")


def _upload(page, kind, content):
    page.get_by_role("link", name=re.compile(f"^{kind}", re.IGNORECASE)).click()
    expect(page.get_by_role("heading", name=f"Upload {kind}")).to_be_visible()
    file = {"name": f"{kind}.csv", "mimeType": "text/csv", "buffer": content}
    page.get_by_label("File", exact=True).set_input_files(file)
    _click(page, "Upload")


def _upload_to_another_project(page):
    _click(page, "Projects")
    _create_project(page, "films")
    _click(page, "Upload files")
    _upload(page, "ratings", b"user,item,rating\nu1,s1,4\nu1,s2,9\n")
    expect(page.get_by_role("alert")).to_contain_text("line 3")
    check_layout(page, "refused-upload")
    page.get_by_label("Missing values").fill("rating=9")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Store these ratings?")).to_be_visible()
    _click(page, "Discard")
    expect(page.get_by_text("No ratings yet")).to_be_visible()
    for kind in ("ratings", "users"):
        table = small_sample()[kind]
        _upload(page, kind, csv_bytes(table.with_columns(table["user"].replace("u1", ODD_ID))))
        check_layout(page, f"preview-{kind}")
        _click(page, f"Store {kind}")
        expect(page.get_by_role("status")).to_contain_text(f"Rows stored: {len(table):,} ")
    expect(page.get_by_role("link", name=ODD_ID)).to_be_visible()
    check_layout(page, "data")
    _click(page, "Projects")
    check_layout(page, "projects")


def _use_a_read_key(page, api):
    _click(page, "Keys")
    page.get_by_label("Name").fill("web shop")
    page.get_by_label("Project").select_option("music")
    _click(page, "Create key")
    key = page.locator("#secret").inner_text()
    check_layout(page, "keys")
    page.reload()
    expect(page.get_by_role("row", name="web shop")).to_have_count(1)
    assert key not in page.content()

    _click(page, "Sign out")
    _sign_in(page, key)
    page.get_by_label("User id").fill("u2")
    _click(page, "Show list")
    expect(page.get_by_role("heading", name="User u2")).to_be_visible()
    assert (_listed(page, "after"), _listed(page, "before")) == (_served(api, "u2"), [])
    check_layout(page, "read-key")
    page.goto("/console/projects/music/fairness")
    expect(page.get_by_role("heading", name="Not allowed")).to_be_visible()
    check_layout(page, "not-allowed")

    (reader,) = (row for row in ok(api.get("/v1/keys"))["data"] if row["role"] == "read")
    ok(api.delete(f"/v1/keys/{reader['id']}"), 204)
    page.go_back()
    page.reload()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
