"""Envelopes, and the rules of writing, with the original's defects among them."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime

from tests.srh.support import PASSWORD, V1, item, listed, person, project, records


def test_envelopes_and_paging(srh):
    assert srh.get("/tags/1") == {
        "id": 1,
        "name": "Rock",
        "_links": {
            "self": {"href": "http://testserver/tags/1"},
            "tags": {"href": "http://testserver/tags"},
        },
    }
    assert len(srh.get("/users/admins/1")["_links"]["projects"]) == 2
    assert srh.get("/users/apis/1")["_links"].keys() == {"self", "apis"}
    assert "typeitem" in srh.get("/itens/1")["_links"]
    untyped = srh.get("/itens/6")
    assert (untyped["typeItemId"], untyped["projectId"]) == (None, 2)
    assert "typeitem" not in untyped["_links"]
    assert date.fromisoformat(srh.get("/projects/1")["date"]) <= date.today()
    assert datetime.fromisoformat(srh.judge(listed(srh.run(1))[0], 3)["date"]).tzinfo is None

    middle = srh.get("/itens?page=1&size=3&sort=projectId,desc&sort=name,desc")
    assert [row["id"] for row in records(middle)] == [4, 3, 2]
    assert list(middle["_links"]) == ["first", "prev", "self", "next", "last"]
    assert [row["id"] for row in records(srh.get(middle["_links"]["next"]["href"]))] == [1]
    assert list(srh.get("/tags")["_links"]) == ["self"]
    assert srh.get("/itens?page=-1&size=x&sort=nothing")["page"] == srh.get("/itens")["page"]
    assert srh.get("/itens?size=9999")["page"]["size"] == 2000
    assert records(srh.get("/itens?page=7")) == records(srh.get("/projects/1/itens?page=1")) == []
    srh.get("/projects/1/itens?page=2", 400)

    unsorted = {"sorted": False, "unsorted": True, "empty": True}
    pageable = {"sort": unsorted, "offset": 0, "pageNumber": 0, "pageSize": 5}
    assert srh.get("/itemratings/itens/7") == {
        "content": [{"evaluatorId": 5, "itemId": 7, "score": 4.0}],
        "pageable": pageable | {"paged": True, "unpaged": False},
        **dict.fromkeys(("totalPages", "totalElements", "numberOfElements"), 1),
        **{"number": 0, "size": 5, "first": True, "last": True, "empty": False, "sort": unsorted},
    }


def test_mistakes_get_the_protocols_shapes_and_change_nothing(srh):
    plain, framework = {"error", "cause"}, {"timestamp", "status", "error", "message", "path"}
    srh.post("/typeitens", {"name": "Film"})
    first, second, *_ = listed(srh.run(1))
    srh.judge(first, 3)
    rating = {"evaluatorId": 1, "itemId": 1, "score": 1}
    feedback = {"evaluatorId": 1, "recommendationId": second["id"], "score": 1}
    before = srh.stored()
    for request, body, status, keys in (
        ("POST /projects", project(situation="AJAR"), 400, plain),
        ("POST /projects", project(adminId="one"), 400, framework),
        ("POST /projects", None, 400, framework),
        ("GET /projects/one", None, 400, framework),
        ("GET /projects/9", None, 404, plain),
        ("PUT /projects", {}, 404, plain),
        ("GET /projects/1/nope", None, 404, framework),
        ("POST /projects", project(adminId=9), 404, plain),
        ("PUT /projects/1", project(adminId=2), 400, plain),
        ("POST /itens", item(projectId=9), 404, plain),
        ("POST /itens", item(typeItemId=9), 404, plain),
        ("PUT /itens/1", item(), 400, plain),
        ("PUT /itens/1", item(typeItemId=2), 400, plain),
        ("PUT /itens/3", item(projectId=2), 400, plain),
        ("POST /users/evaluators", person("fan1"), 409, plain),
        ("PUT /tags/1", {"name": "Pop"}, 409, plain),
        ("POST /itens/1/tags", {"itemId": 1, "tagId": 1}, 409, plain),
        ("POST /itens/1/tags", {"itemId": 5, "tagId": 1}, 400, plain),
        ("POST /projects/1/evaluators", {"projectId": 1, "evaluatorId": 1}, 409, plain),
        ("POST /projects/2/evaluators", {"projectId": 1, "evaluatorId": 5}, 400, plain),
        ("DELETE /itens/1/tags/3", None, 404, plain),
        ("POST /itemratings", rating | {"evaluatorId": 9}, 404, plain),
        ("PUT /itemratings/itens/1/evaluators/1", rating | {"itemId": 2}, 400, plain),
        ("PUT /itemratings/itens/1/evaluators/1", rating | {"itemId": 3}, 404, plain),
        ("POST /recommendationratings", feedback | {"evaluatorId": 2}, 400, plain),
        ("POST /recommendationratings", feedback | {"recommendationId": first["id"]}, 409, plain),
        ("PUT /recommendationratings/1", feedback, 400, plain),
        *(
            (f"DELETE /{blocked}/1", None, 409, plain)
            for blocked in (
                "users/admins",
                "projects",
                "itens",
                "typeitens",
                "algorithms",
                "recommendations",
            )
        ),
    ):
        reply = srh.send(*request.split(), body)
        assert (reply.status_code, reply.json().keys()) == (status, keys), (request, body)

    faults = srh.post(
        "/users/admins", {"name": "", "login": "ab", "password": None, "email": "a"}, 422
    )
    assert {fault["error"] for fault in faults} == {"name", "login", "password", "email"}
    for score in (-1, 5.1, "NaN"):
        assert srh.rate(1, 1, score, 422)[0]["error"] == "score"
    assert srh.stored() == before


def test_an_update_keeps_links_and_history(srh):
    srh.post("/itens/1/attributes", {"itemId": 1, "attributeId": 1})
    srh.post("/typeitens/1/attributes", {"typeItemId": 1, "attributeId": 1})
    srh.run(1)
    lists = (
        "/projects/1/evaluators",
        "/itens/1/tags",
        "/itens/1/attributes",
        "/typeitens/1/attributes",
        "/users/admins/1/projects",
        "/itens/1/recommendations",
    )
    before, old = [srh.rows(path, "id") for path in lists], srh.get("/projects/1")
    for kind in ("users/admins", "users/evaluators", "itens", "tags", "attributes", "typeitens"):
        srh.change(f"/{kind}/1", name="Renamed", password=PASSWORD)
    assert all(before)
    assert [srh.rows(path, "id") for path in lists] == before
    assert srh.change("/projects/1", date="1999-01-01", lastMatrixId=0) == old


def test_a_closed_project_takes_nothing_new(srh):
    recommendation = listed(srh.run(1))[0]
    srh.change("/projects/1", situation="CLOSED")
    srh.rate(1, 3, 4, 400)
    srh.join(5, status=400)
    srh.run(1, status=400)
    srh.judge(recommendation, 4, 400)
    srh.tag(1, 3, 400)
    srh.delete("/itens/1/tags/1", 400)
    srh.change("/itens/1", 400)
    assert listed(srh.run(1, "/offline"))[0] == recommendation


def test_deletions_cascade(srh):
    srh.judge(listed(srh.run(1))[0], 3)
    srh.run(1, projectId=2)
    srh.delete("/users/evaluators/1")
    assert srh.rows("/recommendationratings") == []
    for path in ("/itemratings", "/recommendations"):
        assert set(srh.rows(path, "evaluatorId")) <= {2, 3, 4, 5}

    # One who leaves keeps their ratings, is in no run, and can come back.
    srh.delete("/projects/1/evaluators/2")
    assert [entry["evaluatorId"] for entry in srh.run(1)] == [3, 4]
    srh.join(2)
    assert srh.rows("/itemratings/evaluators/2", "score") == [4, 2, 1]

    for path in ("1/evaluators/2", "1/evaluators/3", "1/evaluators/4", "2/evaluators/5"):
        srh.delete(f"/projects/{path}")
    for tag in (1, 2, 3):
        srh.delete(f"/tags/{tag}")
    srh.delete("/users/admins/1")
    kept = {"api_users", "evaluators", "item_types", "attributes", "algorithms", "counters"}
    assert {name.removeprefix("srh_") for name, rows in srh.stored().items() if rows} == kept


def test_writers_who_race_leave_both_sides_agreeing(srh):
    requests = [
        request
        for turn in range(4)
        for request in (
            ("POST", "/itemratings", {"evaluatorId": 1, "itemId": 3, "score": turn % 2 * 4}),
            ("PUT", "/tags/2", {"name": f"Pop {turn}"}),
            ("POST", f"/itens/{turn + 4}/tags", {"itemId": turn + 4, "tagId": 2}),
            ("POST", "/itens", item(projectId=turn % 2 + 1)),
            (
                "POST",
                "/recommendations",
                {"algorithmId": 1, "projectId": turn % 2 + 1, "passingScore": 0},
            ),
            ("POST", "/tags", {"name": "Jazz"}),
            ("DELETE", f"/users/evaluators/{turn % 2 + 2}", None),
        )
    ]
    with ThreadPoolExecutor(8) as pool:
        assert max(pool.map(lambda request: srh.send(*request).status_code, requests)) < 500
    name = srh.get("/tags/2")["name"]
    assert srh.v1("GET", f"{V1}/items/5")["tags"] == [name, "Samba"]
    assert srh.v1("GET", "/v1/projects/srh-2/items/7")["tags"] == [name]
    assert srh.rows("/itemratings/itens/3", "evaluatorId") == [1, 4]
    assert not {2, 3} & set(srh.rows("/recommendations", "evaluatorId"))
