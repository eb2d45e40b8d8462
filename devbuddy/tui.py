"""The chat window: read a message, and hand it to a slash command, the shell or the agent."""

import errno
import os
import re
from collections.abc import Callable, Iterable

from devbuddy import __version__
from devbuddy.base import paths
from devbuddy.base.errors import UserError, describe
from devbuddy.base.text import counted, nearest
from devbuddy.commands import all_commands
from devbuddy.commands.choose_mode import MODES_HINT
from devbuddy.commands.registry import Chat, Command
from devbuddy.commands.task import run_task
from devbuddy.llm.prices import money
from devbuddy.session import warm_up
from devbuddy.session.attached import NOTHING, Attached
from devbuddy.session.session import Session
from devbuddy.ui import terminal
from devbuddy.ui.plain_input import PlainPrompt
from devbuddy.ui.prompt import Prompt
from devbuddy.ui.screen import Screen

_SLASH_COMMAND = re.compile(r"/([\w.-]{0,64})(?:\s+(.*))?", re.DOTALL)
_NEEDED_SOON = ("devbuddy.ui.markdown", "pygments.lexers.shell")
_OTHER_NAMES = {"": "help", "exit": "quit", "q": "quit"}


class ChatWindow:
    """`commands` are added to the built-in ones, and `banner` replaces the usual first line."""

    def __init__(
        self,
        session: Session,
        screen: Screen,
        commands: Iterable[Command] = (),
        banner: str | None = None,
    ) -> None:
        self._session = session
        self._screen = screen
        self._banner = banner
        self._chat = Chat(session, screen, all_commands(session), self._submit)
        for command in commands:
            self.register(command)

    def register(self, command: Command) -> None:
        self._chat.commands[command.name.lstrip("/").lower()] = command

    def run(self, opening: Callable[[], None] = lambda: None, task: str = "") -> None:
        """`opening` comes between the banner and the first prompt. `task` is the first message."""
        # Keys typed while the agent works wait for the prompt, unechoed.
        with terminal.quiet():
            self._greet()
            opening()
            self._screen.rule()
            warming = warm_up.Background(self._session, _NEEDED_SOON)
            prompt = self._make_prompt()
            while not self._chat.ended:
                try:
                    if task:
                        message, task = task, ""
                        self._screen.line(("accent", "> "), message)
                        warming.start()
                    else:
                        message = prompt.read(once_drawn=warming.start)
                    warming.wait()
                    self._dispatch(message)
                except EOFError:
                    return
                except UserError as error:
                    self._screen.line(("error", str(error)))
                except OSError as error:
                    # With the terminal gone there is nobody to tell.
                    if error.errno == errno.EIO:
                        raise
                    self._screen.line(("error", describe(error)))
                except KeyboardInterrupt:
                    self._screen.line(("dim", "Interrupted."))
                if not self._chat.ended:
                    self._screen.rule()

    def _dispatch(self, message: str) -> None:
        slash = _SLASH_COMMAND.fullmatch(message)
        if self._is_own_command(message):
            from devbuddy.commands.shell import run_own_command

            run_own_command(self._chat, message[1:].strip())
        elif slash and (command := self._command(slash[1].lower())):
            command.run(self._chat, slash[2] or "")
        elif slash and not (slash[2] and os.path.exists(f"/{slash[1]}")):
            guess = nearest(slash[1], self._chat.commands)
            raise UserError(
                f"There is no /{slash[1]}. Did you mean /{guess}? /help lists them all."
            )
        else:
            self._submit(message, self._session.attach(message))

    def _command(self, name: str) -> Command | None:
        commands = self._chat.commands
        return commands.get(name) or commands.get(_OTHER_NAMES.get(name, name))

    def _is_own_command(self, message: str) -> bool:
        """Pasted text can start with a `!` too, so several lines run only after a yes."""
        if not message.startswith("!") or message.startswith("!["):
            return False
        return "\n" not in message or self._screen.confirm("Run in bash? No sends it as a task.")

    def _submit(self, task: str, attached: Attached = NOTHING) -> None:
        run_task(self._session, self._screen, task, attached)

    def _greet(self) -> None:
        if self._banner is None:
            name = f"devbuddy {__version__}"
            self._screen.facts(
                ("bold", name), ("dim", "/help for commands"), ("dim", "Ctrl+D quits")
            )
            if "approve" not in self._session.settings.sources:
                self._screen.line(("dim", MODES_HINT))
        elif self._banner:
            self._screen.line(self._banner)
        if names := ", ".join(map(paths.shorten, self._session.instruction_files)):
            self._screen.line(("dim", f"Instructions: {names}"))

    def _status(self) -> list[str]:
        usage = self._session.agent.requester.usage
        tokens = f"{usage.tokens / 1000:.1f}k" if usage.tokens >= 1000 else str(usage.tokens)
        return [
            self._session.agent.model.name,
            self._session.gate.mode,
            paths.shorten(self._session.shell.folder),
            counted(usage.requests, "request"),
            f"{tokens} tokens",
            *([money(cost)] if (cost := usage.cost) else []),
        ]

    def _make_prompt(self) -> Prompt | PlainPrompt:
        from devbuddy.commands.completion import ChatCompleter
        from devbuddy.ui.input_history import InputHistory

        if terminal.is_dumb():
            return PlainPrompt(self._screen.line, self._status)
        history = InputHistory(
            self._session.masker.mask_unnumbered, save=self._session.settings.save
        )
        return Prompt(self._screen, self._status, ChatCompleter(self._chat), history)
