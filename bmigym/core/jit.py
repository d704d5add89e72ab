"""The one way to compile a function."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import numba
from numba.extending import register_jitable

from bmigym.core.kernel_cache import keep_on_disk

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets LLVM vectorise sums. It leaves out `nnan` and `ninf`, so that NaN tests still work.
FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}

# No kernel is passed as a value, so none needs the time that an entry from C takes to compile.
_SHARED_OPTIONS = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, allocates: bool = True, **options: Any) -> Any:
    """`numba.njit` without the GIL, with NumPy's division and a cache; `options` go to Numba.

    `allocates=False` promises that the function makes no array. That turns off reference counting,
    whose atomic operations otherwise dominate a short step, and inlines it into its callers.
    """
    if function is None:
        return functools.partial(kernel, allocates=allocates, **options)
    defaults = _SHARED_OPTIONS | {"nogil": True, "_nrt": allocates, "forceinline": not allocates}
    compiled = cast(Any, numba.njit)(**defaults | options)(function)
    if compiled is not function:  # It is, under NUMBA_DISABLE_JIT.
        keep_on_disk(compiled)
    return compiled


@overload
def subkernel(function: Function, /) -> Function: ...
@overload
def subkernel(**options: Any) -> Callable[[Function], Function]: ...
def subkernel(function: Any = None, /, *, inlined: bool = True, **options: Any) -> Any:
    """A function that only kernels call, and that makes no array.

    It is compiled and cached as part of its callers. Having no entry from Python, it compiles in
    about half the time.
    """
    if function is None:
        return functools.partial(subkernel, inlined=inlined, **options)
    defaults = _SHARED_OPTIONS | {"_nrt": False, "forceinline": inlined}
    return register_jitable(**defaults | options)(function)
