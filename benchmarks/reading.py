"""`equirec.load` against `polars.read_csv` alone: python -m benchmarks.reading [RATINGS]"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl

import equirec
from benchmarks.support import duration, print_table, timed
from equirec.data.sample import synthetic


def main(n_ratings: int = 10_000_000) -> None:
    ratings = synthetic(n_ratings, n_ratings // 140, 10_000)["ratings"]
    shuffled = ratings.sample(fraction=1, shuffle=True, seed=0)
    long_ids = pl.format("{}-7c9e-4b1a-9f3d-5e8a", pl.col("user", "item").hash())
    forms = {
        "numeric ids, by user": ratings,
        "numeric ids, shuffled": shuffled,
        "no timestamps, shuffled": shuffled.drop("timestamp"),
        "40-character ids, shuffled": shuffled.with_columns(long_ids),
        "ISO timestamps, shuffled": shuffled.with_columns(pl.from_epoch("timestamp")),
        "1,000 rows": ratings.head(1_000),
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ratings.csv")
        for name, frame in forms.items():
            frame.write_csv(path)
            parsing, _ = timed(partial(pl.read_csv, path))
            loading, _ = timed(partial(equirec.load, path))
            rows.append([name, duration(parsing), duration(loading), f"{loading / parsing:.1f}×"])
    print(f"{n_ratings:,} ratings")
    print_table(["File", "polars.read_csv", "equirec.load", "Ratio"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
