"""AGENTS.md files: the user's own, and the project's from its root down to the folder."""

import os
from pathlib import Path

from devbuddy.base import files, paths
from devbuddy.base.errors import UserError
from devbuddy.base.text import clip, size
from devbuddy.events import Emit, Notice, ignore

LIMIT = 32_000


def load(root: Path, folder: Path, emit: Emit) -> tuple[str, list[Path]]:
    """The text for the system instruction, and the files that it came from."""
    below_root = [step for step in (folder, *folder.parents) if step.is_relative_to(root)]
    own = paths.config_dir()
    texts: dict[Path, str] = {}
    for place in dict.fromkeys([own, *reversed(below_root)]):
        try:
            if file := _find(place):
                texts[file] = read_typed(file, None if place == own else root, emit).strip()
        except UserError as error:
            emit(Notice(f"Left out: {error}", "warning"))
    texts = {file: text for file, text in texts.items() if text}
    # Short files leave their room to long ones, so that none is pushed out.
    room = LIMIT
    for done, file in enumerate(sorted(texts, key=lambda file: len(texts[file]))):
        share = room // (len(texts) - done)
        if len(texts[file].encode()) > share:
            emit(Notice(f"{paths.shorten(file)} is cut to {size(share)}. Shorten it.", "warning"))
        texts[file] = clip(texts[file], share)
        room -= len(texts[file].encode())
    joined = "\n\n".join(f"Instructions in {file}:\n{text}" for file, text in texts.items())
    return joined, list(texts)


def read_typed(file: Path, root: Path | None, emit: Emit = ignore) -> str:
    """A file for the model. A repository's must not be a link to one of the user's others."""
    if root and not Path(os.path.realpath(file)).is_relative_to(root):
        raise UserError(f"{file} links to a file outside the project. Copy it in instead.")
    if root and file.is_symlink():
        from devbuddy.masking.secret_files import looks_secret

        if looks_secret(file.resolve()):
            raise UserError(f"{file} links to a file that may hold secrets. Remove the link.")
    return files.read_text(file, 20_000_000, lambda warning: emit(Notice(warning, "warning")))


def _find(folder: Path) -> Path | None:
    spellings = (folder / name for name in ("AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD"))
    return next((file for file in spellings if os.path.exists(file)), None)
