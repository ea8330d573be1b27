"""Keys, roles and limits."""

import logging
from types import SimpleNamespace

import pytest
from fastapi import FastAPI, Request

from equirec.service.access import Throttle
from equirec.service.app import add_extension, create_app
from equirec.service.data import uploads
from equirec.service.errors import TooManyAttempts
from equirec.service.settings import MAX_BODY, MAX_FAILED_LOGINS
from tests.service.support import (
    ADMIN_KEY,
    MUSIC,
    bearer,
    new_key,
    ok,
    open_client,
    open_service,
    stored_text,
)

NO_KEY = {"Authorization": ""}
LIST = f"{MUSIC}/users/u1/recommendations"
OPEN = {"read_health", "read_metrics"}
FOR_READ = {"read_recommendations", "recommend", "read_similar", "predict", "rerank"}
FOR_ADMIN = {"create_key", "list_keys", "revoke_key", "activate_run", "delete_project"}
FOR_ADMIN |= {"change_project", "start_experiment", "stop_experiment"}
BODIES = {"create_project": {"id": "new"}, "create_key": {"project": "music", "role": "read"}}


def test_every_route_with_no_key_the_wrong_role_and_another_projects_key(music):
    ok(music.post("/v1/projects", json={"id": "other"}), 201)
    keys = {role: new_key(music, role) for role in ("read", "write", "admin")}
    stranger = new_key(music, "admin", "other")
    victim = ok(music.post("/v1/keys", json=BODIES["create_key"]), 201)["id"]
    names = {"project": "music", "user": "u1", "item": "s1", "key": victim, "experiment": "0"}
    names["run"] = ok(music.get(MUSIC))["live_run"]
    routes = [
        (operation["operationId"], method, path.format(**names))
        for path, operations in ok(music.get("/openapi.json"))["paths"].items()
        for method, operation in operations.items()
        if operation["operationId"] not in OPEN
    ]
    assert len(routes) > 30

    def call(name, method, path, headers):
        return music.request(method, path, json=BODIES.get(name, []), headers=headers)

    before = stored_text(music.app.state.service)
    for name, *route in routes:
        for headers in (NO_KEY, bearer("wrong"), {"Authorization": f"Basic {ADMIN_KEY}"}):
            assert call(name, *route, headers).status_code == 401, name
        too_low = ["read"] * (name not in FOR_READ) + ["write"] * (name in FOR_ADMIN)
        for role in keys if name == "create_project" else too_low:
            assert call(name, *route, keys[role]).status_code == 403, (name, role)
        response = call(name, *route, stranger)
        if name in ("list_projects", "list_keys"):
            assert "music" not in str(ok(response))
        else:
            assert response.status_code == (404 if name == "revoke_key" else 403), name
    assert stored_text(music.app.state.service) == before

    for name, *route in sorted(routes, key=lambda route: route[0] == "delete_project"):
        role = "read" if name in FOR_READ else "admin" if name in FOR_ADMIN else "write"
        if name != "create_project":
            assert call(name, *route, keys[role]).status_code not in (401, 403, 500), name
    ok(music.get("/v1/projects", headers=keys["admin"]), 401)


def test_a_key_reaches_no_run_of_another_project_and_makes_no_wider_key(music):
    ok(music.post("/v1/projects", json={"id": "other"}), 201)
    stranger = new_key(music, "admin", "other")
    run = f"/v1/projects/other/runs/{ok(music.get(MUSIC))['live_run']}"
    for method, ending in (
        ("GET", ""),
        ("GET", "/report"),
        ("POST", "/cancel"),
        ("POST", "/activate"),
    ):
        ok(music.request(method, run + ending, headers=stranger), 404)
    ok(music.post("/v1/keys", json={"project": None, "role": "read"}, headers=stranger), 403)
    ok(music.post("/v1/keys", json={"role": "read"}), 422)
    ok(music.post("/v1/keys", json={"project": "none", "role": "read"}), 404)


def test_a_key_is_stored_hashed_and_stops_at_once_when_revoked(music, trained_url):
    created = ok(music.post("/v1/keys", json={"project": "music", "role": "read"}), 201)
    assert created["key"] not in stored_text(music.app.state.service) + music.get("/v1/keys").text
    assert ADMIN_KEY not in stored_text(music.app.state.service)
    with open_service(trained_url) as service, open_client(create_app(service)) as other:
        for _ in range(3):
            ok(other.get(LIST, headers=bearer(created["key"])))
        ok(music.delete(f"/v1/keys/{created['id']}"), 204)
        refusal = other.get(LIST, headers=bearer(created["key"]))
        assert (refusal.status_code, refusal.headers["WWW-Authenticate"]) == (401, "Bearer")
    (last,) = ok(music.get("/v1/keys"))["data"]
    assert "last admin key" in ok(music.delete(f"/v1/keys/{last['id']}"), 409)["detail"]


