"""read_file, write_file and edit_file, under the same consent and undo as a command."""

import os
import re
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from devbuddy.base.diffs import lines
from devbuddy.base.errors import NoUserError, UserError
from devbuddy.base.text import headline
from devbuddy.consent.acting import Actor
from devbuddy.consent.request import Approver, Request
from devbuddy.editing.blocks import format_blocks, parse_blocks
from devbuddy.editing.document import Document, NotTextError, load, parse, save
from devbuddy.editing.edits import Edit, apply_edits
from devbuddy.editing.excerpt import Seen, excerpt
from devbuddy.editing.naming import locate, name_of, resolve
from devbuddy.events import Emit, Notice
from devbuddy.masking.masker import Masker
from devbuddy.project.surroundings import Surroundings
from devbuddy.tool import Arguments, Observation, Tool, number_field, schema, text_field
from devbuddy.undo.undo import Undo

_RANGE = re.compile(
    r"(?P<path>.+?)(?:\s+(?:lines?\s+)?|:)(?P<first>\d{1,9})(?:\s*[-–:, ]\s*(?P<last>\d{1,9})?)?",
    re.IGNORECASE,
)
_PATH = text_field("Absolute, or from the shell's folder.")


@dataclass(frozen=True)
class _Target:
    path: Path
    name: str
    where: Surroundings
    # Why reading it needs consent, if it does.
    caution: str


@dataclass
class _FileTool(Tool):
    """What the three share: finding the file, and turning a problem into a result."""

    where: Callable[[], Surroundings]
    actor: Actor
    emit: Emit
    seen: Seen
    masker: Masker

    def run(self, arguments: Arguments) -> Observation:
        return self._attempt(arguments["path"], lambda: self.act(arguments))

    def __call__(self, argument: str) -> Observation:
        text = argument.replace("\r\n", "\n")
        return self._attempt(text.partition("\n")[0], lambda: self.act(self.from_text(text)))

    @abstractmethod
    def act(self, arguments: Arguments) -> Observation:
        """Raises UserError or OSError for what the model can mend."""

    def _attempt(self, typed: str, action: Callable[[], Observation]) -> Observation:
        try:
            return action()
        except NoUserError:
            raise
        except NotTextError as error:
            problem = f"{typed.strip()} {error}"
        except UserError as error:
            problem = str(error)
        except OSError as error:
            problem = f"{typed.strip()}: {error.strerror} (in {self.where().folder})."
        # The rest of it is advice for the model.
        self.emit(Notice(f"Not done: {_brief(problem)}", "warning"))
        return Observation(problem, failed=True)

    def target(self, typed: str) -> _Target:
        from devbuddy.masking.secret_files import looks_secret

        where = self.where()
        given = locate(typed, where.folder)
        path = resolve(given)
        caution = "" if path.is_relative_to(resolve(where.root)) else "a file outside the project"
        if looks_secret(given):
            caution = "a file that may hold secrets"
            self.masker.follow_link(given)
        return _Target(path, name_of(path, where), where, caution)


@dataclass
class ReadFile(_FileTool):
    limit: Callable[[], int]

    description = (
        "Read a file, with no line numbers added. A long one ends with how to get the rest."
    )
    parameters = schema(
        {"path": _PATH},
        {"first": number_field("The first line, from 1."), "last": number_field("The last line.")},
    )
    usage = "ACT: read_file PATH [FIRST-LAST]"

    def from_text(self, argument: str) -> Arguments:
        typed = argument.strip().partition("\n")[0].strip()
        found = _RANGE.fullmatch(re.sub(r" \[([\d -]+)\]$", r" \1", typed))
        # A file may really be called `chapter 1`.
        if not found or os.path.lexists(locate(typed, self.where().folder)):
            return {"path": typed}
        span = {key: max(int(found[key]), 1) for key in ("first", "last") if found[key]}
        return {"path": found["path"], **span}

    def to_text(self, arguments: Arguments) -> str:
        span = f" {arguments.get('first', 1)}-{arguments.get('last', '')}"
        return f"{arguments.get('path', '')}{span if span != ' 1-' else ''}"

    def act(self, arguments: Arguments) -> Observation:
        first, last = int(arguments.get("first", 1)), int(arguments.get("last", 0))
        if 0 < last < first:
            raise UserError("Give the lines as FIRST-LAST, counted from 1, such as 10-40.")
        target = self.target(arguments["path"])
        if not target.caution:
            return self._read(target, first, last)
        label = f"reads {target.caution}"
        request = Request("read", str(target.path), target.where, label, risky=True)
        outcome = self.actor.act(request, lambda _: self._read(target, first, last))
        return outcome if isinstance(outcome, Observation) else outcome.value

    def _read(self, target: _Target, first: int, last: int) -> Observation:
        if resolve(target.path) != target.path:
            raise UserError(f"{target.name} now leads somewhere else, so it was not read.")
        document = load(target.path)
        text = excerpt(document, target.name, self.limit(), first, last)
        self.seen[target.path] = hash(document.data)
        if not target.caution:
            span = f", lines {first}-{last or 'end'}" if first > 1 or last else ""
            self.emit(Notice(f"Read {target.name}{span}"))
        return Observation(self.masker.mask_file(target.path, document.text, text))


