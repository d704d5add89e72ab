"""Compiled code on disk: never stale, and quick to load."""

import contextlib
import functools
import hashlib
import re
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from bmigym.core.files import cache_dir

# `_QuickCache` leans on Numba's internals, so it serves only the releases that it was tried on.
_NEWEST_TRIED = (0, 68)

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (bmigym[\w.]*) import (\w*)", re.MULTILINE)


def keep_on_disk(dispatcher: Any) -> None:
    """Cache what `dispatcher` compiles. Where no folder is writable, each process compiles anew.

    Numba notices a change only in a function's own file. The folder is therefore named after
    every bmigym source file that the function's module imports at its top.
    """
    config, function = cast(Any, numba.config), dispatcher.py_func
    chosen = config.CACHE_DIR
    root = Path(chosen) if chosen else cache_dir() / "compiled"
    config.CACHE_DIR = str(root / _fingerprint(Path(function.__code__.co_filename)))
    try:
        with contextlib.suppress(RuntimeError):
            if numba.version_info.short <= _NEWEST_TRIED:
                dispatcher._cache = _QuickCache(function)
            else:
                dispatcher.enable_caching()
    finally:
        config.CACHE_DIR = chosen


class _QuickCache(FunctionCache):
    """Numba's own first imports all that it could compile, and SciPy: a third of a warm start.

    Machine code needs only the runtime. The compiler imports the rest for itself, on a miss.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


@functools.cache
def _fingerprint(source: Path) -> str:
    digest, files = hashlib.sha256(), [source]
    for file in files:
        text, imports = _read(file)
        digest.update(text)
        files += [imported for imported in imports if imported not in files]
    return digest.hexdigest()[:16]


@functools.cache
def _read(file: Path) -> tuple[bytes, list[Path]]:
    """A file's text, and the bmigym files that it imports at its top."""
    text = file.read_bytes()
    imports: list[Path] = []
    for module, name in _IMPORT.findall(text):
        base = _ROOT.joinpath(*module.decode().split("."))
        imports += filter(Path.is_file, (base.with_suffix(".py"), base / f"{name.decode()}.py"))
    return text, list(dict.fromkeys(imports))
