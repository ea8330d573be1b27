"""Vectors of 16 float32 lanes, for use inside kernels.

Numba vectorises simple loops, but will not keep a tile of sums in registers. With these it does,
and LLVM maps them to whatever the processor has. Nothing here checks bounds, and tables
must be C-contiguous float32.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from equirec.arrays import Floats

LANES = 16

_FLOAT = ir.FloatType()
_INDEX = ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)


class _VectorType(types.Type):
    pass


_vector = _VectorType("Vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def padded(count: int) -> int:
    """The least multiple of LANES that holds `count`."""
    return -(-count // LANES) * LANES


def aligned_zeros(rows: int, columns: int) -> Floats:
    """A float32 table that starts on a cache line, so that no vector straddles two."""
    spare = np.zeros(rows * columns + LANES, np.float32)
    skip = -spare.ctypes.data % 64 // 4
    return spare[skip : skip + rows * columns].reshape(rows, columns)


def _address(context: Any, builder: Any, kind: Any, table: Any, row: Any, column: Any) -> Any:
    array = context.make_array(kind)(context, builder, table)
    width = builder.extract_value(array.shape, 1)
    return builder.gep(array.data, [builder.add(builder.mul(row, width), column)])


def _is_table(kind: Any) -> bool:
    return (kind.dtype, kind.ndim, kind.layout) == (types.float32, 2, "C")


def _repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_VECTOR, None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INDEX, LANES), None))


def _call(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **flags)


@intrinsic
def load(typing: Any, table: Any, row: Any, column: Any) -> Any:
    """table[row, column : column + LANES]"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, table, *arguments)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return (_vector(table, types.intp, types.intp), generate) if _is_table(table) else None


@intrinsic
def load_one(typing: Any, table: Any, row: Any, column: Any) -> Any:
    """table[row, column], in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, builder.load(_address(context, builder, table, *arguments)))

    return (_vector(table, types.intp, types.intp), generate) if _is_table(table) else None


@intrinsic
def store(typing: Any, table: Any, row: Any, column: Any, vector: Any) -> Any:
    """table[row, column : column + LANES] = vector"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, table, *arguments[:3])
        builder.store(arguments[3], builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    signature = types.void(table, types.intp, types.intp, _vector)
    return (signature, generate) if _is_table(table) else None


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """A number, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, arguments[0])

    return _vector(types.float32), generate


@intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """left · right + addend"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "llvm.fmuladd.v16f32", _VECTOR, *arguments)

    return _vector(_vector, _vector, _vector), generate


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = "llvm.vector.reduce.fadd.v16f32"
        return _call(builder, name, _FLOAT, _FLOAT(-0.0), *arguments, fastmath=("reassoc",))

    return types.float32(_vector), generate


@intrinsic
def lanes_above(typing: Any, vector: Any, threshold: Any) -> Any:
    """A number whose bit j is set where lane j is above the threshold."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        above = builder.fcmp_ordered(">", arguments[0], _repeat(builder, arguments[1]))
        return builder.zext(builder.bitcast(above, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_vector, types.float32), generate


@intrinsic
def first_lane(typing: Any, lanes: Any) -> Any:
    """The position of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


def _lanewise(instruction: str) -> Any:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments)

        return _vector(_vector, _vector), generate

    return apply


add = _lanewise("fadd")
subtract = _lanewise("fsub")
multiply = _lanewise("fmul")
