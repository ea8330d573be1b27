"""The calls that the three web clients and the Postman collection make, in their order."""

import jwt

from equirec.service.srh.routes import ROUTES
from tests.service.support import ok
from tests.srh.support import (
    ANONYMOUS,
    PASSWORD,
    SETTINGS,
    Srh,
    item,
    listed,
    person,
    project,
    records,
    shape,
)


def test_a_client_starts_without_a_token_and_verifies_the_one_it_gets(srh):
    origin = {"Origin": "https://client.example"}
    preflight = (
        origin
        | ANONYMOUS
        | {
            "Access-Control-Request-Method": "PUT",
            "Access-Control-Request-Headers": "authorization,content-type",
        }
    )
    assert srh.send("OPTIONS", "/users/evaluators/1", headers=preflight).status_code == 200

    reply = srh.send("POST", "/auth", {"login": "kiosk", "password": PASSWORD}, ANONYMOUS | origin)
    token = ok(reply)["token"]
    assert reply.json()["type"] == "Bearer"
    assert reply.headers["authorization"] == f"Bearer {token}"
    assert reply.headers["access-control-allow-origin"] == "*"
    claims = jwt.decode(token, SETTINGS.secret, ["HS256"])
    assert (claims["sub"], claims["exp"] - claims["iat"]) == ("2", 86_400)

    for kind, login, number in (("admins", "ada", 1), ("evaluators", "fan3", 3)):
        body = {"login": login, "password": PASSWORD}
        assert srh.post(f"/{kind}/login", body, 200, headers=ANONYMOUS) == {
            "validUser": True,
            "userId": number,
        }


def test_a_rating_client(srh):
    kiosk = Srh(srh.client, "kiosk")
    me = kiosk.post("/users/evaluators", person("newcomer"), headers=ANONYMOUS)["id"]
    kiosk.join(me)
    assert kiosk.post("/evaluators/login", person("newcomer"), 200)["userId"] == me
    profile = kiosk.change(f"/users/evaluators/{me}", name="New Name", password=PASSWORD)
    assert profile == kiosk.get(f"/users/evaluators/{me}")
    assert (profile["name"], profile["email"]) == ("New Name", "newcomer@example.org")

    page = kiosk.get("/projects/1/itens?page=0")
    assert page["page"] == {"size": 5, "totalElements": 5, "totalPages": 1, "number": 0}
    first, second, third = (row["id"] for row in page["_embedded"]["itens"][:3])
    # Forward, skipping one; then back, changing both; and a third that stays skipped.
    for rated, score in ((first, 4), (second, 0), (second, 5), (first, 0), (first, 2), (third, 0)):
        assert kiosk.rate(me, rated, score)["score"] == score

    history = kiosk.get(f"/itemratings/evaluators/{me}?page=0")
    assert history["totalPages"] == 1
    shown = {
        kiosk.get(f"/itens/{row['itemId']}")["name"]: row["score"] for row in history["content"]
    }
    assert shown == {"Song 1": 2, "Song 2": 5, "Song 3": 0}


def test_the_admin_clients_five_calls_on_each_collection(srh):
    for path, key, body in (
        ("/users/admins", "admins", person("grace")),
        ("/users/apis", "apiUsers", person("script", isAdmin=True)),
        ("/projects", "projects", project("Books", visible=False)),
        ("/tags", "tags", {"name": "Década de 60"}),
        ("/typeitens", "typeitems", {"name": "Film"}),
        ("/attributes", "attributes", {"name": "Born", "value": "soon", "type": "DATE"}),
    ):
        created = srh.post(path, body)
        one = f"{path}/{created['id']}"
        fields = {name: value for name, value in body.items() if name != "password"}
        assert fields.items() <= created.items()
        assert "password" not in created
        assert srh.get(one) == created
        page = srh.get(f"{path}?page=0")
        assert page["page"]["totalPages"] == 1
        assert page["_embedded"][key][-1] | {"_links": created["_links"]} == created
        assert srh.change(one, name="Renamed", password=PASSWORD) == created | {"name": "Renamed"}
        srh.delete(one)
        srh.get(one, 404)


def test_the_admin_clients_screens_for_a_project(srh):
    srh.post("/projects", project("Books", visible=False))
    assert srh.get("/projects/3/itens?page=0")["_embedded"] == {"itens": []}
    srh.post("/itens", item(projectId=3), 400)
    srh.change("/projects/3", visible=True)
    assert srh.post("/itens", item(projectId="3", typeItemId=1))["id"] == 8
    assert srh.change("/itens/8", description="Edited")["typeItemId"] == 1
    srh.delete("/itens/8")

    assert srh.rows("/tags/projects/1", "name") == ["Rock", "Pop", "Samba"]
    assert srh.rows("/typeitens/projects/1", "name") == ["Song"]
    srh.get("/typeitens/1/attributes/1", 404)
    srh.post("/typeitens/1/attributes", {"typeItemId": "1", "attributeId": 1})
    assert srh.get("/typeitens/1/attributes/1")["value"] == "1969"
    assert srh.rows("/typeitens/1/attributes", "name") == ["Year"]
    srh.delete("/typeitens/1/attributes/1")

    ratings = srh.get("/itemratings/projects/1?page=1")
    assert (ratings["totalPages"], ratings["totalElements"]) == (3, 14)
    last = ratings["content"][0]
    assert srh.get(f"/itens/{last['itemId']}")["name"] == "Song 2"
    assert srh.get(f"/users/evaluators/{last['evaluatorId']}")["login"] == "fan4"

    form = {"passingScore": "3.5", "decimalPrecision": "2", "offline": True, "projectId": 1}
    srh.post("/recommendations", form | {"algorithmId": 1}, 200)
    assert "error" in srh.post("/recommendations", form | {"algorithmId": 6}, 400)
    first = srh.get("/recommendations?page=0")["_embedded"]["recommendations"][0]
    assert first == srh.get("/recommendations/matrices/1?page=0")["content"][0]
    assert first.keys() >= {"id", "weight", "runtimeInMiliSeconds", "algorithmId"}
    srh.delete(f"/recommendations/{first['id']}")
    assert srh.rows("/recommendations", "id") == [2, 3, 4, 5, 6, 7]

    srh.delete("/projects/1/evaluators/2")
    assert srh.rows("/projects/1/evaluators", "login") == ["fan1", "fan3", "fan4"]
    assert srh.rows("/itemratings/evaluators/2", "score") == [4, 2, 1]


