"""Sixteen small linear systems at once, one in each lane.

Factorising one small matrix is a chain of steps that each wait for the last. Across lanes, every
step does sixteen useful things. Cell (i, j) of all the systems is row `i · (width + 1) + j` of
one table; the odd stride keeps a column from landing on a single cache set.
"""

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import inner_kernel
from equirec.compute.simd import (
    LANES,
    aligned_zeros,
    load,
    multiply,
    multiply_add,
    splat,
    store,
    subtract,
)

_LEAST_PIVOT = 1e-6


def new_systems(width: int) -> Floats:
    return aligned_zeros(width * (width + 1), LANES)


@inner_kernel
def put_system(system: Floats, unknowns: int, systems: Floats, lane: int) -> None:
    """Copy the upper triangle of a matrix whose last column is the right-hand side."""
    width = system.shape[1]
    for row in range(unknowns):
        cells, entries = systems[row * (width + 1) :], system[row]
        for column in range(np.uint64(row - row % 4), np.uint64(width)):
            cells[column, np.uint64(lane)] = entries[column]


@inner_kernel
def factorise(systems: Floats, unknowns: int, width: int) -> None:
    """Replace A by U, where A = UᵀU, with 1/U on the diagonal; and the last column b by U⁻ᵀb."""
    stride = width + 1
    for row in range(unknowns):
        here = row * stride
        for column in range(row - row % 4, width, 4):
            s0 = s1 = s2 = s3 = splat(0.0)
            for above in range(0, here, stride):
                share = load(systems, above + row, 0)
                s0 = multiply_add(share, load(systems, above + column, 0), s0)
                s1 = multiply_add(share, load(systems, above + column + 1, 0), s1)
                s2 = multiply_add(share, load(systems, above + column + 2, 0), s2)
                s3 = multiply_add(share, load(systems, above + column + 3, 0), s3)
            cell = here + column
            store(systems, cell, 0, subtract(load(systems, cell, 0), s0))
            store(systems, cell + 1, 0, subtract(load(systems, cell + 1, 0), s1))
            store(systems, cell + 2, 0, subtract(load(systems, cell + 2, 0), s2))
            store(systems, cell + 3, 0, subtract(load(systems, cell + 3, 0), s3))
        pivots = systems[here + row]
        for lane in range(LANES):
            pivots[lane] = np.float32(1.0) / np.sqrt(max(pivots[lane], np.float32(_LEAST_PIVOT)))
        inverse = load(systems, here + row, 0)
        for cell in range(here + row + 1, here + width):
            store(systems, cell, 0, multiply(load(systems, cell, 0), inverse))


@inner_kernel
def substitute(systems: Floats, unknowns: int, width: int, places: Ints, out: Floats) -> None:
    """Solve U·x = the last column, and write each lane's x to its place in `out`.

    x is worked out in the spare cell that ends each row.
    """
    stride = width + 1
    for row in range(unknowns - 1, -1, -1):
        here, sums = row * stride, splat(0.0)
        for column in range(unknowns - 1, row, -1):
            solved = load(systems, column * stride + width, 0)
            sums = multiply_add(load(systems, here + column, 0), solved, sums)
        rest = subtract(load(systems, here + width - 1, 0), sums)
        store(systems, here + width, 0, multiply(rest, load(systems, here + row, 0)))
    for lane, place in enumerate(places):
        for row in range(unknowns):
            out[place, row] = systems[row * stride + width, lane]
