import socket

import pytest

from equirec.study.workbook import FILE_NAME


@pytest.fixture(scope="session")
def workbook_file(real_data):
    return real_data / "songs" / FILE_NAME


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """An empty cache, and a loopback port that refuses: no test reaches the real address."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("EQUIREC_WORKBOOK_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/w")
        monkeypatch.setenv("EQUIREC_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield
