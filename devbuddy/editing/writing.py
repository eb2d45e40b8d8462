"""The checks before a change is put to the user, and the write after a yes."""

import os
import re

from devbuddy.base.diffs import lines
from devbuddy.base.errors import UserError
from devbuddy.base.text import headline
from devbuddy.editing.document import Document, load, save
from devbuddy.editing.naming import Target, name_of, resolve
from devbuddy.editing.notebook import Notebook


def check_writable(target: Target) -> None:
    if not (above := next(filter(os.path.lexists, target.path.parents))).is_dir():
        raise UserError(f"{name_of(above, target.where)} is a file, not a folder.")
    if not os.access(above, os.W_OK):
        raise UserError(f"The folder of {target.name} is read-only, so nothing was written.")
    # A rename would get past the file's own protection.
    if target.path.exists() and not os.access(target.path, os.W_OK):
        raise UserError(f"{target.name} is read-only, so it was not changed.")


def check_text(name: str, old: str, new: str) -> None:
    """Refuse new text that holds a stand-in for what the file has now."""
    from devbuddy.editing.elisions import find_elision

    added = "".join(set(lines(new)) - set(lines(old)))
    if "\ufffd" in added and re.search("[\ud800-\udfff]", old):
        raise UserError(
            f"{name} has bytes that cannot be shown as text, and this would replace them. "
            "Use edit_file on the other lines only."
        )
    if before := Notebook.parse(name, old):
        after = Notebook.parse(name, new)
        if not after and not re.search(r'"cells":\s*\[\s*\]', new):
            raise UserError(f"{name} would no longer be a notebook. Use edit_file on its cells.")
        old, new = before.view(outputs=False), after.view(outputs=False) if after else ""
    if line := find_elision(old, new):
        raise UserError(
            "The new text has a note in place of lines that it leaves out. Nothing was written, "
            f"as they would be lost: `{headline(line, 80)}`. Write them all out, or use edit_file "
            "on only the lines that change. If they are meant to go, leave the note out."
        )


def write(target: Target, old: Document | None, data: bytes) -> None:
    """Write, unless the file is no longer the one that the diff was made from."""
    path = target.path
    now = load(path) if os.path.lexists(path) else None
    if resolve(path) != path or now != old:
        raise UserError(
            f"{target.name} changed after the diff was shown, so it was not overwritten. "
            "Read it again."
        )
    save(path, data)
