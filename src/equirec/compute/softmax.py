"""A softmax over each row's entries: its chances, and the derivatives of its log likelihood.

An entry's features are its 16 signals, the same times its signal `by`, and the same times its
row's `level`. They are worked out as needed, which takes a third of the memory.
"""

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import kernel
from equirec.compute.products import add_products
from equirec.compute.simd import (
    LANES,
    load,
    load_one,
    multiply,
    multiply_add,
    splat,
    store,
    subtract,
    total,
)


@kernel
def logits(starts: Ints, signals: Floats, by: int, levels: Floats, weights: Floats) -> Floats:
    """features · weights for each entry of these rows. `weights` is float32, 3 × 16."""
    out = np.empty(starts[-1] - starts[0])
    for row in range(len(levels)):
        own = multiply_add(splat(levels[row]), load(weights, 2, 0), load(weights, 0, 0))
        for entry in range(starts[row], starts[row + 1]):
            slopes = multiply_add(load_one(signals, entry, by), load(weights, 1, 0), own)
            out[entry - starts[0]] = total(multiply(slopes, load(signals, entry, 0)))
    return out


@kernel
def normalise(starts: Ints, ends: Ints, values: Floats) -> None:
    """Turn logits into chances, which add up to 1 from each row's start to its place in `ends`."""
    for row in range(len(ends)):
        first, end, last = (
            starts[row] - starts[0],
            ends[row] - starts[0],
            starts[row + 1] - starts[0],
        )
        if end == first:
            end = last
        peak, mass = -np.inf, 0.0
        for entry in range(first, end):
            peak = max(peak, values[entry])
        for entry in range(first, last):
            values[entry] = np.exp(min(values[entry] - peak, 50.0))
        for entry in range(first, end):
            mass += values[entry]
        for entry in range(first, last):
            values[entry] /= mass


@kernel
def derivatives(
    starts: Ints, signals: Floats, by: int, levels: Floats, targets: Floats, chances: Floats
) -> tuple[Floats, Floats]:
    """The gradient of Σ target · log chance, and the upper triangle of minus its Hessian.

    Each row's targets add up to 1. `targets` and `chances` begin at these rows' first entry.
    """
    width, longest = 3 * LANES, 0
    for row in range(len(levels)):
        longest = max(longest, starts[row + 1] - starts[row])
    table, sums = np.empty((longest, width), np.float32), np.zeros((2, width), np.float32)
    hessian = np.zeros((width, width), np.float32)
    for row in range(len(levels)):
        count, offset = starts[row + 1] - starts[row], starts[row] - starts[0]
        sums[0] = 0
        for place in range(count):
            entry = starts[row] + place
            plain, chance = load(signals, entry, 0), splat(chances[offset + place])
            store(table, place, 0, plain)
            store(table, place, LANES, multiply(plain, load_one(signals, entry, by)))
            store(table, place, 2 * LANES, multiply(plain, splat(levels[row])))
            for lane in range(0, width, LANES):
                mean = multiply_add(chance, load(table, place, lane), load(sums, 0, lane))
                store(sums, 0, lane, mean)
        for place in range(count):
            target, root = splat(targets[offset + place]), splat(np.sqrt(chances[offset + place]))
            for lane in range(0, width, LANES):
                centred = subtract(load(table, place, lane), load(sums, 0, lane))
                store(sums, 1, lane, multiply_add(target, centred, load(sums, 1, lane)))
                store(table, place, lane, multiply(root, centred))
        add_products(table, table, count, True, hessian)
    return sums[1], hessian
