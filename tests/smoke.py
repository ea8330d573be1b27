"""Each dependency at work, end to end. `make test-lowest` runs this on the lowest versions."""

import base64
import json
import secrets
import subprocess
import sys

import distributed
import numpy as np
import pytest

import equirec
from tests.service.fixtures import database_server  # noqa: F401
from tests.service.support import (
    ADMIN_KEY,
    MUSIC,
    add_sample,
    await_run,
    new_database,
    ok,
    serving,
    start,
)


def printed(*arguments, folder):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    return done.stdout


def test_the_demo_does_both_jobs(tmp_path):
    ratings = printed("-m", "equirec", "demo", "--json", "--out", ".", folder=tmp_path)
    assert json.loads(ratings)["verdict"] == "reduced"
    lists = json.loads((tmp_path / "fair-lists" / "report.json").read_bytes())
    assert lists["verdict"] == "reduced"
    for model in (".", "fair-lists"):
        rows = printed("-m", "equirec", "recommend", model, "--user", "u1", folder=tmp_path)
        assert len(rows.splitlines()) == 1 + 10


@pytest.mark.parametrize("solver", ["highs", "gurobi"])
def test_a_general_solver_agrees_with_the_built_in_one(solver):
    losses, labels = np.random.default_rng(0).random((6, 3)), np.arange(6) % 2
    choice = equirec.assign(losses, labels, solver=solver).choice
    assert np.array_equal(choice, equirec.assign(losses, labels).choice)


def test_the_service_trains_on_a_cluster(database_server, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("EQUIREC_SRH_SECRET", base64.b64encode(secrets.token_bytes(32)).decode())
    monkeypatch.setenv("EQUIREC_SRH_LOGIN", "admin")
    monkeypatch.setenv("EQUIREC_SRH_PASSWORD", secrets.token_hex())
    with (
        distributed.LocalCluster(
            n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
        ) as cluster,
        new_database(database_server, tmp_path) as url,
        serving(url, tmp_path, "--srh", "--scheduler", cluster.scheduler_address) as server,
    ):
        client = server.client
        add_sample(client)
        run = await_run(client, start(client), "succeeded")
        assert cluster.workers[0].state.executed_count > 0

        listed = ok(client.get(f"{MUSIC}/users/u1/recommendations"))
        assert (listed["run"], len(listed["data"])) == (run["id"], 10)
        page = ok(client.get(f"{MUSIC}/ratings", params={"limit": 2}))
        assert ok(client.get(f"{MUSIC}/ratings", params={"cursor": page["next"]}))["data"]
        assert client.post(f"{MUSIC}/ratings", json=[{"user": "u1"}]).status_code == 422
        assert 'equirec_runs{status="succeeded"} 1.0' in ok(client.get("/metrics")).text
        assert "/v1/projects" in ok(client.get("/openapi.json"))["paths"]

        assert client.post("/", data={"key": ADMIN_KEY}).status_code == 303
        assert "music" in ok(client.get("/console/projects", follow_redirects=True)).text
        assert "Warning" not in server.log
