"""The space that undo takes, in all projects."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from devbuddy.base.paths import data_dir, shorten
from devbuddy.base.text import counted, size
from devbuddy.undo.database import try_lock
from devbuddy.undo.heartbeat import span_of


def _stores() -> list[Path]:
    return sorted(data_dir().glob("projects/*/undo"))


def describe_usage() -> str:
    if not (stores := _stores()):
        return "nothing is stored"
    total = size(sum(map(_size, stores)))
    place = shorten(data_dir() / "projects/*/undo")
    return (
        f"{total} for {counted(len(stores), 'project')}, in {place}. "
        "`devbuddy undo --clear` frees it, and forgets all that could be undone"
    )


def clear_stores() -> tuple[int, int]:
    """Delete every store that no command is using. Returns the bytes freed, and the stores left."""
    freed = left = 0
    for store in _stores():
        lock = os.open(store, os.O_RDONLY)
        try:
            if try_lock(lock) and all(map(span_of, store.glob("*.step"))):
                freed += _size(store)
                shutil.rmtree(store)
            else:
                left += 1
        finally:
            os.close(lock)
    return freed, left


def _size(store: Path) -> int:
    total = 0
    for file in store.rglob("*"):
        with suppress(OSError):
            total += file.lstat().st_size
    return total
