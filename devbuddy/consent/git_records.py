"""Which of a trial's changes in `.git` can be taken back."""

import re
import stat
from pathlib import Path

from devbuddy.sandbox.changes import Change

# What undo takes back through git itself, or what nobody misses.
_GIT_RECORD = re.compile(
    r"index|[A-Z_]+|packed-refs|sharedindex\.\w+|(?:logs/)?refs/(?!remotes/).+|logs(?:/HEAD|/refs)?"
    r"|(?:rebase-merge|rebase-apply|sequencer|rr-cache)(?:/.+)?",
    re.DOTALL,
)
_HASH = rb"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_REF = re.compile(rb"(?:%s|ref: refs/\S+)\s*" % _HASH)
_PACKED = re.compile(rb"(?:#.*\n)?(?:(?:%s refs/\S+|\^%s)\n)*" % (_HASH, _HASH))
_FORMS = {"HEAD": _REF, "refs": _REF, "packed-refs": _PACKED, "index": re.compile(b"DIRC.*", re.S)}


def is_recorded(change: Change, project: str) -> bool:
    name = change.path.removeprefix(f"{project}/.git/")
    if _damages(change, name):
        return False
    if name.startswith("objects/"):
        return change.action in ("create", "touch")
    if name.startswith("logs/") and name != "logs/refs/stash" and change.old and change.new:
        return change.new.size >= change.old.size
    is_whole_log = name in ("logs", "logs/HEAD", "logs/refs")
    return bool(_GIT_RECORD.fullmatch(name)) and not (is_whole_log and change.action == "delete")


def _damages(change: Change, name: str) -> bool:
    """Undo goes through git, which cannot mend a record that it cannot read."""
    if not (form := _FORMS.get(name.partition("/")[0])):
        return False
    if not change.new:
        return name == "HEAD"
    if change.new.is_folder:
        return change.action == "replace" or not name.startswith("refs/")
    try:
        is_file = stat.S_ISREG(change.new.status.st_mode)
        return not (is_file and form.fullmatch(Path(change.source).read_bytes()))
    except OSError:
        return True
