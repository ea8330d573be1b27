"""Products of float32 tables whose width is a multiple of LANES.

They stand in for BLAS where a cell must come out the same whatever else is computed with it.
"""

import numpy as np

from equirec.arrays import Floats, Ints, Rows
from equirec.compute.compiled import kernel
from equirec.compute.parallel import map_blocks, map_rows, share_of
from equirec.compute.simd import (
    LANES,
    add,
    aligned_zeros,
    load,
    load_one,
    multiply_add,
    padded,
    splat,
    store,
    total,
)
from equirec.compute.tiles import FULL_ROWS, HALF, HAS_WIDE_REGISTERS, add_full_tile, add_half_tile

TILE_ROWS = 8


@kernel
def add_products(left: Floats, right: Floats, depth: int, upper: bool, out: Floats) -> None:
    """out += left[:depth]ᵀ · right[:depth]; with `upper`, tiles below the diagonal are skipped.

    `out` has a multiple of TILE_ROWS rows.
    """
    for column in range(0, out.shape[1], LANES):
        whole = column + (LANES if HAS_WIDE_REGISTERS else HALF) if upper else len(out)
        for row in range(0, min(whole, len(out)), FULL_ROWS):
            add_full_tile(left, right, depth, out, row, column)
        if whole < min(column + LANES, len(out)) and upper:
            add_half_tile(left, right, depth, out, whole, whole)


def widen(vectors: Floats, width: int | None = None) -> Floats:
    """An aligned float32 copy, padded with zeros to `width` or to whole vectors."""
    table = aligned_zeros(len(vectors), width or padded(vectors.shape[1]))
    table[:, : vectors.shape[1]] = vectors
    return table


def as_columns(vectors: Floats, multiple: int = LANES) -> Floats:
    """The transpose, padded with columns of zeros."""
    columns = aligned_zeros(vectors.shape[1], padded(len(vectors), multiple))
    columns[:, : len(vectors)] = vectors.T
    return columns


def all_products(vectors: Floats, columns: Floats) -> Floats:
    """vectors · columns, where `columns` comes from `as_columns`. Its padding stays."""
    if len(vectors) == 1:
        out = aligned_zeros(1, columns.shape[1])
        _add_one_row(np.ascontiguousarray(vectors, np.float32), columns, out)
        return out
    left = as_columns(vectors, TILE_ROWS)
    out = aligned_zeros(left.shape[1], columns.shape[1])
    add_products(left, columns, len(columns), False, out)
    return out[: len(vectors)]


@kernel
def _add_one_row(vector: Floats, columns: Floats, out: Floats) -> None:
    """As `add_products`, with the same order of sums, but reading `columns` from end to end."""
    for first in range(0, len(columns), TILE_ROWS):
        for column in range(0, out.shape[1], LANES):
            sums = load(out, 0, column)
            for level in range(first, min(first + TILE_ROWS, len(columns))):
                sums = multiply_add(load_one(vector, 0, level), load(columns, level, column), sums)
            store(out, 0, column, sums)


def pair_products(left: Floats, right: Floats, rows: Ints, columns: Ints) -> Floats:
    """left[rows[p]] · right[columns[p]] for each pair p."""
    out = np.empty(len(rows))
    map_blocks(
        lambda start, stop: _pair_products(left, right, rows, columns, start, stop, out),
        len(rows),
        100_000,
    )
    return out


@kernel
def _pair_products(
    left: Floats, right: Floats, rows: Ints, columns: Ints, start: int, stop: int, out: Floats
) -> None:
    for pair in range(start, stop):
        sums = splat(0.0)
        for lane in range(0, left.shape[1], LANES):
            sums = multiply_add(
                load(left, rows[pair], lane), load(right, columns[pair], lane), sums
            )
        out[pair] = total(sums)


def row_sums(rows: Rows, vectors: Floats) -> Floats:
    """For each sparse row, the sum of the vectors of its columns."""
    table = widen(vectors)
    out = aligned_zeros(len(rows.starts) - 1, table.shape[1])
    map_rows(
        lambda start, stop: _row_sums(rows.starts, rows.columns, table, start, stop, out),
        rows.starts,
        share_of(len(rows.columns)),
    )
    return out[:, : vectors.shape[1]]


@kernel
def _row_sums(
    starts: Ints, columns: Ints, vectors: Floats, start: int, stop: int, out: Floats
) -> None:
    for row in range(start, stop):
        for column in columns[starts[row] : starts[row + 1]]:
            for lane in range(0, vectors.shape[1], LANES):
                store(out, row, lane, add(load(out, row, lane), load(vectors, column, lane)))
