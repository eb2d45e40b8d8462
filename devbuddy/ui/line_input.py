"""Reading the answer to a question."""

import os
import sys
import termios
from contextlib import ExitStack

from prompt_toolkit import PromptSession
from prompt_toolkit.application import create_app_session
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.output.vt100 import Vt100_Output

from devbuddy.text import exact
from devbuddy.ui import terminal


def read_line(question: str, default: str, hidden: bool) -> str:
    descriptor = terminal.keyboard()
    assert descriptor is not None
    with ExitStack() as stack:
        # stdout and stderr may be files, and the question must still be seen.
        reader = sys.stdin if descriptor == 0 else stack.enter_context(open("/dev/tty"))
        writer = stack.enter_context(terminal.open_for_writing())
        keys = create_input(reader)
        output = Vt100_Output.from_pty(writer, os.environ.get("TERM"), enable_bell=False)
        output.enable_cpr = False

        def forget_early_keys() -> None:
            # Keys wait in two places, and either would let an early `y` answer.
            termios.tcflush(descriptor, termios.TCIFLUSH)
            clear_typeahead(keys)

        stack.enter_context(create_app_session(keys, output))
        session: PromptSession[str] = PromptSession(is_password=hidden)
        forget_early_keys()
        session.app.pre_run_callables.append(forget_early_keys)
        if default and os.environ.get("TERM") in ("dumb", "unknown"):
            # Such a terminal cannot edit in place, so the text is typed anew.
            return session.prompt(f"{question}(Enter keeps: {exact(default)}) ") or default
        return session.prompt(question, default=default)