def test_the_postman_collections_habits(srh):
    assert srh.get("/tags/") == srh.get("/tags")
    assert srh.rate(1, 3, 0.5)["score"] == 0.5
    assert srh.get("/rgrps/1/1", 404)["path"] == "/rgrps/1/1"
    trailing_comma = srh.send("PUT", "/users/apis/1", content='{"name": "root",}')
    assert ok(trailing_comma, 400).keys() == {"error", "cause"}
    assert srh.get("/actuator/health")["status"] == "UP"
    assert srh.get("/actuator/info")["app"].keys() == {"name", "description", "version"}


def test_each_of_the_102_routes_answers(srh):
    """Each is called so that it succeeds, and none is left over."""
    rating = {"evaluatorId": 1, "itemId": 1, "score": 1}
    run = {"algorithmId": 1, "projectId": 1, "passingScore": 0}
    groups = {"ProjectId": 1, "AlgorithmId": 1, "Groups": [[1, 2], [3, 4]], "ListNumber": 3}
    bodies = {
        "/auth": person("root"),
        "/admins/login": person("ada"),
        "/evaluators/login": person("fan1"),
        **dict.fromkeys(
            ("/recommendations", "/recommendations/async", "/recommendations/offline"), run
        ),
        **dict.fromkeys(("/rgrps/test", "/rgrps/getx1"), groups),
        **{
            f"/users/{kind}": person("other", isAdmin=True)
            for kind in ("apis", "admins", "evaluators")
        },
        "/projects": project(),
        "/itens": item(),
        **{path: {"name": "New"} for path in ("/tags", "/typeitens")},
        "/attributes": {"name": "New", "value": "1", "type": "TEXT"},
        "/algorithms": {"name": "New", "typeRecommendation": "HYBRID"},
        "/itemratings": rating,
        "/recommendationratings": {"evaluatorId": 1, "recommendationId": 2, "score": 1},
        "/projects/1/evaluators": {"projectId": 1, "evaluatorId": 5},
        "/itens/1/tags": {"itemId": 1, "tagId": 3},
        "/itens/1/attributes": {"itemId": 1, "attributeId": 1},
        "/typeitens/1/attributes": {"typeItemId": 1, "attributeId": 1},
    }
    called = set()

    def call(method, path, body=None):
        reply = srh.send(method, path, body)
        assert reply.is_success, (method, path, reply.text)
        called.add((method, shape(path)))
        return reply

    srh.judge(listed(srh.run(1))[0], 3)
    for path, body in bodies.items():
        if (reply := call("POST", path, body)).status_code == 201:
            one = reply.headers["location"].removeprefix("http://testserver")
            assert reply.json()["_links"]["self"]["href"] == reply.headers["location"]
            assert reply.headers["content-type"] == "application/hal+json"
            call("GET", one)
            if "/1/" not in path:
                call("PUT", one, body)
            call("DELETE", one)
    for route in ROUTES:
        if route.method == "GET" and ("GET", shape(route.path)) not in called:
            call("GET", shape(route.path))
    call("DELETE", "/recommendations/2")

    assert called == {(route.method, shape(route.path)) for route in ROUTES}
    assert len(called) == len(ROUTES) == 102


def test_each_list_holds_what_it_should(srh):
    srh.run(1)
    srh.run(1, projectId=2)
    srh.run(2)
    for path, field, expected in (
        ("/users/admins/1/projects", "id", [1, 2]),
        ("/users/evaluators/1/recommendations", "itemId", [3, 4, 7, 3, 4]),
        ("/projects/2/itens", "id", [6, 7]),
        ("/projects/2/recommendations", "itemId", [6, 7]),
        ("/projects/2/itemratings", "score", [2, 4]),
        ("/projects/1/tags", "id", [1, 1, 2, 2, 2, 3, 3]),
        ("/projects/1/typeitens", "id", [1, 1]),
        ("/itens/2/recommendations", "evaluatorId", [2, 4, 2, 4]),
        ("/itens/4/tags", "name", ["Pop", "Samba"]),
        ("/tags/projects/2", "id", []),
        ("/typeitens/1/itens", "id", [1, 2]),
        ("/itemratings/itens/2", "score", [3, 1, 0]),
        ("/itemratings/tags/3", "itemId", [4, 4, 5, 5, 5]),
        ("/itemratings/evaluators/1", "itemId", [1, 2, 5, 6]),
        ("/recommendations/performances/1", "matrixId", [1] * 7 + [2] * 2),
        ("/recommendations/matrices/2", "itemId", [7, 6]),
        ("/recommendations/matrices/9", "id", []),
        ("/recommendations/tags/1", "itemId", [2, 1, 2] * 2),
    ):
        page = srh.get(f"{path}?size=100")
        assert [row[field] for row in records(page)] == expected, path
        assert page.get("page", page)["totalElements"] == len(expected), path
