"""An SRH run that stores 100,000 recommendations, beside the database's own load of those rows.

Run `python -m benchmarks.srh`. EQUIREC_TEST_POSTGRES adds PostgreSQL. The data is synthetic.
"""

import os
import sqlite3
import statistics
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import psycopg

from benchmarks.support import duration, print_table, timed
from tests.service.support import new_database, serving
from tests.srh.support import ENVIRONMENT, V1, Srh, person, project

MEMBERS, ITEMS, RATED = 500, 250, 50
ROWS = MEMBERS * (ITEMS - RATED)
REPEATS = 7


def fill(srh: Srh) -> None:
    random = np.random.default_rng(0)
    srh.post("/users/admins", person("ada"))
    srh.post("/projects", project())
    items = [{"item": n, "tags": [f"tag {n % 7}", f"kind {n % 11}"]} for n in range(ITEMS)]
    ratings = [
        {"user": user, "item": int(item), "rating": int(random.integers(1, 6))}
        for user in range(MEMBERS)
        for item in random.choice(ITEMS, RATED, replace=False)
    ]
    srh.v1("POST", f"{V1}/items", items)
    srh.v1("POST", f"{V1}/ratings", ratings)


def bulk_load(url: str) -> Callable[[], None]:
    """The first run's rows under new ids, ready for `executemany` or `COPY` into the same table."""
    is_sqlite = url.startswith("sqlite")

    def connect() -> sqlite3.Connection | psycopg.Connection:
        return (
            sqlite3.connect(url.removeprefix("sqlite:///")) if is_sqlite else psycopg.connect(url)
        )

    with closing(connect()) as connection:
        # Later runs must take their ids above these.
        counter = f"UPDATE srh_counters SET last_id = last_id + {ROWS} WHERE name LIKE '%dations'"
        (shift,) = connection.execute(f"{counter} RETURNING last_id - {ROWS}").fetchone()
        query = f"SELECT * FROM srh_recommendations WHERE id <= {ROWS} ORDER BY id"
        rows = [(row[0] + shift, 0, *row[2:]) for row in connection.execute(query)]
        connection.commit()
    assert len(rows) == ROWS
    text = pl.DataFrame(rows, orient="row").write_csv(include_header=False)
    connection = connect()

    def load() -> None:
        with connection:
            if isinstance(connection, sqlite3.Connection):
                marks = ", ".join("?" * len(rows[0]))
                connection.executemany(f"INSERT INTO srh_recommendations VALUES ({marks})", rows)
                return
            with connection.cursor().copy(
                "COPY srh_recommendations FROM STDIN (FORMAT csv)"
            ) as copy:
                copy.write(text)

    return load


def measure(name: str, server_url: str | None, folder: Path) -> list[list[str]]:
    with (
        new_database(server_url, folder) as url,
        serving(url, folder, "--srh", "--no-worker", env=ENVIRONMENT) as server,
    ):
        fill(srh := Srh(server.client))
        lines = []
        for algorithm, size in ((1, 5), (2, 5), (5, 5), (1, 2000)):
            body = {"algorithmId": algorithm, "projectId": 1, "passingScore": 0}

            def run(body: dict[str, int] = body, size: int = size) -> None:
                srh.send("POST", f"/recommendations?size={size}", body).raise_for_status()

            run()
            # In turns, so that both meet a table of the same size.
            pairs = [
                [timed(work, 1, warm=False)[0] for work in (run, bulk_load(url))]
                for _ in range(REPEATS)
            ]
            ours, theirs = map(statistics.median, zip(*pairs, strict=True))
            shown = f"{min(size, MEMBERS) * (ITEMS - RATED):,}"
            times = duration(ours), duration(theirs), f"{ours / theirs:.1f}×"
            lines.append([name, str(algorithm), shown, *times])
        return lines


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        lines = measure("SQLite", None, Path(folder))
        if postgres := os.environ.get("EQUIREC_TEST_POSTGRES"):
            lines += measure("PostgreSQL", postgres, Path(folder))
    print_table(["Database", "Algorithm", "Rows in the reply", "Run", "Bulk load", "Ratio"], lines)


if __name__ == "__main__":
    main()
