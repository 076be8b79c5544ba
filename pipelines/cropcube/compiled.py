"""How inner loops are compiled, and the two instructions that numba has no words for."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

LANES = 16  # values that `running_sums` takes at once


class _Cache(FunctionCache):
    """numba's own imports its compiler and SciPy, which loading machine code does not need."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]


def compiled(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and let other threads run meanwhile."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    loop: Any = numba.njit(**options)(function)
    loop._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return cast(Function, loop)


def _address(context: Any, builder: Any, signature: Any, args: Any, of: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(array.data, [args[1]]), of.as_pointer())


def _prefetch(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, ir.IntType(8))
        flags = [cgutils.int32_t(n) for n in (0, 3, 1)]  # to read, into every cache, data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *flags])

    return numba.void(array, numba.int64), emit


def _running_sums(_: Any, array: Any, at: Any, before: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(args[2].type, LANES)
        address = _address(context, builder, signature, args, vector)
        sums, zeros = builder.load(address, align=1), vector(None)
        picks = ir.VectorType(cgutils.int32_t, LANES)
        for shift in (1, 2, 4, 8):
            moved = picks(list(range(LANES - shift, 2 * LANES - shift)))
            sums = builder.add(sums, builder.shuffle_vector(zeros, sums, moved))
        start = builder.insert_element(zeros, args[2], cgutils.int32_t(0))
        builder.store(
            builder.add(sums, builder.shuffle_vector(start, zeros, picks(None))), address, 1
        )
        return builder.add(args[2], builder.extract_element(sums, cgutils.int32_t(LANES - 1)))

    return array.dtype(array, numba.int64, array.dtype), emit


prefetch = cast(Callable[[Any, Any], None], intrinsic(_prefetch))
"""`prefetch(array, at)` starts loading an element of the flat array, or beyond it, into cache."""

running_sums = cast(Callable[[Any, Any, Any], Any], intrinsic(_running_sums))
"""`running_sums(array, at, before)` sums LANES flat elements in place, and returns the last sum."""
