"""A shop's pages: python -m benchmarks.pages [next|visitors|similar|new|latency|sasrec]..."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import equirec
from benchmarks import clicks
from benchmarks.peers.environment import ROOT, peers_python
from benchmarks.support import data_folder, duration, print_table
from equirec.data.sample import synthetic

SHOPS = "beauty", "toys"
BACK = pl.col("back")
EVENT = "user", "item", "timestamp"


def amazon(name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The reviews and the items. There are no dates, so each of a user's reviews gets a day."""
    folder = data_folder("amazon-2014")
    table = pl.read_parquet(folder / f"{name}.parquet").cast(pl.Int64)
    table = table.with_columns(timestamp=1_300_000_000 + 86_400 * pl.col("position"))
    return counted_back(table), pl.read_parquet(folder / f"{name}-items.parquet")


def movielens_100k() -> tuple[pl.DataFrame, None]:
    names = ["user", "item", "rating", "timestamp"]
    file = data_folder("ml-100k") / "u.data"
    return counted_back(
        pl.read_csv(file, separator="\t", has_header=False, new_columns=names)
    ), None


def complete_journey() -> tuple[pl.DataFrame, None]:
    """Each household's first purchase of each product."""
    table = pl.concat(clicks.complete_journey()).group_by("user", "item").agg(pl.min("timestamp"))
    table = table.with_columns(pl.col("timestamp").dt.epoch("s")).sort("user", "item")
    return counted_back(table.filter(pl.len().over("user") >= 5)), None


def counted_back(table: pl.DataFrame) -> pl.DataFrame:
    """`back` is 0 for each user's last item. Ties break at random."""
    shuffled = table.select(EVENT).sample(fraction=1, shuffle=True, seed=0)
    back = pl.col("timestamp").rank("ordinal", descending=True).over("user") - 1
    return shuffled.with_columns(back=back).sort("user", "back", descending=[False, True])


def events(table: pl.DataFrame, *conditions: pl.Expr) -> pl.DataFrame:
    return table.filter(*conditions).select(EVENT)


def next_lists(table: pl.DataFrame, items: pl.DataFrame | None) -> pl.DataFrame:
    """Trained on all but each user's last two items; the one before the last is then given."""
    model = equirec.Blend().fit(equirec.load(events(table, BACK >= 2), items=items))
    return model.with_interactions(events(table, BACK == 1)).recommend()


def figures(lists: pl.DataFrame, table: pl.DataFrame) -> list[str]:
    return [f"{value:.4f}" for value in clicks.quality(lists, table.filter(BACK == 0), 10).values()]


def next_item() -> None:
    rows = []
    for name in SHOPS:
        table, items = amazon(name)
        rows.append([name, "order and tags", *figures(next_lists(table, items), table)])
        rows.append([name, "order alone", *figures(next_lists(table, None), table)])
    print_table(["Data", "Signals", "NDCG@10", "Recall@10"], rows)


def _without_visitors(name: str) -> tuple[pl.DataFrame, pl.DataFrame, equirec.Blend]:
    """Every fifth user is a visitor, whom training never sees."""
    table, items = amazon(name)
    is_visitor = pl.col("user") % 5 == 0
    seen = events(table, ~is_visitor)
    return table.filter(is_visitor), seen, equirec.Blend().fit(equirec.load(seen, items=items))


def visitors() -> None:
    rows = []
    for name in SHOPS:
        table, _, model = _without_visitors(name)
        rows.append([name])
        for size in (1, 3):
            sessions = table.filter(BACK.is_between(1, size)).group_by("user").agg("item")
            listed = [
                (user, rank, row.item)
                for user, session in sessions.iter_rows()
                for rank, row in enumerate(
                    model.for_user(None, interactions=session).recommend(), 1
                )
            ]
            rows[-1].append(
                figures(pl.DataFrame(listed, ["user", "rank", "item"], orient="row"), table)[1]
            )
    print_table(["Recall@10", "From one item", "From three"], rows)


def similar() -> None:
    from implicit import als, bpr, nearest_neighbours
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    rows = []
    for name in SHOPS:
        table, seen, model = _without_visitors(name)
        pages = table.filter(BACK == 1).select("user", page="item")
        n_items = max(seen["item"].max(), table["item"].max()) + 1

        def recall(lists: pl.DataFrame, pages=pages, table=table) -> float:
            lists = pages.join(lists, left_on="page", right_on="item").rename({"similar": "item"})
            return float(figures(lists, table)[1])

        had = np.ones(len(seen), np.float32), (seen["user"].to_numpy(), seen["item"].to_numpy())
        matrix, peers = csr_matrix(had, shape=(seen["user"].max() + 1, n_items)), {}
        with threadpool_limits(1, "blas"):
            for title, peer in {
                "ALS": als.AlternatingLeastSquares(128, 10.0, alpha=20.0, random_state=0),
                "BPR": bpr.BayesianPersonalizedRanking(128, iterations=200, random_state=0),
                "BM25": nearest_neighbours.BM25Recommender(50),
                "cosine": nearest_neighbours.CosineRecommender(50),
            }.items():
                peer.fit(matrix, show_progress=False)
                found = pl.Series(peer.similar_items(np.arange(n_items), 11)[0].tolist())
                lists = pl.DataFrame({"item": np.arange(n_items), "similar": found}).explode(
                    "similar"
                )
                lists = lists.filter(pl.col("item") != pl.col("similar"))
                peers[title] = recall(
                    lists.with_columns(rank=pl.int_range(1, pl.len() + 1).over("item"))
                )
        ours, best = recall(model.similar()), max(peers, key=peers.get)
        rows.append(
            [name, f"{ours:.4f}", f"{peers[best]:.4f} ({best})", f"{ours / peers[best]:.2f}×"]
        )
    print_table(["Recall@10", "`similar`", "The best of `implicit`", "Ratio"], rows)


