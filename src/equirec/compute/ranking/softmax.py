"""A softmax over each row's entries: its chances, and the derivatives of its log likelihood.

An entry's features are its signals, the same times its signal `by`, and the same times its
row's `level`. They are worked out as needed, which takes a third of the memory.
"""

import math

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.algebra.products import add_products
from equirec.compute.compiled import inner_kernel, kernel
from equirec.compute.ranking.sparse import longest_row
from equirec.compute.simd import (
    LANES,
    add,
    load,
    load_one,
    multiply,
    multiply_add,
    splat,
    store,
    subtract,
    total,
)

_LEAST_CHANCE = 1 / 40
_LOG_TWO = math.log(2)
_TAYLOR = tuple(1 / math.factorial(degree) for degree in range(11, -1, -1))


@kernel
def chances(
    starts: Ints, ends: Ints, signals: Floats, by: int, levels: Floats, weights: Floats
) -> Floats:
    """The softmax of features · weights, where `weights` is float32, 3 × the lanes that it weighs.

    A row's chances add up to 1 from its start to its place in `ends`.
    """
    out = np.empty(starts[-1])
    for row in range(len(levels)):
        first, last = starts[row], starts[row + 1]
        own = (ends[row] if ends[row] > first else last) - first
        _softmax(signals[first:last], own, by, levels[row], weights, out[first:last])
    return out


@kernel
def likelihood(
    starts: Ints,
    signals: Floats,
    by: int,
    levels: Floats,
    weights: Floats,
    is_hit: Mask,
    rows: Ints,
) -> tuple[float, Floats, Floats]:
    """Σ over `rows` of their hits' mean log chance; its gradient; and minus its Hessian, roughly.

    The Hessian is an upper triangle. Unlikely entries have little say in it, so each run of them
    that adds up to _LEAST_CHANCE is stood for by its last.
    """
    lanes, value = weights.shape[1], 0.0
    width, means = 3 * lanes, np.empty((2, lanes), np.float32)
    table = np.empty((int(1 / _LEAST_CHANCE) + 2, width), np.float32)
    gradient, hessian = np.zeros((1, width), np.float32), np.zeros((width, width), np.float32)
    room = np.empty(longest_row(starts))
    for row in rows:
        own, hits = signals[starts[row] : starts[row + 1]], is_hit[starts[row] : starts[row + 1]]
        _softmax(own, len(own), by, levels[row], weights, room)
        for lane in range(0, lanes, LANES):
            plain = crossed = splat(0.0)
            for place in range(len(own)):
                part = multiply(splat(room[place]), load(own, place, lane))
                plain = add(plain, part)
                crossed = multiply_add(part, load_one(own, place, by), crossed)
            store(means, 0, lane, plain)
            store(means, 1, lane, crossed)
        found = 0
        for hit in hits:
            found += hit
        share, level, count, carried = 1 / found, splat(levels[row]), 0, 0.0
        for place in range(len(own)):
            carried += room[place]
            if not hits[place] and carried < _LEAST_CHANCE:
                continue
            for lane in range(0, lanes, LANES):
                signal = load(own, place, lane)
                first = subtract(signal, load(means, 0, lane))
                second = subtract(multiply(signal, load_one(own, place, by)), load(means, 1, lane))
                for kind, centred in enumerate((first, second, multiply(first, level))):
                    at = kind * lanes + lane
                    if hits[place]:
                        store(
                            gradient,
                            0,
                            at,
                            multiply_add(splat(share), centred, load(gradient, 0, at)),
                        )
                    store(table, count, at, multiply(splat(np.sqrt(carried)), centred))
            if hits[place]:
                value += share * np.log(room[place] + 1e-300)
            if carried >= _LEAST_CHANCE:
                count, carried = count + 1, 0.0
        # A literal would have the kernel compiled anew for its value.
        add_products(table, table, np.int64(count), np.bool_(True), hessian)  # type: ignore[arg-type]
    return value, gradient[0], hessian


@inner_kernel
def _softmax(
    signals: Floats, own: int, by: int, level: float, weights: Floats, out: Floats
) -> None:
    """One row's chances, of which the first `own` add up to 1."""
    peak, mass = -np.inf, 0.0
    for lane in range(0, weights.shape[1], LANES):
        usual = multiply_add(splat(level), load(weights, 2, lane), load(weights, 0, lane))
        for entry in range(np.uint64(len(signals))):
            slopes = multiply_add(load_one(signals, entry, by), load(weights, 1, lane), usual)
            part = total(multiply(slopes, load(signals, entry, lane)))
            out[entry] = out[entry] + part if lane else part
    for entry in range(np.uint64(own)):
        peak = max(peak, out[entry])
    for entry in range(np.uint64(len(signals))):
        out[entry] = _exp(min(max(out[entry] - peak, -700.0), 50.0))
    for entry in range(np.uint64(own)):
        mass += out[entry]
    for entry in range(np.uint64(len(signals))):
        out[entry] /= mass


@inner_kernel
def _exp(power: float) -> float:
    """e^power as 2^k · e^rest, to 13 digits, for a power within ±700. A loop over it vectorises,
    which one over the C library's cannot."""
    doublings = np.floor(power * (1 / _LOG_TWO) + 0.5)
    rest, series = power - doublings * _LOG_TWO, 0.0
    for term in _TAYLOR:
        series = series * rest + term
    return series * np.int64((np.int64(np.int32(doublings)) + 1023) << 52).view(np.float64)
