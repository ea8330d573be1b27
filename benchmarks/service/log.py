"""The log's size, and the times of live fairness and of an erasure, as it grows.

Synthetic lists of 10 among 10,000 items go to 20,000 users over 30 days. 50,000 have a click.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.service.upload import database_servers, seconds
from benchmarks.support import duration, print_table
from equirec.service.core import Service
from equirec.service.data.uploads import upload
from equirec.service.store import impressions, projects
from tests.service.support import MUSIC, new_database, ok, open_service, serving

USERS, ITEMS, DAYS, CLICKS, BATCH = 20_000, 10_000, 30, 50_000, 50_000
_SIZE = {
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    "postgresql": "SELECT pg_database_size(current_database())",
}


def size_of(service: Service) -> int:
    with service.database.autocommit() as connection:
        return connection.exec_driver_sql(_SIZE[connection.dialect.name]).scalar_one()


def fill(service: Service, count: int) -> float:
    """Returns the bytes that an impression takes."""
    random, clicks = np.random.default_rng(0), []
    with service.database.write() as connection:
        projects.create_project(connection, "music", kind="interactions")
    ids = pl.Series([f"item-{n:06}" for n in range(ITEMS)])
    users = pl.Series([f"user-{n:06}" for n in range(USERS)])
    upload(service, "music", "items", ids.to_frame("item"))
    before, moments = size_of(service), np.linspace(time.time() - DAYS * 86_400, time.time(), count)
    for at in np.array_split(moments, count // BATCH):
        owners, items = (
            random.integers(USERS, size=len(at)),
            random.integers(ITEMS, size=(len(at), 10)),
        )
        frame = pl.DataFrame(
            {
                "list": (at * 1e3).astype(np.int64) << impressions.SERIAL_BITS,
                "user": users[owners],
                "items": ids[items.ravel()].reshape((-1, 10)).arr.to_list(),
                "groups": np.array(['{"gender":"F"}', '{"gender":"M"}'])[owners % 2],
            }
        ).with_columns(
            after=pl.lit(None, pl.Int64),
            **{
                name: pl.lit(each, pl.String)
                for name, each in impressions.Source("home")._asdict().items()
            },
        )
        with service.database.write() as connection:
            impressions.put_impressions(
                connection, projects.lock_project(connection, "music"), frame
            )
        clicked = frame.select("user", item=pl.col("items").list.first(), timestamp=at + 5)
        clicks.append(clicked.sample(CLICKS * len(at) // count, seed=0))
    each = (size_of(service) - before) / count
    upload(service, "music", "events", pl.concat(clicks))
    return each


def measure(server_url: str | None, count: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder, new_database(server_url, Path(folder)) as url:
        with open_service(url) as service:
            service.migrate()
            each = fill(service, count)
        with serving(url, Path(folder), "--no-worker") as server:
            client = server.client
            fairness = [
                seconds(lambda: ok(client.get(f"{MUSIC}/fairness?group=gender"))) for _ in range(4)
            ]
            erasures = [
                seconds(lambda n=n: ok(client.delete(f"{MUSIC}/users/user-{n:06}"), 204))
                for n in range(7)
            ]
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            memory = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    times = (duration(statistics.median(each[1:])) for each in (fairness, erasures))
    return [f"{count:,}", f"{each:.0f}", *times, f"{memory / 1e6:.0f} MB"]


def main() -> None:
    servers, parser = database_servers(), argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=list(servers), default="SQLite")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 10_000_000])
    asked = parser.parse_args()
    header = ["Impressions", "Bytes each", "Live fairness", "An erasure", "Peak memory"]
    print_table(header, [measure(servers[asked.database], size) for size in asked.sizes])


if __name__ == "__main__":
    main()
