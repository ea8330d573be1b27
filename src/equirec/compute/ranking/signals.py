"""The blend's signals: what each of its parts says of each candidate, in vectors of 16 lanes.

The first vector's are worked out together, in one pass over a user's items. Others follow it.
"""

from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Rows
from equirec.compute.compiled import inner_kernel, kernel
from equirec.compute.simd import (
    LANES,
    add,
    larger,
    load,
    multiply,
    multiply_add,
    prefetch,
    splat,
    store,
    total,
)

SIGNALS = (
    "broad neighbours, roots",
    "broad neighbours",
    "broad neighbours, emphasised",
    "close neighbours",
    "close neighbours, emphasised",
    "own count",
    "own recent count",
    "implicit ALS",
    "spectrum",
    "spectrum, strongest quarter",
    "popularity",
    "log users",
    "log weight as a neighbour",
    "log activity of its users",
    "outside rank",
    "outside score",
)
BROAD, CLOSE, OWN, ALS, SPECTRUM, POPULARITY, LOG_USERS, OUTSIDE = 0, 3, 5, 7, 8, 10, 11, 14


class Sources(NamedTuple):
    """The parts, by item. `broad` and `close` hold the square roots of similarities."""

    broad: Rows
    close: Rows
    factors: Floats
    spectrum: Floats
    popularity: Floats
    user_counts: Floats
    traits: Floats


class Tastes(NamedTuple):
    """The users, by position: row u of `had` holds their items, with each one's emphasis.

    `habits` has a row for each entry of `had`, its count and its recent count; or no rows.
    """

    had: Rows
    habits: Floats
    factors: Floats


class Entries(NamedTuple):
    starts: Ints
    items: Ints


@kernel
def complete(
    users: Ints, tastes: Tastes, sources: Sources, entries: Entries, ends: Ints, signals: Floats
) -> None:
    """Add the other parts' signals, and bring every user's to one scale.

    A signal is clipped at 0, divided by its 4-norm over the row's entries up to `ends`, and
    replaced by its square root. That norm follows the best few, as a mean of the top ten would.
    """
    spectrum, had = sources.spectrum, tastes.had
    width = spectrum.shape[1]
    strong = (width // 4 + LANES - 1) // LANES * LANES
    taste, norms = np.empty((1, width), np.float32), np.empty((2, LANES), np.float32)
    for row, user in enumerate(users):
        taste[:] = 0
        for item in had.columns[had.starts[max(user, 0)] : had.starts[user + 1]]:
            for lane in range(0, width, LANES):
                store(taste, 0, lane, add(load(taste, 0, lane), load(spectrum, item, lane)))
        first, last = entries.starts[row], entries.starts[row + 1]
        owner = user if user >= 0 else len(tastes.factors) - 1
        for entry in range(first, last):
            item, following = entries.items[entry], entries.items[min(entry + 2, last - 1)]
            prefetch(spectrum, following)
            prefetch(sources.factors, following)
            leading = _product(taste, 0, spectrum, item, 0, strong)
            rest = _product(taste, 0, spectrum, item, strong, width)
            depth = sources.factors.shape[1]
            signals[entry, ALS] = _product(tastes.factors, owner, sources.factors, item, 0, depth)
            signals[entry, SPECTRUM] = (leading + rest) * sources.user_counts[item]
            signals[entry, SPECTRUM + 1] = leading * sources.user_counts[item]
            signals[entry, POPULARITY] = sources.popularity[item]
        for lane in range(0, signals.shape[1], LANES):
            _rescale(signals, lane, first, ends[row], last, norms)
        for entry in range(first, last):
            for trait in range(OUTSIDE - LOG_USERS):
                signals[entry, LOG_USERS + trait] = sources.traits[entries.items[entry], trait]


@inner_kernel
def _product(left: Floats, row: int, right: Floats, other: int, start: int, stop: int) -> float:
    sums = splat(0.0)
    for lane in range(start, stop, LANES):
        sums = multiply_add(load(left, row, lane), load(right, other, lane), sums)
    return total(sums)


@inner_kernel
def _rescale(signals: Floats, at: int, first: int, end: int, last: int, norms: Floats) -> None:
    peaks = sums = splat(0.0)
    for entry in range(first, end):
        peaks = larger(load(signals, entry, at), peaks)
    store(norms, 0, 0, peaks)
    for lane in range(LANES):
        norms[0, lane] = 1 / norms[0, lane] if norms[0, lane] > 1e-20 else 0
    for entry in range(first, end):
        share = larger(multiply(load(signals, entry, at), load(norms, 0, 0)), splat(1e-8))
        square = multiply(share, share)
        sums = multiply_add(square, square, sums)
    store(norms, 1, 0, sums)
    for lane in range(LANES):
        norms[0, lane] *= (10 / max(norms[1, lane], 1)) ** 0.25
    for entry in range(np.uint64(first), np.uint64(last)):
        for lane in range(LANES):
            share = signals[entry, np.uint64(at + lane)] * norms[0, lane]
            signals[entry, np.uint64(at + lane)] = np.sqrt(
                min(max(share, np.float32(0)), np.float32(4))
            )
