"""The decoders in a suite: how each is named, found and built."""

import copy
import importlib
import inspect
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from bmigym.agents.policy import Policy, is_sb3_model, load_decoder
from bmigym.bench.adapters import can_decode, prepare
from bmigym.bench.training.protocols import PROTOCOLS, label
from bmigym.bench.training.session import Session
from bmigym.decoders.base import Steppable

ENTRY_POINTS = "bmigym.decoders"


@dataclass(frozen=True, eq=False)
class Entrant:
    """One decoder in a suite.

    Attributes
    ----------
    source : a protocol's or entry point's name, `"module:Class"`, `"file.py:Class"` or a saved
        decoder's path; or a class, a function that returns a decoder, or a decoder.
    name : what results call it.
    options : keywords for the protocol, class or function.
    folder : where modules and files are looked for.
    classes_only : refuse to call anything but a decoder's class, as befits a name from a file.
    """

    source: Any
    name: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    folder: Path = field(default_factory=Path.cwd)
    classes_only: bool = False

    def __post_init__(self) -> None:
        source = self.source
        if isinstance(source, Path):
            source = str(source)
        if isinstance(source, str):
            source = source.strip().lower() if source.strip().lower() in PROTOCOLS else source
            default = source.rpartition(":")[2] if _names_code(source) else Path(source).name
        else:
            default = getattr(source, "__name__", type(source).__name__)
        if is_sb3_model(source):  # Its environment and buffers need not travel to each worker.
            source = Policy.from_sb3(source)
        vars(self).update(source=source, name=self.name or default)

    @property
    def built_in(self) -> bool:
        return isinstance(self.source, str) and self.source in PROTOCOLS

    @property
    def ceiling(self) -> bool:
        """Whether it is the oracle, which reads the intent."""
        return self.built_in and self.source == "oracle"

    @property
    def label(self) -> str:
        """Its name in tables and figures."""
        if self.built_in and self.name == self.source:
            return label(self.name)
        return f"{self.name} (ceiling)" if self.ceiling else self.name

    def same_as(self, other: "Entrant") -> bool:
        """Whether both stand for one decoder with the same options."""
        return self.source == other.source and repr(self.options) == repr(other.options)

    def find(self) -> Any:
        """What `source` stands for. This imports the user's module."""
        source = self.source
        if not isinstance(source, str):
            return source
        if self.built_in:
            return PROTOCOLS[source]
        if _names_code(source):
            return self._import(*source.rsplit(":", 1))
        plugins = entry_points(group=ENTRY_POINTS)
        if source in plugins.names:
            return plugins[source].load()
        if source.endswith(".py"):
            raise ValueError(f"Name the class in that file too, as in {source}:MyDecoder.")
        if (self.folder / source).is_file():
            return load_decoder(self.folder / source)
        raise ValueError(
            f"There is no decoder or file {source!r}. Give module:Class, a saved decoder's path, "
            f"or one of {', '.join([*PROTOCOLS, *sorted(plugins.names)])}."
        )

    def calibrate(self, found: Any, session: Session) -> Steppable:
        """A new decoder from what `find` gave, trained in `session` if it learns."""
        if self.built_in:
            return found(session, **self.options)
        return prepare(partial(self.build, found, session), session)

    def build(self, found: Any, session: Session) -> Any:
        """A user's decoder before any training. Its constructor may ask for the session's shape."""
        if not inspect.isclass(found) and can_decode(found):
            return copy.deepcopy(found)
        wanted = inspect.signature(found).parameters
        shape = {key: getattr(session, key) for key in ("channels", "bin_width") if key in wanted}
        return found(**(shape | self.options))

    def _import(self, module: str, attribute: str) -> Any:
        folder, file = self.folder, None
        if module.endswith(".py"):
            file = (folder / module).resolve()
            folder, module = file.parent, file.stem
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
        importlib.invalidate_caches()
        try:
            imported = importlib.import_module(module)
            where = getattr(imported, "__file__", None) or "Python itself"
            if file and Path(where).resolve() != file:
                raise ImportError(f"{module} means {where} here; check or change the file's name")
            found: Any = imported
            for part in attribute.split("."):
                found = getattr(found, part)
        except Exception as error:
            raise ValueError(
                f"{self.source} cannot be loaded ({type(error).__name__}: {error}). "
                f"Modules are looked for in {folder} and among installed packages."
            ) from error
        if self.classes_only and not (inspect.isclass(found) and can_decode(found)):
            raise ValueError(
                f"{self.source} is not a decoder's class, with step(counts, cursor), and a suite "
                "file may call nothing else. Pass a function with --decoder."
            )
        return found


def as_entrants(decoders: Iterable[Any] | Mapping[str, Any]) -> tuple[Entrant, ...]:
    """Entrants from a list of `Entrant`s or of their sources, or from sources by name."""
    if isinstance(decoders, Mapping):
        return tuple(Entrant(source, name) for name, source in decoders.items())
    if isinstance(decoders, str) or not isinstance(decoders, Iterable) or can_decode(decoders):
        decoders = [decoders]
    return tuple(entry if isinstance(entry, Entrant) else Entrant(entry) for entry in decoders)


def _names_code(source: str) -> bool:
    module, _, attribute = source.rpartition(":")  # A Windows path has a colon too.
    return bool(module) and all(part.isidentifier() for part in attribute.split("."))
