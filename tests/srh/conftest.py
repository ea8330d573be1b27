import pytest

from tests.service.fixtures import database_server, database_url, empty_template  # noqa: F401
from tests.service.support import new_database
from tests.srh.support import add_world, open_srh


@pytest.fixture(scope="session")
def world_template(database_server, empty_template, tmp_path_factory):  # noqa: F811
    with new_database(database_server, tmp_path_factory.mktemp("world"), empty_template) as url:
        with open_srh(url) as srh:
            add_world(srh)
        yield url


@pytest.fixture
def world_url(database_server, world_template, tmp_path):  # noqa: F811
    with new_database(database_server, tmp_path, world_template) as url:
        yield url


@pytest.fixture
def srh(world_url):
    """An admin's client of the world that `add_world` makes."""
    with open_srh(world_url) as srh:
        yield srh
