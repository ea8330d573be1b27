import time
from dataclasses import replace

import jwt
import pytest

from equirec.errors import InputError
from equirec.service.app import create_app
from equirec.service.settings import MAX_FAILED_LOGINS
from equirec.service.srh import access, install
from equirec.service.srh.access import MAX_OPEN_CALLS, TOKEN_SECONDS, Settings
from equirec.service.srh.routes import MONITORING, ROUTES
from tests.service.support import ADMIN_KEY, bearer, ok, open_client, open_service
from tests.srh.support import ANONYMOUS, PASSWORD, SETTINGS, Srh, open_srh, person, shape


def reached(srh, headers, refusal):
    replies = {r.name: srh.send(r.method, shape(r.path), {}, headers) for r in ROUTES + MONITORING}
    return {name for name, reply in replies.items() if reply.status_code != refusal}


def test_who_reaches_which_route(srh):
    is_open = {
        "POST /auth",
        "POST /admins/login",
        "POST /evaluators/login",
        "POST /users/evaluators",
    }
    assert reached(srh, ANONYMOUS, 401) == is_open
    assert reached(srh, Srh(srh.client, "kiosk").headers, 403) - is_open == {
        "POST /projects/{id}/evaluators",
        "GET /users/evaluators/{id}",
        "PUT /users/evaluators/{id}",
        "GET /projects/{id}/itens",
        "POST /itemratings",
        "GET /itemratings/evaluators/{id}",
        "GET /itens/{id}",
    }
    for path in ("/actuator", "/actuator/env", "/actuator/heapdump", "/actuator/metrics"):
        srh.get(path, 404)

    srh.get("/projects", 401, headers=bearer(ADMIN_KEY))
    origin = {"Origin": "https://client.example"}
    for path, is_shared in (("/v1/projects", False), ("/health", False), ("/projects/9", True)):
        reply = srh.send("GET", path, headers=srh.headers | origin)
        assert ("access-control-allow-origin" in reply.headers) == is_shared
    srh.get("/v1/projects", 401)


def test_only_tokens_on_record_count(srh, world_url, monkeypatch):
    claims = jwt.decode(srh.headers["Authorization"].split()[1], SETTINGS.secret, ["HS256"])
    del claims["jti"]
    srh.get("/projects", 401, headers=bearer(jwt.encode(claims, SETTINGS.secret)))

    with open_srh(world_url) as restarted:
        restarted.get("/projects", headers=srh.headers)
    with open_srh(world_url, replace(SETTINGS, secret=b"another")) as rekeyed:
        rekeyed.get("/projects", 401, headers=srh.headers)

    srh.change("/users/apis/2", isAdmin=True, password=PASSWORD)
    kiosk = Srh(srh.client, "kiosk")
    kiosk.get("/projects")
    srh.change("/users/apis/2", isAdmin=False, password=PASSWORD)
    kiosk.get("/projects", 403)
    srh.change("/users/apis/2", password="a new one", oldPassword=PASSWORD)
    kiosk.get("/itens/1", 401)

    srh.post("/users/apis", person("script", isAdmin=False))
    script = Srh(srh.client, "script")
    srh.delete("/users/apis/3")
    script.get("/itens/1", 401)

    srh.delete("/users/apis/1", 409)
    srh.change("/users/apis/1", 409, isAdmin=False, password=PASSWORD)

    tomorrow = time.time() + TOKEN_SECONDS + 1
    monkeypatch.setattr(access.time, "time", lambda: tomorrow)
    srh.get("/projects", 401)


def test_passwords(srh):
    for path, login, status in (
        ("/auth", "root", 401),
        ("/admins/login", "ada", 400),
        ("/evaluators/login", "fan1", 400),
    ):
        wrong = srh.post(path, {"login": login, "password": "not this one"}, status)
        assert wrong == srh.post(path, {"login": "nobody", "password": PASSWORD}, status)

    new = "$2a$10$looks like a hash"
    srh.change("/users/evaluators/1", 400, password=new)
    srh.change("/users/evaluators/1", 400, password=new, oldPassword="not this one")
    srh.change("/users/evaluators/1", password=new, oldPassword=PASSWORD)
    srh.post("/evaluators/login", person("fan1"), 400)
    srh.post("/evaluators/login", person("fan1", password=new), 200)
    stored = str(srh.stored())
    assert stored.count("$argon2id$") == 8
    assert new not in stored
    assert PASSWORD not in stored


def test_guessing_and_signing_up_are_limited(srh):
    kiosk = Srh(srh.client, "kiosk")
    for number in range(MAX_FAILED_LOGINS):
        kiosk.put("/users/evaluators/1", person("fan1", password=f"guess {number}"), 400)
    for path, login in (
        ("/admins/login", "ada"),
        ("/evaluators/login", "fan1"),
        ("/auth", "other"),
    ):
        reply = srh.send("POST", path, person(login), ANONYMOUS)
        assert "error" in ok(reply, 429)
        assert 0 < int(reply.headers["retry-after"]) <= 60

    for _ in range(MAX_OPEN_CALLS):
        srh.post("/users/evaluators", {}, 422, headers=ANONYMOUS)
    kiosk.post("/users/evaluators", person("late"), 429)
    srh.post("/users/evaluators", person("late"))


def test_nothing_is_built_in_and_nothing_answers_unless_installed(database_url, monkeypatch):
    with open_service(database_url) as service:
        app = create_app(service)
        for secret in ("", "not base64!"):
            monkeypatch.setenv("EQUIREC_SRH_SECRET", secret)
            with pytest.raises(InputError, match="EQUIREC_SRH_SECRET"):
                install(app)
        with pytest.raises(InputError, match="EQUIREC_SRH_LOGIN"):
            install(app, Settings(SETTINGS.secret))
        with open_client(app) as client:
            replies = (client.request(r.method, shape(r.path)) for r in ROUTES + MONITORING)
            assert {reply.status_code for reply in replies} == {404}

    with open_srh(database_url) as srh:
        assert srh.rows("/users/apis", "login") == ["root"]
        assert srh.rows("/algorithms", "id") == [1, 2, 3, 4, 5, 6]
        for path in ("/users/admins", "/users/evaluators", "/projects", "/tags"):
            assert srh.rows(path) == []
    with open_srh(database_url, Settings(SETTINGS.secret, "second", "another password")) as srh:
        assert srh.rows("/users/apis", "login") == ["root"]


def test_what_the_rating_clients_show_is_in_portuguese(srh):
    wrong = srh.post("/evaluators/login", {"login": "fan1", "password": "not this one"}, 400)
    assert wrong["error"] == "Usuário ou senha incorretos."
    short = srh.post("/users/evaluators", person("new", password="abc"), 422)
    assert short == [{"error": "password", "field": "deve ter pelo menos 6 caractere(s)"}]
    assert "já está em uso" in srh.post("/users/evaluators", person("fan1"), 409)["error"]
