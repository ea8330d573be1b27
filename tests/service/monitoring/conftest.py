import pytest

from equirec.data.writing import csv_bytes
from tests.service.support import MUSIC, ok, train
from tests.service.test_interactions import plays


@pytest.fixture
def api(client):
    ok(client.post("/v1/projects", json={"id": "music", "kind": "interactions"}), 201)
    for kind, name in (("events", "history"), ("users", "users"), ("items", "items")):
        ok(client.post(f"{MUSIC}/{kind}", content=csv_bytes(plays()[name])))
    return client


@pytest.fixture
def live(api):
    """A run whose prices have the strength to move its lists."""
    return train(api, recommender="item-knn", providers="artist", max_harm=20)
