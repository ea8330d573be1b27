"""Slow databases, poolers, full disks, proxies and stalled callers."""

import asyncio
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import click
import httpx
import psycopg
import pytest
import sqlalchemy as sa
import uvicorn

from equirec.cli.serve import serve
from equirec.errors import InputError
from equirec.service.app import create_app
from equirec.service.server import configuration, listen
from equirec.service.store.database import Database
from equirec.service.worker import _BEATS_A_TIMEOUT, _Worker, _yield_to_requests
from tests.service.support import (
    ADMIN_KEY,
    MUSIC,
    Process,
    add_sample,
    await_run,
    bearer,
    new_database,
    ok,
    on_postgresql,
    on_sqlite,
    open_client,
    open_service,
    serving,
    start,
    train,
    wait_for,
)


@on_sqlite
def test_a_workers_silence_is_counted_in_the_beats_of_others_not_in_seconds(service):
    ours, other = _Worker(service), _Worker(service)
    other._beat()
    for _ in range(_BEATS_A_TIMEOUT):
        ours._beat()
        assert other._id in ours._living_workers()
    ours._beat()
    assert ours._living_workers() == {ours._id}


@on_postgresql
def test_a_statement_timeout_fails_the_run_with_the_reason(music, monkeypatch):
    def slow(connection, *_):
        connection.exec_driver_sql("SET LOCAL statement_timeout = 1")
        connection.exec_driver_sql("SELECT pg_sleep(1)")

    monkeypatch.setattr("equirec.service.training.write_model", slow)
    run = train(music, recommender="baseline", folds=2)
    assert run["status"] == "failed"
    assert "statement timeout" in run["error"]


def test_a_role_that_may_not_create_a_schema_is_told_the_grant(postgres_url, tmp_path):
    role = f"equirec_test_{secrets.token_hex(6)}"
    with psycopg.connect(postgres_url, autocommit=True) as server:
        server.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'for-tests'")
        try:
            with new_database(postgres_url, tmp_path) as url:
                with psycopg.connect(url) as owner:
                    owner.execute(f"GRANT CREATE ON SCHEMA public TO {role}")
                limited = sa.make_url(url).set(username=role, password="for-tests")
                with open_service(limited.render_as_string(False)) as service:
                    with pytest.raises(InputError, match="GRANT CREATE ON DATABASE"):
                        service.migrate()
                    server.execute(f"GRANT CREATE ON DATABASE {limited.database} TO {role}")
                    service.migrate()
        finally:
            server.execute(f"DROP ROLE {role}")


@on_sqlite
def test_health_tells_of_a_full_disk(client, service):
    def limit_pages(connection, *_):
        connection.execute(f"PRAGMA max_page_count = {pages}")

    ok(client.post("/v1/projects", json={"id": "music"}), 201)
    rows, pages = [{"user": n, "item": "i", "rating": 1} for n in range(5_000)], 1
    sa.event.listen(service.database.engine, "checkout", limit_pages)
    assert "full" in ok(client.post(f"{MUSIC}/ratings", json=rows), 503)["detail"]
    assert "full" in ok(client.get("/health"), 503)["detail"]
    pages = 1_000_000
    ok(client.post(f"{MUSIC}/ratings", json=rows))
    ok(client.get("/health"))


@on_sqlite
def test_stalled_uploads_are_capped_and_timed_out(client, database_url, monkeypatch):
    async def stalled():
        yield b"u" * 900
        await asyncio.Event().wait()

    async def upload_three(app):
        transport, headers = httpx.ASGITransport(app), bearer(ADMIN_KEY)
        async with httpx.AsyncClient(transport=transport, headers=headers) as http:
            url, long_id = f"http://test{MUSIC}/users", "u" * 200
            replies = await asyncio.gather(*(http.post(url, content=stalled()) for _ in range(3)))
            return [*replies, await http.post(url, content="user\n" + f"{long_id}\n" * 4)]

    ok(client.post("/v1/projects", json={"id": "music"}), 201)
    monkeypatch.setattr("equirec.service.api.edge.STALL_SECONDS", 2)
    with open_service(database_url, max_upload=1_000) as service:
        *stalls, later = asyncio.run(upload_three(create_app(service)))
    assert sorted(reply.status_code for reply in stalls) == [408, 408, 503]
    ok(later)


