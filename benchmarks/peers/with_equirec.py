"""equirec, through its public calls."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

import equirec
from benchmarks.peers.split import Split, Step
from equirec.data.dataset import Dataset


def _frame(rows: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(rows, ["user", "item", "rating"], orient="row")


def _dataset(split: Split) -> Dataset:
    return equirec.load(_frame(split.train))


def _fresh(data: Dataset) -> Dataset:
    """The same data, without the indexes that an earlier fit has left on it."""
    return replace(data, ratings=replace(data.ratings))


def _rmse(split: Split, predictions: pl.DataFrame) -> str:
    return split.rmse(predictions["prediction"])


def _fitting(split: Split, recommender: Callable[[], Any]) -> Step:
    data = _dataset(split)
    return Step(
        lambda: recommender().fit(_fresh(data)),
        lambda model: _rmse(split, model.predict(_frame(split.test))),
    )


def fit_quick_als(split: Split) -> Step:
    return _fitting(split, lambda: equirec.ALS(factors=7, sweeps=4, ridge=5, ridge_per_rating=0.02))


def fit_als(split: Split) -> Step:
    return _fitting(split, equirec.ALS)


def fit_quick_bayes(split: Split) -> Step:
    return _fitting(split, lambda: equirec.Bayes(factors=30, sweeps=12, burn_in=4))


def fit_bayes(split: Split) -> Step:
    return _fitting(split, equirec.Bayes)


def neighbours(split: Split) -> Step:
    data, pairs = _dataset(split), _frame(split.test)
    return Step(
        lambda: equirec.Collaborative().fit(_fresh(data)).predict(pairs),
        lambda predictions: _rmse(split, predictions),
    )


def predict(split: Split) -> Step:
    model, pairs = equirec.ALS().fit(_dataset(split)), _frame(split.test)
    return Step(lambda: model.predict(pairs), lambda predictions: _rmse(split, predictions))


def top_ten(split: Split, rank_by: str = "relevance") -> Step:
    model = equirec.ALS().fit(_dataset(split))
    return Step(
        lambda: model.recommend(n=10, rank_by=rank_by),
        lambda lists: split.ndcg(lists.sort(pl.col("user").cast(int), "rank")["item"].cast(int)),
    )


def top_ten_by_rating(split: Split) -> Step:
    return top_ten(split, "rating")


def _clicks(split: Split) -> Callable[[], Dataset]:
    """Gives the training pairs as interactions, each time without the indexes of an earlier fit."""
    data = equirec.load(pl.DataFrame(split.train[:, :2], ["user", "item"], orient="row"))
    return lambda: replace(_fresh(data), history=replace(data.history))


def fit_ranker(split: Split) -> Step:
    fresh = _clicks(split)
    return Step(
        lambda: equirec.ImplicitALS().fit(fresh()),
        lambda model: split.ndcg(model.recommend(split.users)["item"]),
    )


def _whole(split: Split, create: Callable[[], Any]) -> Step:
    fresh, users = _clicks(split), split.users
    return Step(lambda: create().fit(fresh()).recommend(users, 20)["item"], split.recall)


def whole_blend(split: Split) -> Step:
    return _whole(split, equirec.Blend)


def whole_als(split: Split) -> Step:
    return _whole(split, equirec.ImplicitALS)


def whole_knn(split: Split) -> Step:
    return _whole(split, equirec.ItemKNN)
