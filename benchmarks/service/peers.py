"""Cornac's server, to compare with."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import polars as pl

from benchmarks.peers.environment import peers_python
from tests.service.support import wait_for

CORNAC_LISTS = "/recommend?uid=%d&k=10&remove_seen=true"

_TRAIN = """
import sys, cornac
ratings = cornac.data.Reader().read(sys.argv[1] + "/ratings.csv", fmt="UIR", sep=",")
model = cornac.models.MF(k=30, seed=0).fit(cornac.data.Dataset.from_uir(ratings))
model.save(sys.argv[1], save_trainset=True)
"""


@contextmanager
def _server(command: str, python: str, path: str, **env: str) -> Iterator[str]:
    """Its URL, once it answers at `path`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    arguments = [python, "-m", *command.format(port=port).split(), "--log-level", "error"]
    process = subprocess.Popen(arguments, env=os.environ | env, stdout=subprocess.DEVNULL)

    def answers() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(url + path.replace("%d", "1"), trust_env=False, timeout=60).is_success
        return False

    try:
        wait_for(answers)
        yield url
    finally:
        process.terminate()
        process.wait()


def cornac_servers(ratings: pl.DataFrame) -> Iterator[tuple[str, str]]:
    """The name and URL of Cornac's server with one process, and then with one for each core."""
    python = str(peers_python())
    with tempfile.TemporaryDirectory() as folder:
        ratings["user", "item", "rating"].write_csv(
            Path(folder, "ratings.csv"), include_header=False
        )
        subprocess.run([python, "-c", _TRAIN, folder], check=True, capture_output=True)
        model = {"MODEL_PATH": f"{folder}/MF", "MODEL_CLASS": "cornac.models.MF"}
        # Threads within a request would only compete with the other requests.
        threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        for workers in sorted({1, os.cpu_count() or 1}):
            command = (
                f"gunicorn cornac.serving.app:app --preload -w {workers} -b 127.0.0.1:{{port}}"
            )
            with _server(command, python, CORNAC_LISTS, **model, **threads) as url:
                yield f"Cornac, {workers} process(es)", url