@pytest.fixture
def pooled_url(postgres_url, tmp_path):
    """An empty database behind a PgBouncer of this test's own, in transaction mode."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if not program:
        pytest.skip("install PgBouncer")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with new_database(postgres_url, tmp_path) as url, tempfile.TemporaryDirectory() as folder:
        direct, settings = sa.make_url(url), Path(folder) / "pgbouncer.ini"
        target = f"host={direct.host} port={direct.port or 5432} user={direct.username}"
        settings.write_text(
            f"[databases]\n* = {target} password={direct.password or 'none'}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        Path(folder).chmod(0o755)
        user = "postgres" if os.geteuid() == 0 else None
        log = tmp_path / "pgbouncer.log"
        with (
            log.open("w") as output,
            subprocess.Popen([program, settings], user=user, stderr=output) as pooler,
        ):
            try:
                wait_for(lambda: "process up" in log.read_text(), 30)
                yield direct.set(host="127.0.0.1", port=port).render_as_string(False)
            finally:
                pooler.kill()


def test_two_servers_with_their_workers_share_a_database_behind_pgbouncer(pooled_url, tmp_path):
    def use(number):
        writer, reader = clients[number % 2], clients[1 - number % 2]
        row = {"user": f"new{number}", "item": "s1", "rating": 3}
        ok(writer.post(f"{MUSIC}/ratings", json=[row]))
        path = f"{MUSIC}/users/new{number}/recommendations"
        assert ok(reader.get(path))["data"][0]["source"] == "model"
        ok(writer.post(f"{MUSIC}/erasures", json=[row["user"], f"u{number + 1}"]))
        ok(reader.get(f"{MUSIC}/users/u{number + 1}/recommendations"), 404)

    options = "--trusted-proxy", "localhost"
    with (
        serving(pooled_url, tmp_path, *options, gated=True) as first,
        serving(pooled_url, tmp_path, *options, gated=True) as second,
    ):
        clients, gate = (first.client, second.client), tmp_path / "gate"
        add_sample(first.client)
        gate.touch()
        started = [start(client, recommender="baseline", folds=2) for client in clients]
        # A worker takes one run at a time, so each has one.
        for status in ("running", "succeeded"):
            for run_id in started:
                await_run(second.client, run_id, status)
            gate.unlink(missing_ok=True)
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(use, range(18)))
        signed_in = first.client.post(
            "/", data={"key": ADMIN_KEY}, headers={"X-Forwarded-Proto": "https"}
        )
        assert "Secure" in signed_in.headers["Set-Cookie"]
        assert "failed" not in first.log + second.log

    # The next worker to start prunes the finished jobs.
    with (
        Process(tmp_path, "worker", "--database", pooled_url),
        psycopg.connect(pooled_url, autocommit=True) as database,
    ):
        jobs = "SELECT 1 FROM dbos.workflow_status WHERE status = 'SUCCESS'"
        wait_for(lambda: not database.execute(jobs, prepare=False).fetchone())


@on_postgresql
def test_on_windows_no_request_needs_async_psycopg(trained_url, monkeypatch):
    monkeypatch.setattr("equirec.service.store.lookups.sys", SimpleNamespace(platform="win32"))
    monkeypatch.delattr(psycopg.AsyncConnection, "connect")
    with open_service(trained_url) as service, open_client(create_app(service)) as client:
        path = f"{MUSIC}/users/u1/recommendations?n=1"
        (best,) = ok(client.get(path))["data"]
        ok(
            client.post(
                f"{MUSIC}/ratings", json=[{"user": "u1", "item": best["item"], "rating": 1}]
            )
        )
        assert ok(client.get(path))["data"][0]["item"] != best["item"]
        ok(client.get(path, headers=bearer("wrong")), 401)


def test_a_worker_yields_to_requests_where_it_can_and_works_where_it_cannot(monkeypatch):
    def forbidden(_):
        raise PermissionError

    asked = []
    for system in ({}, {"nice": forbidden}, {"nice": asked.append}):
        monkeypatch.setattr("equirec.service.worker.os", SimpleNamespace(**system))
        _yield_to_requests()
    assert asked[0] > 0


@on_sqlite
def test_an_idle_connection_stays_open_longer_than_a_load_balancers(service):
    async def seconds_until_closed(listener):
        running = uvicorn.Server(configuration(create_app(service)))
        task = asyncio.create_task(running.serve([listener]))
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(b"GET /health HTTP/1.1\r\nHost: test\r\n\r\n")
        assert b"connection: close" not in await reader.readuntil(b"}")
        (connection,) = running.server_state.connections
        seconds = connection.timeout_keep_alive_task.when() - asyncio.get_running_loop().time()
        writer.close()
        running.should_exit = True
        await task
        return seconds

    assert asyncio.run(seconds_until_closed(listen("127.0.0.1", 0))) > 600


def test_a_trusted_proxy_is_understood_or_refused():
    def parsed(*given):
        arguments = [word for text in given for word in ("--trusted-proxy", text)]
        return serve.make_context("serve", arguments).params["trusted_proxies"]

    assert parsed("127.0.0.1/8", "::1") == ("127.0.0.0/8", "::1/128")
    with pytest.raises(click.BadParameter, match=r"10\.0\.0\.0/8"):
        parsed("proxy.internal")


@on_postgresql
def test_connections_that_the_server_closed_are_replaced_before_use(music, trained_url):
    def work(item):
        ok(music.post(f"{MUSIC}/ratings", json=[{"user": "u1", "item": item, "rating": 3}]))
        return [row["item"] for row in ok(music.get(f"{MUSIC}/users/u1/recommendations"))["data"]]

    first = work("s1")[0]
    with psycopg.connect(trained_url) as connection:
        connection.execute(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
    assert first not in work(first)


def test_processes_that_start_together_behind_pgbouncer_all_start(pooled_url):
    def migrate(_):
        with open_service(pooled_url) as service:
            service.migrate()
            service.ensure_admin_key()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(migrate, range(3)))
    with open_service(pooled_url) as service, open_client(create_app(service)) as client:
        ok(client.get("/health"))


def test_a_hosts_settings_change_no_answer_behind_pgbouncer(pooled_url):
    settings = {
        "extra_float_digits": "0",
        "DateStyle": "German",
        "TimeZone": "Asia/Kolkata",
        "bytea_output": "escape",
        "default_transaction_isolation": "serializable",
        "synchronous_commit": "off",
    }
    with psycopg.connect(pooled_url, autocommit=True) as first:
        for name, value in settings.items():
            first.execute(f"ALTER DATABASE {first.info.dbname} SET {name} = '{value}'")
        with suppress(psycopg.OperationalError):  # Its session has the old ones.
            first.execute("SELECT pg_terminate_backend(pg_backend_pid())")
    rows = [{"user": "u", "item": "i", "timestamp": 1_790_000_000.000001 + n} for n in range(3)]
    with open_service(pooled_url) as service:
        service.migrate()
        service.ensure_admin_key()
        with service.database.write() as connection:
            asked = ("extra_float_digits", "synchronous_commit", "transaction_isolation")
            shown = [connection.exec_driver_sql(f"SHOW {name}").scalar() for name in asked]
            assert shown == ["0", "local", "read committed"]
        with open_client(create_app(service)) as client:
            made = client.post("/v1/projects", json={"id": "music", "kind": "interactions"})
            assert ok(made, 201)["created_at"] == ok(client.get(MUSIC))["created_at"]
            assert ok(client.post(f"{MUSIC}/events", json=rows))["new"] == 3
            page = {"next": ""}
            for row in rows:
                page = ok(client.get(f"{MUSIC}/events?limit=1&cursor={page['next']}"))
                assert page["data"][0]["timestamp"] == row["timestamp"]
            assert page["next"] is None


@on_postgresql
def test_lists_take_a_url_with_options_and_spaces(trained_url):
    url = sa.make_url(trained_url)
    url = url.set(password=url.password or "two words").render_as_string(False)
    url += "?options=-c%20statement_timeout%3D60000&application_name=my%20site"
    with open_service(url) as service, open_client(create_app(service)) as client:
        service.migrate()
        assert ok(client.get(f"{MUSIC}/users/u1/recommendations"))["data"]


@on_postgresql
def test_health_fails_when_the_fast_path_would(music, monkeypatch):
    async def refuse(_):
        raise psycopg.OperationalError

    music.portal.call(music.app.state.lookups.close)
    monkeypatch.setattr("equirec.service.store.lookups.connect_async", refuse)
    ok(music.get("/health"), 503)


@on_postgresql
def test_a_read_only_database_is_an_outage_that_ends_by_itself(music, trained_url, postgres_url):
    def statuses():
        written = music.post(f"{MUSIC}/users", json=[{"user": "new"}])
        return written.status_code, music.get("/health").status_code

    name = sa.make_url(trained_url).database
    with psycopg.connect(postgres_url, autocommit=True) as server:
        server.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        server.execute(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = %s",
            [name],
        )
        assert statuses() == (503, 503)
        ok(music.get(f"{MUSIC}/users/u1/recommendations"))
        server.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    statuses()  # The list's connection may date from the outage.
    assert statuses() == (200, 200)


def test_connections_send_small_replies_at_once():
    with listen("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        with accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_an_sqlite_that_is_too_old_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    with pytest.raises(InputError, match=r"3\.35 or later"):
        Database(f"sqlite:///{tmp_path / 'old.db'}")
