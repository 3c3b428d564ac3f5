"""The folder in which converted models are kept.

An entry appears by one rename, under a lock. So it is whole or absent, and only one process makes it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from toolbind.errors import ModelError, require
from toolbind.models.local.progress import report
from toolbind.util.values import digest

_FORMAT = 1  # Raise it when the converter's output changes


def entry_path(label: str, identity: str, variant: str) -> Path:
    """Where a model's GGUF file belongs. `label` is for people, and `identity` tells the model from all others."""
    key = digest(f"{_FORMAT} {identity} {variant}")
    return cache_root() / "models" / f"{label[:80]}-{key[:12]}.gguf"


def cache_root() -> Path:
    user_caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("TOOLBIND_CACHE") or user_caches / "toolbind")
    return root.expanduser()


@contextmanager
def locked(entry: Path) -> Iterator[None]:
    """Keep other processes from making the entry. An `OSError` in the block becomes a `ModelError`."""
    filelock = require("filelock", "local")
    lock = filelock.FileLock(entry.with_suffix(".lock"))
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            report("Waiting for another process that is preparing the same model.")
            lock.acquire()
        yield
    except ModelError:  # Some are also an OSError
        raise
    except OSError as error:
        raise ModelError(f"Cannot prepare the model in {entry.parent} (TOOLBIND_CACHE moves it): {error}") from error
    finally:
        lock.release()


@contextmanager
def written_atomically(target: Path) -> Iterator[Path]:
    """Gives a path to write to. The file there becomes `target` if the block ends well, and is removed if not."""
    partial = target.with_suffix(".partial")  # One name, so that the next try reuses what a killed process left
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
