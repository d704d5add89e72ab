"""A small block of a float32 matrix product, summed in the processor's vector registers.

At a decoder's sizes BLAS spends much of its time repacking, and cannot add a bias or rectify on
the way. Numba's vectoriser will not keep a block of sums in registers, so the block is spelled out
in LLVM's vector types, which compile for any processor. Only its size depends on this one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

# What Numba compiles for: this processor, unless its settings name another.
_CHOSEN = vars(config)["CPU_FEATURES"]
_FEATURES = codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
ROWS = 8 if LANES == 16 else 4  # Two vectors of sums a row then fill half of the registers.

_INT = ir.IntType(32)


def tile(rows: int, columns: int, *, ragged: bool = False) -> Any:
    """A function for kernels, of `(inputs, weights, bias, floor, outputs, row, column)`.

    It writes `maximum(inputs @ weights + bias, floor)` in the `rows` x `columns` of `outputs` that
    start at `row` and `column`. A `ragged` tile may overhang the last column. `inputs` may have any
    strides; the other arrays must be in C order.
    """
    vector = ir.VectorType(ir.FloatType(), columns)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        floor, _, row, column = arguments[3:]
        inputs, weights, bias, outputs = 0, 1, 2, 4  # Their places among the arguments.

        def array(place: int) -> Any:
            return context.make_array(signature.args[place])(context, builder, arguments[place])

        depth, width = cgutils.unpack_tuple(builder, array(weights).shape)
        lanes = ir.VectorType(_INT, columns)(list(range(columns)))
        left = builder.trunc(builder.sub(width, column), _INT)
        inside = builder.icmp_signed("<", lanes, _repeated(builder, left, columns))

        def address(place: int, *index: Any) -> Any:
            kind = signature.args[place]
            return cgutils.get_item_pointer(context, builder, kind, array(place), index)

        def load(place: int, *index: Any) -> Any:
            start = builder.bitcast(address(place, *index), vector.as_pointer())
            if ragged:
                return _masked(builder, "load", vector, [start, _INT(4), inside, vector(None)])
            return builder.load(start, align=4)

        indices = [builder.add(row, row.type(offset)) for offset in range(rows)]
        sums = [cgutils.alloca_once_value(builder, load(bias, column)) for _ in indices]
        with cgutils.for_range(builder, depth) as loop:
            shared = load(weights, loop.index, column)
            for index, total in zip(indices, sums, strict=True):
                value = _repeated(
                    builder, builder.load(address(inputs, index, loop.index)), columns
                )
                term = builder.fmul(value, shared, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        floor = _repeated(builder, floor, columns)
        for index, total in zip(indices, sums, strict=True):
            value = builder.load(total)
            value = builder.select(builder.fcmp_ordered("<", value, floor), floor, value)
            start = builder.bitcast(address(outputs, index, column), vector.as_pointer())
            if ragged:
                _masked(builder, "store", vector, [value, start, _INT(4), inside])
            else:
                builder.store(value, start, align=4)

    def typed(
        _: Any,
        inputs: Any,
        weights: Any,
        bias: Any,
        floor: Any,
        outputs: Any,
        row: Any,
        column: Any,
    ) -> Any:
        ordered = (weights, bias, outputs)
        if any(a.dtype != types.float32 for a in (inputs, *ordered)) or any(
            a.layout != "C" for a in ordered
        ):
            return None  # Numba then reports the types that it was given.
        index = types.intp
        return types.void(inputs, weights, bias, types.float32, outputs, index, index), generate

    return intrinsic(typed)


def _repeated(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, count)(None))


def _masked(builder: Any, verb: str, vector: Any, arguments: list[Any]) -> Any:
    """LLVM's load or store of only the lanes that a mask picks."""
    result = vector if verb == "load" else ir.VoidType()
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.masked.{verb}.v{vector.count}f32.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)
