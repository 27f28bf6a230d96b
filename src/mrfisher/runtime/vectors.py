"""Explicit SIMD vectors and unchecked pointers for kernels.

LLVM lowers these to whatever the processor has, so results are the same on every machine. Vectors
take Python's operators, with a scalar on the right standing for itself in every lane. The
functions here exist in compiled code only.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector = Any
Pointer = Any

_INT32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"{element}x{count}")


class PointerType(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"pointer_to_{target}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


@register_model(PointerType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pointer: PointerType) -> None:
        super().__init__(
            manager, pointer, manager.lookup(pointer.target).get_value_type().as_pointer()
        )


def _coerce(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    """`value` as the type wanted, a scalar being copied to every lane of a vector."""
    if given == wanted or not isinstance(wanted, VectorType):
        return context.cast(builder, value, given, wanted)
    empty = ir.Constant(context.get_value_type(wanted), None)
    scalar = context.cast(builder, value, given, wanted.element)
    first = builder.insert_element(empty, scalar, _INT32(0))
    return builder.shuffle_vector(
        first, empty, ir.Constant(ir.VectorType(_INT32, wanted.count), None)
    )


def _define_operator(symbols: list[Any], build: Any, compares: bool = False) -> None:
    def result_type(left: Any, right: Any) -> Any:
        if isinstance(left, VectorType) and (right == left or isinstance(right, types.Number)):
            return VectorType(types.boolean, left.count) if compares else left
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = signature.args
        return build(
            builder, left.element, values[0], _coerce(context, builder, values[1], right, left)
        )

    for symbol in symbols:
        type_callable(symbol)(lambda _: result_type)
        lower_builtin(symbol, VectorType, VectorType)(lower)
        lower_builtin(symbol, VectorType, types.Number)(lower)


def _arithmetic(name: str) -> Any:
    def build(builder: Any, element: Any, left: Any, right: Any) -> Any:
        prefix = "f" if isinstance(element, types.Float) else ""
        return getattr(builder, prefix + name)(left, right)

    return build


def _comparison(sign: str) -> Any:
    def build(builder: Any, element: Any, left: Any, right: Any) -> Any:
        if isinstance(element, types.Float):
            return builder.fcmp_ordered(sign, left, right)
        return (builder.icmp_signed if element.signed else builder.icmp_unsigned)(sign, left, right)

    return build


for _symbol, _name in [
    ("add", "add"), ("sub", "sub"), ("mul", "mul"), ("and", "and_"), ("or", "or_"),
    ("xor", "xor"), ("lshift", "shl"), ("rshift", "lshr"), ("truediv", "div"),
]:  # fmt: skip
    _define_operator(
        [getattr(operator, f"__{i}{_symbol}__") for i in ("", "i")], _arithmetic(_name)
    )
for _symbol, _name in [("eq", "=="), ("ne", "!="), ("lt", "<"), ("gt", ">")]:
    _define_operator([getattr(operator, _symbol)], _comparison(_name), compares=True)


@type_callable(operator.invert)
def _type_invert(_: Any) -> Any:
    return lambda vector: vector if isinstance(vector, VectorType) else None


@lower_builtin(operator.invert, VectorType)
def _lower_invert(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.not_(values[0])


@type_callable(operator.getitem)
def _type_read(_: Any) -> Any:
    def result_type(source: Any, index: Any) -> Any:
        if isinstance(source, PointerType):
            return source.target
        return source.element if isinstance(source, VectorType) else None

    return result_type


@type_callable(operator.setitem)
def _type_write(_: Any) -> Any:
    return lambda target, index, value: types.none if isinstance(target, PointerType) else None


@type_callable(operator.add)
def _type_advance(_: Any) -> Any:
    return lambda left, right: left if isinstance(left, PointerType) else None


@lower_builtin(operator.add, PointerType, types.Integer)
def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(values[0], [index], inbounds=True)


@lower_builtin(operator.getitem, PointerType, types.Integer)
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values), align=1)


@lower_builtin(operator.getitem, VectorType, types.Integer)
def _read_lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(*values)


@lower_builtin(operator.setitem, PointerType, types.Integer, types.Any)
def _write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = _coerce(context, builder, values[2], signature.args[2], signature.args[0].target)
    builder.store(value, _address(context, builder, signature, values), align=1)
    return context.get_dummy_value()


def _pointer_into(array: Any, target: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.bitcast(data, context.get_value_type(PointerType(target)))

    return build


@intrinsic
def scalars(_: Any, array: Any) -> Any:
    """A C-contiguous array as a flat pointer, with no test for negative indices."""
    if array.layout == "C":
        return PointerType(array.dtype)(array), _pointer_into(array, array.dtype)


@intrinsic(prefer_literal=True)
def vectors(_: Any, array: Any, count: Any) -> Any:
    """A C-contiguous array as a flat pointer to vectors of `count` lanes."""
    if array.layout == "C":
        target = VectorType(array.dtype, count.literal_value)
        return PointerType(target)(array, count), _pointer_into(array, target)


@intrinsic(prefer_literal=True)
def scratch(_: Any, length: Any, like: Any) -> Any:
    """Uninitialised stack room for a constant number of values. It stays in registers if it can."""
    target = types.unliteral(like)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = context.get_value_type(target)
        with builder.goto_entry_block():
            room = builder.alloca(ir.ArrayType(element, length.literal_value))
        return builder.bitcast(room, element.as_pointer())

    return PointerType(target)(length, like), build


@intrinsic
def at_byte(_: Any, pointer: Any, offset: Any) -> Any:
    """The value that starts `offset` bytes past the pointer. It saves a shift in a hot loop."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        raw = builder.bitcast(values[0], ir.IntType(8).as_pointer())
        address = builder.gep(raw, [context.cast(builder, values[1], offset, types.intp)])
        return builder.load(builder.bitcast(address, values[0].type), align=1)

    return pointer.target(pointer, offset), build


