"""Each kind of /v1 request, one at a time, on the large project of `mix`.

Name `ratings` or `interactions` to measure only that kind of project.
"""

import statistics
import sys
import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path

import httpx

from benchmarks.service import large
from benchmarks.service.upload import database_servers, seconds
from benchmarks.support import duration, print_table
from tests.service.support import MUSIC, serving


def rows(number: int, size: int) -> list[dict[str, object]]:
    return [{"user": 1 + n, "item": 3000 + number, "rating": 1 + n % 5} for n in range(size)]


def events(number: int, size: int) -> list[dict[str, object]]:
    return [{"user": 1 + n, "item": 3000 + number} for n in range(size)]


ON_RATINGS = {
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
ON_INTERACTIONS = {
    "A page of events": lambda n: ("GET", "/events", None),
    "Write an event": lambda n: ("POST", "/events", events(n, 1)),
    "Write 1,000 users' events": lambda n: ("POST", "/events", events(100 + n, 1000)),
    "A list, after new events": lambda n: ("GET", f"/users/{n}/recommendations", None),
    "Re-rank 100 candidates": lambda n: (
        "POST",
        "/rerank",
        {"user": n, "candidates": [*range(1, 101)]},
    ),
    "Live fairness of lists": lambda n: ("GET", "/fairness", None),
    "Erase a user of clicks": lambda n: ("DELETE", f"/users/{n}", None),
}
REQUESTS = {"ratings": ON_RATINGS, "interactions": ON_INTERACTIONS}


def time_request(client: httpx.Client, request: Callable[[int], tuple]) -> str:
    def send(number: int) -> float:
        method, path, body = request(number)
        if path.startswith("/fairness"):  # Something new has come, so no earlier figure holds.
            shown = [{"user": 1 + n, "items": [*range(3195, 3205)]} for n in range(1000)]
            client.post(f"{MUSIC}/impressions", json=shown)  # Only for a project of interactions.
            kind, make = ("feedback", rows) if "group" in path else ("events", events)
            client.post(f"{MUSIC}/{kind}", json=make(200 + number, 1)).raise_for_status()
        return seconds(lambda: client.request(method, MUSIC + path, json=body).raise_for_status())

    send(1)
    return duration(statistics.median(map(send, range(2, 7))))


def main() -> None:
    servers, table = database_servers(), {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for kind, server_url in product(sys.argv[1:] or REQUESTS, servers.values()):
            with (
                large.large_database(server_url, kind, large.trained(kind, folder), folder) as url,
                serving(url, folder, "--no-worker") as server,
            ):
                for name, request in REQUESTS[kind].items():
                    table.setdefault(name, [name]).append(time_request(server.client, request))
                    print(*table[name], sep=": ", file=sys.stderr)
    print_table(["Request", *servers], table.values())


if __name__ == "__main__":
    main()
