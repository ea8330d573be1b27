"""`equirec.load` against `polars.read_csv` alone: python -m benchmarks.reading [ROWS]

It also times a fresh process on those rows, and on five times as many.
"""

import subprocess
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
_FRESH = (
    "import sys, time; from benchmarks.support import peak_megabytes; "
    "from equirec.reading.loading import load; start = time.perf_counter(); load(sys.argv[1]); "
    "print(time.perf_counter() - start, peak_megabytes())"
)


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


def compare(rows: int, path: Path) -> None:
    table = []
    for name, frame in forms(rows):
        frame.write_csv(path)
        parsing, _ = timed(partial(pl.read_csv, path), _REPEATS)
        loading, _ = timed(partial(equirec.load, path), _REPEATS)
        table.append([name, duration(parsing), duration(loading), f"{loading / parsing:.1f}×"])
    print_table([f"{rows:,} rows", "polars.read_csv", "equirec.load", "Ratio"], table)


def grow(rows: int, path: Path) -> None:
    """The larger file has five copies of each user. It reports the best of three processes."""
    ratings, table = next(forms(rows))[1], []
    for copies in (1, 5):
        parts = (ratings.with_columns(pl.col("user") + n * (rows // 140)) for n in range(copies))
        pl.concat(parts).sample(fraction=1, shuffle=True, seed=0).write_csv(path)
        runs = (subprocess.check_output([sys.executable, "-c", _FRESH, path]) for _ in range(3))
        seconds, peak = min([*map(float, printed.split())] for printed in runs)
        table.append([f"{copies * rows:,}", duration(seconds), f"{peak:,.0f} MB"])
    print_table(["Rows, shuffled", "First equirec.load", "Peak memory"], table)


def main(rows: int = 10_000_000) -> None:
    with tempfile.TemporaryDirectory() as folder:
        compare(rows, Path(folder, "table.csv"))
        grow(rows, Path(folder, "table.csv"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
