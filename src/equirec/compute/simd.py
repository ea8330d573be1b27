"""Vectors of 16 lanes, for use inside kernels.

Numba vectorises simple loops, but will not keep a tile of sums in registers. With these it does,
and LLVM maps them to whatever the processor has. Nothing here checks bounds, and tables
must be C-contiguous. A vector loaded from a table has its type, float32 or float64; `splat`,
`total` and `lanes_above` are for float32.
"""

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from equirec.arrays import Floats

LANES = 16
LOOK_AHEAD = 24
"""How many entries ahead to prefetch, where each takes only a few cycles."""

# Numba's annotations would have callers pass the typing context too.
intrinsic: Any = extending.intrinsic

_FLOAT = ir.FloatType()
_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    pass


_vector = _VectorType("Vector")
_VECTORS = {types.float32: _vector, types.float64: _VectorType("WideVector")}


@register_model(_VectorType)
def _model(manager: Any, kind: Any) -> Any:
    lane = _FLOAT if kind == _vector else ir.DoubleType()
    return models.PrimitiveModel(manager, kind, ir.VectorType(lane, LANES))


def padded(count: int, step: int = LANES) -> int:
    """The least multiple of `step` that holds `count`."""
    return -(-count // step) * step


def aligned_zeros(rows: int, columns: int, dtype: type = np.float32) -> Floats:
    """A table that starts on a cache line, so that no vector straddles two."""
    spare: Floats = np.zeros(rows * columns + LANES, dtype)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(spare.data)) % 64 // spare.itemsize
    return spare[skip : skip + rows * columns].reshape(rows, columns)


def address(context: Any, builder: Any, kind: Any, table: Any, row: Any, column: Any) -> Any:
    array = context.make_array(kind)(context, builder, table)
    width = builder.extract_value(array.shape, 1)
    return builder.gep(array.data, [builder.add(builder.mul(row, width), column)])


def _is_table(kind: Any) -> bool:
    return kind.dtype in _VECTORS and (kind.ndim, kind.layout) == (2, "C")


def as_vector(builder: Any, cell: Any, lanes: int = LANES) -> Any:
    return builder.bitcast(cell, ir.VectorType(cell.type.pointee, lanes).as_pointer())


def repeat(builder: Any, value: Any, lanes: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), None)
    first = builder.insert_element(empty, value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INDEX, lanes), None))


def call(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **flags)


@intrinsic
def load(typing: Any, table: Any, row: Any, column: Any) -> Any:
    """table[row, column : column + LANES]"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cell = address(context, builder, table, *arguments)
        return builder.load(as_vector(builder, cell), align=4)

    signature = _VECTORS[table.dtype](table, types.intp, types.intp)
    return (signature, generate) if _is_table(table) else None


@intrinsic
def load_one(typing: Any, table: Any, row: Any, column: Any) -> Any:
    """table[row, column], in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return repeat(builder, builder.load(address(context, builder, table, *arguments)))

    signature = _VECTORS[table.dtype](table, types.intp, types.intp)
    return (signature, generate) if _is_table(table) else None


@intrinsic
def store(typing: Any, table: Any, row: Any, column: Any, vector: Any) -> Any:
    """table[row, column : column + LANES] = vector"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cell = address(context, builder, table, *arguments[:3])
        builder.store(arguments[3], as_vector(builder, cell), align=4)

    signature = types.void(table, types.intp, types.intp, _VECTORS[table.dtype])
    return (signature, generate) if _is_table(table) else None


def _adding_first(count: int) -> Any:
    @intrinsic
    def add_first(typing: Any, table: Any, row: Any, vector: Any) -> Any:
        """table[row] += the first lanes of the vector, where the table is `count` wide."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            data = context.make_array(table)(context, builder, arguments[0]).data
            cells = builder.gep(data, [builder.mul(arguments[1], arguments[1].type(count))])
            cells, first = as_vector(builder, cells, count), ir.VectorType(_INDEX, count)
            added = builder.shuffle_vector(arguments[2], arguments[2], first([*range(count)]))
            builder.store(builder.fadd(builder.load(cells, align=4), added), cells, align=4)

        return types.void(table, types.intp, _VECTORS[table.dtype]), generate

    return add_first


