"""Reading the answer to a question."""

import os
import sys
import termios
from contextlib import ExitStack
from typing import TextIO

from prompt_toolkit import PromptSession
from prompt_toolkit.application import create_app_session
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output

from devbuddy.ui import terminal
from devbuddy.ui.key_input import ESC, KeyInput


def _output_to(stream: TextIO) -> Vt100_Output:
    output = Vt100_Output.from_pty(stream, os.environ.get("TERM"), ColorDepth.from_env(), False)
    # Asking the terminal where the cursor is can stall, and nothing here needs to know.
    output.enable_cpr = False
    return output


def read_line(question: str, default: str, hidden: bool) -> str:
    with ExitStack() as stack:
        # stdin may be a pipe and stdout a file, and the question must still be seen.
        keys = KeyInput(sys.stdin if os.isatty(0) else stack.enter_context(open("/dev/tty")))
        output = _output_to(stack.enter_context(terminal.open_for_writing()))

        def forget_early_keys() -> None:
            # Keys wait in two places, and either would let an early `y` answer.
            termios.tcflush(keys.fileno(), termios.TCIFLUSH)
            clear_typeahead(keys)

        stack.enter_context(terminal.every_key())
        stack.enter_context(create_app_session(keys, output))
        session: PromptSession[str] = PromptSession(
            is_password=hidden,
            key_bindings=_keys(editing=bool(default)),
            prompt_continuation=" " * len(question) if default else None,
        )
        session.app.ttimeoutlen = 0.05
        return session.prompt(question, default=default, pre_run=forget_early_keys)


def _keys(editing: bool) -> KeyBindings:
    bindings = KeyBindings()
    bindings.add(ESC)(lambda event: event.app.exit(exception=EOFError))
    # The keys that add a line at the prompt must not run a half-edited command.
    for keys in (["c-j"], ["escape", "enter"]) if editing else ():
        bindings.add(*keys)(lambda event: event.current_buffer.insert_text("\n"))
    return bindings
