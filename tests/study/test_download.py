import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from equirec import InputError
from equirec.cli import main
from equirec.study.workbook import URL, fetch_workbook


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.content)


@pytest.fixture
def mirror(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.requests, server.status, server.content = 0, 200, b"<html>Sign in</html>"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("EQUIREC_WORKBOOK_URL", f"http://127.0.0.1:{server.server_port}/w")
        yield server
        server.shutdown()


def test_it_downloads_once_and_again_if_the_copy_is_damaged(mirror, workbook_file):
    mirror.content = workbook_file.read_bytes()
    result = CliRunner().invoke(main, ["reproduce", "-k", "2", "--repetitions", "1", "--json"])
    assert len(json.loads(result.stdout)["measures"]) == 5
    cached = fetch_workbook()
    assert mirror.requests == 1
    cached.write_bytes(b"cut short")
    assert fetch_workbook().read_bytes() == mirror.content


@pytest.mark.parametrize(("status", "message"), [(200, "SHA256"), (404, "could not be downloaded")])
def test_anything_but_the_workbook_is_refused_and_not_kept(mirror, tmp_path, status, message):
    mirror.status = status
    with pytest.raises(InputError, match=message):
        fetch_workbook()
    assert not list((tmp_path / "cache").iterdir())


def test_offline_it_says_where_to_get_the_file():
    result = CliRunner().invoke(main, ["reproduce"])
    assert (result.exit_code, result.stdout) == (2, "")
    assert URL in result.stderr
    assert "--data" in result.stderr
