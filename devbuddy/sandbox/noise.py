"""Changes that tools make while they only read: caches, and a refreshed git index."""

import os
import re
import struct
from contextlib import suppress
from pathlib import Path

from devbuddy.sandbox.changes import Change

_CACHE = re.compile(
    r"/(?:__pycache__|\.(?:pytest|ruff|mypy|import_linter)_cache|\.hypothesis|\.eslintcache"
    r"|node_modules/\.(?:cache|vite|vite-temp)|node-compile-cache|v8-compile-cache-\d+"
    r"|\.npm/(?:_logs|_cacache|_update-notifier-last-checked)"
    r"|\.cache/(?:pip|uv|go-build|black|pylint|typescript|node-gyp|fontconfig|matplotlib|ccache)"
    r"|\.config/go/telemetry|\.cargo/\.(?:global-cache|package-cache(?:-mutate)?))(?:/|$)"
)
# The folders that a tool makes on the way to its cache.
_HOLDERS = ("/node_modules", "/.npm", "/.cache", "/.config", "/.config/go", "/.cargo")
_GIT_INDEX = re.compile(r".*/\.git/(?:(?:worktrees|modules)/.+/)?index", re.DOTALL)


def in_cache(path: str) -> bool:
    return bool(_CACHE.search(path))


def is_noise(change: Change, top: str) -> bool:
    """`top` is the project or the like. A project that lies in a cache is no cache itself."""
    if in_cache(change.path.removeprefix(top)):
        return True
    if (
        change.action == "create"
        and change.new
        and change.new.inner
        and change.path.endswith(_HOLDERS)
    ):
        # A new `~/.npm` that holds only its logs.
        paths = change.new.inner
        leaves = set(paths) - {os.path.dirname(path) for path in paths}
        return all(in_cache(path.removeprefix(top)) for path in leaves)
    if change.action == "touch" and "/.git/" in change.path:
        # git freshens objects that it already has, and rewrites its settings as they were.
        return not change.is_folder and bool(change.new and change.new.status.st_nlink == 1)
    if change.action == "edit" and _GIT_INDEX.fullmatch(change.path):
        with suppress(OSError):
            return same_index(Path(change.path).read_bytes(), Path(change.source).read_bytes())
    return False


def same_index(old: bytes, new: bytes) -> bool:
    """Whether two git indexes stage the same, whatever they remember of times and inodes."""
    # The index does not say whether its repository uses SHA-1 or SHA-256.
    readings = [(_staged(old, size), _staged(new, size)) for size in (20, 32)]
    possible = [before == after for before, after in readings if before is not None]
    return bool(possible) and all(possible)


def _staged(index: bytes, hash_size: int) -> list[bytes] | None:
    """Each entry's mode, hash, flags and name, or None if the index cannot be read this way."""
    try:
        mark, version, count = struct.unpack_from(">4sII", index)
        entries, start = [], 12
        for _ in range(count):
            flags_at = start + 40 + hash_size
            name_at = flags_at + (4 if index[flags_at] & 0x40 else 2)
            # Version 4 starts a name with a number, which may be zero, and has no padding.
            end = index.index(b"\0", name_at + (version == 4))
            entries.append(index[start + 24 : start + 28] + index[start + 40 : end])
            start = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
        while start < len(index) - hash_size:
            name, size = struct.unpack_from(">4sI", index, start)
            # An extension in capitals is only an aid.
            entries += [] if name[:1].isupper() else [index[start : start + 8 + size]]
            start += 8 + size
    except (struct.error, IndexError, ValueError):
        return None
    return entries if mark == b"DIRC" and start == len(index) - hash_size else None
