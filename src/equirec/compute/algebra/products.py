"""Products of float32 tables whose width is a multiple of LANES.

They stand in for BLAS where a cell must come out the same whatever else is computed with it.

The innermost step is a tile of sums that stays in the processor's registers. Eight independent
registers keep two multiply-add units busy, and more than the processor has would spill to memory.
So a tile's shape follows the registers' width. No result depends on it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen

from equirec.arrays import Floats, Ints, Rows
from equirec.compute.compiled import kernel
from equirec.compute.parallel import map_blocks, map_rows, share_of
from equirec.compute.simd import (
    LANES,
    add,
    address,
    aligned_zeros,
    as_vector,
    call,
    dot,
    intrinsic,
    load,
    load_one,
    multiply,
    multiply_add,
    padded,
    repeat,
    splat,
    store,
)

_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
if _FEATURES is None:
    _FEATURES = codegen.get_host_cpu_features()  # LLVM's own raises on some Arm machines.

HAS_WIDE_REGISTERS = "+avx512f" in _FEATURES
FULL_ROWS = 8 if HAS_WIDE_REGISTERS else 4
HALF = LANES // 2
TILE_ROWS = 8
_PANEL = 4 * LANES


def _tile(rows: int, lanes: int) -> Callable[..., None]:
    """out[row:, column:] += left[:depth, row:]ᵀ · right[:depth, column:], for `rows` × `lanes`."""

    @intrinsic
    def add_tile(
        typing: Any, left: Any, right: Any, depth: Any, out: Any, row: Any, column: Any
    ) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            tables = dict(zip((0, 1, 3), (left, right, out), strict=True))
            levels, top, side = arguments[2], arguments[4], arguments[5]

            def cell(table: int, down: Any, across: Any) -> Any:
                return address(context, builder, tables[table], arguments[table], down, across)

            vector = ir.VectorType(context.get_value_type(out.dtype), lanes)
            name = f"llvm.fmuladd.v{lanes}f{out.dtype.bitwidth}"
            places = [builder.add(top, top.type(step)) for step in range(rows)]
            sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in places]
            with cgutils.for_range(builder, levels) as loop:
                across = builder.load(as_vector(builder, cell(1, loop.index, side), lanes), align=4)
                for place, slot in zip(places, sums, strict=True):
                    share = repeat(builder, builder.load(cell(0, loop.index, place)), lanes)
                    added = call(builder, name, vector, share, across, builder.load(slot))
                    builder.store(added, slot)
            for place, slot in zip(places, sums, strict=True):
                target = as_vector(builder, cell(3, place, side), lanes)
                added = builder.fadd(builder.load(slot), builder.load(target, align=4))
                builder.store(added, target, align=4)

        return types.void(left, right, types.intp, out, types.intp, types.intp), generate

    return add_tile


add_full_tile = _tile(FULL_ROWS, LANES)
add_half_tile = _tile(HALF, HALF)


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


def padded_table(vectors: Floats, width: int | None = None) -> Floats:
    """As `widen`, but a table that is already so is not copied."""
    fits = vectors.shape[1] == (width or padded(vectors.shape[1])) and vectors.dtype == np.float32
    return vectors if fits and vectors.flags.carray else widen(vectors, width)


def as_columns(vectors: Floats, multiple: int = LANES) -> Floats:
    """The transpose, padded with columns of zeros."""
    columns = aligned_zeros(vectors.shape[1], padded(len(vectors), multiple))
    columns[:, : len(vectors)] = vectors.T
    return columns


def all_products(vectors: Floats, columns: Floats, width: int | None = None) -> Floats:
    """vectors · columns, where `columns` comes from `as_columns`. Its padding stays.

    With `width`, which is whole vectors, only so many columns.
    """
    width = width or columns.shape[1]
    if len(vectors) == 1:
        out = aligned_zeros(1, width)
        _add_one_row(np.ascontiguousarray(vectors, np.float32), columns, out)
        return out
    left = as_columns(vectors, TILE_ROWS)
    out = aligned_zeros(left.shape[1], width)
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
    """left[rows[p]] · right[columns[p]] for each pair p; NaN where either position is -1."""
    out = np.empty(len(rows))
    map_blocks(
        lambda start, stop: _pair_products(left, right, rows, columns, start, stop, out),
        len(rows),
        50_000,
    )
    return out


@kernel
def _pair_products(
    left: Floats, right: Floats, rows: Ints, columns: Ints, start: int, stop: int, out: Floats
) -> None:
    for pair in range(start, stop):
        row, column = rows[pair], columns[pair]
        out[pair] = dot(left, row, right, column) if row | column >= 0 else np.nan


def row_sums(rows: Rows, vectors: Floats, after: Floats, before: Floats | None = None) -> Floats:
    """For each sparse row r, after[r] · Σ before[c] · vectors[c] over its columns c.

    Scaled vectors are copied a panel at a time, which is narrow enough to stay in the cache.
    """
    out = aligned_zeros(len(rows.starts) - 1, padded(vectors.shape[1]))
    scales = after.astype(np.float32).ravel()

    def fill(table: Floats, first: int) -> None:
        def block(start: int, stop: int) -> None:
            own = scales[start:stop], first, out[start:stop]
            _row_sums(rows.starts[start : stop + 1], rows.columns, table, *own)

        map_rows(block, rows.starts, share_of(len(rows.columns)))

    if before is None:
        fill(padded_table(vectors), 0)
    else:
        for first in range(0, vectors.shape[1], _PANEL):
            panel = vectors[:, first : first + _PANEL]
            table = aligned_zeros(len(panel), padded(panel.shape[1]))
            np.multiply(panel, before, out=table[:, : panel.shape[1]])
            fill(table, first)
    return out[:, : vectors.shape[1]]


@kernel
def _row_sums(
    starts: Ints, columns: Ints, table: Floats, scales: Floats, first: int, out: Floats
) -> None:
    """A panel's sums stay in four registers. Past the table's edge they repeat the last lanes."""
    last = table.shape[1] - LANES
    for a in range(0, table.shape[1], _PANEL):
        b, c, d = min(a + LANES, last), min(a + 2 * LANES, last), min(a + 3 * LANES, last)
        for row in range(len(out)):
            of_a = of_b = of_c = of_d = splat(0.0)
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                column = np.uint32(columns[entry])
                of_a, of_b = add(of_a, load(table, column, a)), add(of_b, load(table, column, b))
                of_c, of_d = add(of_c, load(table, column, c)), add(of_d, load(table, column, d))
            for lane, sums in ((a, of_a), (b, of_b), (c, of_c), (d, of_d)):
                store(out, row, first + lane, multiply(sums, splat(scales[row])))
