"""A live site's mix on a synthetic project of 100,000 items and a million ratings.

Lists that are never reused, alone and beside writes, against Cornac's server; single-row writes;
and the erasure of a user. Name `SQLite`, `PostgreSQL` or `Cornac` to measure only those.
"""

import itertools
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.peers.environment import peers_python
from benchmarks.service_lists import TRAIN_CORNAC, other_server
from benchmarks.service_upload import database_servers
from benchmarks.support import print_table
from equirec.data.writing import csv_bytes
from tests.service.support import ADMIN_KEY, MUSIC, await_run, new_database, ok, serving, start

USERS, ITEMS, RATINGS = 20_000, 100_000, 1_000_000
RATING_WRITES, ITEM_WRITES = 50, 5
SECONDS, READERS, WRITERS = 5, 16, 64

LISTS = """
math.randomseed(os.time())
request = function()
  return wrk.format("GET", string.format("{path}", math.random({users}), math.random(1e9)))
end
"""
WRITES = """
math.randomseed(os.time())
wrk.headers["Content-Type"] = "application/json"
request = function()
  local row = '[{{"user": "%d", "item": "%d", "rating": 4}}]'
  return wrk.format("POST", "{path}", nil, row:format(math.random({users}), math.random({items})))
end
"""


def make_ratings() -> pl.DataFrame:
    random = np.random.default_rng(0)
    items = np.append(np.arange(ITEMS), ITEMS * random.random(RATINGS - ITEMS) ** 2).astype(int)
    users = random.integers(USERS, size=RATINGS)
    values = 3 + random.normal(size=USERS)[users] / 2 + random.normal(size=ITEMS)[items] / 2
    values = (values + random.normal(size=RATINGS)).round().clip(1, 5).astype(int)
    return pl.DataFrame({"user": users + 1, "item": items + 1, "rating": values})


def load(url: str, script: str, path: str, connections: int, folder: Path) -> tuple[float, float]:
    """Requests a second, and the 99th percentile of their time in milliseconds."""
    (file := folder / "mix.lua").write_text(script.format(path=path, users=USERS, items=ITEMS))
    options = ["-t1", f"-c{connections}", f"-d{SECONDS}s", "--latency", "-s", str(file)]
    command = ["wrk", *options, "-H", f"Authorization: Bearer {ADMIN_KEY}", url]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    if "Non-2xx" in output:
        sys.exit(output)
    slow, unit, rate = re.search(r"99% +([\d.]+)(\w+).*Requests/sec: +(\S+)", output, re.S).groups()
    return float(rate), float(slow) * {"us": 1e-3, "ms": 1, "s": 1e3}[unit]


@contextmanager
def steady_writes(url: str) -> Iterator[list[str]]:
    """Single rows at fixed rates. Each item write withdraws an item. Yields what was written."""
    stop, written = threading.Event(), []
    headers = {"Authorization": f"Bearer {ADMIN_KEY}", "Content-Type": "application/json"}

    def write(kind: str, interval: float, seed: int) -> None:
        connection, random = (
            HTTPConnection(url.removeprefix("http://")),
            np.random.default_rng(seed),
        )
        started = time.monotonic() + interval * random.random()
        for turn in itertools.count():
            if stop.wait(max(0, started + turn * interval - time.monotonic())):
                return
            row = {"item": str(random.integers(ITEMS) + 1)}
            rated = {"user": str(random.integers(USERS) + 1), "rating": 5}
            row |= rated if kind == "ratings" else {"available": False}
            connection.request("POST", f"{MUSIC}/{kind}", json.dumps([row]), headers)
            reply = connection.getresponse()
            assert reply.read()
            assert reply.status == 200
            written.append(kind)

    clients = [("ratings", 10 / RATING_WRITES)] * 10 + [("items", 1 / ITEM_WRITES)]
    threads = [threading.Thread(target=write, args=(*each, n)) for n, each in enumerate(clients)]
    for thread in threads:
        thread.start()
    try:
        yield written
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def measure_equirec(server_url: str | None, ratings: pl.DataFrame, folder: Path) -> list[str]:
    with ExitStack() as stack:
        url = stack.enter_context(new_database(server_url, folder))
        server = stack.enter_context(serving(url, folder))
        client, lists = server.client, f"{MUSIC}/users/%d/recommendations?n=10&v=%d"
        ok(client.post("/v1/projects", json={"id": "music", "scale": [1, 5]}), 201)
        ok(client.post(f"{MUSIC}/ratings", content=csv_bytes(ratings)))
        await_run(client, start(client, group="50-50", folds=2), "succeeded", seconds=900)
        for user in range(1, 30):
            ok(client.get(f"{MUSIC}/users/{user}/recommendations"))
        alone, slow = load(server.url, LISTS, lists, READERS, folder)
        with steady_writes(server.url) as written:
            beside, slowest = load(server.url, LISTS, lists, READERS, folder)
        writes, _ = load(server.url, WRITES, f"{MUSIC}/ratings", WRITERS, folder)

        process, started = psutil.Process(server.process.pid), time.perf_counter()
        before = process.io_counters().write_chars
        ok(client.delete(f"{MUSIC}/users/1"), 204)
        erased = time.perf_counter() - started, (process.io_counters().write_chars - before) / 1e6
    return [
        f"{alone:,.0f}",
        f"{beside:,.0f} ({beside / alone:.0%}), beside {len(written) / SECONDS:.0f} writes/s",
        f"{slow:.0f} ms, {slowest:.0f} ms",
        f"{writes:,.0f}",
        # PostgreSQL writes in processes of its own.
        ("{:.1f} s" if server_url else "{:.1f} s, {:.0f} MB").format(*erased),
    ]


def measure_cornac(ratings: pl.DataFrame, folder: Path) -> list[str]:
    python, file = str(peers_python()), folder / "ratings.dat"
    file.write_text(ratings.write_csv(include_header=False).replace(",", "::"))
    subprocess.run([python, "-c", TRAIN_CORNAC, file, folder], check=True, capture_output=True)
    path = "/recommend?uid=%d&k=10&remove_seen=true&v=%d"
    command = "gunicorn cornac.serving.app:app -b 127.0.0.1:{port}"
    model = {"MODEL_PATH": str(folder / "MF"), "MODEL_CLASS": "cornac.models.MF"}
    with other_server(command, python, path, **model) as target:
        return [f"{load(target.url, LISTS, path, READERS, folder)[0]:,.0f}", "", "", "", ""]


def main() -> None:
    ratings, servers, rows = make_ratings(), database_servers(), []
    for name in sys.argv[1:] or ["Cornac", *servers]:
        with tempfile.TemporaryDirectory() as folder:
            if name == "Cornac":
                rows.append([name, *measure_cornac(ratings, Path(folder))])
            else:
                rows.append([name, *measure_equirec(servers[name], ratings, Path(folder))])
    header = (
        "Server",
        "Lists/s",
        "Beside writes",
        "p99 of each",
        "Single writes/s",
        "Erasing a user",
    )
    print_table(header, rows)


if __name__ == "__main__":
    main()
