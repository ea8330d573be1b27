"""The kernels of `perturb`. Each draw is a hash of (seed, candidate, user, item), so none is
stored, any cell can be predicted later, and no result depends on the order of the work.
"""

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import fast_kernel, kernel
from equirec.compute.splitmix import random_bits


@kernel
def _hash(state: int, counter: int) -> int:
    return np.int64(random_bits(state, counter))  # type: ignore[return-value]


@kernel
def _stream(seed: int, candidate: int, user: int) -> int:
    return _hash(_hash(_hash(0, seed), candidate), user)


@kernel
def _nudged(base: float, reach: float, stream: int, item: int, low: float, high: float) -> float:
    """clip(base + U(0, 1) · reach), with U from the hash's top 32 bits; no reach, no change."""
    draw = np.int32(_hash(stream, item) >> 32) * 2.0**-32 + 0.5
    return base if np.isnan(reach) else min(max(base + draw * reach, low), high)


@kernel
def fill_streams(seed: int, choice: Ints, streams: Ints) -> None:
    for user in range(len(choice)):
        streams[user] = _stream(seed, choice[user], user)


@kernel
def move(
    streams: Ints, reaches: Floats, low: float, high: float, users: Ints, items: Ints, moved: Floats
) -> None:
    for pair, user in enumerate(users):
        if user >= 0:
            moved[pair] = _nudged(moved[pair], reaches[user], streams[user], items[pair], low, high)


@fast_kernel
def tabulate(
    starts: Ints,
    items: Ints,
    values: Floats,
    base: Floats,
    reaches: Floats,
    low: float,
    high: float,
    seed: int,
    first: int,
    stop: int,
    losses: Floats,
) -> None:
    for user in range(first, stop):
        own = slice(starts[user], starts[user + 1])
        rated, truth, predicted = items[own], values[own], base[own]
        for candidate in range(losses.shape[1] if len(rated) else 0):
            stream, total = _stream(seed, candidate, user), 0.0
            for entry in range(len(rated)):
                moved = _nudged(predicted[entry], reaches[user], stream, rated[entry], low, high)
                total += (moved - truth[entry]) ** 2
            losses[user, candidate] = total / len(rated)
