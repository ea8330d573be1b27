"""Lists that follow one order for everyone, such as that of popularity."""

import numpy as np

from equirec.arrays import Ints, Mask
from equirec.compute.compiled import kernel
from equirec.compute.ranking.shortlist import Barred


@kernel
def first_allowed(order: Ints, n: int, barred: Barred, is_open: Mask) -> tuple[Ints, Ints]:
    """The starts and items of rows that hold the first `n` open items of `order` not barred."""
    n_rows, longest = len(barred.first), 0
    for row in range(n_rows):
        longest = max(longest, barred.last[row] - barred.first[row])
    # Walking past the closed items once is enough for all the rows.
    leaders, count = np.empty(n + longest, np.int32), 0
    for item in order:
        if count == len(leaders):
            break
        leaders[count] = item
        count += is_open[item]
    starts, items = np.zeros(n_rows + 1, np.int64), np.empty(n_rows * n, np.int32)
    is_barred = np.zeros(len(is_open), np.bool_)
    for row in range(n_rows):
        own, end = barred.items[barred.first[row] : barred.last[row]], starts[row]
        for item in own:
            is_barred[item] = True
        for item in leaders[:count]:
            if end == starts[row] + n:
                break
            items[end] = item
            end += not is_barred[item]
        for item in own:
            is_barred[item] = False
        starts[row + 1] = end
    return starts, items[: starts[-1]]
