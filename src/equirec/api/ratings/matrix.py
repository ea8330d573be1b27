"""The whole users × items matrix, as the book uses it: known ratings, and predictions elsewhere."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from equirec.arrays import Floats
from equirec.data.ratings import Ratings
from equirec.errors import TooLargeError
from equirec.measures.unfairness import r_pol
from equirec.models.ratings.predictor import every_pair
from equirec.pipeline.ratings.scorer import Scorer
from equirec.pipeline.ratings.trained import Trained

MAX_MATRIX_CELLS = 50_000_000
MAX_REPORTED_CELLS = 2_000_000
"""Up to this size, a run's report gives R_pol."""
_CELLS_AT_ONCE = 500_000


def adjusted_matrix(trained: Trained) -> pl.DataFrame:
    catalogue = trained.catalogue
    users, items = len(catalogue.user_ids), len(catalogue.item_ids)
    if users * items > MAX_MATRIX_CELLS:
        raise TooLargeError(
            f"{users:,} users × {items:,} items is past the {MAX_MATRIX_CELLS:,} cells that a "
            "whole matrix may have. Use predict for the pairs that you need."
        )
    cells = np.vstack(list(_blocks(trained.scorer(), trained.catalogue.ratings)))
    # An item may itself be called `user`.
    header = "user"
    while header in catalogue.item_positions:
        header += "_"
    matrix = pl.DataFrame(cells, catalogue.item_ids.to_list(), orient="row")
    return matrix.insert_column(0, catalogue.as_given("user", catalogue.user_ids).alias(header))


def polarisation(trained: Trained) -> dict[str, float]:
    """R_pol before and after the adjustment."""
    return {
        "base": r_pol(_blocks(trained.scorer(fair=False), trained.catalogue.ratings)),
        "fair": r_pol(_blocks(trained.scorer(), trained.catalogue.ratings)),
    }


def _blocks(scorer: Scorer, known: Ratings) -> Iterator[Floats]:
    starts, step = known.by_user.starts, max(1, _CELLS_AT_ONCE // known.n_items)
    for first in range(0, known.n_users, step):
        users = np.arange(first, min(first + step, known.n_users), dtype=np.int32)
        block = scorer.predict(*every_pair(users, known.n_items))[1].reshape(len(users), -1)
        own = slice(starts[first], starts[first + len(users)])
        block[known.users[own] - first, known.items[own]] = known.values[own]
        yield block