def new_items() -> None:
    """Every tenth item is kept from training and added afterwards, to be ranked among those."""
    rows, is_new = [], pl.col("item") % 10 == 0
    for name in SHOPS:
        table, items = amazon(name)
        data = equirec.load(events(table, BACK >= 2, ~is_new), items=items.filter(~is_new))
        model = equirec.Blend().fit(data).with_interactions(events(table, BACK == 1, ~is_new))
        model = model.with_items(items.filter(is_new).with_columns(arrived=pl.lit("today")))
        later = table.filter(BACK == 0, is_new)
        lists = model.recommend(later["user"], where={"arrived": "today"})
        rows.append([name, figures(lists, later)[1], f"{10 / len(items.filter(is_new)):.4f}"])
    print_table(["Recall@10", "`blend`", "By chance"], rows)


def latency() -> None:
    """On synthetic clicks. A version without rules can time the first row."""
    random, n_items = np.random.default_rng(0), 100_000
    table = synthetic(2_000_000, 50_000, n_items)["ratings"].select("user", "item")
    table = table.with_columns(timestamp=1_600_000_000 + random.integers(0, 10**7, len(table)))
    ids = table["item"].unique().sort()
    columns = {"tags": 500, "brand": 20, "seller": 2_000}
    drawn = {name: random.integers(0, size, len(ids)).astype(str) for name, size in columns.items()}
    items = pl.DataFrame({"item": ids, **drawn}).with_columns(tags="all|t" + pl.col("tags"))
    model = equirec.Blend().fit(equirec.load(table, items=items))
    sessions = table["item"].sample(5_000, seed=0).reshape((-1, 5)).to_list()
    requests = {
        "A session of five items": {},
        "With a filter and a cap": {"where": {"brand": ["1", "2"]}, "cap": {"seller": 2}},
        "With a boost and a pin": {
            "boost": [{"where": {"brand": "1"}, "by": 2}],
            "pin": {1: ids[0]},
        },
        "Beside a product": {"like": ids[1]},
        "With reasons": {"explain": True},
    }
    print(f"{len(ids):,} items")
    for title, options in requests.items():
        seconds = []
        for session in sessions:
            start = time.perf_counter()
            model.for_user("visitor", interactions=session).recommend(10, **options)
            seconds.append(time.perf_counter() - start)
        print(f"{title}: {duration(statistics.median(seconds))}", flush=True)


def sasrec(*names: str) -> None:
    """Fit and all lists, beside RecTools' SASRec. That takes two hours."""
    readers = {"ml-100k": movielens_100k, "complete-journey": complete_journey}
    python, rows = peers_python(ROOT / "benchmarks/peers/requirements-sasrec.txt"), []
    for name in names or ["beauty", *readers]:
        table, items = readers[name]() if name in readers else amazon(name)
        next_lists(table, items)  # loads the kernels
        start = time.process_time()
        lists, seconds = next_lists(table, items), time.process_time() - start
        rows.append([name, "equirec", *figures(lists, table), duration(seconds)])
        with tempfile.TemporaryDirectory() as folder:
            table.write_csv(Path(folder, "events.csv"))
            command = [python, "-m", "benchmarks.peers.with_sasrec", folder, name]
            printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=ROOT).stdout
            seconds, epochs = map(float, printed.split()[-2:])
            lists = pl.read_csv(Path(folder, "lists.csv"))
        rows.append(
            [name, f"SASRec, {epochs:.0f} epochs", *figures(lists, table), duration(seconds)]
        )
    print_table(["Data", "Model", "NDCG@10", "Recall@10", "Processor time"], rows)


if __name__ == "__main__":
    parts = {"next": next_item, "visitors": visitors, "similar": similar, "new": new_items}
    parts["latency"] = latency
    if sys.argv[1:2] == ["sasrec"]:
        sasrec(*sys.argv[2:])
    elif set(sys.argv[1:]) - parts.keys():
        sys.exit(__doc__)
    else:
        for name in sys.argv[1:] or parts:
            parts[name]()
