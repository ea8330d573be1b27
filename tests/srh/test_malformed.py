"""Bad bodies, ids and paging, at every route."""

import json
import re

from equirec.service.srh.routes import MONITORING, ROUTES
from tests.srh.support import item, listed, person, project, shape

# Valid for every route at once, since each ignores the fields of the others.
BODY = {
    **person("fan1", isAdmin=True, oldPassword="not this one"),
    **project(),
    **item(typeItemId=1),
    **dict.fromkeys(("evaluatorId", "itemId", "tagId", "attributeId", "recommendationId"), 1),
    **{"value": "1", "type": "TEXT", "typeRecommendation": "HYBRID", "score": 3},
    **{"algorithmId": 1, "passingScore": 1, "decimalPrecision": 1, "asPublished": False},
    **{"ProjectId": 1, "AlgorithmId": 1, "Groups": [[1], [2]], "ListNumber": 2, "Seed": 1},
}
OPTIONAL = {
    "PUT /users/admins/{id}": ["oldPassword"],
    "POST /itens": ["typeItemId"],
    "POST /recommendations": ["decimalPrecision", "asPublished"],
    "POST /rgrps/getx1": ["Seed"],
}
TEXTS = [
    b"",
    b"{",
    b"[]",
    b"null",
    b"\xff\xfe",
    b'{"name": "\\ud800"}',
    b'{"score": NaN}',
    b"[" * 9999,
]
VALUES = [
    None,
    True,
    -1,
    2**40,
    10**30,
    1e308,
    "Infinity",
    "a\0b@c.org",
    "x" * 3000,
    [[]],
    [[10**30]],
    {},
]
IDS = ["0", "-1", "9" * 18, "9" * 5000, "1.5", "x", "%E2%91%A0", "%00", "%ff", "1%2F1", "1%0A"]
QUERIES = [
    "page=9999999999&size=9999999999",
    "page=-1&size=0&sort=,",
    "page=%C2%B2&size=1e9&sort=%ff",
]


def check(reply):
    request = reply.request
    assert reply.status_code < 500, (request.method, str(request.url)[:80], request.content[:600])
    if reply.is_error:
        body = reply.json()
        assert "error" in (body[0] if isinstance(body, list) else body), (request.url, body)
    return reply


def test_bad_ids_and_bodies_are_refused_and_change_nothing(srh):
    srh.judge(listed(srh.run(1))[0], 3)
    before = srh.stored()
    for route in ROUTES:
        for text in TEXTS if route.method in ("POST", "PUT") else ():
            assert check(srh.send(route.method, shape(route.path), content=text)).is_client_error
        for bad in IDS if "{" in route.path else ():
            reply = check(srh.send(route.method, re.sub("{.*?}", bad, route.path), BODY))
            assert reply.is_client_error or "matrices" in route.path
    assert srh.send("POST", "/tags", content=b" " * 5_000_000).json()["status"] == 413
    assert srh.stored() == before
    for host in (b"[", b"a:b:c", b"\xff", b""):
        check(srh.send("GET", "/tags/1", headers=srh.headers | {"Host": host}))


def test_no_value_of_any_field_or_query_gives_a_server_error(srh):
    srh.judge(listed(srh.run(1))[0], 3)
    for route in ROUTES + MONITORING:
        path = shape(route.path)
        if route.method == "GET" or path.startswith("/recommendations"):
            for query in QUERIES:
                check(srh.send(route.method, f"{path}?{query}", BODY))
        if route.method in ("POST", "PUT"):
            # The reply to an empty body names the fields that this route needs.
            needed = [fault["error"] for fault in srh.send(route.method, path, {}).json()]
            for name in needed + OPTIONAL.get(route.name, []):
                # A PUT shares its rules with the POST, which gets every value.
                for value in VALUES if route.method == "POST" else VALUES[1::3]:
                    check(srh.send(route.method, path, content=json.dumps(BODY | {name: value})))
