"""Top-10 requests on MovieLens 1M, against Cornac's server and against equirec's plain paths."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.service.peers import CORNAC_LISTS, cornac_servers
from benchmarks.service.traffic import lists, saturate
from benchmarks.service.upload import database_servers
from benchmarks.support import data_folder, print_table
from equirec.data.writing import csv_bytes
from equirec.reading.single import read_items, read_ratings, read_users
from tests.service.support import MUSIC, await_run, new_database, ok, serving, start

SECONDS, CONNECTIONS, USERS = 2, 32, 6040
PATH = f"{MUSIC}/users/%d/recommendations?n=10"


@contextmanager
def movielens_server(server_url: str | None, kind: str = "ratings") -> Iterator[Any]:
    """With a live run. In a project of interactions, each rating is one event."""
    source, is_rated = data_folder("ml-1m"), kind == "ratings"
    tables = {"users": read_users(source), "items": read_items(source)}
    ratings = read_ratings(source)
    tables |= {"ratings": ratings} if is_rated else {"events": ratings["user", "item"]}
    with (
        tempfile.TemporaryDirectory() as folder,
        new_database(server_url, Path(folder)) as url,
        serving(url, Path(folder)) as server,
    ):
        client, server.database_url = server.client, url
        project = {"id": "music", "kind": kind, "scale": [1, 5] if is_rated else None}
        ok(client.post("/v1/projects", json=project), 201)
        for name, table in tables.items():
            ok(client.post(f"{MUSIC}/{name}", content=csv_bytes(table)))
        options = {} if is_rated else {"providers": "80-20"}
        await_run(client, start(client, **options), "succeeded", seconds=900)
        ok(client.get(PATH % 1))
        yield server


def rate(url: str, path: str, cached: bool = False) -> str:
    request = lists(path, USERS, cached=cached)
    saturate(url, request, CONNECTIONS, 1 + cached)
    return f"{saturate(url, request, CONNECTIONS, SECONDS).rate:,.0f}"


def of_equirec(database: str, server_url: str | None) -> Iterator[tuple[str, str]]:
    script = Path(__file__).with_name("plain.py")
    with movielens_server(server_url) as server, tempfile.TemporaryDirectory() as folder:
        yield f"equirec, {database}", rate(server.url, PATH)
        yield "the same, from its cache", rate(server.url, PATH, cached=True)
        for plain, name in {"routes": "FastAPI", "all": "FastAPI and SQLAlchemy"}.items():
            how = {"script": script, "env": {"PLAIN": plain}}
            with serving(server.database_url, Path(folder), "--no-worker", **how) as other:
                ok(other.client.get(PATH % 1))
                yield f"the same, through {name}", rate(other.url, PATH)


def main() -> None:
    ratings = read_ratings(data_folder("ml-1m"))
    rows = [(name, rate(url, CORNAC_LISTS)) for name, url in cornac_servers(ratings)]
    for database, server_url in database_servers().items():
        rows += of_equirec(database, server_url)
    print_table(("Server", "Lists/s"), rows)


if __name__ == "__main__":
    main()
