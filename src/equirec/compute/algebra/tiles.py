"""The innermost step of a matrix product: a tile of sums that stays in the processor's registers.

Eight independent registers of sums keep two multiply-add units busy, and more than the processor
has would spill to memory. So a tile's shape follows the registers' width. No result depends on it.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen

from equirec.compute.simd import LANES, address, as_vector, call, intrinsic, repeat

_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
if _FEATURES is None:
    _FEATURES = codegen.get_host_cpu_features()  # LLVM's own raises on some Arm machines.

HAS_WIDE_REGISTERS = "+avx512f" in _FEATURES
FULL_ROWS = 8 if HAS_WIDE_REGISTERS else 4
HALF = LANES // 2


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
