"""A real Dask scheduler with two worker processes, on loopback."""

import os
import signal
import time

import pytest
from polars.testing import assert_frame_equal

from equirec import FairRecommender, InputError
from equirec.compute import workers
from equirec.models.ranking.recommenders import RANKERS
from tests.examples import dataset
from tests.model import rerank_cases

distributed = pytest.importorskip("distributed")

DATA = dataset(n_users=1500, n_items=200)


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(scope="module")
def local():
    return FairRecommender(group="team").fit(DATA)


def test_the_cluster_gives_the_local_result(client, local):
    address = client.scheduler.address
    with distributed.get_task_stream(client) as stream:
        model = FairRecommender(group="team").fit(DATA, scheduler=address)
    assert model.to_bytes() == local.to_bytes()
    assert_frame_equal(model.recommend(scheduler=address), local.recommend(), check_exact=True)
    assert len({task["worker"] for task in stream.data if "train" in task["key"]}) == 2


def test_a_run_survives_a_killed_worker(client, local):
    victims = list(client.run(os.getpid).values())[:1]

    def kill_once(stage, done):
        if done > 0 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    model = FairRecommender(group="team")
    model.fit(DATA, scheduler=client.scheduler.address, progress=kill_once)
    assert not victims
    assert model.to_bytes() == local.to_bytes()


def test_losing_the_last_worker_fails_with_the_reason(monkeypatch):
    monkeypatch.setattr(workers, "_WAIT_SECONDS", 0.2)
    monkeypatch.setattr(workers, "_CHECK_SECONDS", 0.2)
    settings = {"processes": False, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=1, protocol="tcp://", **settings) as cluster,
        workers.connect(cluster.scheduler_address) as connected,
    ):
        cluster.scale(0)
        while connected.client.nthreads():
            time.sleep(0.05)
        with pytest.raises(InputError, match="lost its last worker"):
            list(connected.map(max, 0, [1]))


def test_an_address_that_is_no_schedulers_is_refused():
    with pytest.raises(InputError, match="No Dask scheduler"):
        FairRecommender(group="team").fit(DATA, scheduler="nonsense://127.0.0.1:1")


@pytest.mark.parametrize("kind", RANKERS.values(), ids=list(RANKERS))
def test_the_cluster_gives_a_rankers_local_lists(client, kind):
    model, users = kind().fit(DATA).without_items("i001"), [*DATA.user_ids, "who"]
    lists = model.recommend(users, tag="calm", scheduler=client.scheduler.address)
    assert_frame_equal(lists, model.recommend(users, tag="calm"), check_exact=True)


def test_the_cluster_gives_the_local_fair_lists(client):
    data, address = rerank_cases.dataset(), client.scheduler.address
    model = FairRecommender(providers="seller").fit(data, scheduler=address)
    assert model.to_bytes() == rerank_cases.trained().to_bytes()
    assert_frame_equal(model.recommend(scheduler=address), model.recommend(), check_exact=True)
