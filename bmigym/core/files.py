"""Atomic writes and the cache folder."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import platformdirs

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces `path` once it is written.

    After an error or a kill, whatever was at `path` is still there. A file keeps its permissions.
    """
    final = Path(path)
    if final.is_dir():
        raise IsADirectoryError(f"{final} is a folder. Give the name of a file to write.")
    final.parent.mkdir(parents=True, exist_ok=True)
    temporary = final.with_name(f".{uuid.uuid4().hex}-partial{final.suffix}")
    try:
        yield temporary
        if final.exists():
            shutil.copymode(final, temporary)
        temporary.replace(final)
    finally:
        temporary.unlink(missing_ok=True)


def cache_dir() -> Path:
    """Where compiled code and trained defaults go: `BMIGYM_CACHE_DIR`, else the user's cache."""
    return Path(os.environ.get("BMIGYM_CACHE_DIR") or platformdirs.user_cache_dir("bmigym"))
