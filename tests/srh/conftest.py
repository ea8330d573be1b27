import pytest

from tests.service.fixtures import copy_of, database_server, database_url, template  # noqa: F401
from tests.srh.support import add_world, open_srh


def _add_world(url):
    with open_srh(url) as srh:
        add_world(srh)


@pytest.fixture
def world_url(copy_of):  # noqa: F811
    return copy_of(_add_world)


@pytest.fixture
def srh(world_url):
    """An admin's client of the world that `add_world` makes."""
    with open_srh(world_url) as srh:
        yield srh
