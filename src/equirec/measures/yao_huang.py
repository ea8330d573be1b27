"""The five measures of Yao & Huang (2017), "Beyond Parity", between two groups of users."""

import math
from collections.abc import Callable

import numpy as np

from equirec.arrays import Floats, Ints

ITEM_MEASURES: dict[str, Callable[[Floats], Floats]] = {
    "value": lambda error: error,
    "absolute": np.abs,
    "under": lambda error: np.maximum(-error, 0),
    "over": lambda error: np.maximum(error, 0),
}
"""Each measure is the mean over items of `|f(e_a) − f(e_b)|`, for its own f."""


def yao_huang(
    items: Ints, ratings: Floats, predictions: Floats, sides: Ints, n_items: int
) -> dict[str, float]:
    """Compare the rows whose side is 0 with those whose side is 1; side 2 is left out.

    e is a group's mean prediction less its mean rating on an item that both groups rated.
    Without such an item, only `non_parity`, the gap in mean prediction, is defined.
    """
    cells = sides.astype(np.intp) * n_items + items
    counts, predicted, rated = (
        np.bincount(cells, values, 3 * n_items).reshape(3, n_items)[:2]
        for values in (None, predictions, ratings)
    )
    shared = counts.all(axis=0)
    first, second = (predicted - rated)[:, shared] / counts[:, shared]
    measures = {
        name: float(np.abs(part(first) - part(second)).mean()) if len(first) else math.nan
        for name, part in ITEM_MEASURES.items()
    }
    sizes = counts.sum(axis=1)
    non_parity = float(np.ptp(predicted.sum(axis=1) / sizes)) if sizes.all() else math.nan
    return {**measures, "non_parity": non_parity, "shared_items": len(first)}
