import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Seeded, and without deadlines: a first call may compile.
settings.register_profile(
    "equirec",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("equirec")

# These start processes and servers. Left to the end, one would run while the other cores idle.
SLOW = (
    "tests/test_",
    "tests/service/",
    "tests/srh/",
    "tests/compute/",
    "tests/cli/",
    "tests/study/",
)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(SLOW))
    gc.freeze()  # What has been imported stays, so it need not be swept for garbage.


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds songs/, ml-100k/, ml-1m/ and ml-latest-small/."""
    folder = os.environ.get("EQUIREC_TEST_DATA")
    if not folder:
        pytest.skip("set EQUIREC_TEST_DATA to a folder with the MovieLens and song data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def postgres_url():
    """A PostgreSQL server on which tests may create and drop databases."""
    url = os.environ.get("EQUIREC_TEST_POSTGRES")
    if not url:
        pytest.skip("set EQUIREC_TEST_POSTGRES to the URL of a PostgreSQL server")
    return url


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where everything is provided, a skip hides a test that should have run."""
    report = yield
    if report.skipped and os.environ.get("EQUIREC_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"Skipped, although EQUIREC_TEST_NO_SKIPS is set: {report.longrepr}"
    return report