@intrinsic
def like(_: Any, vector: Any, pointer: Any) -> Any:
    """The scalars that start at the pointer, as a vector of the same type as the first."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.bitcast(values[1], values[0].type.as_pointer()), align=1)

    return vector(vector, pointer), build


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, count: Any) -> Any:
    """A vector with `value` in each of `count` lanes."""
    result = VectorType(types.unliteral(value), count.literal_value)
    return result(value, count), lambda c, b, s, v: _coerce(c, b, v[0], value, result)


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Lane by lane, `chosen` where the condition holds. One of the two may be a scalar."""
    result = chosen if isinstance(chosen, VectorType) else otherwise

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        both = [_coerce(context, builder, values[i], signature.args[i], result) for i in (1, 2)]
        return builder.select(values[0], *both)

    return result(condition, chosen, otherwise), build


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """The same numbers in another type. Floats are cut towards zero."""
    source, target = vector.element, dtype.dtype
    if isinstance(source, types.Float):
        name = "fptrunc" if target.bitwidth < source.bitwidth else "fpext"
        name = name if isinstance(target, types.Float) else "fptosi"
    elif isinstance(target, types.Float):
        name = "sitofp"
    else:
        name = "trunc" if target.bitwidth < source.bitwidth else "zext"
    result = VectorType(target, vector.count)
    name = "bitcast" if source == target else name
    return result(vector, dtype), lambda c, b, s, v: getattr(b, name)(
        v[0], c.get_value_type(result)
    )


@intrinsic
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of another type."""
    result = VectorType(dtype.dtype, vector.count * vector.element.bitwidth // dtype.dtype.bitwidth)
    return result(vector, dtype), lambda c, b, s, v: b.bitcast(v[0], c.get_value_type(result))


@intrinsic
def any_bit(_: Any, vector: Any) -> Any:
    """Whether any bit of an integer vector is set."""
    whole = ir.IntType(vector.count * vector.element.bitwidth)
    return types.boolean(vector), lambda c, b, s, v: b.icmp_unsigned(
        "!=", b.bitcast(v[0], whole), whole(0)
    )


@intrinsic
def pack(_: Any, condition: Any) -> Any:
    """A vector of truth values as the bits of an integer, lane 0 lowest."""
    whole = ir.IntType(condition.count)
    return types.int64(condition), lambda c, b, s, v: b.zext(b.bitcast(v[0], whole), ir.IntType(64))


@intrinsic
def gather(_: Any, source: Any, indices: Any) -> Any:
    """`source[index]` for the index in each lane."""
    result = VectorType(source.target, indices.count)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        gathered = ir.Constant(context.get_value_type(result), None)
        for lane in map(_INT32, range(indices.count)):
            address = builder.gep(values[0], [builder.extract_element(values[1], lane)])
            gathered = builder.insert_element(gathered, builder.load(address), lane)
        return gathered

    return result(source, indices), build


@intrinsic
def count_bits(_: Any, vector: Any) -> Any:
    """The number of set bits in each lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"llvm.ctpop.v{vector.count}i{vector.element.bitwidth}"
        shape = ir.FunctionType(values[0].type, [values[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), values)

    return vector(vector), build


@intrinsic
def lowest_bit(_: Any, integer: Any) -> Any:
    """The place of the lowest set bit of a non-zero integer."""
    return integer(integer), lambda c, b, s, v: b.cttz(v[0], ir.IntType(1)(1))
