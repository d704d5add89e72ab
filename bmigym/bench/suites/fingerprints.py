"""Digests of code, by which a resumed run knows that earlier results still hold."""

import ast
import contextlib
import functools
import hashlib
import inspect
import sys
import uuid
from collections.abc import Iterable, Iterator
from logging import Logger
from pathlib import Path
from types import CellType, CodeType
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher

import bmigym

_PACKAGE = Path(bmigym.__file__).parent
_UNSCORED = ("cli", "viz")  # Folders that cannot change a score.
_DEEPEST = 32


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@functools.cache
def package_digest() -> str:
    """Of the parts of bmigym that decide a score."""
    folders = [path for path in _PACKAGE.iterdir() if path.name not in _UNSCORED]
    files = sorted(file for folder in folders for file in folder.rglob("*.py"))
    return digest([file.read_text("utf-8") for file in files])


def code_digest(found: Any) -> str:
    """Of a user's class, function or object: its module, and the modules of theirs it imports.

    Code that has no file, as in a notebook, gets a digest that never recurs.
    """
    while isinstance(found, functools.partial):
        found = found.func
    owner = found if inspect.isclass(found) or inspect.isroutine(found) else type(found)
    file = Path(getattr(sys.modules.get(owner.__module__), "__file__", None) or "").absolute()
    if not file.is_file():
        return uuid.uuid4().hex
    # The file may have been edited since it was imported, so the loaded code counts too.
    functions = [owner, *getattr(owner, "__dict__", {}).values()]
    loaded = [_instructions(f.__code__) for f in functions if inspect.isfunction(f)]
    return digest(owner.__qualname__, loaded, _own_sources(owner.__module__, file))


def state_digest(value: Any) -> str:
    """Of the numbers, text and arrays that an object holds.

    A pickle would not do: torch's differ from run to run, and some objects have none.
    """
    seen: dict[int, Any] = {}

    def contents(item: Any, depth: int) -> object:
        if item is None or isinstance(
            item, int | float | complex | str | bytes | Path | np.generic
        ):
            return item
        if id(item) in seen or depth > _DEEPEST or inspect.ismodule(item) or inspect.isclass(item):
            return getattr(item, "__name__", None)
        seen[id(item)] = item  # Kept alive, so that no other object takes its id.
        if hasattr(item, "detach") and hasattr(item, "numpy"):
            item = item.detach().double().numpy(force=True)
        if isinstance(item, np.ndarray) and not item.dtype.hasobject:
            return item.shape, hashlib.sha256(item.tobytes()).hexdigest()
        if inspect.isfunction(item):
            bound = item.__defaults__, item.__kwdefaults__, item.__closure__
            return _instructions(item.__code__), contents(bound, depth + 1)
        if isinstance(item, Logger | Dispatcher):  # Both lead to the state of the whole process.
            return contents(getattr(item, "py_func", None), depth + 1)
        if isinstance(item, set | frozenset):
            return sorted(repr(contents(part, depth + 1)) for part in item)
        return type(item).__name__, [contents(part, depth + 1) for part in _parts(item)]

    return digest(contents(value, 0))


def _parts(item: Any) -> Iterable[Any]:
    """Its items, or its attributes, or else what a pickle keeps, as of a deque or a partial."""
    with contextlib.suppress(Exception):  # Such as a lock or an open file, which hold no setting.
        if isinstance(item, CellType):
            return [item.cell_contents]
        state: Any = item if isinstance(item, dict | list | tuple) else object.__getstate__(item)
        if state is not None:
            return state.items() if isinstance(state, dict) else state
        return [
            list(part) if isinstance(part, Iterator) else part for part in item.__reduce_ex__(4)
        ]
    return []


def _instructions(code: CodeType) -> list[object]:
    constants = [
        _instructions(value) if isinstance(value, CodeType) else value
        for value in code.co_consts
        if not isinstance(value, frozenset)  # Its order differs between processes.
    ]
    return [code.co_code, code.co_names, constants]


def _own_sources(name: str, file: Path) -> list[object]:
    """A module's source, then that of the modules beside it that it leads to.

    For an installed package, its version stands for the rest.
    """
    root = file.parents[name.count(".") + (file.stem == "__init__")]
    package = sys.modules[name.partition(".")[0]]
    if package is bmigym or root.name in ("site-packages", "dist-packages"):
        return [file.read_bytes(), getattr(package, "__version__", None)]
    files = [file]
    for current in files:
        for stem in _imported_paths(current, root):
            found = [f for f in (Path(f"{stem}.py"), stem / "__init__.py") if f.is_file()]
            files += [f for f in found if f not in files and not f.is_relative_to(_PACKAGE)]
    return [each.read_bytes() for each in files]


def _imported_paths(file: Path, root: Path) -> Iterator[Path]:
    """Where each import in `file` would be under `root`, without a suffix."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # Compiled, or in the middle of an edit.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (root.joinpath(*alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = file.parents[node.level - 1] if node.level else root
            base = start.joinpath(*(node.module or "").split("."))
            yield from (base, *(base / alias.name for alias in node.names if alias.name != "*"))
