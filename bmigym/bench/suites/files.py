"""Suites in TOML. Reading one runs no code; the decoders that it names load when it is run."""

import dataclasses
import importlib
import inspect
import json
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from bmigym.bench.suites.agent_suite import AgentCondition, AgentSuite
from bmigym.bench.suites.entrants import Entrant
from bmigym.bench.suites.plan import MAX_SUBJECTS, check_distinct
from bmigym.bench.suites.suite import Condition, Suite
from bmigym.bench.systems import SYSTEMS
from bmigym.core.checks import check_choice, check_count
from bmigym.core.files import PathLike
from bmigym.data.store import Storable
from bmigym.data.stored_classes import MODULE_OF
from bmigym.sim.cursor.changes import Change
from bmigym.sim.cursor.population import Population
from bmigym.sim.cursor.user import User
from bmigym.sim.subject import Subject
from bmigym.sim.tasks import Task, make_task

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
MAX_BYTES = 2**24


def load_suite(suite: PathLike) -> Suite | AgentSuite:
    """The built-in suite of that name, or the one in a TOML file.

    Files and modules that it names are looked for beside it.

    The file's keys are the attributes of `Suite` and `Condition`, or of `AgentSuite` if it names
    another `system`. A decoder is a name, `"module:Class"`, a saved file, or a table of `use`,
    `name` and `options`. A task is a table of its `name` and settings. A change is a table of its
    `class` and settings, which may be such tables too.

    Each of `subjects` has a `file`; or a `preset`, a `count`, the first `seed` and the preset's
    settings. `name` names the group, and `user = "BallisticUser"` or `population = "LatentEncoder"`
    replaces that part. A suite may have 2,000 subjects and a million cells.

    Reading a suite runs no code. Running it imports the modules that it names, and calls only
    classes that have a decoder's or an agent's methods.

    >>> load_suite("quick").reference
    'refit'
    """
    path = suite_path(suite)
    check_count(f"The size of {path} in bytes", path.stat().st_size, 0, MAX_BYTES)
    raw = path.read_bytes()
    try:  # PowerShell writes `--show > my.toml` as UTF-16, and Notepad may add a byte-order mark.
        table = tomllib.loads(raw.decode(json.detect_encoding(raw)))
        system = table.pop("system", Suite.system)
        check_choice("system", system, SYSTEMS)
        if system == Suite.system:
            return _suite(table, path.resolve())
        return _agent_suite(system, table, path.resolve())
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise ValueError(f"{path} is not TOML in UTF-8: {error}. Mend it there.") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None


def suite_path(suite: PathLike) -> Path:
    path = BUILT_IN.get(str(suite).lower(), Path(suite))
    if not path.is_file():
        raise FileNotFoundError(
            f"There is no suite {str(suite)!r}. Give {', '.join(BUILT_IN)} or a TOML file's path."
        )
    return path


def _suite(table: dict[str, Any], path: Path) -> Suite:
    _check_keys("the suite", table, [field.name for field in dataclasses.fields(Suite)])
    for required in ("decoders", "subjects"):
        if required not in table:
            raise ValueError(f"It has no {required}. `bmigym bench --show` prints an example.")
    task = _task(table.get("task", {}), None)
    subjects = [
        named for group in _listed(table["subjects"]) for named in _subjects(group, path.parent)
    ]
    check_distinct("subjects", (name for name, _ in subjects))
    parts: dict[str, Any] = {
        "name": str(table.get("name", path.stem)),
        "decoders": [_entrant(entry, path.parent) for entry in _listed(table["decoders"])],
        "subjects": dict(subjects),
        "task": task,
    }
    if "seeds" in table:
        if not isinstance(table["seeds"], list):
            raise ValueError("seeds must be a list, such as [0, 1, 2].")
        parts["seeds"] = tuple(table["seeds"])
    if "conditions" in table:
        parts["conditions"] = tuple(
            _condition(c, task, path.parent) for c in _listed(table["conditions"])
        )
    return Suite(**(table | parts))


def _agent_suite(system: str, table: dict[str, Any], path: Path) -> AgentSuite:
    _check_keys("the suite", table, [field.name for field in dataclasses.fields(AgentSuite)])
    if "agents" not in table:
        raise ValueError(f"It has no agents. `bmigym bench --suite {system} --show` prints some.")
    parts: dict[str, Any] = {
        "name": str(table.get("name", path.stem)),
        "agents": [_entrant(entry, path.parent, system) for entry in _listed(table["agents"])],
    }
    if "subjects" in table:
        parts["subjects"] = _named_settings("subjects", table["subjects"], path.parent)
    if "conditions" in table:
        named = _named_settings("conditions", table["conditions"], path.parent)
        parts["conditions"] = [AgentCondition(*each) for each in named.items()]
    return AgentSuite(system=system, **(table | parts))


def _named_settings(what: str, entries: Any, folder: Path) -> dict[str, dict[str, Any]]:
    """Tables with a `name`, whose other keys are keywords of an environment."""
    tables = [dict(_table(what, entry)) for entry in _listed(entries)]
    if not all("name" in table for table in tables):
        raise ValueError(f'Each of the {what} needs a name, as in name = "usual".')
    names = [str(table.pop("name")) for table in tables]
    check_distinct(what, names)
    return {
        name: {key: _setting(value, folder) for key, value in table.items()}
        for name, table in zip(names, tables, strict=True)
    }


