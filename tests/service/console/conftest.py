import pytest

from tests.service.console.support import Visitor


@pytest.fixture
def app(music):
    """The application on the trained database, whose API `music` calls."""
    return music.app


@pytest.fixture
def admin(app):
    return Visitor(app)
