"""Compile a CPU kernel's helpers for the GPU, where each thread stands for one vector lane."""

import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from mrfisher.kernels.cuda.device import IS_SIMULATED, cuda

type Function = Callable[..., Any]


def jit(function: Function, device: bool = False, **tuning: Any) -> Any:
    """The simulator takes no options for tuning."""
    return cuda.jit(function, device=device, **({} if IS_SIMULATED else tuning))


def on_device(function: Function) -> Any:
    return jit(function, device=True, forceinline=True)


class Porter:
    """Copies functions, and the helpers that they call, with some global names replaced."""

    def __init__(self, **names: Any) -> None:
        self.names = names | {"inline": on_device}

    def __call__(self, function: Function) -> Any:
        return on_device(self.copy(function))

    def copy(self, function: Function) -> Function:
        """The copy as plain Python, which suits a function that makes helpers."""
        known = function.__globals__
        for name in _global_names(function.__code__) - self.names.keys():
            if isinstance(known.get(name), types.FunctionType):
                self.names[name] = self(known[name])
        return types.FunctionType(function.__code__, known | self.names, function.__name__)


def _global_names(code: types.CodeType) -> set[str]:
    inner = (own for own in code.co_consts if isinstance(own, types.CodeType))
    return set(code.co_names).union(*map(_global_names, inner))


def _simulated_pointers() -> tuple[Function, Function, Function]:
    class Pointer:
        def __init__(self, values: Any) -> None:
            self._values = values

        def __add__(self, offset: int) -> Any:
            return Pointer(self._values[offset:])

        def __getitem__(self, index: int) -> Any:
            value = self._values[index]
            return value if value.dtype == np.uint64 else value.item()

        def __setitem__(self, index: int, value: Any) -> None:
            self._values[index] = value

    return (
        lambda array, first, stride: Pointer(np.asarray(array._ary).reshape(-1)[first::stride]),
        lambda length, like: Pointer(np.empty(length, np.uint64)),
        lambda pointer, offset: pointer[offset // 8],
    )


def _compiled_pointers() -> tuple[Function, Function, Function]:
    from llvmlite import ir
    from numba.cuda import extending, models
    from numba.cuda import types as kinds

    class Strided(kinds.Type):
        def __init__(self, target: Any, stride: int) -> None:
            self.target, self.stride = target, stride
            super().__init__(f"pointer_to_{target}_by_{stride}")

    @extending.register_model(Strided)
    class _Model(models.PrimitiveModel):
        def __init__(self, manager: Any, pointer: Strided) -> None:
            element = manager.lookup(pointer.target).get_value_type()
            super().__init__(manager, pointer, element.as_pointer())

    def address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        index = context.cast(builder, values[1], signature.args[1], kinds.intp)
        steps = builder.mul(index, index.type(signature.args[0].stride))
        return builder.gep(values[0], [steps], inbounds=True)

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = context.cast(builder, values[2], signature.args[2], signature.args[0].target)
        builder.store(value, address(context, builder, signature, values))
        return context.get_dummy_value()

    def typed(result: Function) -> Function:
        return lambda _: lambda left, right: result(left) if isinstance(left, Strided) else None

    extending.type_callable(operator.add)(typed(lambda pointer: pointer))
    extending.type_callable(operator.getitem)(typed(lambda pointer: pointer.target))
    extending.type_callable(operator.setitem)(
        lambda _: lambda left, index, value: kinds.none if isinstance(left, Strided) else None
    )
    extending.lower_builtin(operator.add, Strided, kinds.Integer)(address)
    extending.lower_builtin(operator.getitem, Strided, kinds.Integer)(
        lambda context, builder, *rest: builder.load(address(context, builder, *rest))
    )
    extending.lower_builtin(operator.setitem, Strided, kinds.Integer, kinds.Any)(write)

    @extending.intrinsic
    def strided(_: Any, array: Any, first: Any, stride: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            data = context.make_array(array)(context, builder, values[0]).data
            return builder.gep(data, [values[1]], inbounds=True)

        if isinstance(stride, kinds.IntegerLiteral):
            return Strided(array.dtype, stride.literal_value)(array, kinds.intp, stride), build

    @extending.intrinsic
    def scratch(_: Any, length: Any, like: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            with builder.goto_entry_block():
                room = builder.alloca(ir.ArrayType(ir.IntType(64), length.literal_value))
            return builder.bitcast(room, ir.IntType(64).as_pointer())

        if isinstance(length, kinds.IntegerLiteral):
            return Strided(kinds.uint64, 1)(length, like), build

    @extending.intrinsic
    def at_byte(_: Any, pointer: Any, offset: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            raw = builder.bitcast(values[0], ir.IntType(8).as_pointer())
            return builder.load(builder.bitcast(builder.gep(raw, [values[1]]), values[0].type))

        return pointer.target(pointer, kinds.intp), build

    return strided, scratch, at_byte


# `strided(array, first, stride)` points at every stride-th value. The others are as on the CPU.
strided, scratch, at_byte = _simulated_pointers() if IS_SIMULATED else _compiled_pointers()
