"""The recommenders for interactions: python -m benchmarks.rankers [accuracy|scale|latency]..."""

import multiprocessing
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import polars as pl

import equirec
from benchmarks import clicks
from benchmarks.support import duration, peak_megabytes, print_table, timed
from equirec.data.sample import synthetic
from equirec.models.ranking.recommenders import RANKERS

NAMES = list(reversed(RANKERS))


class Case(NamedTuple):
    title: str
    read: clicks.Reader
    seeds: int
    measure: str = "NDCG"
    n: int = 10
    repeats: bool = False


CASES = [
    Case("MovieLens 1M as clicks", clicks.movielens, 3),
    Case("Last.fm", clicks.lastfm, 3),
    Case("Complete Journey, products new to the household", clicks.complete_journey, 1),
    Case("Complete Journey, with repeats", clicks.complete_journey, 1, repeats=True),
    Case("Gowalla", clicks.gowalla, 1, "Recall", 20),
    Case("MovieLens latest-small as clicks", clicks.movielens_small, 1),
]


def accuracy() -> None:
    rows = []
    for case in CASES:
        figures: dict[str, list[float]] = {name: [] for name in NAMES}
        # Seed 0 drew the splits on which the defaults were chosen.
        for seed in range(1, case.seeds + 1):
            past, later = case.read(seed)
            if not case.repeats:
                later = later.join(past, ["user", "item"], "anti")
            data, users = equirec.load(past), later["user"].unique()
            for name in NAMES:
                model = RANKERS[name](repeats=case.repeats).fit(data, seed=seed)
                lists = model.recommend(users, case.n).cast(
                    dict(later.select("user", "item").schema)
                )
                figures[name].append(clicks.quality(lists, later, case.n)[case.measure])
        means = (f"{statistics.mean(figures[name]):.4f}" for name in NAMES)
        rows.append([case.title, f"{case.measure}@{case.n}", *means])
    print_table(["Data", "Measure", *(f"`{name}`" for name in NAMES)], rows)


def _whole_job(file: Path) -> tuple[float, float]:
    """The seconds to read, train and list for everyone, and the process's peak megabytes."""
    equirec.Blend().fit(pl.read_parquet(file, n_rows=20_000)).recommend()  # loads the kernels
    seconds, _ = timed(lambda: equirec.Blend().fit(file).recommend(), repeats=1, warm=False)
    return seconds, peak_megabytes()


def scale() -> None:
    rows, first = [], None
    for millions in (1, 10):
        # Forty interactions a user, and a catalogue that grows with the root of the users.
        shape = millions * 10**6, millions * 25_000, int(20_000 * millions**0.5)
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "clicks.parquet")
            synthetic(*shape)["ratings"].drop("rating").write_parquet(file)
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                seconds, megabytes = fresh.apply(_whole_job, [file])
        first = first or seconds
        figures = duration(seconds), f"{seconds / first:.1f}×", f"{megabytes:,.0f} MB"
        rows.append([*(f"{count:,}" for count in shape), *figures])
    print_table(["Interactions", "Users", "Items", "Time", "÷ first", "Peak memory"], rows)


def latency() -> None:
    rows = []
    for title, read in (("MovieLens 1M", clicks.movielens), ("Gowalla", clicks.gowalla)):
        past = read(0)[0]
        data, users = equirec.load(past), past["user"].unique().sort().sample(1_000, seed=0)
        histories = past.filter(pl.col("user").is_in(users.to_list())).group_by("user").agg("item")
        requests = {
            "known": [(user, ()) for user in users],
            "new": [("new", items) for items in histories["item"].to_list()],
        }
        models = [RANKERS[name]().fit(data) for name in NAMES]
        for kind, asked in requests.items():
            rows.append([f"{title}, a {kind} user"])
            for model in models:
                seconds = []
                for user, items in asked:
                    start = time.perf_counter()
                    model.for_user(user, interactions=items).recommend(10)
                    seconds.append(time.perf_counter() - start)
                cuts = statistics.quantiles(seconds, n=20)
                rows[-1].append(f"{cuts[9] * 1000:.2f} ({cuts[18] * 1000:.2f})")
    print_table(["Milliseconds: median (95th percentile)", *(f"`{name}`" for name in NAMES)], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, scale, latency)}
    if set(sys.argv[1:]) - parts.keys():
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
