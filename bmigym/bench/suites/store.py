"""The folder in which a run keeps each finished job, so that it can be killed and resumed."""

import json
from pathlib import Path
from typing import Any

from bmigym.core.files import atomic_path

FORMAT_VERSION = 1
_FILES = ("settings.json", "results.csv", "summary.csv", "report.html")


class JobStore:
    """`settings.json`, and in `jobs/` a JSON file a job, each written whole or not at all.

    A folder that holds jobs with other `settings` is refused, unless `restart` discards them.
    """

    def __init__(self, folder: Path, settings: dict[str, str], restart: bool) -> None:
        self._jobs, path = folder / "jobs", folder / "settings.json"
        finished = list(self._jobs.glob("job-*.json"))
        earlier = _read(path) if path.exists() else {}
        ours = finished or "bmigym_suite_format" in earlier
        if not ours and (taken := [name for name in _FILES if (folder / name).exists()]):
            raise FileExistsError(
                f"{folder / taken[0]} would be overwritten, and no run that can be resumed made "
                "it. Move it, or give another folder (--out)."
            )
        current = {"bmigym_suite_format": FORMAT_VERSION} | settings
        if restart:
            for file in finished:
                file.unlink()
        elif finished and earlier != current:
            changed = [name for name in current if earlier.get(name) != current[name]]
            raise ValueError(
                f"{folder} holds results from other settings ({', '.join(changed)}), which must "
                "not be mixed with these. Give another folder (--out), or discard them (--restart)."
            )
        _write(path, current)

    def get(self, key: str) -> list[dict[str, Any]] | None:
        """A finished job's rows. A file that a power cut has damaged counts as unfinished."""
        path = self._jobs / f"job-{key}.json"
        return _read(path).get("rows") if path.exists() else None

    def put(self, key: str, rows: list[dict[str, Any]]) -> None:
        _write(self._jobs / f"job-{key}.json", {"rows": rows})


def _read(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def _write(path: Path, content: dict[str, Any]) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(content), "utf-8")
