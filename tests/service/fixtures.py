"""Fixtures that run a test on SQLite and on PostgreSQL. A conftest takes them with `import *`."""

from contextlib import contextmanager

import pytest

from equirec.service.app import create_app
from tests.service.support import add_sample, new_database, open_client, open_service, train


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def database_server(request):
    """The URL of the PostgreSQL server; None for SQLite."""
    return request.getfixturevalue("postgres_url") if request.param == "postgresql" else None


@pytest.fixture(scope="session")
def empty_template(database_server, tmp_path_factory):
    with new_database(database_server, tmp_path_factory.mktemp("empty")) as url:
        with open_service(url) as service:
            service.migrate()
            service.ensure_admin_key()
        yield url


@pytest.fixture(scope="session")
def trained_template(database_server, empty_template, tmp_path_factory):
    with new_database(database_server, tmp_path_factory.mktemp("trained"), empty_template) as url:
        with _client_of(url) as client:
            add_sample(client)
            run = train(client)
            assert run["live"], run["error"]
        yield url


@pytest.fixture
def database_url(database_server, empty_template, tmp_path):
    """A migrated database that holds the admin key and nothing else."""
    with new_database(database_server, tmp_path, empty_template) as url:
        yield url


@pytest.fixture
def trained_url(database_server, trained_template, tmp_path):
    """A database with the small sample as project `music`, and a live run by gender."""
    with new_database(database_server, tmp_path, trained_template) as url:
        yield url


@pytest.fixture
def service(database_url):
    with open_service(database_url) as service:
        yield service


@pytest.fixture
def client(service):
    with open_client(create_app(service)) as client:
        yield client


@pytest.fixture
def music(trained_url):
    """A client of the trained database. Its service is `music.app.state.service`."""
    with _client_of(trained_url) as client:
        yield client


@pytest.fixture
def gate(tmp_path):
    """Until this file is deleted, the runs of a `gated` process in `tmp_path` do not finish."""
    (file := tmp_path / "gate").touch()
    return file


@contextmanager
def _client_of(url):
    with open_service(url) as service, open_client(create_app(service)) as client:
        yield client
