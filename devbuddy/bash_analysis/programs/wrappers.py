"""Programs that run another program, or a script, given in their arguments."""

import re
from dataclasses import replace
from functools import partial
from itertools import takewhile

from devbuddy.bash_analysis.call import Call, Effect, Judge, each
from devbuddy.bash_analysis.scope import ANYTHING, UNKNOWN

_SUDO = "AbEHiknsSu:g:p: user= group= login shell non-interactive preserve-env?"
_XARGS = "0rtxI:i?n:L:P:d:s: null no-run-if-empty verbose replace? max-args= max-procs= delimiter="


def _command_in(call: Call, listing: str, skip: int = 0) -> list[str]:
    found = call.flags(listing, stop=True)
    call.mark(Effect.EXACT)
    # An unlisted option may take a value, and then it is not known where the command starts.
    call.mark(Effect.UNSEEN, not found.listed)
    return found.operands[skip:]


def _wraps(listing: str, call: Call, *, skip: int = 0, effect: Effect = Effect.NONE) -> None:
    call.mark(effect)
    call.inner.append((_command_in(call, listing, skip), call.scope))


def _env(call: Call) -> None:
    found = call.flags("iu: ignore-environment unset=", stop=True)
    call.mark(Effect.UNKNOWN, found.options)
    _run_with_variables(call, _command_in(call, "iu: ignore-environment unset="))


def _sudo(call: Call) -> None:
    call.mark(Effect.ROOT)
    command = _command_in(call, _SUDO)
    # These start a shell, which reads its own files and may start somewhere else.
    shell = call.flags(_SUDO, stop=True).has("i s login shell")
    call.mark(Effect.OPAQUE, shell or not command)
    _run_with_variables(call, command)


def _run_with_variables(call: Call, words: list[str]) -> None:
    count = len(list(takewhile(lambda word: "=" in word, words)))
    call.mark(Effect.UNKNOWN, count)
    call.mark(Effect.SECRET, count == len(words))  # With no command, it prints the environment.
    call.inner.append((words[count:], replace(call.scope, altered=True) if count else call.scope))


def _command(call: Call) -> None:
    if not call.flags("pvV", stop=True).has("v V"):
        _wraps("p", call)


def _xargs(call: Call) -> None:
    command = _command_in(call, _XARGS) or ["echo"]
    slots = call.flags(_XARGS, stop=True).values("I i replace")
    for slot in slots:
        call.mark(Effect.OPAQUE, UNKNOWN in slot)
        command = [word.replace(slot or "{}", UNKNOWN) for word in command]
    # A later -n or -L cancels an -I, so the input may be appended in any case.
    call.inner.append((command + ANYTHING, call.scope))


def _shell(call: Call) -> None:
    call.mark(Effect.OPEN_ENDED)
    found = call.flags("celuxo: login norc noprofile", stop=True)
    call.mark(Effect.UNSEEN, not (found.listed and found.has("c")))
    if found.has("c"):
        _runs_script(call, found.operands[:1])
    elif not found.operands or found.has("s") or found.operands[0].startswith(("-", "/dev/")):
        # What comes through a pipe could be anything.
        _runs_script(call, [call.input or UNKNOWN])


def _su(call: Call) -> None:
    call.mark(Effect.ROOT | Effect.OPAQUE)
    _runs_script(call, call.flags("lc: command=").values("c command"))


def _joins(listing: str, call: Call) -> None:
    """eval and watch join their arguments, and read the result as a script."""
    call.mark(Effect.OPEN_ENDED)
    _runs_script(call, _command_in(call, listing))
    if call.name == "eval":
        call.scope.altered, call.scope.folder = True, None


def _runs_script(call: Call, words: list[str]) -> None:
    script = " ".join(words)
    call.mark(Effect.UNSEEN, UNKNOWN in script)
    call.inner.append((re.sub("\0[\x01\x02]?", "$1", script), replace(call.scope)))


def _hides(call: Call) -> None:
    call.mark(Effect.OPAQUE)


_wraps_unknown = partial(_wraps, effect=Effect.UNKNOWN)

JUDGES: dict[str, Judge] = {
    **each("sudo doas pkexec run0", _sudo),
    **each("su sudoedit", _su),
    **each("bash sh dash zsh ksh ash", _shell),
    **each("nohup setsid exec builtin busybox caffeinate", partial(_wraps_unknown, "")),
    **each("fish csh tcsh parallel script tmux screen at batch", _hides),
    "env": _env,
    "command": _command,
    "xargs": _xargs,
    "eval": partial(_joins, ""),
    "watch": partial(_joins, "dtn: interval="),
    "time": partial(_wraps, "p"),
    "nice": partial(_wraps, "#n: adjustment="),
    "timeout": partial(_wraps, "k:s: signal= kill-after= preserve-status foreground", skip=1),
    "stdbuf": partial(_wraps, "i:o:e:"),
    "ionice": partial(_wraps_unknown, "c:n:t"),
    "strace": partial(_wraps_unknown, "cfe:o:s:"),
    "flock": partial(_wraps_unknown, "nsxw:", skip=1),
}