def test_a_new_configured_key_replaces_the_old_one(client, database_url, caplog):
    with open_service(database_url, admin_key=None) as service:
        assert service.ensure_admin_key() is None
    ok(client.get("/v1/keys"))
    with open_service(database_url, admin_key="its successor") as service:
        service.ensure_admin_key()
    assert "revoked" not in caplog.text
    client.app.state.service.ensure_admin_key()
    assert "EQUIREC_ADMIN_KEY was revoked" in caplog.text
    ok(client.get("/v1/keys"), 401)
    ok(client.get("/v1/keys", headers=bearer("its successor")))


@pytest.mark.parametrize("path", ["/v1/projects", LIST])
def test_failed_logins_are_limited(music, path):
    unused = new_key(music, "write")
    for _ in range(2 * MAX_FAILED_LOGINS):
        ok(music.get(path, headers=bearer("stale")), 401)
    for guess in range(MAX_FAILED_LOGINS - 1):
        ok(music.get(path, headers=bearer(guess)), 401)
    for headers in (bearer("another guess"), unused):
        refusal = music.get(path, headers=headers)
        assert refusal.status_code == 429
        assert 0 < int(refusal.headers["Retry-After"]) <= 60
    ok(music.get(path))


def test_the_limit_is_for_one_address_and_one_window(monkeypatch):
    throttle = Throttle(limit=1, seconds=60)
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("equirec.service.access.time", clock)
    throttle.record("here", "wrong", right=False)
    throttle.record("there", "right", right=True)
    with pytest.raises(TooManyAttempts):
        throttle.record("here", "right", right=True)
    clock.monotonic = lambda: 61
    throttle.record("here", "right", right=True)


def test_bodies_are_limited_with_or_without_a_length(database_url):
    extension = FastAPI()

    @extension.post("/extra")
    async def size(request: Request):
        return len(await request.body())

    with open_service(database_url, max_upload=MAX_BODY + 100) as service:
        app = create_app(service)
        add_extension(app, extension, lambda path: path == "/extra")
        with open_client(app) as client:
            ok(client.post("/v1/projects", json={"id": "music"}), 201)
            rows = b"[]" + b" " * MAX_BODY
            client.headers["Content-Type"] = "application/json"
            ok(client.post(f"{MUSIC}/users", content=rows))
            assert ok(client.post("/extra", content=b"[]")) == 2
            too_large = {f"{MUSIC}/users": rows + b" " * 100, "/v1/projects": rows, "/extra": rows}
            for path, body in too_large.items():
                for content in (body, iter([body])):
                    assert "limit" in ok(client.post(path, content=content), 413)["detail"]


def test_cors_is_off_unless_configured(client, database_url):
    def allowed(client, origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "GET"}
        replies = client.options(LIST, headers=headers), client.get(LIST, headers=headers)
        return {reply.headers.get("Access-Control-Allow-Origin") for reply in replies}

    assert allowed(client, "https://shop.example") == {None}
    with (
        open_service(database_url, cors_origins=("https://shop.example",)) as service,
        open_client(create_app(service)) as open_to_one,
    ):
        assert allowed(open_to_one, "https://shop.example") == {"https://shop.example"}
        assert allowed(open_to_one, "https://other.example") == {None}


def test_logs_and_metrics_hold_no_keys_ids_or_attributes(database_url, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "equirec.service")
    row = {"user": "private-id", "attributes": {"faith": "private-value"}}

    def fail(connection, project, kind, row, read_at):
        raise RuntimeError(str(row))

    with (
        open_service(database_url, access_log=True) as service,
        open_client(create_app(service)) as client,
    ):
        ok(client.post("/v1/projects", json={"id": "music"}), 201)
        ok(client.post(f"{MUSIC}/users", json=[row]))
        client.get(f"{MUSIC}/users/private-id/recommendations?tag=private-tag")
        monkeypatch.setattr(uploads, "put_rows", fail)
        failure = client.post(f"{MUSIC}/users", json=[row], headers={"X-Request-ID": "trace-1"})
        metrics = client.get("/metrics", headers=NO_KEY).text
    assert (failure.status_code, failure.headers["X-Request-ID"]) == (500, "trace-1")
    assert "request=trace-1 failed with RuntimeError" in caplog.text
    route = "/v1/projects/{project}/users/{user}/recommendations"
    assert f"GET {route} 409" in caplog.text
    assert (
        f'equirec_request_seconds_count{{method="GET",route="{route}",status="409"}} 1' in metrics
    )
    for secret in ("private", ADMIN_KEY):
        assert secret not in caplog.text + metrics + failure.text
