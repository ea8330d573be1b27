import json
import os
import re
import subprocess
from pathlib import Path

from tests.service.support import ADMIN_KEY, new_database, serving
from tests.srh.support import ENVIRONMENT

PAGE = Path(__file__).parents[2] / "docs" / "guides" / "srh.md"


def test_the_pages_commands_work_against_a_real_server(tmp_path):
    script = "\n".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL))
    with (
        new_database(None, tmp_path) as url,
        serving(url, tmp_path, "--srh", "--no-worker", env=ENVIRONMENT) as server,
    ):
        given = {"URL": server.url, "EQUIREC_ADMIN_KEY": ADMIN_KEY, "no_proxy": "*"}
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=tmp_path,
            env=os.environ | ENVIRONMENT | given,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert "Songs" in server.client.get("/v1/projects").text
    *_, r_grp, matrix = map(json.loads, done.stdout.splitlines()[-2:])
    assert r_grp > 0
    assert (matrix[0][:2], matrix[2]) == ([5, 2], [0, 0, 0])
