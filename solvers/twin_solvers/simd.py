"""A sparse row times a block of columns, summed in vector registers.

LLVM unrolls a short column loop into scalar code, which runs ten times slower, so this one loop is spelled out.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic(prefer_literal=True)
def combine_rows(
    context: Any, out: Any, at: Any, block: Any, rows: Any, weights: Any, start: Any, stop: Any, width: Any
) -> Any:
    """out[at] = Σ weights[k] block[rows[k]] over k from start to stop.

    `out` and `block` are contiguous (row, width) float32, `rows` is uint32, `weights` float32 and `width` a constant.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, block, rows, weights = (
            context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 2, 3, 4)
        )
        vector, index = ir.VectorType(ir.FloatType(), width.literal_value), ir.IntType(64)
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), width.literal_value), None)

        def row_of(data: Any, row: Any) -> Any:
            return builder.bitcast(
                builder.gep(data, [builder.mul(row, index(width.literal_value))]), vector.as_pointer()
            )

        total = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range_slice(builder, arguments[5], arguments[6], index(1)) as (k, _):
            row = builder.load(row_of(block, builder.zext(builder.load(builder.gep(rows, [k])), index)), align=4)
            weight = builder.insert_element(vector(None), builder.load(builder.gep(weights, [k])), index(0))
            term = builder.fmul(row, builder.shuffle_vector(weight, weight, first_lane), flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        builder.store(builder.load(total), row_of(out, arguments[1]), align=4)

    block_type, index = types.float32[:, ::1], types.int64
    return types.void(
        block_type, index, block_type, types.uint32[::1], types.float32[::1], index, index, width
    ), generate