class _Writer(_FileTool):
    def change(self, target: _Target, old: Document | None, text: str) -> Observation:
        """Show the change, ask, and write. `old` is None for a new file."""
        from devbuddy.masking.write_back import restore

        form = old or parse(b"")
        text, preview, doubt = restore(self.masker, target.path, form.text, text)
        data = form.encode(text)
        if old is not None and data == old.data:
            return Observation(f"{target.name} already has this content. Nothing was changed.")
        _check_writable(target, form.text, text)
        label = "creates a file" if old is None else "changes a file"
        request = Request(
            "write", str(target.path), target.where, label, preview=preview, doubt=doubt
        )
        outcome = self.actor.act(request, lambda _: _write(target, old, data, self.seen))
        if isinstance(outcome, Observation):
            return outcome
        done = f"{'created' if old is None else 'changed'} {target.name}"
        self.emit(Notice(outcome.step.summary or done, "success"))
        return Observation(f"Done: {done}.")


class WriteFile(_Writer):
    description = (
        "Create a file and its folders, or replace one that you have read whole. "
        "To change part of a file, use edit_file."
    )
    parameters = schema({"path": _PATH, "content": text_field("All of it, with nothing left out.")})
    usage = "ACT: write_file PATH, then a fenced block with the whole content"

    def from_text(self, argument: str) -> Arguments:
        typed, has_body, body = argument.partition("\n")
        if not has_body:
            raise UserError("Put the file's content in a fenced block under the ACT line.")
        return {"path": typed.strip(), "content": body}

    def to_text(self, arguments: Arguments) -> str:
        return f"{arguments.get('path', '')}\n{arguments.get('content', '')}"

    def act(self, arguments: Arguments) -> Observation:
        target, body = self.target(arguments["path"]), arguments["content"]
        if arguments["path"].rstrip("\"'`").endswith("/"):
            raise NotTextError("names a folder. Give a file's path.")
        old = load(target.path) if os.path.lexists(target.path) else None
        if old is not None and self.seen.get(target.path, hash(old.data)) != hash(old.data):
            raise UserError(f"{target.name} has changed since you saw it. Use read_file again.")
        # A file that has line ends keeps its own.
        return self.change(target, old, _unix(body) if old and "\n" in old.text else body)


class EditFile(_Writer):
    description = (
        "Replace exact text in a file. The edits apply in order: all of them, or none. "
        "`old` must be there once, and not start or end inside a word."
    )
    _edit = schema(
        {"old": text_field("Copied exactly, with its indent."), "new": {"type": "string"}},
        {"all": {"type": "boolean", "description": "Replace it wherever it is."}},
    )
    parameters = schema({"path": _PATH, "edits": {"type": "array", "items": _edit, "minItems": 1}})
    usage = (
        "ACT: edit_file PATH, then a fenced block with one or more of:\n"
        "<<<<<<< SEARCH\nexact old lines, unique in the file\n=======\nnew lines\n>>>>>>> REPLACE"
    )

    def from_text(self, argument: str) -> Arguments:
        typed, _, body = argument.partition("\n")
        return {"path": typed.strip(), "blocks": parse_blocks(body)}

    def to_text(self, arguments: Arguments) -> str:
        return f"{arguments.get('path', '')}\n{format_blocks(_edits(arguments))}"

    def act(self, arguments: Arguments) -> Observation:
        target = self.target(arguments["path"])
        if not os.path.lexists(target.path):
            raise UserError(f"There is no {target.name}. Check the path, or use write_file.")
        old = load(target.path)
        edits = arguments.get("blocks") or _edits(arguments)
        edits = [edit._replace(old=self.masker.reveal_in(old.text, edit.old)) for edit in edits]
        try:
            text = apply_edits(old.text, edits, may_quote=not target.caution)
        except UserError as error:
            raise UserError(self.masker.mask_file(target.path, old.text, str(error))) from error
        return self.change(target, old, text)


def file_tools(
    where: Callable[[], Surroundings],
    approve: Approver,
    emit: Emit,
    undo: Undo,
    seen: Seen,
    *,
    limit: Callable[[], int] = lambda: 16_000,
    masker: Masker | None = None,
) -> dict[str, Tool]:
    actor, masker = Actor(approve, emit, undo), masker or Masker(os.environ)
    return {
        "read_file": ReadFile(where, actor, emit, seen, masker, limit),
        "write_file": WriteFile(where, actor, emit, seen, masker),
        "edit_file": EditFile(where, actor, emit, seen, masker),
    }


def _edits(arguments: Arguments) -> list[Edit]:
    """A native call's edits. `to_text` also gets calls that do not fit the schema."""
    given = arguments.get("edits")
    return [
        Edit(_unix(str(e.get("old", ""))), _unix(str(e.get("new", ""))), bool(e.get("all")))
        for e in (given if isinstance(given, list) else [])
        if isinstance(e, dict)
    ]


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n")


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
