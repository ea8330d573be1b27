"""How far apart groups come to lie by chance: members are dealt to them at random, many times."""

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import kernel
from equirec.compute.parallel import map_blocks
from equirec.compute.splitmix import random_bits

_SHUFFLES_IN_A_BLOCK = 250


def shuffled_means(
    values: Floats, weights: Floats, sizes: Ints, shuffles: int, random: np.random.Generator
) -> Floats:
    """Shuffle × group: the weighted means of groups of these sizes, drawn without replacement."""
    means = np.empty((shuffles, len(sizes)))
    streams = random.integers(2**64, size=shuffles, dtype=np.uint64)
    # Sorted, so that the result does not depend on which member has which value.
    members = np.column_stack((values * weights, weights))[np.lexsort((weights, values))]

    def deal(start: int, stop: int) -> None:
        _deal(members.copy(), sizes, streams[start:stop], means[start:stop])

    map_blocks(deal, shuffles, _SHUFFLES_IN_A_BLOCK)
    return means


@kernel
def _deal(members: Floats, sizes: Ints, streams: Ints, means: Floats) -> None:
    """A partial Fisher-Yates shuffle for each stream of random bits."""
    for shuffle in range(len(streams)):
        stream, dealt = streams[shuffle], 0
        for group in range(len(sizes)):
            total = weight = 0.0
            for _ in range(sizes[group]):
                bits = random_bits(stream, dealt)
                left = np.uint64(len(members) - dealt)
                drawn = dealt + np.int64((bits >> np.uint64(32)) * left >> np.uint64(32))
                value, own_weight = members[drawn, 0], members[drawn, 1]
                members[drawn, 0], members[drawn, 1] = members[dealt, 0], members[dealt, 1]
                members[dealt, 0], members[dealt, 1] = value, own_weight
                total, weight, dealt = total + value, weight + own_weight, dealt + 1
            means[shuffle, group] = total / weight


def widest_distances(
    centred: Floats, sizes: Ints, up: Floats, down: Floats, may_be_high: Mask, may_be_low: Mask
) -> Floats:
    """For each row of centred means m: the largest (m_g − m_h) / hypot(up_g, down_h), or 0.

    The last four arguments must be equal for groups of one size. Then only the highest and lowest
    mean of each size can be in the widest pair, and thousands of groups have few sizes.
    """
    _, first, classes = np.unique(sizes, return_index=True, return_inverse=True)
    widest = np.empty(len(centred))
    sides = may_be_high[first], may_be_low[first]
    _pair_up(centred, classes, up[first], down[first], *sides, widest)
    return widest


@kernel
def _pair_up(
    centred: Floats,
    classes: Ints,
    up: Floats,
    down: Floats,
    may_be_high: Mask,
    may_be_low: Mask,
    out: Floats,
) -> None:
    highs, lows = np.empty(len(up)), np.empty(len(up))
    for row in range(len(centred)):
        highs[:], lows[:] = -np.inf, np.inf
        for group, own in enumerate(classes):
            if may_be_high[own]:
                highs[own] = max(highs[own], centred[row, group])
            if may_be_low[own]:
                lows[own] = min(lows[own], centred[row, group])
        widest = lowest = 0.0
        for low in range(len(lows)):
            lowest = min(lowest, lows[low] / down[low])
        for high in range(len(highs)):
            # By Cauchy and Schwarz, most sizes cannot be in the widest pair.
            if max(highs[high] / up[high], 0) ** 2 + lowest**2 > widest**2:
                for low in range(len(lows)):
                    if highs[high] > lows[low]:
                        scale = np.sqrt(up[high] ** 2 + down[low] ** 2)
                        widest = max(widest, (highs[high] - lows[low]) / scale)
        out[row] = widest
