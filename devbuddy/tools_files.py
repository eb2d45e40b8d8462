"""read_file, write_file and edit_file, under the same consent and undo as a command."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from devbuddy.base.diffs import hunks, lines
from devbuddy.base.errors import NoUserError, UserError
from devbuddy.base.text import headline
from devbuddy.consent.acting import Actor
from devbuddy.consent.request import Approver, Request
from devbuddy.editing.document import Document, NotTextError, load, parse, save
from devbuddy.editing.excerpt import Seen, excerpt
from devbuddy.editing.naming import locate, name_of, resolve
from devbuddy.events import Emit, Notice
from devbuddy.masking.placeholders import has_placeholder
from devbuddy.project.surroundings import Surroundings
from devbuddy.tool import Observation
from devbuddy.undo.undo import Undo

_RANGE = re.compile(
    r"(?P<path>.+?)(?:\s+(?:lines?\s+)?|:)(?P<first>\d{1,9})(?:\s*[-–:, ]\s*(?P<last>\d{1,9})?)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Target:
    path: Path
    name: str
    where: Surroundings
    # Why reading it needs consent, if it does.
    caution: str


@dataclass
class _FileTool:
    where: Callable[[], Surroundings]
    actor: Actor
    emit: Emit
    seen: Seen

    def __call__(self, action: str) -> str:
        argument, _, body = action.partition("\n")
        try:
            return self.run(argument.strip(), body.replace("\r\n", "\n"), "\n" in action)
        except NoUserError:
            raise
        except NotTextError as error:
            problem = f"{argument.strip()} {error}"
        except UserError as error:
            problem = str(error)
        except OSError as error:
            problem = f"{argument.strip()}: {error.strerror} (in {self.where().folder})."
        # The rest of it is advice for the model.
        self.emit(Notice(f"Not done: {_brief(problem)}", "warning"))
        return Observation(problem, failed=True)

    def run(self, argument: str, body: str, has_body: bool) -> str:
        raise NotImplementedError

    def target(self, typed: str) -> _Target:
        from devbuddy.masking.secret_files import looks_secret

        where = self.where()
        given = locate(typed, where.folder)
        path = resolve(given)
        caution = "" if path.is_relative_to(resolve(where.root)) else "a file outside the project"
        if looks_secret(given):
            caution = "a file that may hold secrets"
        return _Target(path, name_of(path, where), where, caution)


@dataclass
class ReadFile(_FileTool):
    limit: Callable[[], int]

    usage = "ACT: read_file PATH [FIRST-LAST]"

    def run(self, argument: str, body: str, has_body: bool) -> str:
        typed, first, last = self._range(argument or body.strip())
        target = self.target(typed)
        if not target.caution:
            return self._read(target, first, last)
        label = f"reads {target.caution}"
        request = Request("read", str(target.path), target.where, label, risky=True)
        outcome = self.actor.act(request, lambda _: self._read(target, first, last))
        return outcome if isinstance(outcome, Observation) else outcome.value

    def _read(self, target: _Target, first: int, last: int) -> str:
        if resolve(target.path) != target.path:
            raise UserError(f"{target.name} now leads somewhere else, so it was not read.")
        document = load(target.path)
        text = excerpt(document, target.name, self.limit(), first, last)
        self.seen[target.path] = hash(document.data)
        if not target.caution:
            span = f", lines {first}-{last or 'end'}" if first > 1 or last else ""
            self.emit(Notice(f"Read {target.name}{span}"))
        return text

    def _range(self, argument: str) -> tuple[str, int, int]:
        found = _RANGE.fullmatch(re.sub(r" \[([\d -]+)\]$", r" \1", argument))
        # A file may really be called `chapter 1`.
        if not found or os.path.lexists(locate(argument, self.where().folder)):
            return argument, 1, 0
        first, last = max(int(found["first"]), 1), int(found["last"] or 0)
        if found["last"] and last < first:
            raise UserError("Give the lines as FIRST-LAST, counted from 1, such as 10-40.")
        return found["path"], first, last


class _Writer(_FileTool):
    def change(self, target: _Target, old: Document | None, text: str) -> str:
        """Show the change, ask, and write. `old` is None for a new file."""
        form = old or parse(b"")
        data = form.encode(text)
        if old is not None and data == old.data:
            return f"{target.name} already has this content. Nothing was changed."
        _check_writable(target, form.text, text)
        label = "creates a file" if old is None else "changes a file"
        request = Request(
            "write", str(target.path), target.where, label, preview=hunks(form.text, text)
        )
        outcome = self.actor.act(request, lambda _: _write(target, old, data, self.seen))
        if isinstance(outcome, Observation):
            return outcome
        done = f"{'created' if old is None else 'changed'} {target.name}"
        self.emit(Notice(outcome.step.summary or done, "success"))
        return f"Done: {done}."


class WriteFile(_Writer):
    usage = "ACT: write_file PATH, then a fenced block with the whole content"

    def run(self, argument: str, body: str, has_body: bool) -> str:
        target = self.target(argument)
        if not has_body:
            raise UserError("Put the file's content in a fenced block under the ACT line.")
        if argument.rstrip("\"'`").endswith("/"):
            raise NotTextError("names a folder. Give a file's path.")
        old = load(target.path) if os.path.lexists(target.path) else None
        if old is not None and self.seen.get(target.path, hash(old.data)) != hash(old.data):
            raise UserError(f"{target.name} has changed since you saw it. Use read_file again.")
        return self.change(target, old, body)


class EditFile(_Writer):
    usage = (
        "ACT: edit_file PATH, then a fenced block with one or more of:\n"
        "<<<<<<< SEARCH\nexact old lines, unique in the file\n=======\nnew lines\n>>>>>>> REPLACE"
    )

    def run(self, argument: str, body: str, has_body: bool) -> str:
        from devbuddy.editing.blocks import apply_blocks, parse_blocks

        target = self.target(argument)
        blocks = parse_blocks(body)
        if not os.path.lexists(target.path):
            raise UserError(f"There is no {target.name}. Check the path, or use write_file.")
        old = load(target.path)
        return self.change(
            target, old, apply_blocks(old.text, blocks, may_quote=not target.caution)
        )


def file_tools(
    where: Callable[[], Surroundings],
    approve: Approver,
    emit: Emit,
    undo: Undo,
    seen: Seen,
    *,
    limit: Callable[[], int] = lambda: 16_000,
) -> dict[str, Callable[[str], str]]:
    actor = Actor(approve, emit, undo)
    return {
        "read_file": ReadFile(where, actor, emit, seen, limit),
        "write_file": WriteFile(where, actor, emit, seen),
        "edit_file": EditFile(where, actor, emit, seen),
    }


def _brief(problem: str) -> str:
    return headline(problem.removeprefix("Nothing was changed. ").partition(". ")[0], 160)


def _check_writable(target: _Target, old: str, new: str) -> None:
    if not (above := next(filter(os.path.lexists, target.path.parents))).is_dir():
        raise UserError(f"{name_of(above, target.where)} is a file, not a folder.")
    if not os.access(above, os.W_OK):
        raise UserError(f"The folder of {target.name} is read-only, so nothing was written.")
    # A rename would get past the file's own protection.
    if target.path.exists() and not os.access(target.path, os.W_OK):
        raise UserError(f"{target.name} is read-only, so it was not changed.")
    added = "".join(set(lines(new)) - set(lines(old)))
    if has_placeholder(added):
        raise UserError(
            "The new text holds the placeholder of a masked secret, which would take the real "
            "value's place. Nothing was written. Use edit_file on the other lines only."
        )
    if "\ufffd" in added and re.search("[\ud800-\udfff]", old):
        raise UserError(
            f"{target.name} has bytes that cannot be shown as text, and this would replace them. "
            "Use edit_file on the other lines only."
        )


def _write(target: _Target, old: Document | None, data: bytes, seen: Seen) -> None:
    """Write, unless the file is no longer the one that the diff was made from."""
    path = target.path
    now = load(path) if os.path.lexists(path) else None
    if resolve(path) != path or now != old:
        raise UserError(
            f"{target.name} changed after the diff was shown, so it was not overwritten. "
            "Read it again."
        )
    save(path, data)
    if old is None:
        seen.pop(path, None)
    elif seen.get(path) == hash(old.data):
        seen[path] = hash(data)
