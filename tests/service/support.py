"""Databases, services and clients for the tests of the service and of what is built on it."""

import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import httpx
import polars as pl
import psycopg
import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from equirec.api.fair import FairRecommender
from equirec.data.sample import sample_tables
from equirec.data.writing import csv_bytes
from equirec.service.core import Service
from equirec.service.settings import Settings
from equirec.service.store.models import read_model
from equirec.service.store.tables import metadata
from equirec.service.training import execute_run

ADMIN_KEY = "an-admin-key-for-tests-only"
MUSIC = "/v1/projects/music"
# In seconds. A worker yields the processor to other tests, and its first run compiles.
PATIENCE = 600

on_sqlite = pytest.mark.parametrize("database_server", ["sqlite"], indirect=True)
on_postgresql = pytest.mark.parametrize("database_server", ["postgresql"], indirect=True)


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@contextmanager
def new_database(server_url, folder, template=None):
    """The URL of an empty database, or a copy of `template`. No server means SQLite."""
    name = f"equirec_test_{secrets.token_hex(6)}"
    source = template and sa.make_url(template).database
    if server_url is None:
        if source:
            shutil.copy(source, folder / name)
        yield f"sqlite:///{folder / name}"
        return
    with psycopg.connect(server_url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name} TEMPLATE {source or 'template0'}")
        try:
            yield sa.make_url(server_url).set(database=name).render_as_string(False)
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def open_service(url, **settings):
    """A service on a database that is migrated already."""
    service = Service(Settings(database=url, **{"admin_key": ADMIN_KEY} | settings))
    try:
        yield service
    finally:
        service.close()


def open_client(app):
    """Use it in a `with`. It sends the admin key unless a call gives other headers."""
    return TestClient(app, headers=bearer(ADMIN_KEY))


@cache
def small_sample(users=200):
    """The made-up sample, cut to its first users (u1, u2...); items are s1 to s600."""
    tables = sample_tables()
    kept = pl.col("user").is_in(tables["users"]["user"].head(users).to_list())
    return tables | {name: tables[name].filter(kept) for name in ("users", "ratings")}


def add_sample(client, project="music", scale=(1, 5)):
    ok(client.post("/v1/projects", json={"id": project, "scale": scale}), 201)
    for kind, table in small_sample().items():
        ok(client.post(f"/v1/projects/{project}/{kind}", files={"file": csv_bytes(table)}))


def start(client, project="music", **options):
    runs = f"/v1/projects/{project}/runs"
    return ok(client.post(runs, json={"group": "gender"} | options), 202)["id"]


def train(client, project="music", **options):
    """Start a run and do a worker's part here, with no queue. Returns the finished run."""
    run_id = start(client, project, **options)
    execute_run(client.app.state.service, run_id)
    return ok(client.get(f"/v1/projects/{project}/runs/{run_id}"))


def read_run(client, run_id):
    return ok(client.get(f"{MUSIC}/runs/{run_id}"))


def serving_run(client):
    return ok(client.get(f"{MUSIC}/users/u1/recommendations"))["run"]


def await_run(client, run_id, status, seconds=PATIENCE):
    """A run of `music`, once a real worker has brought it to `status`."""

    def reached():
        run = ok(client.get(f"{MUSIC}/runs/{run_id}"))
        assert run["status"] in ("queued", "running", status), run["error"]
        return run["status"] == status and run

    return wait_for(reached, seconds)


def during_training(monkeypatch, action):
    """Call `action` once a run has read its data, and before it has stored anything."""
    fit = FairRecommender.fit

    def interrupted(self, data, *, progress, scheduler):
        progress("Halfway", 0.5)
        action()
        return fit(self, data, progress=progress, scheduler=scheduler)

    monkeypatch.setattr(FairRecommender, "fit", interrupted)


def stored_model(service, run):
    with service.database.read() as connection:
        return read_model(connection, run["id"])


def stored_text(service):
    """Everything in the service's tables, models included."""
    with service.database.read() as connection:
        rows = (
            row for table in metadata.sorted_tables for row in connection.execute(table.select())
        )
        return "\n".join(str(tuple(row)) for row in rows)


_SEARCH = """
import pathlib, sys
files = [file.read_bytes() for file in pathlib.Path(sys.argv[1]).parent.glob(sys.argv[2] + "*")]
print(any(bytes.fromhex(text) in file for text in sys.stdin.read().split() for file in files))
"""


def is_stored(service, *needles):
    """Whether any of these bytes are in SQLite's files, or in PostgreSQL's rows."""
    if service.database.is_sqlite:
        # Another process reads the files, since closing one here would drop SQLite's locks.
        file = Path(service.database.url.database)
        search, texts = [sys.executable, "-Sc", _SEARCH, file, file.name], map(bytes.hex, needles)
        return subprocess.check_output(search, input=" ".join(texts), text=True).strip() == "True"
    with service.database.read() as connection:
        rows = [r for table in metadata.sorted_tables for r in connection.execute(table.select())]
    stored = b" ".join(v if isinstance(v, bytes) else str(v).encode() for r in rows for v in r)
    return any(needle in stored for needle in needles)


def new_key(client, role, project="music"):
    """The headers of a new key."""
    return bearer(ok(client.post("/v1/keys", json={"project": project, "role": role}), 201)["key"])


def ok(response, status=200):
    assert response.status_code == status, response.text
    is_json = response.content and "json" in response.headers["content-type"]
    return response.json() if is_json else response


def wait_for(condition, seconds=PATIENCE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)
    return value


class Process:
    """`equirec serve` or `equirec worker`, for real, in a process group of its own."""

    def __init__(self, folder, *arguments, env=None, gated=False, script=None):
        script = Path(__file__).with_name("gated.py") if gated else script
        program = ("-P", script) if script else ("-m", "equirec")
        self._log = folder / f"{secrets.token_hex(4)}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, *program, *arguments],
                cwd=folder,
                env=os.environ | {"EQUIREC_ADMIN_KEY": ADMIN_KEY} | (env or {}),
                stdout=log,
                stderr=log,
                process_group=0,
            )

    @property
    def log(self):
        return self._log.read_text()

    def await_log(self, pattern):
        wait_for(lambda: re.search(pattern, self.log) or self.process.poll() is not None)
        found = re.search(pattern, self.log)
        assert found, self.log
        return found

    def kill(self):
        """`kill -9` it, with its worker."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()


@contextmanager
def serving(database_url, folder, *options, **how):
    """A real server on a free port, with `.url`, and `.client` that sends the admin key."""
    arguments = "serve", "--database", database_url, "--port", "0", *options
    with Process(folder, *arguments, **how) as server:
        server.url = server.await_log(r"Listening on (\S+)\n")[1]
        with httpx.Client(
            base_url=server.url, headers=bearer(ADMIN_KEY), timeout=PATIENCE, trust_env=False
        ) as server.client:
            yield server


def erase_beside_writes(client, users, writes):
    """`writes(user)` gives each table's request, all of which, and a list, race that erasure."""
    with ThreadPoolExecutor(6) as pool:
        for turn, user in enumerate(users):
            calls = [partial(client.post, f"{MUSIC}/{kind}", **sent) for kind, sent in writes(user)]
            calls.insert(turn % len(calls), partial(client.delete, f"{MUSIC}/users/{user}"))
            listed = pool.submit(client.get, f"{MUSIC}/users/{user}/recommendations")
            assert all(reply.is_success for reply in pool.map(lambda call: call(), calls))
            assert listed.result().status_code in (200, 404)
    client.app.state.service.recorder.flush()
