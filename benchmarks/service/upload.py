"""Uploading MovieLens 1M, against each database's own bulk load into the same table.

Needs the `sqlite3` and `psql` commands; set EQUIREC_TEST_POSTGRES to include PostgreSQL.
"""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import sqlalchemy as sa

from benchmarks.support import data_folder, duration, print_table
from equirec.reading.columns.kinds import RATINGS
from equirec.reading.single import read_table
from tests.service.support import MUSIC, new_database, ok, serving

ROUNDS = 3


def database_servers() -> dict[str, str | None]:
    postgres = os.environ.get("EQUIREC_TEST_POSTGRES")
    return {"SQLite": None} | ({"PostgreSQL": postgres} if postgres else {})


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def bulk_load(url: str, file: Path) -> None:
    if url.startswith("sqlite"):
        command = ["sqlite3", sa.make_url(url).database, f".import --csv {file} ratings"]
    else:
        command = ["psql", "-q", url, "-c", f"\\copy ratings from {file} csv"]
    subprocess.run(command, check=True)


def one_round(server_url: str | None, folder: Path) -> dict[str, float]:
    """The bulk load and the first upload of each form start from an empty table."""
    file, rows = (folder / "ratings.csv").read_bytes(), (folder / "ratings.json").read_bytes()
    more = (folder / "more.csv").read_bytes()
    with new_database(server_url, folder) as url, serving(url, folder, "--no-worker") as server:
        ok(server.client.post("/v1/projects", json={"id": "music", "scale": [1, 5]}), 201)

        def send(content: bytes, media_type: str) -> float:
            options = {"content": content, "headers": {"Content-Type": media_type}}
            return seconds(lambda: ok(server.client.post(f"{MUSIC}/ratings", **options)))

        def empty() -> None:
            engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
            with engine.begin() as connection:
                for table in ("ratings", "users", "items"):
                    clear = "TRUNCATE {} CASCADE" if server_url else "DELETE FROM {}"
                    connection.exec_driver_sql(clear.format(table))
            engine.dispose()

        figures = {"own bulk load": seconds(lambda: bulk_load(url, folder / "table.csv"))}
        empty()
        figures["CSV upload"] = send(file, "text/csv")
        figures["the same again"] = send(file, "text/csv")
        figures["a million more, mostly new pairs"] = send(more, "text/csv")
        figures["CSV export of both"] = seconds(
            lambda: server.client.get(f"{MUSIC}/ratings?format=csv")
        )
        empty()
        figures["JSON upload"] = send(rows, "application/json")
    return figures


def main() -> None:
    ratings = read_table(RATINGS, data_folder("ml-1m"))
    lines = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ratings.write_csv(folder / "ratings.csv")
        ratings.with_columns(item=ratings["item"].shuffle(0)).write_csv(folder / "more.csv")
        ratings.write_json(folder / "ratings.json")
        stored = ratings.with_columns(project=1, version=1)
        stored = stored.select("project", *ratings.columns, "version")
        stored.write_csv(folder / "table.csv", include_header=False)
        for database, server_url in database_servers().items():
            rounds = [one_round(server_url, folder) for _ in range(ROUNDS)]
            medians = {step: statistics.median(each[step] for each in rounds) for step in rounds[0]}
            lines += [
                (database, step, duration(taken), f"{taken / medians['own bulk load']:.1f}×")
                for step, taken in medians.items()
            ]
    print_table(("Database", f"{len(ratings):,} ratings", "Time", "Of the bulk load"), lines)


if __name__ == "__main__":
    main()
