"""Schemathesis: no request gets a 5xx, and no reply breaks the OpenAPI document."""

import os
import re
import subprocess
import sys

from tests.service.support import ADMIN_KEY, MUSIC, PATIENCE, ok, serving

# For a deeper search, set it to something like "--max-examples 50", which runs every phase.
DEPTH = os.environ.get("EQUIREC_TEST_SCHEMATHESIS", "--phases examples,fuzzing --max-examples 4")
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)


def test_generated_requests(trained_url, tmp_path):
    with serving(trained_url, tmp_path, "--no-worker") as server:
        client = server.client
        ok(client.post(f"{MUSIC}/feedback", json=[{"user": "u2", "item": "s2", "rating": 3}]))
        # Real names, so that requests get past the first lookup.
        run = ok(client.get(MUSIC))["live_run"]
        config = (
            f'[parameters]\n"path.project" = "music"\n"path.run" = "{run}"\n"path.user" = "u2"\n'
        )
        (tmp_path / "schemathesis.toml").write_text(config)
        options = f"--checks {CHECKS} {DEPTH} --seed 0 --request-timeout {PATIENCE}"
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        command += [*options.split(), "-H", f"Authorization: Bearer {ADMIN_KEY}"]
        command += ["--exclude-operation-id", "delete_project", "--suppress-health-check", "all"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        assert re.search(r"Tested: [4-9]\d", result.stdout)
        ok(client.delete(MUSIC), 204)
        assert "https://" not in client.get("/docs").text
