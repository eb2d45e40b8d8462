"""Which commands a rule covers. An allow rule needs proof; for a deny rule, doubt is enough."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from devbuddy.base.paths import resolved
from devbuddy.bash_analysis import trust
from devbuddy.bash_analysis.call import SINKS, Call, Effect
from devbuddy.bash_analysis.reading import Reading, read_command
from devbuddy.bash_analysis.scope import UNKNOWN
from devbuddy.consent.request import Request
from devbuddy.consent.rules import Rule
from devbuddy.project.surroundings import Surroundings

_NEEDS_EXACT = (
    Effect.EXACT | Effect.DELETES | Effect.DRASTIC | Effect.ROOT | Effect.SECRET | Effect.UNPLACED
)


def is_safe(call: Call) -> bool:
    return not call.effect & (Effect.BEYOND_READING | Effect.SECRET)


def uncovered(request: Request, reading: Reading, rules: Sequence[Rule]) -> list[Call]:
    """The parts of a command that none of these allow rules covers."""
    whole = Rule("allow", request.text.strip(), request.where.folder)
    if whole in rules and not reading.effect & Effect.FOREIGN:
        return []
    return [call for call in reading.calls if not any(_covers(rule, call) for rule in rules)]


def offer(request: Request, reading: Reading, calls: Sequence[Call]) -> list[Rule]:
    """The narrowest rules that would cover these parts from now on."""
    if reading.effect & Effect.FOREIGN:
        return []
    starts = [call.words[: call.rule_length] for call in calls]
    plain = all(re.fullmatch(r"[\w:+ -]+", " ".join(words)) for words in starts)
    if plain and all(map(_fits_a_prefix, calls)):
        return list(dict.fromkeys(Rule("allow", shlex.join(words)) for words in starts))
    return [Rule("allow", request.text.strip(), request.where.folder)]


def needs_exact(rule: Rule, where: Surroundings) -> bool:
    """Whether these first words could not cover even the command that they spell."""
    call = read_command(rule.text, where).calls[0]
    if len(rule.words) > 1:
        return not _fits_a_prefix(call)
    return call.name != "git" and bool(call.effect & _NEEDS_EXACT & ~Effect.SECRET)


def _covers(rule: Rule, call: Call) -> bool:
    if not call.words or call.effect & Effect.FOREIGN:
        return False
    if rule.folder:
        here = call.folder and resolved(call.folder) == resolved(rule.folder)
        return bool(here and call.source) and rule.text == call.source
    words = rule.words
    return call.words[: len(words)] == words and _fits_a_prefix(call)


def _fits_a_prefix(call: Call) -> bool:
    """Whether its first words say enough: no surprise in the rest, and all within the project."""
    if is_safe(call) or call.effect & _NEEDS_EXACT or call.folder is None:
        return not call.effect & (_NEEDS_EXACT | Effect.BEYOND_READING)
    root = resolved(call.scope.where.root)
    # git is meant to write into its own folder, wherever that is.
    reached = [Path(resolved(call.folder)), *(call.written if call.name != "git" else [])]
    if call.effect & Effect.UNKNOWN and call.name != "git":
        reached += _paths_given(call)
    # macOS opens `.GIT` as `.git`.
    return all(path.is_relative_to(root) and "/.git/" not in f"{path}/".lower() for path in reached)


def _paths_given(call: Call) -> list[Path]:
    """An unknown program may write to any path among its arguments, or to the whole system."""
    if not {"-g", "--global", "--user"}.isdisjoint(call.arguments):
        return [Path("/")]
    names = {re.sub(r"^-\w(?=[/~.])|^[\w-]+=", "", argument) for argument in call.arguments}
    paths = (call.scope.path(re.sub("^~", "/~", name)) for name in names.difference(SINKS))
    return [Path(resolved(path)) for path in paths if path]


def denies(rule: Rule, call: Call) -> bool:
    """Whether the call is the rule's program, with the rule's words among its arguments."""
    if not _is_program(rule, call):
        return False
    if call.name == "-".join(rule.words):
        return True  # As in git's own `git-push`.
    operands, options = _split(rule.words[1:])
    return _has_operands(operands, call) and options <= _split(call.arguments)[1]


def may_deny(rule: Rule, call: Call) -> bool:
    """Whether the call could turn out to be what the rule forbids."""
    if call.effect & Effect.UNSEEN:
        return True
    operands, options = _split(rule.words[1:])
    # A variable may name a command to run, as `GIT_SSH_COMMAND` does.
    if _speaks_of(rule, call.assignments):
        return True
    if _is_program(rule, call):
        if any(UNKNOWN in word for word in call.arguments):
            return call.subcommand is None or operands[:1] in ([], [call.subcommand])
        # `-f` may be `--force`, and `-r` may be `-R`.
        initials = {option.lstrip("-")[:1].lower() for option in _split(call.arguments)[1]}
        alike = all(option.lstrip("-")[:1].lower() in initials for option in options)
        return _has_operands(operands, call) and (alike or bool(call.effect & Effect.DRASTIC))
    # An unknown program may run its arguments, as `uv run` and `python -c` do.
    return bool(call.effect & Effect.UNKNOWN) and _speaks_of(rule, [*call.arguments, call.input])


def _speaks_of(rule: Rule, texts: list[str]) -> bool:
    wanted = [os.path.basename(word) for word in _split(rule.words)[0]]
    return _in_order(wanted, re.findall(r"[\w.+-]+", " ".join(texts)))


def _is_program(rule: Rule, call: Call) -> bool:
    if not call.words or UNKNOWN in call.name:
        return False
    linked = resolved(trust.locate(call.words[0], call.scope) or "/")
    # macOS finds `rm` for `RM`.
    names = (call.name.lower(), os.path.basename(linked).lower())
    return os.path.basename(rule.words[0]).lower() in names


def _has_operands(operands: list[str], call: Call) -> bool:
    if operands and call.subcommand not in (None, operands[0]):
        return False

    def place(word: str) -> str:
        return os.path.normpath(call.scope.path(word) or word)

    wanted = [place(os.path.expanduser(word)) for word in operands]
    return _in_order(wanted, [place(word) for word in call.arguments])


def _in_order(wanted: list[str], words: list[str]) -> bool:
    remaining = iter(words)
    return all(word in remaining for word in wanted)


def _split(words: list[str]) -> tuple[list[str], set[str]]:
    """The operands, and the options with bundles such as `-rf` taken apart."""
    operands, options = [], set()
    for word in words:
        if word.startswith("--"):
            options.add(word.partition("=")[0])
        elif word.startswith("-"):
            options.update(f"-{letter}" for letter in word[1:])
        else:
            operands.append(word)
    return operands, options
