"""Fixtures that run a test on SQLite and on PostgreSQL. A conftest takes them with `import *`."""

from contextlib import ExitStack, contextmanager
from functools import cache

import pytest

from equirec.service.app import create_app
from tests.service.support import add_sample, new_database, open_client, open_service, train


@pytest.fixture(params=["sqlite", "postgresql"])
def database_server(request):
    """The URL of the PostgreSQL server; None for SQLite."""
    return request.getfixturevalue("postgres_url") if request.param == "postgresql" else None


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """A database that some steps have filled, made once for each server.

    A session fixture with parameters would be made anew at every change of server.
    """

    @cache
    def filled(server, *steps):
        source = filled(server, *steps[:-1]) if steps[1:] else None
        url = made.enter_context(new_database(server, tmp_path_factory.mktemp("template"), source))
        steps[-1](url)
        return url

    with ExitStack() as made:
        yield filled


@pytest.fixture
def copy_of(database_server, template, tmp_path):
    """This test's own copy of a database that was migrated, and then filled by the steps."""
    with ExitStack() as made:
        yield lambda *steps: made.enter_context(
            new_database(database_server, tmp_path, template(database_server, _migrate, *steps))
        )


@pytest.fixture
def database_url(copy_of):
    """A migrated database that holds the admin key and nothing else."""
    return copy_of()


@pytest.fixture
def trained_url(copy_of):
    """A database with the small sample as project `music`, and a live run by gender."""
    return copy_of(_train_on_the_sample)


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


def _migrate(url):
    with open_service(url) as service:
        service.migrate()
        service.ensure_admin_key()


def _train_on_the_sample(url):
    with _client_of(url) as client:
        add_sample(client)
        run = train(client)
        assert run["live"], run["error"]
