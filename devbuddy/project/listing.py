"""A folder's names, as someone who works in the project would list them."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from devbuddy.base.paths import resolved
from devbuddy.project.ignore import IgnoreRules
from devbuddy.project.scan import Scanner

_MOST_LISTED = 20_000


def listing(folder: Path, root: Path, start: str = "") -> Iterator[str]:
    """The names that begin with `start`, in any case, less what is hidden or ignored."""
    root = Path(resolved(root))
    base = root if folder.is_relative_to(root) else folder
    scanner, rules = Scanner(base), IgnoreRules(base)
    with os.scandir(folder) as found:
        items = [i for i in islice(found, _MOST_LISTED) if i.name.lower().startswith(start.lower())]
    for item in sorted(items, key=lambda item: item.name):
        path, is_folder = os.path.relpath(item.path, base), os.path.isdir(item)
        hidden = item.name.startswith(".") and not start
        if not (hidden or scanner.skipped(path, is_folder) or rules.ignores(path, is_folder)):
            yield item.name + "/" * is_folder
