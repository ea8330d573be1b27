"""Who gets in, and what each key then sees."""

from datetime import timedelta

import pytest

from equirec.service.app import create_app
from equirec.service.console import visit
from equirec.service.console.app import PAGES
from equirec.service.console.visit import COOKIE
from equirec.service.settings import MAX_FAILED_LOGINS
from equirec.service.store import tables
from tests.service import support
from tests.service.console.support import MUSIC, Visitor
from tests.service.support import ADMIN_KEY, ok, open_service

PROJECT = "/console/projects/{project}"
OPEN = {"/", "/console", "/console/"}
FOR_READERS = {
    ("GET", "/console/projects"),
    ("GET", PROJECT),
    ("GET", f"{PROJECT}/lists"),
    ("POST", "/console/sign-out"),
}
FOR_ADMINS = {
    ("POST", "/console/projects"),
    ("POST", f"{PROJECT}/delete"),
    ("POST", f"{PROJECT}/empty"),
    ("POST", f"{PROJECT}/runs/{{run}}/activate"),
    ("POST", f"{PROJECT}/experiments"),
    ("POST", f"{PROJECT}/experiments/{{experiment}}/stop"),
    ("GET", "/console/keys"),
    ("POST", "/console/keys"),
    ("POST", "/console/keys/{key}/revoke"),
}
ROUTES = {
    (method, route.path)
    for module in PAGES
    for route in module.router.routes
    for method in route.methods
    if route.path not in OPEN
}


def _new_key(api, role, project="music"):
    return ok(api.post("/v1/keys", json={"project": project, "role": role}), 201)


def _filled(path, api):
    run = ok(api.get(support.MUSIC))["live_run"]
    return path.format(project="music", run=run, kind="users", form="json", key="0", experiment="0")


def _refused(visitor, api):
    def status(method, url):
        return (visitor.get if method == "GET" else visitor.submit)(url).status_code

    tried = ROUTES - {("POST", "/console/sign-out")}
    return {(method, path) for method, path in tried if status(method, _filled(path, api)) == 403}


def test_every_page_needs_signing_in(app, music):
    stranger = Visitor(app, key=None)
    for method, path in ROUTES:
        reply = stranger.request(method, _filled(path, music), headers=support.bearer(ADMIN_KEY))
        assert (reply.status_code, reply.headers["location"].partition("?")[0]) == (303, "/"), path


def test_each_role_reaches_what_it_does_in_the_api(app, music):
    ok(music.post("/v1/projects", json={"id": "films"}), 201)
    reader, writer = (Visitor(app, _new_key(music, role)["key"]) for role in ("read", "write"))
    outsider = Visitor(app, _new_key(music, "admin", "films")["key"])
    assert _refused(reader, music) == ROUTES - FOR_READERS
    assert _refused(writer, music) == FOR_ADMINS
    within = {route for route in ROUTES if "{project}" in route[1]}
    assert _refused(outsider, music) == within | {("POST", "/console/projects")}


def test_an_admin_of_one_project_manages_only_its_keys(app, music):
    ok(music.post("/v1/projects", json={"id": "films"}), 201)
    other = _new_key(music, "read")
    admin = Visitor(app, _new_key(music, "admin", "films")["key"])
    page = admin.get("/console/keys").text
    assert "music" not in page
    assert other["id"][:8] not in page
    for project in ("music", "*"):
        assert admin.submit("/console/keys", project=project, role="read").status_code == 403
    assert admin.submit(f"/console/keys/{other['id']}/revoke").status_code == 404
    run = ok(music.get(support.MUSIC))["live_run"]
    assert admin.get(f"/console/projects/films/runs/{run}").status_code == 404
    assert len(ok(music.get("/v1/keys"))["data"]) == 3


def test_a_read_key_sees_the_fair_list_and_nothing_of_the_user(app, admin, music):
    reader = Visitor(app, _new_key(music, "read", None)["key"])
    assert "music" not in reader.get("/console/projects").text
    seen, full = (visitor.get(f"{MUSIC}/lists?user=u1").text for visitor in (reader, admin))
    for private in ("gender", " rated<", 'id="before"', "user=u10", "Dropped"):
        assert private in full
        assert private not in seen
    for row in ok(music.get(f"{support.MUSIC}/users/u1/recommendations"))["data"]:
        assert f">{row['prediction']:.2f}<" in seen


def test_a_form_needs_its_token_and_our_own_site(app, admin, music):
    others_token = Visitor(app).form_token
    for method, path in ROUTES:
        if method == "POST":
            url = _filled(path, music)
            for data in ({}, {"form_token": others_token}, {"form_token": "é"}):
                assert admin.post(url, data=data).status_code == 403, path
    fields = {"key": ADMIN_KEY, "id": "films", "form_token": admin.form_token}
    for url in ("/", "/console/projects"):
        for headers in ({"Sec-Fetch-Site": "same-site"}, {"Origin": "http://elsewhere.test"}):
            assert admin.post(url, data=fields, headers=headers).status_code == 403
    own = {"Origin": "http://testserver"}
    assert admin.post("/console/projects", data=fields, headers=own).status_code == 303


def test_the_cookie_is_neither_the_key_nor_stored(app):
    visitor = Visitor(app, key=None, base_url="https://testserver")
    cookie = visitor.post("/", data={"key": ADMIN_KEY}).headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax", "Secure"} <= set(cookie.split("; "))
    assert ADMIN_KEY not in cookie
    with app.state.service.database.read() as connection:
        (row,) = connection.execute(tables.sign_ins.select())
    assert visitor.cookies[COOKIE] not in str(row)
    assert visitor.get("/v1/projects").status_code == 401


@pytest.mark.parametrize("ending", ["sign out", "revoke", "expire"])
def test_signing_in_holds_in_every_process_until_it_ends(
    app, music, trained_url, ending, monkeypatch
):
    key = _new_key(music, "write")
    visitor = Visitor(app, key["key"])
    with open_service(trained_url) as second:
        elsewhere = Visitor(create_app(second), key=None, cookies=dict(visitor.cookies))
        assert elsewhere.get(f"{MUSIC}/runs").status_code == 200
        if ending == "sign out":
            visitor.submit("/console/sign-out")
        elif ending == "revoke":
            Visitor(app).submit(f"/console/keys/{key['id']}/revoke")
        else:
            later = tables.now() + visit.LIFETIME + timedelta(seconds=1)
            monkeypatch.setattr(visit, "now", lambda: later)
        assert elsewhere.get(f"{MUSIC}/runs").status_code == 303


def test_failed_sign_ins_are_limited(service):
    visitor = Visitor(create_app(service), key=None)
    for guess in range(MAX_FAILED_LOGINS):
        reply = visitor.post("/", data={"key": f"guess-{guess}"})
        assert (reply.status_code, f"guess-{guess}" in reply.text) == (401, False)
    reply = visitor.post("/", data={"key": ADMIN_KEY})
    assert (reply.status_code, "Try again in" in reply.text) == (429, True)
    assert not visitor.cookies


def test_signing_in_leads_to_the_page_asked_for_if_it_is_ours(service):
    visitor = Visitor(create_app(service), key=None)
    wanted = f"{MUSIC}/lists?user=a%2Fb"
    assert f'value="{wanted}"' in visitor.get(wanted, follow_redirects=True).text
    for asked, given in ((wanted, wanted), ("//elsewhere.test", "/console/projects")):
        reply = visitor.post("/", data={"key": ADMIN_KEY, "next": asked})
        assert reply.headers["location"] == given
