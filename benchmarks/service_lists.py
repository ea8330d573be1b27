"""Top-10 requests on MovieLens 1M, against Cornac's server and an empty FastAPI route.

Each server is one process, under the same load from `wrk` on loopback. Set EQUIREC_TEST_POSTGRES
to include PostgreSQL.
"""

import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
from fastapi import FastAPI

from benchmarks.peers.environment import peers_python
from benchmarks.service_upload import database_servers
from benchmarks.support import data_folder, print_table
from equirec.data.writing import csv_bytes
from equirec.reading.single import read_items, read_ratings, read_users
from tests.service.support import (
    MUSIC,
    await_run,
    new_database,
    new_key,
    ok,
    serving,
    start,
    wait_for,
)

ROUNDS, SECONDS, CONNECTIONS, USERS = 3, 3, 32, 6040
EMPTY, CORNAC = "Empty FastAPI route", "Cornac (MF, gunicorn)"

RANDOM_USER = f"math.random({USERS})"
# Every user in turn, under eight spellings of the query: too many for any to stay in memory.
EACH_USER = f"count % {USERS} + 1, math.floor(count / {USERS}) % 8"
SCRIPT = """
count = 0
request = function()
  count = count + 1
  return wrk.format("GET", string.format("{path}", {values}))
end
"""
TRAIN_CORNAC = """
import sys, cornac
ratings = cornac.data.Reader().read(sys.argv[1], fmt="UIR", sep="::")
model = cornac.models.MF(k=30, seed=0).fit(cornac.data.Dataset.from_uir(ratings))
model.save(sys.argv[2], save_trainset=True)
"""

empty = FastAPI()


@empty.get("/")
async def nothing() -> None:
    pass


class Target(NamedTuple):
    url: str
    pid: int
    path: str
    values: str = RANDOM_USER
    authorization: str = "none"


def load(target: Target, folder: Path) -> tuple[float, float]:
    """Requests a second, and the server's CPU microseconds for each."""
    script = folder / "load.lua"
    script.write_text(SCRIPT.format(path=target.path, values=target.values))
    server = psutil.Process(target.pid)

    def cpu_seconds() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in (server, *server.children()))

    before = cpu_seconds()
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "-s", str(script)]
    command = ["wrk", *options, "-H", f"Authorization: {target.authorization}", target.url]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    if "Non-2xx" in output:
        sys.exit(output)
    count, rate = re.search(r"(\d+) requests in.*Requests/sec: +(\S+)", output, re.S).groups()
    return float(rate), 1e6 * (cpu_seconds() - before) / int(count)


@contextmanager
def other_server(command: str, python: str, path: str, **env: str) -> Iterator[Target]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    arguments = [python, "-m", *command.format(port=port).split(), "--log-level", "error"]
    process = subprocess.Popen(arguments, env=os.environ | env, stdout=subprocess.DEVNULL)

    def answers() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(url + path.replace("%d", "1"), trust_env=False).is_success
        return False

    try:
        wait_for(answers)
        yield Target(url, process.pid, path)
    finally:
        process.terminate()
        process.wait()


def start_peers(stack: ExitStack, folder: Path) -> dict[str, Target]:
    python = str(peers_python())
    ratings = data_folder("ml-1m") / "ratings.dat"
    subprocess.run([python, "-c", TRAIN_CORNAC, ratings, folder], check=True, capture_output=True)
    cornac = other_server(
        "gunicorn cornac.serving.app:app -b 127.0.0.1:{port}",
        python,
        "/recommend?uid=%d&k=10&remove_seen=true",
        MODEL_PATH=str(folder / "MF"),
        MODEL_CLASS="cornac.models.MF",
    )
    bare = "uvicorn benchmarks.service_lists:empty --port {port} --no-access-log"
    return {
        EMPTY: stack.enter_context(other_server(bare, sys.executable, "/")),
        CORNAC: stack.enter_context(cornac),
    }


def start_equirec(stack: ExitStack, server_url: str | None, folder: Path) -> Target:
    url = stack.enter_context(new_database(server_url, folder))
    server = stack.enter_context(serving(url, folder))
    client = server.client
    ok(client.post("/v1/projects", json={"id": "music", "scale": [1, 5]}), 201)
    for kind, read in (("users", read_users), ("items", read_items), ("ratings", read_ratings)):
        ok(client.post(f"{MUSIC}/{kind}", content=csv_bytes(read(data_folder("ml-1m")))))
    await_run(client, start(client), "succeeded", seconds=900)
    ok(client.get(f"{MUSIC}/users/1/recommendations"))
    path = f"{MUSIC}/users/%d/recommendations?n=10"
    key = new_key(client, "read")["Authorization"]
    return Target(server.url, server.process.pid, path, authorization=key)


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        targets = start_peers(stack, folder)
        for database, server_url in database_servers().items():
            target = start_equirec(stack, server_url, folder)
            targets[f"equirec, {database}"] = target
            fresh = target._replace(path=f"{target.path}&v=%d", values=EACH_USER)
            targets[f"equirec, {database}, no list reused"] = fresh
        rounds = {name: [] for name in targets}
        for _ in range(ROUNDS):
            for name, target in targets.items():
                load(target, folder)
                rounds[name].append(load(target, folder))
    medians = {
        name: [statistics.median(column) for column in zip(*figures, strict=True)]
        for name, figures in rounds.items()
    }
    print_table(
        ("Server", "Requests/s", "CPU µs each", "Of Cornac", "Of the empty route"),
        (
            (
                name,
                f"{rate:,.0f}",
                f"{cpu:.0f}",
                *(f"{rate / medians[peer][0]:.2f}×" for peer in (CORNAC, EMPTY)),
            )
            for name, (rate, cpu) in medians.items()
        ),
    )


if __name__ == "__main__":
    main()
