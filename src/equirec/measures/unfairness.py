"""Published measures of unfairness in predicted ratings, item by item.

R_pol (polarisation) is how far users' ratings of the same item lie apart. The five measures of
Yao & Huang (2017), "Beyond Parity", compare two groups of users.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.data.ratings import Ratings

ITEM_MEASURES: dict[str, Callable[[Floats], Floats]] = {
    "value": lambda error: error,
    "absolute": np.abs,
    "under": lambda error: np.maximum(-error, 0),
    "over": lambda error: np.maximum(error, 0),
}
"""Each measure is the mean over items of `|f(e_a) − f(e_b)|`, for its own f."""


def r_pol(blocks: Iterable[Floats]) -> float:
    """The variance of each item's column over all users, averaged over items.

    `blocks` are users × items arrays that together hold every user once, so the whole matrix
    never has to exist. They are merged by Chan's update, which does not lose precision.
    """
    users = 0
    means: Floats | float = 0.0
    squares: Floats | float = 0.0
    for block in blocks:
        if size := len(block):
            shift = block.mean(axis=0) - means
            squares = squares + size * block.var(axis=0) + shift**2 * users * size / (users + size)
            users += size
            means = means + shift * size / users
    return float(np.mean(squares) / users) if users else float("nan")


def r_pol_of_cells(*parts: Ratings) -> float:
    """R_pol from ratings and predictions that share no cell; NaN unless they fill the matrix.

    The matrix is that of the users and items that appear in them.
    """
    users = np.count_nonzero(sum(part.user_counts for part in parts))
    items = np.flatnonzero(sum(part.item_counts for part in parts))
    if not users or sum(len(part) for part in parts) != users * len(items):
        return float("nan")
    columns = np.concatenate([part.items for part in parts])
    values = np.concatenate([part.values for part in parts])
    return r_pol([values[np.argsort(columns, kind="stable")].reshape(len(items), users).T])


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
