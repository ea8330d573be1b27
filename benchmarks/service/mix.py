"""A live site's mix, on a project of 100,000 items, a million rows, five models and 1,000 runs.

No list is served from a cache. `--help` shows how to measure only a part.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import psycopg

from benchmarks.service import large
from benchmarks.service.large import ITEMS, USERS
from benchmarks.service.peers import CORNAC_LISTS, cornac_servers
from benchmarks.service.traffic import lists, saturate, steadily
from benchmarks.service.upload import database_servers, seconds
from benchmarks.support import duration, print_table
from equirec.data.writing import csv_bytes
from equirec.service.store.database import Database
from tests.service.support import MUSIC, add_sample, await_run, ok, serving, start, wait_for

SECONDS, TURNS, READERS, WRITERS = 3, 5, 16, 64
ROW_WRITES, ITEM_WRITES, READS = 50, 5, 100
LISTS = lists(f"{MUSIC}/users/%d/recommendations?n=10", USERS)

Figures = Iterator[tuple[str, str]]


class Site:
    def __init__(self, server: Any, database_url: str, kind: str) -> None:
        self.server, self.client, self.url = server, server.client, server.url
        self.database_url, self.kind, self.table = database_url, kind, large.ACTIVITY[kind]
        # The model is read, and its kernels are loaded, for a user with and without news.
        for user in range(1, 20):
            ok(self.client.post(f"{MUSIC}/{self.table}", json=[self.row(user)]))
            self.list(user), self.list(user + 100)

    def row(self, user: Any = None, item: Any = None) -> dict[str, Any]:
        pair = {"user": user or random.randint(1, USERS), "item": item or random.randint(1, ITEMS)}
        return pair | {"rating": 4} if self.kind == "ratings" else pair

    def list(self, user: int) -> None:
        ok(self.client.get(f"{MUSIC}/users/{user}/recommendations"))

    def single_writes(self, seconds: int) -> str:
        body = json.dumps([self.row("%d", "%d")])
        body = f"('{body}'):format(pick({USERS}), pick({ITEMS}))"
        request = f'"POST", "{MUSIC}/{self.table}", nil, {body}'
        return f"{saturate(self.url, request, WRITERS, seconds).rate:,.0f}"

    def bytes_written(self) -> int:
        """To PostgreSQL's log; or by the API process, to SQLite's log and file."""
        if self.database_url.startswith("sqlite"):
            return psutil.Process(self.server.process.pid).io_counters().write_chars
        with psycopg.connect(self.database_url) as connection:
            return int(connection.execute("SELECT pg_current_wal_lsn() - '0/0'").fetchone()[0])


def read_list(project: str, prefix: str, users: int) -> tuple[str, str, Any]:
    user, fresh = random.randint(1, users), random.random()
    return "GET", f"{project}/users/{prefix}{user}/recommendations?exclude=x{fresh}", None


def traffic(site: Site) -> Figures:
    def withdrawal() -> tuple[str, str, Any]:
        return "POST", f"{MUSIC}/items", [{"item": random.randint(1, ITEMS), "available": False}]

    def activity() -> tuple[str, str, Any]:
        return "POST", f"{MUSIC}/{site.table}", [site.row()]

    @contextmanager
    def writes() -> Iterator[tuple[list[float], list[float]]]:
        with (
            steadily(site.url, activity, ROW_WRITES, clients=10) as rows,
            steadily(site.url, withdrawal, ITEM_WRITES, clients=1) as items,
        ):
            yield rows, items

    # In turns, since the machine's own speed drifts by more than the writes cost.
    turns = []
    for _ in range(TURNS):
        unlogged = saturate(site.url, LISTS.replace("n=10", "log=false"), READERS, SECONDS)
        alone = saturate(site.url, LISTS, READERS, SECONDS)
        with writes() as (rows, items):
            beside = saturate(site.url, LISTS, READERS, SECONDS)
            written = len(rows) / SECONDS, len(items) / SECONDS, np.median(rows)
        shares = alone.rate / unlogged.rate, beside.rate / alone.rate
        turns.append((*alone, *beside, *shares, *written))
    rate, p99, rate_beside, p99_beside, logged, kept, *written = np.median(turns, axis=0)
    reads = partial(read_list, MUSIC, "", USERS)
    with writes() as (rows, _), steadily(site.url, reads, READS, clients=10) as times:
        time.sleep(SECONDS)
    yield "Lists/s, alone", f"{rate:,.0f} ({logged:.0%} of those without the log)"
    yield "Lists/s, beside writes", f"{rate_beside:,.0f} ({kept:.0%})"
    yield "Those writes/s, and their time", "{:.0f} + {:.0f}, {:.0f} ms".format(*written)
    yield "p99: alone; beside writes", f"{p99:.0f} ms; {p99_beside:.0f} ms"
    steady = f"{np.percentile(times, 99):.0f} ms, {np.median(rows):.0f} ms"
    yield f"At {READS} lists/s: their p99, and a write's time", steady
    yield "Single-row writes/s", site.single_writes(SECONDS)
    after = saturate(site.url, LISTS, READERS, SECONDS)
    yield "Lists/s, after those writes", f"{after.rate:,.0f}"


def erasure(site: Site) -> Figures:
    def erase(users: range) -> tuple[float, float, float]:
        before = site.bytes_written()
        taken = seconds(lambda: ok(site.client.post(f"{MUSIC}/erasures", json=list(users))))
        return taken, (site.bytes_written() - before) / 1e6, seconds(lambda: site.list(1))

    # Erasing nobody empties SQLite's log of earlier writes. After PostgreSQL's checkpoint, each
    # page that an erasure touches is logged whole.
    erase(range(0))
    if not site.database_url.startswith("sqlite"):
        with psycopg.connect(site.database_url) as connection:
            connection.execute("CHECKPOINT")
    first, *later = (erase(range(user, user + 1)) for user in range(1_000, 7_000, 1_000))
    usual = [statistics.median(column) for column in zip(*later, strict=True)]
    many = erase(range(7_001, USERS, 13))
    for name, figures in {
        "The first erasure": first,
        "Later ones": usual,
        "1,000 at once": many,
    }.items():
        yield name, f"{duration(figures[0])}, {figures[1]:.1f} MB"
    yield "The next list after one", duration(usual[2])
    if scrubber := Database(site.database_url).scrubber:
        with steadily(site.url, partial(read_list, MUSIC, "", 999), READS, clients=10) as times:
            taken = duration(seconds(scrubber.scrub))
        size = Path(site.database_url.removeprefix("sqlite:///")).stat().st_size / 1e6
        worst = "{:.0f} ms, {:.0f} ms".format(*np.percentile(times, [99, 100]))
        yield "Rewriting the tables; lists' p99 and worst", f"{taken} for {size:.0f} MB; {worst}"


def neighbour(site: Site) -> Figures:
    """The p99 and the worst time of a small project's lists, during work in the large one."""
    client, other = site.client, "/v1/projects/other"
    add_sample(client, "other")
    run_id = start(client, "other", folds=2)
    wait_for(lambda: ok(client.get(f"{other}/runs/{run_id}"))["live"])
    ok(client.get(f"{other}/users/u1/recommendations"))
    kept = ok(client.get(f"{MUSIC}/runs?limit=2"))["data"][1]["id"]
    rows = large.tables()[site.table].head(300_000)
    file = csv_bytes(rows.with_columns(rows["item"].shuffle(0), user=rows["user"] % 500 + 1))

    def load_model() -> None:
        ok(client.post(f"{MUSIC}/runs/{kept}/activate"))
        site.list(1)

    def train() -> None:
        run_id = start(client, **large.OPTIONS[site.kind])
        await_run(client, run_id, "running")
        time.sleep(SECONDS)
        client.post(f"{MUSIC}/runs/{run_id}/cancel")

    def fairness() -> None:
        if site.kind == "ratings":
            ok(client.post(f"{MUSIC}/feedback", json=[site.row() for _ in range(10_000)]))
        ok(client.get(f"{MUSIC}/fairness"))

    work: dict[str, Callable[[], object]] = {
        "nothing": lambda: time.sleep(1),
        "an upload": lambda: ok(client.post(f"{MUSIC}/{site.table}", content=file)),
        "an export": lambda: ok(client.get(f"{MUSIC}/{site.table}?format=csv")),
        "1,000 erasures": lambda: ok(
            client.post(f"{MUSIC}/erasures", json=[*range(7_002, USERS, 13)])
        ),
        "a model's loading": load_model,
        "live fairness": fairness,
        "a run": train,
    }
    for name, task in work.items():
        with steadily(site.url, partial(read_list, other, "u", 200), READS, clients=10) as times:
            task()
        yield f"Beside {name}", "{:.0f} ms, {:.0f} ms".format(*np.percentile(times, [99, 100]))


