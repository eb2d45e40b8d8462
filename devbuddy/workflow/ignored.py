"""Noticing edits to the files that git ignores.

A fingerprint leaves them out, as checks keep writing there. But a repair that edits `.env` or a
generated module can break a check like any other.
"""

import hashlib
import stat
from itertools import islice
from pathlib import Path

from devbuddy.base.paths import holds_home
from devbuddy.project import scan
from devbuddy.project.ignore import IgnoreRules
from devbuddy.project.stamps import stamped


def ignored_stamp(root: Path) -> str:
    """A text that changes when such a file is written or removed. No file is read."""
    if holds_home(root):
        return ""
    scanner, total = scan.Scanner(root), hashlib.sha256()
    counted = set(islice(scanner.walk(leave_out=IgnoreRules(root).ignores), scan.MAX_PATHS))
    for path, skipped in islice(scanner.walk(), scan.MAX_PATHS):
        status = None if skipped or (path, None) in counted else scanner.status(path)
        if status and not stat.S_ISDIR(status.st_mode):
            total.update(ascii((path, stamped(status))).encode())
    return total.hexdigest()
