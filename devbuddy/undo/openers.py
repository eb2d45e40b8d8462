"""Which programs have a file open. They would not notice a restored one, and write over it."""

import re
from collections.abc import Iterable
from contextlib import suppress

import psutil

# SQLite keeps one database in up to four files.
_COMPANION = re.compile(r"-(?:wal|shm|journal)$")


def openers(paths: Iterable[str]) -> dict[str, str]:
    """Those of some absolute paths that are open, each with words such as `sqlite3 (pid 7)`."""
    wanted = {path: _COMPANION.sub("", path) for path in paths}
    holders = {}
    for process in psutil.process_iter() if wanted else ():
        with suppress(psutil.Error, OSError):
            for file in process.open_files():
                holders[_COMPANION.sub("", file.path)] = f"{process.name()} (pid {process.pid})"
    return {path: holders[stem] for path, stem in wanted.items() if stem in holders}
