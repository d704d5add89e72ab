"""Keeping linear algebra on one thread where more would be slower."""

import contextlib
import functools
import importlib
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_LOWERING = threading.Lock()


def one_thread(pools: ThreadpoolController) -> AbstractContextManager[Any]:
    """Hold `pools` to one thread for the length of a `with` block.

    A limit may be the whole process's. A pool that is already on one thread is left alone, so
    blocks that overlap in several threads never take each other's limit for the one to put back.
    """
    with _LOWERING:
        wide = [pool.filepath for pool in pools.lib_controllers if pool.num_threads != 1]
        return pools.select(filepath=wide).limit(limits=1) if wide else contextlib.nullcontext()


@contextlib.contextmanager
def one_torch_thread(torch: ModuleType) -> Iterator[None]:
    """Hold `torch`, which the caller has imported, to one thread within a `with` block."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        if threads > 1:  # Otherwise it may be another thread's limit, which that one puts back.
            torch.set_num_threads(threads)


def one_blas_thread(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For code that alternates NumPy and SciPy calls.

    Each library has its own pool of spinning threads, and the two then fight over the cores.
    """

    @functools.wraps(function)
    def limited(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with one_thread(_blas_pools()):
            return function(*arguments, **keywords)

    return limited


@functools.cache
def _blas_pools() -> ThreadpoolController:
    importlib.import_module("scipy.linalg")  # It finds only the libraries that are loaded.
    return ThreadpoolController().select(user_api="blas")