def _setting(value: Any, folder: Path) -> Any:
    """A table stands for an object of its `class`, and a name that ends in .npz for a file."""
    if isinstance(value, dict):
        return _built({"class": ""} | value, Storable, folder)
    return folder / value if isinstance(value, str) and value.endswith(".npz") else value


def _entrant(entry: Any, folder: Path, system: str = Suite.system) -> Entrant:
    entry = {"use": entry} if isinstance(entry, str) else entry
    _check_keys("a decoder", entry, ("use", "name", "options"))
    if not isinstance(entry.get("use"), str):
        raise ValueError('A decoder\'s table needs `use`, as in use = "wiener".')
    options = _table("a decoder's options", entry.get("options", {}))
    name = str(entry.get("name", ""))
    return Entrant(entry["use"], name, options, folder, classes_only=True, system=system)


def _subjects(group: Any, folder: Path) -> list[tuple[str, Subject]]:
    settings = dict(_table("subjects", group))
    if "file" in settings:
        _check_keys("a saved subject", settings, ("file", "name"))
        path = folder / settings["file"]
        return [(str(settings.get("name", path.stem)), Subject.load(path))]
    drawn = [
        key for maker in (Population.synthetic, User) for key in inspect.signature(maker).parameters
    ]
    own = ["file", "name", "count", "preset", "bin_width", "user", "population"]
    _check_keys("a subject", settings, [*own, *drawn])
    name = settings.pop("name", settings.get("preset", "synthetic"))
    preset, count, first = (
        settings.pop("preset", "monkey"),
        settings.pop("count", 1),
        settings.pop("seed", 0),
    )
    check_count("count", count, 1, MAX_SUBJECTS)
    check_count("a subject's seed", first, 0)
    parts: dict[str, Any] = {
        key: settings.pop(key) for key in ("user", "population") if key in settings
    }
    return [
        (
            f"{name}-{seed}",
            _with_parts(Subject.preset(preset, seed, **settings), parts, seed, folder),
        )
        for seed in range(first, first + count)
    ]


def _with_parts(subject: Subject, parts: dict[str, Any], seed: int, folder: Path) -> Subject:
    """`subject` with another built-in user or encoder. An encoder is drawn with `seed`."""
    for key, entry in parts.items():
        settings = _table(key, {"class": entry} if isinstance(entry, str) else entry)
        drawn = {"seed": seed} if key == "population" else {}
        part = _built({"class": ""} | drawn | settings, Storable, folder)
        subject = dataclasses.replace(subject, **{key: part})
    return subject


def _task(entry: Any, base: Task | None) -> Task:
    """A task of another kind starts from its own defaults; otherwise `entry` alters `base`."""
    settings = dict(_table("task", {"name": entry} if isinstance(entry, str) else entry))
    if base is not None:
        settings.setdefault("bin_width", base.bin_width)
    return make_task(settings.pop("name", base or "center-out"), **settings)


def _condition(entry: Any, task: Task, folder: Path) -> Condition:
    _check_keys("a condition", entry, [field.name for field in dataclasses.fields(Condition)])
    if "name" not in entry:
        raise ValueError('Each condition needs a name, as in name = "next day".')
    parts = {
        "name": str(entry["name"]),
        "task": _task(entry.get("task", {}), task),
        "changes": tuple(_change(change, folder) for change in _listed(entry.get("changes", []))),
    }
    return Condition(**(entry | parts))


def _change(entry: Any, folder: Path) -> Change:
    settings = _table("a change", {"class": entry} if isinstance(entry, str) else entry)
    return _built({"class": ""} | settings, Change, folder)


def _built(table: dict[str, Any], kind: Any, folder: Path) -> Any:
    """The dataclass `kind`, or the one under it that `table["class"]` names.

    A setting may be a table too: of its default's class, unless it names another.
    """
    settings = dict(table)
    if "class" in settings:
        name = str(settings.pop("class"))
        if name in MODULE_OF:
            importlib.import_module(f"bmigym.{MODULE_OF[name]}")
        check_choice("class", name, sorted(_subclasses(kind)))
        kind = _subclasses(kind)[name]
    fields = {field.name: field for field in dataclasses.fields(kind) if field.init}
    _check_keys(kind.__name__, settings, fields)
    for key, value in settings.items():
        default = fields[key].default_factory
        if isinstance(value, dict) and ("class" in value or dataclasses.is_dataclass(default)):
            settings[key] = _built(value, Storable if "class" in value else default, folder)
        elif isinstance(value, str) and "PathLike" in str(fields[key].type):
            settings[key] = folder / value
        elif isinstance(value, list):
            settings[key] = tuple(value)
    return kind(**settings)


def _subclasses(base: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for child in base.__subclasses__():
        if hasattr(child, "__dataclass_fields__") and not inspect.isabstract(child):
            found[child.__name__] = child
        found |= _subclasses(child)
    return found


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _table(what: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{what} is {value!r}, but must be a table of settings.")
    return value


def _check_keys(what: str, table: Any, known: Collection[str]) -> None:
    if unknown := [key for key in _table(what, table) if key not in known]:
        raise ValueError(
            f"{what} has no setting {unknown[0]!r}. It has {', '.join(known)}. "
            "A line belongs to the nearest [heading] above it."
        )
