"""Vectors of eight floats, which LLVM lowers to whatever the processor has."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from fourfold.kernels.intrinsics import operation

LANES = 8
_INDICES = ir.VectorType(ir.IntType(32), LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(name=f"Lanes({item})")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        item = manager.lookup(kind.item).get_value_type()
        super().__init__(manager, kind, ir.VectorType(item, LANES))


register_model(_Lanes)(_LanesModel)


def _greater(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _as_bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))


@operation
def load_lanes(typing: Any, array: Any, index: Any) -> Any:
    """Eight items from `index` on, all of which must lie inside the array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.bitcast(builder.gep(data, [args[1]]), pointer), align=1)

    return _Lanes(array.dtype)(array, types.int64), emit


@operation
def first_lanes(typing: Any, lanes: Any, count: Any) -> Any:
    """The first `count` lanes, and minus infinity in the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zeros = _INDICES([0] * LANES)
        ends = builder.insert_element(zeros, args[1], ir.IntType(32)(0))
        ends = builder.shuffle_vector(ends, ends, zeros)
        kept = builder.icmp_signed("<", _INDICES(list(range(LANES))), ends)
        return builder.select(kept, args[0], args[0].type([float("-inf")] * LANES))

    return lanes(lanes, types.int32), emit


@operation
def greater(typing: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _greater(builder, *args)

    return left(left, right), emit


@operation
def greatest(typing: Any, lanes: Any) -> Any:
    """The greatest lane, in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        top = args[0]
        for distance in (4, 2, 1):
            partners = _INDICES([lane ^ distance for lane in range(LANES)])
            top = _greater(builder, top, builder.shuffle_vector(top, top, partners))
        return top

    return lanes(lanes), emit


@operation
def equal_bits(typing: Any, left: Any, right: Any) -> Any:
    """A bit for each lane in which the two are equal."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_bits(builder, builder.fcmp_ordered("==", *args))

    return types.uint64(left, right), emit


@operation
def nan_bits(typing: Any, left: Any, right: Any) -> Any:
    """A bit for each lane in which either is NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_bits(builder, builder.fcmp_unordered("uno", *args))

    return types.uint64(left, right), emit
