"""Half a sweep of implicit ALS, by conjugate gradients.

Row r solves (I + (w − 1) Σ z·zᵀ) t = w Σ z, over the vectors z of its columns. Those are whitened:
over all columns, Σ z·zᵀ is below I. So the eigenvalues lie from 1 to w, and for w = 2 every step
cuts the error sixfold at least. A step costs one pass over the row, with no matrix to form.
"""

import numpy as np

from equirec.arrays import Floats, Ints, Rows
from equirec.compute.compiled import kernel
from equirec.compute.parallel import map_rows, share_of
from equirec.compute.simd import (
    LANES,
    add,
    aligned_zeros,
    load,
    load_one,
    multiply,
    multiply_add,
    splat,
    store,
    total,
)

# Turning a row's answer back takes about as long as this many of its entries.
_ROW_COST = 10
# The rows of the state. Plain ints would make Numba compile a kernel for each value.
_ANSWER, _RESIDUAL, _DIRECTION, _IMAGE = map(np.int64, range(4))


def solve_rows(rows: Rows, whitened: Floats, turn: Floats, weight: float, error: float) -> Floats:
    """t · `turn` for each row, where t leaves a residual below `error` times the right-hand side.

    Both tables are float32, and padded to whole vectors.
    """
    starts, columns, _ = rows
    out = aligned_zeros(len(starts) - 1, turn.shape[1])

    def solve(start: int, stop: int) -> None:
        edges, state = starts[start : stop + 1], aligned_zeros(4, whitened.shape[1])
        _solve(edges, columns, whitened, turn, float(weight), error, state, out[start:stop])

    map_rows(solve, starts, share_of(len(columns) + _ROW_COST * len(out)), _ROW_COST)
    return out


@kernel
def _solve(
    starts: Ints,
    columns: Ints,
    whitened: Floats,
    turn: Floats,
    weight: float,
    error: float,
    state: Floats,
    out: Floats,
) -> None:
    width = whitened.shape[1]
    for row in range(len(out)):
        own = columns[starts[row] : starts[row + 1]]
        for lane in range(0, width, LANES):
            sums = splat(0.0)
            for column in own:
                sums = add(sums, load(whitened, column, lane))
            store(state, _ANSWER, lane, splat(0.0))
            store(state, _RESIDUAL, lane, multiply(sums, splat(weight)))
            store(state, _DIRECTION, lane, multiply(sums, splat(weight)))
        left = _dot(state, _RESIDUAL, _RESIDUAL)
        enough = left * error * error
        for _ in range(2 * width):
            if left <= enough:
                break
            _apply(own, whitened, np.float32(weight - 1), state)
            step = left / _dot(state, _DIRECTION, _IMAGE)
            _combine(state, _ANSWER, _ANSWER, step, _DIRECTION)
            _combine(state, _RESIDUAL, _RESIDUAL, -step, _IMAGE)
            before, left = left, _dot(state, _RESIDUAL, _RESIDUAL)
            _combine(state, _DIRECTION, _RESIDUAL, left / before, _DIRECTION)
        for lane in range(0, out.shape[1], LANES):
            even = odd = splat(0.0)
            for level in range(0, width, 2):
                even = multiply_add(load_one(state, _ANSWER, level), load(turn, level, lane), even)
                share = load_one(state, _ANSWER, level + 1)
                odd = multiply_add(share, load(turn, level + 1, lane), odd)
            store(out, row, lane, add(even, odd))


@kernel
def _apply(own: Ints, whitened: Floats, extra: np.float32, state: Floats) -> None:
    """image = direction + extra · Σ (z · direction) z. Four columns share each load and store."""
    width, last = whitened.shape[1], len(own) - 1
    for lane in range(0, width, LANES):
        store(state, _IMAGE, lane, load(state, _DIRECTION, lane))
    for first in range(0, len(own), 4):
        a, b = own[first], own[min(first + 1, last)]
        c, d = own[min(first + 2, last)], own[min(first + 3, last)]
        of_a = of_b = of_c = of_d = splat(0.0)
        for lane in range(0, width, LANES):
            direction = load(state, _DIRECTION, lane)
            of_a = multiply_add(load(whitened, a, lane), direction, of_a)
            of_b = multiply_add(load(whitened, b, lane), direction, of_b)
            of_c = multiply_add(load(whitened, c, lane), direction, of_c)
            of_d = multiply_add(load(whitened, d, lane), direction, of_d)
        of_a = splat(total(of_a) * extra)
        of_b = splat(total(of_b) * extra * np.float32(first + 1 <= last))
        of_c = splat(total(of_c) * extra * np.float32(first + 2 <= last))
        of_d = splat(total(of_d) * extra * np.float32(first + 3 <= last))
        for lane in range(0, width, LANES):
            image = multiply_add(of_a, load(whitened, a, lane), load(state, _IMAGE, lane))
            image = multiply_add(of_b, load(whitened, b, lane), image)
            image = multiply_add(of_c, load(whitened, c, lane), image)
            store(state, _IMAGE, lane, multiply_add(of_d, load(whitened, d, lane), image))


@kernel
def _dot(state: Floats, first: np.int64, second: np.int64) -> float:
    sums = splat(0.0)
    for lane in range(0, state.shape[1], LANES):
        sums = multiply_add(load(state, first, lane), load(state, second, lane), sums)
    return total(sums)


@kernel
def _combine(state: Floats, into: np.int64, base: np.int64, share: float, other: np.int64) -> None:
    """state[into] = state[base] + share · state[other]"""
    for lane in range(0, state.shape[1], LANES):
        sums = multiply_add(splat(share), load(state, other, lane), load(state, base, lane))
        store(state, into, lane, sums)
