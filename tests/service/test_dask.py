"""A real worker that trains on a real Dask cluster, on loopback."""

import pytest

from tests.service.support import MUSIC, Process, await_run, ok, start

distributed = pytest.importorskip("distributed")


@pytest.mark.parametrize("database_server", ["sqlite"], indirect=True)
def test_a_worker_trains_the_same_model_on_a_cluster(music, trained_url, tmp_path):
    local = ok(music.get(f"{MUSIC}/users/u1/recommendations"))
    run_id = start(music)
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        options = "--database", trained_url, "--scheduler", cluster.scheduler_address
        with Process(tmp_path, "worker", *options) as worker:
            worker.await_log("worker=.* ready")
            await_run(music, run_id, "succeeded")
        assert cluster.workers[0].state.executed_count > 0
    remote = ok(music.get(f"{MUSIC}/users/u1/recommendations"))
    assert remote == local | {"run": run_id, "list": remote["list"]}
