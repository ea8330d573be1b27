"""Cornac. It has no call for many pairs or many users, but scores a user's whole row in one."""

from typing import Any

import numpy as np
from cornac.data import Dataset
from cornac.models import MF, UserKNN

from benchmarks.peers.split import Split, Step


def _dataset(split: Split) -> Dataset:
    return Dataset.from_uir(split.train.tolist())


def _factor_model() -> MF:
    """The quickest setting found that reaches RMSE 0.863. A seed would cost it its threads."""
    return MF(k=10, max_iter=10, learning_rate=0.02, lambda_reg=0.02)


def _rate_by_pair(model: Any, split: Split) -> list[float]:
    return [
        model.rate(model.uid_map[user], model.iid_map.get(item, -1))
        for user, item in split.test[:, :2].tolist()
    ]


def _score_by_user(model: Any, split: Split) -> np.ndarray:
    users, starts = np.unique(split.test[:, 0], return_index=True)
    items = np.array([model.iid_map.get(item, -1) for item in split.test[:, 1].tolist()])
    scores = [
        model.score(model.uid_map[user])[own]
        for user, own in zip(users.tolist(), np.split(items, starts[1:]), strict=True)
    ]
    return np.where(items < 0, model.global_mean, np.concatenate(scores))


def fit_factors(split: Split) -> Step:
    data = _dataset(split)
    return Step(
        lambda: _factor_model().fit(data), lambda model: split.rmse(_score_by_user(model, split))
    )


def neighbours(split: Split) -> Step:
    data = _dataset(split)

    def work() -> list[float]:
        # Here a whole row costs more than the few pairs that are asked of it.
        return _rate_by_pair(UserKNN(k=40, similarity="pearson", verbose=False).fit(data), split)

    return Step(work, split.rmse)


def predict_by_pair(split: Split) -> Step:
    model = _factor_model().fit(_dataset(split))
    return Step(lambda: _rate_by_pair(model, split), split.rmse)


def predict_by_user(split: Split) -> Step:
    model = _factor_model().fit(_dataset(split))
    return Step(lambda: _score_by_user(model, split), split.rmse)


def top_ten(split: Split) -> Step:
    data = _dataset(split)
    model, rated, item_ids = _factor_model().fit(data), data.csr_matrix, np.array(data.item_ids)

    def best(user: int) -> np.ndarray:
        # `recommend` would sort every item; `rank` sorts only the best k.
        unrated = np.ones(data.num_items, bool)
        unrated[rated.indices[rated.indptr[user] : rated.indptr[user + 1]]] = False
        return item_ids[model.rank(user, np.flatnonzero(unrated), k=10)[0][:10]]

    return Step(lambda: [best(data.uid_map[user]) for user in split.users.tolist()], split.ndcg)