add_two, add_eight = _adding_first(2), _adding_first(8)


@intrinsic
def prefetch(typing: Any, table: Any, row: Any) -> Any:
    """Begin to bring a row from memory. In a table larger than the caches, waiting is the cost."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, count = context.make_array(table)(context, builder, arguments[0]), arguments[1].type
        width = builder.extract_value(array.shape, 1) if table.ndim == 2 else count(1)
        for_reading, into_second_cache, as_data = _INDEX(0), _INDEX(2), _INDEX(1)
        with cgutils.for_range_slice(builder, count(0), width, count(LANES)) as (lane, _):
            cell = builder.gep(array.data, [builder.add(builder.mul(arguments[1], width), lane)])
            start = builder.bitcast(cell, ir.IntType(8).as_pointer())
            hints = start, for_reading, into_second_cache, as_data
            call(builder, "llvm.prefetch.p0", ir.VoidType(), *hints)

    return (types.void(table, types.intp), generate) if table.layout == "C" else None


def _code(build: Any) -> Any:
    """A code generator that needs only the builder and the arguments."""
    return lambda context, builder, signature, arguments: build(builder, *arguments)


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """A number, in every lane."""
    return _vector(types.float32), _code(repeat)


@intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """left · right + addend"""
    name = f"llvm.fmuladd.v16f{32 if left == _vector else 64}"
    build = _code(lambda builder, *vectors: call(builder, name, vectors[0].type, *vectors))
    return left(left, left, left), build


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return types.float32(_vector), _code(_add_lanes)


def _add_lanes(builder: Any, lanes: Any) -> Any:
    name = "llvm.vector.reduce.fadd.v16f32"
    return call(builder, name, _FLOAT, _FLOAT(-0.0), lanes, fastmath=("reassoc",))


@intrinsic
def dot(typing: Any, left: Any, row: Any, right: Any, other: Any) -> Any:
    """left[row] · right[other]. As a kernel, each call would count references to both tables."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table = context.make_array(left)(context, builder, arguments[0])
        width, vector = builder.extract_value(table.shape, 1), ir.VectorType(_FLOAT, LANES)
        sums = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range_slice(builder, width.type(0), width, width.type(LANES)) as (lane, _):
            cells = (
                address(context, builder, left, arguments[0], arguments[1], lane),
                address(context, builder, right, arguments[2], arguments[3], lane),
            )
            pair = (builder.load(as_vector(builder, cell), align=4) for cell in cells)
            added = call(builder, "llvm.fmuladd.v16f32", vector, *pair, builder.load(sums))
            builder.store(added, sums)
        return _add_lanes(builder, builder.load(sums))

    signature = types.float32(left, types.intp, right, types.intp)
    return (signature, generate) if _is_table(left) and _is_table(right) else None


@intrinsic
def lanes_above(typing: Any, vector: Any, threshold: Any) -> Any:
    """A number whose bit j is set where lane j is above the threshold."""

    def build(builder: Any, lanes: Any, bar: Any) -> Any:
        above = builder.fcmp_ordered(">", lanes, repeat(builder, bar))
        return builder.zext(builder.bitcast(above, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_vector, types.float32), _code(build)


def _lanewise(build: Any) -> Any:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        return left(left, left), _code(build)

    return apply


add = _lanewise(ir.IRBuilder.fadd)
subtract = _lanewise(ir.IRBuilder.fsub)
multiply = _lanewise(ir.IRBuilder.fmul)
larger = _lanewise(lambda builder, *pair: builder.select(builder.fcmp_ordered(">", *pair), *pair))


@intrinsic
def first_lane(typing: Any, lanes: Any) -> Any:
    """The position of the lowest bit that is set."""
    lowest = _code(lambda builder, bits: builder.cttz(bits, ir.IntType(1)(0)))
    return types.int64(types.int64), lowest


@intrinsic
def count_lanes(typing: Any, lanes: Any) -> Any:
    """The number of bits that are set."""
    return types.int64(types.int64), _code(ir.IRBuilder.ctpop)
