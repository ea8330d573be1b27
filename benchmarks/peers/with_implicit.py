"""implicit. It predicts no ratings, and takes positions, so it is spared the mapping of ids."""

from collections.abc import Callable
from typing import Any

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import CosineRecommender
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.peers.split import Split, Step

# Its documentation asks for this: BLAS's threads would fight its own.
threadpool_limits(1, "blas")

# With the settings in `_fit`, the quickest way found to the NDCG of equirec's ranker.
_FACTORS = 96


def _who_rated_what(split: Split) -> csr_matrix:
    return csr_matrix((np.ones(len(split.train), np.float32), tuple(split.train.T[:2])))


def _fit(matrix: csr_matrix, factors: int = _FACTORS) -> AlternatingLeastSquares:
    model = AlternatingLeastSquares(
        factors=factors, regularization=40, alpha=2, iterations=10, random_state=0
    )
    model.fit(matrix, show_progress=False)
    return model


def fit_ranker(split: Split) -> Step:
    matrix, users = _who_rated_what(split), split.users
    return Step(
        lambda: _fit(matrix), lambda model: split.ndcg(model.recommend(users, matrix[users], 10)[0])
    )


def top_ten(split: Split, factors: int = _FACTORS) -> Step:
    matrix, users = _who_rated_what(split), split.users
    model, rated = _fit(matrix, factors), matrix[users]
    return Step(lambda: model.recommend(users, rated, 10)[0], split.ndcg)


def top_ten_as_small(split: Split) -> Step:
    """With vectors as long as those of equirec's `als`: 30 factors and two biases."""
    return top_ten(split, 32)


def _whole(split: Split, create: Callable[[], Any], dtype: type) -> Step:
    matrix, users = _who_rated_what(split).astype(dtype), split.users

    def work() -> np.ndarray:
        model = create()
        model.fit(matrix, show_progress=False)
        return model.recommend(users, matrix[users], 20)[0]

    return Step(work, split.recall)


def whole_als(split: Split) -> Step:
    return _whole(split, lambda: AlternatingLeastSquares(random_state=0), np.float32)


def whole_knn(split: Split) -> Step:
    return _whole(split, lambda: CosineRecommender(K=200), np.float64)
