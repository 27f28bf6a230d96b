"""SciPy's matrix product, for kernels.

A kernel gets the routine's address as an argument, because one that held it could not be cached.
"""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

PLAIN, TRANSPOSED = ord("N"), ord("T")


@functools.cache
def gemm_address(is_complex: bool) -> int:
    return get_cython_function_address("scipy.linalg.cython_blas", "dz"[is_complex] + "gemm")


@intrinsic
def gemm(_: Any, address: Any, forms: Any, sizes: Any, terms: Any) -> Any:
    """C ← αAB + βC by columns. BLAS's 13 arguments come in three tuples, matrices as pointers."""
    arguments = [*forms, *sizes, *terms]
    kinds = dict.fromkeys((0, 1), types.int8) | dict.fromkeys((5, 10), arguments[6].target)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        raw, pointers = ir.IntType(8).as_pointer(), []
        given = [value for part in values[1:] for value in cgutils.unpack_tuple(builder, part)]
        for index, value in enumerate(given):
            if index not in (6, 8, 11):  # Fortran takes scalars by reference.
                value = context.cast(
                    builder, value, arguments[index], kinds.get(index, types.int32)
                )
                value = cgutils.alloca_once_value(builder, value)
            pointers.append(builder.bitcast(value, raw))
        shape = ir.FunctionType(ir.VoidType(), [raw] * len(pointers))
        builder.call(builder.inttoptr(values[0], shape.as_pointer()), pointers)
        return context.get_dummy_value()

    return types.none(address, forms, sizes, terms), build
