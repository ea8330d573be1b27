"""R_pol: how far users' ratings of the same item lie apart."""

from collections.abc import Iterable

import numpy as np

from equirec.arrays import Floats
from equirec.data.ratings import Ratings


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
