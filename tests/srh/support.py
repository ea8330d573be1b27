"""A client of the adapter, and a small world to point it at."""

import base64
from contextlib import contextmanager

import sqlalchemy as sa

from equirec.service.app import create_app
from equirec.service.srh import install, tables
from equirec.service.srh.access import Settings
from tests.service.support import ADMIN_KEY, bearer, ok, open_client, open_service

PASSWORD = "correct horse"
SETTINGS = Settings(b"a secret that the clients share.", "root", PASSWORD)
ENVIRONMENT = {
    "EQUIREC_SRH_SECRET": base64.b64encode(SETTINGS.secret).decode(),
    "EQUIREC_SRH_LOGIN": SETTINGS.login,
    "EQUIREC_SRH_PASSWORD": PASSWORD,
}
ANONYMOUS = {"Authorization": ""}
V1 = "/v1/projects/srh-1"

# Project 1: four members, by the items 1 to 5. None is unrated, and 0 is skipped.
SCORES = [
    [5, 3, None, None, 1],
    [4, None, 2, None, 1],
    [1, 1, 5, 4, None],
    [None, 0, 4, 5, 2],
]
TAGS_OF_ITEMS = [[1], [1, 2], [2], [2, 3], [3]]


class Srh:
    """Each call asserts the status of success, or `status`, and returns the body."""

    def __init__(self, client, login="root"):
        self.client = client
        token = ok(client.post("/auth", json={"login": login, "password": PASSWORD}))["token"]
        self.headers = bearer(token)

    def send(self, method, path, body=None, headers=None, **options):
        return self.client.request(
            method, path, json=body, headers=headers or self.headers, **options
        )

    def get(self, path, status=200, **options):
        return ok(self.send("GET", path, **options), status)

    def post(self, path, body, status=201, **options):
        return ok(self.send("POST", path, body, **options), status)

    def put(self, path, body, status=200, **options):
        return ok(self.send("PUT", path, body, **options), status)

    def delete(self, path, status=204, **options):
        return ok(self.send("DELETE", path, **options), status)

    def v1(self, method, path, body=None, status=200, **options):
        return ok(self.send(method, path, body, bearer(ADMIN_KEY), **options), status)

    def rows(self, path, field=None):
        """A whole list, from either kind of page; or one field of each record."""
        rows = records(self.get(f"{path}?size=2000"))
        return [row[field] for row in rows] if field else rows

    def run(self, algorithm, route="", status=200, **fields):
        body = {"algorithmId": algorithm, "projectId": 1, "passingScore": 0} | fields
        reply = self.post(f"/recommendations{route}?size=2000", body, status)
        return records(reply) if status == 200 else reply

    def rate(self, evaluator, item, score, status=201):
        body = {"evaluatorId": evaluator, "itemId": item, "score": score}
        return self.post("/itemratings", body, status)

    def judge(self, recommendation, score, status=201):
        ids = {
            "recommendationId": recommendation["id"],
            "evaluatorId": recommendation["evaluatorId"],
        }
        return self.post("/recommendationratings", ids | {"score": score}, status)

    def join(self, evaluator, project=1, status=201):
        body = {"projectId": project, "evaluatorId": evaluator}
        return self.post(f"/projects/{project}/evaluators", body, status)

    def tag(self, item, tag, status=201):
        return self.post(f"/itens/{item}/tags", {"itemId": item, "tagId": tag}, status)

    def change(self, path, status=200, **fields):
        """As the clients do: read a record, edit it, and send all of it back."""
        return self.put(path, self.get(path) | fields, status)

    @property
    def service(self):
        return self.client.app.state.service

    def stored(self):
        """Every row that the adapter can write, tokens aside."""
        names = {*tables.metadata.tables, "projects", "users", "items", "ratings", "feedback"}
        with self.service.database.read() as connection:
            return {
                name: set(connection.execute(sa.text(f"SELECT * FROM {name}")))
                for name in names - {"srh_tokens"}
            }


@contextmanager
def open_srh(url, settings=SETTINGS):
    with open_service(url) as service:
        install(app := create_app(service), settings)
        with open_client(app) as client:
            yield Srh(client)


def records(page):
    return page["content"] if "content" in page else next(iter(page["_embedded"].values()))


def listed(entries):
    return [recommendation for entry in entries for recommendation in entry["recommendations"]]


def weights(recommendations):
    return {(row["evaluatorId"], row["itemId"]): row["weight"] for row in recommendations}


def person(login, **fields):
    account = {"name": f"Dr {login}", "login": login, "email": f"{login}@example.org"}
    return account | {"password": PASSWORD} | fields


def project(name="Songs", **fields):
    about = {"name": name, "description": "A study", "adminId": 1}
    return about | {"situation": "OPEN", "visible": True} | fields


def item(name="A song", **fields):
    return {"name": name, "description": "To be rated", "projectId": 1} | fields


def add_world(srh):
    """Project 1 holds SCORES; project 2 has the items 6 and 7, and the members 1 and 5."""
    srh.post("/users/admins", person("ada"))
    srh.post("/users/apis", person("kiosk", isAdmin=False))
    srh.post("/typeitens", {"name": "Song"})
    srh.post("/attributes", {"name": "Year", "value": "1969", "type": "NUMBER"})
    for name in ("Songs", "Films"):
        srh.post("/projects", project(name))
    for name in ("Rock", "Pop", "Samba"):
        srh.post("/tags", {"name": name})
    for number, tags in enumerate(TAGS_OF_ITEMS, 1):
        srh.post("/itens", item(f"Song {number}", typeItemId=1 if number < 3 else None))
        for tag in tags:
            srh.tag(number, tag)
    for number in range(1, 6):
        srh.post("/users/evaluators", person(f"fan{number}"))
    for evaluator, scores in enumerate(SCORES, 1):
        srh.join(evaluator)
        for number, score in enumerate(scores, 1):
            if score is not None:
                srh.rate(evaluator, number, score)
    for evaluator, film, score in ((1, 6, 2), (5, 7, 4)):
        srh.post("/itens", item(f"Film {film}", projectId=2))
        srh.join(evaluator, 2)
        srh.rate(evaluator, film, score)


def shape(path):
    """The path, with every id as 1."""
    return "/".join("1" if part[:1] == "{" or part.isdigit() else part for part in path.split("/"))
