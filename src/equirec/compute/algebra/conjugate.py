"""Half a sweep of implicit ALS, by conjugate gradients.

Row r solves (I + (w − 1) Σ z·zᵀ) t = w Σ z, over the vectors z of its columns. Those are whitened:
over all columns, Σ z·zᵀ is below I. So the eigenvalues lie from 1 to w, and for w = 2 every step
cuts the error sixfold at least. A step costs one pass over the row, with no matrix to form.
"""

from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Rows
from equirec.compute.compiled import inner_kernel, kernel
from equirec.compute.parallel import map_blocks, map_rows, serial_blas, share_of
from equirec.compute.simd import (
    LANES,
    add,
    aligned_zeros,
    dot,
    load,
    load_one,
    multiply,
    multiply_add,
    padded,
    splat,
    store,
    total,
)

# Turning a row's answer back takes about as long as this many of its entries.
_ROW_COST = 10
_ROWS_IN_A_BLOCK = 4096
# The rows of the state. Plain ints would make Numba compile a kernel for each value.
_ANSWER, _RESIDUAL, _DIRECTION, _IMAGE = map(np.int64, range(4))


class Solver(NamedTuple):
    """Solves (P + (w − 1) Σ y·yᵀ) x = w Σ y over a row's columns, where P = YᵀY + ridge.

    With P⁻¹ = TᵀT, `whitened` is Y·Tᵀ and `turn` is T. Both are padded to whole vectors.
    """

    whitened: Floats
    turn: Floats
    weight: float
    factors: int

    @classmethod
    def of(cls, others: Floats, precision: Floats, weight: float) -> "Solver":
        factors = len(precision)
        turn = aligned_zeros(padded(factors), padded(factors))
        whitened = aligned_zeros(len(others), padded(factors))

        def block(start: int, stop: int) -> None:
            np.matmul(others[start:stop, :factors], turn.T[:factors], out=whitened[start:stop])

        with serial_blas():
            squares, axes = np.linalg.eigh(precision)
            turn[:factors, :factors] = (axes / np.sqrt(squares.clip(1e-7 * squares[-1]))).T
            map_blocks(block, len(others), _ROWS_IN_A_BLOCK)
        return cls(whitened, turn, float(weight), factors)

    def solve(self, rows: Rows, error: float) -> Floats:
        """Each row's x, to a residual of `error` times its right-hand side."""
        (starts, columns, _), width = rows, len(self.turn)
        out = aligned_zeros(len(starts) - 1, width)

        def block(start: int, stop: int) -> None:
            settings = self.whitened, self.turn, self.weight, error, aligned_zeros(4, width)
            _solve(starts[start : stop + 1], columns, *settings, out[start:stop])

        map_rows(block, starts, share_of(len(columns) + _ROW_COST * len(out)), _ROW_COST)
        return out[:, : self.factors]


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
        left = dot(state, _RESIDUAL, state, _RESIDUAL)
        enough = left * error * error
        for _ in range(2 * width):
            if left <= enough:
                break
            _apply(own, whitened, np.float32(weight - 1), state)
            step = left / dot(state, _DIRECTION, state, _IMAGE)
            _combine(state, _ANSWER, _ANSWER, step, _DIRECTION)
            _combine(state, _RESIDUAL, _RESIDUAL, -step, _IMAGE)
            before, left = left, dot(state, _RESIDUAL, state, _RESIDUAL)
            _combine(state, _DIRECTION, _RESIDUAL, left / before, _DIRECTION)
        for lane in range(0, out.shape[1], LANES):
            even = odd = splat(0.0)
            for level in range(0, width, 2):
                even = multiply_add(load_one(state, _ANSWER, level), load(turn, level, lane), even)
                share = load_one(state, _ANSWER, level + 1)
                odd = multiply_add(share, load(turn, level + 1, lane), odd)
            store(out, row, lane, add(even, odd))


@inner_kernel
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


@inner_kernel
def _combine(state: Floats, into: np.int64, base: np.int64, share: float, other: np.int64) -> None:
    """state[into] = state[base] + share · state[other]"""
    for lane in range(0, state.shape[1], LANES):
        sums = multiply_add(splat(share), load(state, other, lane), load(state, base, lane))
        store(state, into, lane, sums)