def bypasses(database_url: str, kind: str, folder: Path) -> Figures:
    script = Path(__file__).with_name("plain.py")
    for plain, name in {"routes": "FastAPI", "all": "FastAPI and SQLAlchemy"}.items():
        how = {"script": script, "env": {"PLAIN": plain}}
        with serving(database_url, folder, "--no-worker", **how) as server:
            site = Site(server, database_url, kind)
            saturate(site.url, LISTS, READERS, 1)  # Its connections are opened.
            yield f"Lists/s through {name}", f"{saturate(site.url, LISTS, READERS, 2).rate:,.0f}"
            if plain == "all":
                yield f"Single-row writes/s through {name}", site.single_writes(2)


PARTS = {"traffic": traffic, "erasure": erasure, "neighbour": neighbour}


def measure(server_url: str | None, kind: str, model: Any, parts: list[str]) -> Figures:
    with (
        tempfile.TemporaryDirectory() as folder,
        large.large_database(server_url, kind, model, Path(folder)) as url,
    ):
        if "bypasses" in parts and kind == "ratings":
            yield from bypasses(url, kind, Path(folder))
        with serving(url, Path(folder)) as server:
            server.await_log("worker=.* ready")
            site = Site(server, url, kind)
            for part in (PARTS[name] for name in PARTS if name in parts):
                yield from part(site)


