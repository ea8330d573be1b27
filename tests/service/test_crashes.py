"""Real processes: killed, stopped, and cut off from their database."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest

from equirec.service.store import deleting
from tests.service.support import (
    MUSIC,
    PATIENCE,
    Process,
    add_sample,
    await_run,
    is_stored,
    ok,
    open_service,
    serving,
    start,
    wait_for,
)

LIST = f"{MUSIC}/users/u1/recommendations"
UPLOAD_ROWS = 5_000


def worker_of(server):
    children = psutil.Process(server.process.pid).children()
    return next(child for child in children if "spawn_main" in " ".join(child.cmdline()))


def start_and_hold(client, gate):
    """A run that a worker has taken, and has read its data for."""
    run_id = start(client)
    wait_for(gate.with_name("at the gate").exists)
    return run_id


def is_listening(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    return any(each.status == psutil.CONN_LISTEN for each in sockets)


def write_until_killed(client, writer, acknowledged):
    """Writer 0 uploads files; the others send one row at a time. Each request has its own user."""
    with suppress(httpx.TransportError):
        for number in itertools.count():
            user = f"w{writer}-{number}"
            rows = "".join(f"{user},i{n},3\n" for n in range(1 if writer else UPLOAD_ROWS))
            ok(client.post("/v1/projects/busy/ratings", content=f"user,item,rating\n{rows}"))
            acknowledged.append(user)


def test_kill_9_during_writes_and_a_run(trained_url, tmp_path, gate):
    acknowledged = []
    with ThreadPoolExecutor(4) as pool, serving(trained_url, tmp_path, gated=True) as server:
        ok(server.client.post("/v1/projects", json={"id": "busy"}), 201)
        run_id = start_and_hold(server.client, gate)
        writers = [
            pool.submit(write_until_killed, server.client, n, acknowledged) for n in range(4)
        ]
        wait_for(lambda: "w0-1" in acknowledged)
        server.kill()
        for writer in writers:
            writer.result()

    with open_service(trained_url) as service:
        # As a crash between deleting a user and emptying SQLite's log leaves it.
        with service.database.write() as connection:
            deleting.delete_users(connection, "music", ["u123"])
        with serving(trained_url, tmp_path, "--worker-timeout", "1") as server:
            lines = server.client.get("/v1/projects/busy/ratings?format=csv").text.splitlines()[1:]
            stored = Counter(line.partition(",")[0] for line in lines)
            assert set(acknowledged) <= set(stored)
            assert all(n == (UPLOAD_ROWS if u.startswith("w0") else 1) for u, n in stored.items())
            assert await_run(server.client, run_id, "succeeded")["live"]
            assert "attempt=2" in server.log
            assert ok(server.client.get(LIST))["run"] == run_id
            wait_for(lambda: not is_stored(service, b"u123"))


def test_a_stopped_server_finishes_its_requests_and_hands_its_run_to_a_worker(
    trained_url, tmp_path, gate
):
    with serving(trained_url, tmp_path, "--worker-timeout", "3600", gated=True) as server:
        run_id = start_and_hold(server.client, gate)
        own_worker = worker_of(server)

        def slow_body():
            yield b"user,item,rating\n"
            ok(server.client.get("/health"))
            server.process.terminate()
            wait_for(lambda: not is_listening(server))
            yield b"late,s1,5\n"

        assert ok(server.client.post(f"{MUSIC}/ratings", content=slow_body()))["written"] == 1
        assert server.process.wait(PATIENCE) == 0
        assert not own_worker.is_running()

    with Process(tmp_path, "worker", "--database", trained_url) as worker:
        worker.await_log(f"run={run_id} .*succeeded")
        worker.process.terminate()
        assert worker.process.wait(PATIENCE) == 0


@pytest.fixture
def cluster(postgres_url):
    """A PostgreSQL server of this test's own: its URL, and how to start and stop it."""
    binaries = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
    owner = "postgres" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, owner)

        def run(program, *arguments, check=True):
            command = [binaries / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=check, user=owner, cwd=folder, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "-A", "trust", "-U", "postgres", "-E", "UTF8")
        options = f"-p {port} -k {folder} -h 127.0.0.1"
        try:
            yield SimpleNamespace(
                url=f"postgresql://postgres@127.0.0.1:{port}/postgres",
                start=lambda: run("pg_ctl", "start", "-o", options, "-l", f"{folder}/log"),
                stop=lambda: run("pg_ctl", "stop", "-m", "immediate"),
            )
        finally:
            run("pg_ctl", "stop", "-m", "immediate", check=False)


def test_the_service_outlasts_its_database_and_its_worker(cluster, tmp_path, gate):
    cluster.start()
    with serving(cluster.url, tmp_path, "--worker-timeout", "1", gated=True) as server:
        client = server.client
        add_sample(client)
        ok(client.get(LIST), 409)
        interrupted = start_and_hold(client, gate)

        cluster.stop()
        for response in (client.get(LIST), client.get("/health"), client.post(f"{MUSIC}/users")):
            assert ok(response, 503)["title"] == "Service Unavailable"
            assert response.headers["Retry-After"]
        assert "equirec_database_up 0" in client.get("/metrics").text
        gate.unlink()
        wait_for(gate.with_name("trained").exists)
        cluster.start()
        ok(client.get("/health"))
        await_run(client, interrupted, "succeeded")
        assert ok(client.get(LIST))["run"] == interrupted

        worker_of(server).kill()
        server.await_log("Starting another")
        await_run(client, start(client), "succeeded")
        wait_for(lambda: ok(client.get("/health"))["workers"] == 1)

        orphan = worker_of(server)
        server.process.kill()
        with suppress(psutil.NoSuchProcess):
            wait_for(lambda: orphan.status() == psutil.STATUS_ZOMBIE)
