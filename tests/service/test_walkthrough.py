"""The guide, run as a new user would: with no set-up, and the key that the server shows."""

import os
import re
import stat
import subprocess
from pathlib import Path

from click.testing import CliRunner

from equirec.cli import main
from equirec.data.sample import sample_tables
from equirec.data.writing import csv_bytes
from tests.service.support import PATIENCE, Process

PAGE = Path(__file__).parents[2] / "docs" / "guides" / "service.md"


def test_the_walk_through(tmp_path):
    (tmp_path / "equirec-demo").mkdir()
    for name, table in sample_tables().items():
        (tmp_path / "equirec-demo" / f"{name}.csv").write_bytes(csv_bytes(table))
    script = "".join(re.findall(r"^```sh\n(.*?)^```", PAGE.read_text(), re.S | re.M))
    with Process(tmp_path, "serve", "--port", "0", env={"EQUIREC_ADMIN_KEY": ""}) as server:
        shown = server.await_log(r"shown this once: (\S+)\nListening on (http://127.0.0.1:\d+)\n")
        result = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=tmp_path,
            env=os.environ | {"KEY": shown[1], "URL": shown[2], "no_proxy": "127.0.0.1"},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert result.returncode == 0, result.stdout + result.stderr + server.log
    assert '"verdict": "reduced"' in result.stdout
    assert '"ratings": 100,' in result.stdout
    assert server.log.count(shown[1]) == 1
    assert stat.S_IMODE((tmp_path / "equirec.db").stat().st_mode) == 0o600


def test_a_database_that_cannot_be_used_gets_a_short_message(tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)
    for url, words in (
        ("equirec.db", "sqlite:///FILE"),
        ("mysql://me:hunter2@localhost/db", "postgresql://"),
        (f"sqlite:///{tmp_path}/missing/equirec.db", "No such file"),
        (f"sqlite:///{tmp_path}/notes.txt", "not a database"),
        (f"postgresql://me:hunter2@/db?host={tmp_path}", "Cannot open"),
    ):
        result = CliRunner().invoke(main, ["serve", "--port", "0", "--database", url])
        assert result.exit_code == 2, result.exception
        assert words in result.stderr
        assert "hunter2" not in result.output