def main() -> None:
    servers, parser = database_servers(), argparse.ArgumentParser(description=__doc__)
    choices = {
        "databases": servers,
        "kinds": large.ACTIVITY,
        "parts": [*PARTS, "bypasses", "cornac"],
    }
    for option, names in choices.items():
        parser.add_argument(f"--{option}", nargs="*", choices=list(names), default=list(names))
    parser.add_argument("--models", type=Path, help="A folder to keep the trained models in.")
    asked, columns = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        models = {kind: large.trained(kind, asked.models or Path(folder)) for kind in asked.kinds}
    for kind, database in product(asked.kinds, asked.databases):
        column = columns[f"{kind.capitalize()}, {database}"] = {}
        for name, figure in measure(servers[database], kind, models[kind], asked.parts):
            print(f"{kind}, {database}: {name}: {figure}", file=sys.stderr)
            column[name] = figure
    names = dict.fromkeys(name for column in columns.values() for name in column)
    print_table(["", *columns], ([n, *(c.get(n, "") for c in columns.values())] for n in names))
    if "cornac" in asked.parts:
        for name, url in cornac_servers(large.tables()["ratings"]):
            rate, p99 = saturate(url, lists(CORNAC_LISTS, USERS), READERS, SECONDS)
            print(f"{name}: {rate:,.0f} lists/s, p99 {p99:.0f} ms")


if __name__ == "__main__":
    main()
