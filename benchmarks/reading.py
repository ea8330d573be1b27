"""`equirec.load` against `polars.read_csv` alone: python -m benchmarks.reading [ROWS]"""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

import equirec
from benchmarks.support import duration, print_table, timed
from equirec.data.sample import synthetic

_REPEATS = 5


def forms(rows: int) -> Iterator[tuple[str, pl.DataFrame]]:
    ratings = synthetic(rows, rows // 140, 10_000)["ratings"]
    yield "numeric ids, by user", ratings
    shuffled = ratings.sample(fraction=1, shuffle=True, seed=0)
    yield "numeric ids, shuffled", shuffled
    yield "no timestamps, shuffled", shuffled.drop("timestamp")
    long_ids = pl.format("{}-7c9e-4b1a-9f3d-5e8a", pl.col("user", "item").hash())
    yield "40-character ids, shuffled", shuffled.with_columns(long_ids)
    yield "ISO timestamps, shuffled", shuffled.with_columns(pl.from_epoch("timestamp"))
    # One row in ten repeats a user and item, at another time.
    again = pl.col("user", "item").gather(pl.int_range(pl.len()) % (rows * 9 // 10))
    clicks = shuffled.select(again, "timestamp").sample(fraction=1, shuffle=True, seed=1)
    yield "clicks, shuffled", clicks
    yield "clicks, no timestamps, shuffled", clicks.drop("timestamp")
    yield "1,000 rows", ratings.head(1_000)


def main(rows: int = 10_000_000) -> None:
    table = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, frame in forms(rows):
            frame.write_csv(path)
            parsing, _ = timed(partial(pl.read_csv, path), _REPEATS)
            loading, _ = timed(partial(equirec.load, path), _REPEATS)
            table.append([name, duration(parsing), duration(loading), f"{loading / parsing:.1f}×"])
    print(f"{rows:,} rows")
    print_table(["File", "polars.read_csv", "equirec.load", "Ratio"], table)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
