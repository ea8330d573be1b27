"""Each kind of /v1 request, one at a time, with MovieLens 1M loaded and a run live."""

import tempfile
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import httpx

from benchmarks.service_lists import start_equirec
from benchmarks.service_upload import database_servers
from benchmarks.support import duration, print_table, timed
from tests.service.support import ADMIN_KEY, MUSIC, bearer


def rows(number: int, size: int) -> list[dict[str, object]]:
    return [{"user": 1 + n, "item": 3000 + number, "rating": 1 + n % 5} for n in range(size)]


REQUESTS = {
    "The project, with its counts": lambda n: ("GET", "", None),
    "A page of ratings": lambda n: ("GET", "/ratings", None),
    "One user's ratings": lambda n: ("GET", f"/ratings?user={n}", None),
    "One item's ratings": lambda n: ("GET", f"/ratings?item={n}", None),
    "One user": lambda n: ("GET", f"/users/{n}", None),
    "Write a rating": lambda n: ("POST", "/ratings", rows(n, 1)),
    "Write an item": lambda n: ("POST", "/items", [{"item": n, "name": "Renamed"}]),
    "Write 1,000 feedback ratings": lambda n: ("POST", "/feedback", rows(100 + n, 1000)),
    "Predict 1,000 pairs": lambda n: (
        "POST",
        "/predictions",
        [{"user": user, "item": n} for user in range(1, 1001)],
    ),
    "A list by rating": lambda n: ("GET", f"/users/{n}/recommendations?rank_by=rating", None),
    "The runs": lambda n: ("GET", "/runs", None),
    "Live fairness": lambda n: ("GET", "/fairness?group=gender", None),
    "Delete an item": lambda n: ("DELETE", f"/items/{n}", None),
    "Erase a user": lambda n: ("DELETE", f"/users/{n}", None),
}


def time_request(client: httpx.Client, name: str) -> str:
    numbers = count(1)

    def send() -> None:
        method, path, body = REQUESTS[name](next(numbers))
        client.request(method, MUSIC + path, json=body).raise_for_status()

    return duration(timed(send, repeats=5)[0])


def main() -> None:
    columns = {}
    for database, server_url in database_servers().items():
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            url = start_equirec(stack, server_url, Path(folder)).url
            with httpx.Client(base_url=url, headers=bearer(ADMIN_KEY), timeout=60) as client:
                columns[database] = [time_request(client, name) for name in REQUESTS]
    print_table(["Request", *columns], zip(REQUESTS, *columns.values(), strict=True))


if __name__ == "__main__":
    main()
