"""Public data sets as interactions, each split into a past and what came later."""

from collections.abc import Callable

import numpy as np
import polars as pl

from benchmarks.support import data_folder

Halves = tuple[pl.DataFrame, pl.DataFrame]

_FIRST_TEST_WEEK = 46


def movielens(seed: int) -> Halves:
    table = pl.read_csv(data_folder("ml-1m") / "ratings.dat", separator=":", has_header=False)
    return at_random(table.select(user=pl.nth(0), item=pl.nth(2)), seed)


def movielens_small(seed: int = 0) -> Halves:
    """Each user's latest fifth comes later."""
    file = data_folder("ml-latest-small") / "ratings.csv"
    table = pl.read_csv(file).select("timestamp", user="userId", item="movieId")
    table = table.sample(fraction=1, shuffle=True, seed=seed)
    is_past = pl.col("timestamp").rank("ordinal").over("user") <= 0.8 * pl.len().over("user")
    return table.filter(is_past), table.filter(~is_past)


def lastfm(seed: int) -> Halves:
    file = data_folder("lastfm") / "user_artists.dat"
    return at_random(pl.read_csv(file, separator="\t", new_columns=["user", "item", "count"]), seed)


def gowalla(seed: int = 0) -> Halves:
    """The split of He et al. (2020)."""
    folder = data_folder("gowalla")
    return pl.read_parquet(folder / "train.parquet"), pl.read_parquet(folder / "test.parquet")


def complete_journey(seed: int = 0) -> Halves:
    table = pl.read_parquet(data_folder("complete-journey") / "transactions.parquet")
    names = {"household_id": "user", "product_id": "item", "transaction_timestamp": "timestamp"}
    table = table.rename(names).filter(pl.col("quantity") > 0)
    is_past = pl.col("week") < _FIRST_TEST_WEEK
    return table.filter(is_past).drop("week"), table.filter(~is_past).drop("week")


def quality(lists: pl.DataFrame, later: pl.DataFrame, n: int) -> dict[str, float]:
    """Mean NDCG and recall over everyone in `later`. A user without a list scores 0."""
    later, discounts = later.select("user", "item").unique(), 1 / np.log2(np.arange(2, n + 2))
    found = later.join(lists.filter(pl.col("rank") <= n), ["user", "item"], "left")
    gain = (1 / (pl.col("rank") + 1).log(2)).sum()
    users = found.group_by("user").agg(size=pl.len(), hits=pl.col("rank").count(), gain=gain)
    sizes, hits, gains = (users[name].to_numpy() for name in ("size", "hits", "gain"))
    ideal = discounts.cumsum()[np.minimum(sizes, n) - 1]
    return {"NDCG": float(np.mean(gains / ideal)), "Recall": float(np.mean(hits / sizes))}


def at_random(table: pl.DataFrame, seed: int) -> Halves:
    is_later = np.random.default_rng(seed).permutation(len(table)) < len(table) // 5
    return table.filter(~is_later), table.filter(is_later)


Reader = Callable[[int], Halves]
