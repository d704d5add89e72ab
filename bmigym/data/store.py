"""The saved-model format: a NumPy `.npz` archive of plain arrays and one JSON header.

Nothing is pickled. A file can name only a `Storable` class of bmigym's, or one that the program
has already defined.
"""

import copy
import dataclasses
import importlib
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

import bmigym
from bmigym.core.arrays import Array
from bmigym.core.files import PathLike, atomic_path
from bmigym.data.limits import check_version
from bmigym.data.stored_classes import MODULE_OF

FORMAT_VERSION = 2
HEADER = "bmigym_header"


class Storable:
    """Gives a class `save` and `load`.

    The state is a dataclass's fields, or else the attributes without a leading underscore. It may
    hold numbers, text, None, arrays, lists, tuples, dicts with text keys and other `Storable`s.
    The names of the class and its state are part of the format.

    A field that format 1 lacked takes its value from `_format_1` when such a file is opened, so
    the object behaves as it did whatever the field's default is now.

    The file is a `.npz` archive. Its entry `bmigym_header` is JSON with `format` (2), `bmigym` (the
    version that wrote it) and `content`. There an object is `{"class": name, "state": ...}`, a dict
    `{"dict": {...}}`, a tuple `{"tuple": [...]}`, and `{"array": "array_0"}` names another entry of
    the archive. A file of a later format is refused.
    """

    _format_1: ClassVar[dict[str, Any]] = {}
    _classes: ClassVar[dict[str, type["Storable"]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        Storable._classes[_stored_name(cls)] = cls

    def save(self, path: PathLike) -> None:
        """Write to `path` atomically."""
        arrays: dict[str, Any] = {}
        header = {
            "format": FORMAT_VERSION,
            "bmigym": bmigym.__version__,
            "content": _encode(self, arrays),
        }
        arrays[HEADER] = json.dumps(header)
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read what `save` wrote."""
        try:
            with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                header = json.loads(str(archive[HEADER]))
                arrays = {name: archive[name] for name in archive.files}
            version, content = int(header["format"]), header["content"]
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"{path} is damaged, or is not a {cls.__name__} that bmigym saved ({error}). "
                "Check the file's name, or save it again."
            ) from None
        check_version(path, version, FORMAT_VERSION)
        try:
            if not issubclass(_class_named(content["class"]), cls):
                raise ValueError(f"{path} holds a {content['class']}, not a {cls.__name__}.")
            return _decode(content, arrays, version)
        except (KeyError, TypeError) as error:
            raise ValueError(f"{path} is damaged ({error!r}). Save it again.") from None

    def _state(self) -> dict[str, Any]:
        if dataclasses.is_dataclass(self):
            return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.init}
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        if dataclasses.is_dataclass(cls):
            return cls(**state)
        restored = cls.__new__(cls)
        vars(restored).update(state)
        return restored


def is_saved_model(path: PathLike) -> bool:
    """Whether `path` is a whole archive in this format, as against a file of plain data."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return f"{HEADER}.npy" in archive.namelist()


def _stored_name(cls: type) -> str:
    # Ours go by bare name so that they can move; a user's class cannot shadow one of them.
    ours = cls.__module__.startswith("bmigym.")
    return cls.__name__ if ours else f"{cls.__module__}.{cls.__qualname__}"


def _class_named(name: str) -> type[Storable]:
    if name in MODULE_OF:
        importlib.import_module(f"bmigym.{MODULE_OF[name]}")
    if name not in Storable._classes:
        raise ValueError(
            f"The file holds a {name}, which is not defined here. If it is your own class, import "
            "its module before loading; otherwise upgrade bmigym."
        )
    return Storable._classes[name]


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, Storable):
        return {"class": _stored_name(type(value)), "state": _encode(value._state(), arrays)}
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        name = f"array_{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, dict) and all(isinstance(name, str) for name in value):
        return {"dict": {name: _encode(item, arrays) for name, item in value.items()}}
    if isinstance(value, tuple):
        return {"tuple": [_encode(item, arrays) for item in value]}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if value is None or isinstance(value, int | float | str):
        return value
    raise TypeError(
        f"A {type(value).__name__} cannot be saved, because saved files hold no code. "
        "Use numbers, text, arrays or a Storable in its place."
    )


def _decode(value: Any, arrays: dict[str, Array], version: int) -> Any:
    match value:
        case {"class": name, "state": state}:
            cls = _class_named(name)
            lacking = copy.deepcopy(cls._format_1) if version == 1 else {}
            return cls._from_state(lacking | _decode(state, arrays, version))
        case {"array": name}:
            return arrays[name]
        case {"dict": items}:
            return {name: _decode(item, arrays, version) for name, item in items.items()}
        case {"tuple": items}:
            return tuple(_decode(item, arrays, version) for item in items)
        case list():
            return [_decode(item, arrays, version) for item in value]
    return value
