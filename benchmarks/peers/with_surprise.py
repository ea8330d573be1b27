"""Surprise. It runs on one thread, and `test` is its call for many pairs."""

import pandas as pd
from surprise import SVD, Dataset, Reader, Trainset

from benchmarks.peers.split import Split, Step


def _trainset(split: Split) -> Trainset:
    data = Dataset.load_from_df(pd.DataFrame(split.train), Reader(rating_scale=(1, 5)))
    return data.build_full_trainset()


def _factor_model() -> SVD:
    """Cornac's quick setting: the algorithm is the same."""
    return SVD(n_factors=10, n_epochs=10, lr_all=0.02, init_std_dev=0.01, random_state=0)


def _rmse(split: Split, predictions: list) -> str:
    return split.rmse([prediction.est for prediction in predictions])


def fit_factors(split: Split) -> Step:
    data = _trainset(split)
    return Step(
        lambda: _factor_model().fit(data),
        lambda model: _rmse(split, model.test(split.test.tolist())),
    )


def predict(split: Split) -> Step:
    model, pairs = _factor_model().fit(_trainset(split)), split.test.tolist()
    return Step(lambda: model.test(pairs), lambda predictions: _rmse(split, predictions))
