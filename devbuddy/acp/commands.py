"""The slash commands that make sense in an editor, and telling them from a task."""

import re

from acp import schema

from devbuddy.acp.frontend import EditorFrontend
from devbuddy.base.errors import UserError
from devbuddy.base.text import nearest
from devbuddy.commands import all_commands, built_in
from devbuddy.commands.dispatch import is_command
from devbuddy.commands.registry import Chat
from devbuddy.commands.task import run_task
from devbuddy.events import Notice
from devbuddy.session.attached import NOTHING, Attached
from devbuddy.session.session import Session

# The other built-in ones are about the terminal, or about conversations, which the editor keeps.
_OFFERED = "undo redo diff polish workflow accept retry compact mode model usage rules jobs mcp"
_SLASH_COMMAND = re.compile(r"/([\w.-]{1,64})(?:\s+(.*))?", re.DOTALL)


class Commands:
    """A session's commands: some of the built-in ones, the user's own, and skills."""

    def __init__(self, session: Session, frontend: EditorFrontend) -> None:
        self._left_out = built_in().keys() - _OFFERED.split()
        offered = {n: c for n, c in all_commands(session).items() if n not in self._left_out}
        self._chat = Chat(session, frontend.screen, offered, self._submit)

    def listed(self) -> schema.AvailableCommandsUpdate:
        commands = [
            schema.AvailableCommand(name=name, description=c.help, input=_input(c.arguments))
            for name, c in self._chat.commands.items()
        ]
        return schema.AvailableCommandsUpdate(
            session_update="available_commands_update", available_commands=commands
        )

    def handle(self, text: str, sent: Attached) -> None:
        """Run a command or a task. `/tmp is full` is a task."""
        slash = _SLASH_COMMAND.fullmatch(text)
        name, argument = (slash[1].lower(), slash[2] or "") if slash else ("", "")
        session = self._chat.session
        if command := self._chat.commands.get(name):
            if sent.text:
                session.agent.note(sent.text)
            if sent.images:
                session.emit(Notice("An image is sent only with a task, not a command.", "warning"))
            command.run(self._chat, argument)
        elif name in self._left_out:
            names = ", ".join(f"/{name}" for name in self._chat.commands)
            raise UserError(f"/{name} works only in devbuddy's own window. Here there are {names}.")
        elif name and is_command(text, self._chat):
            guess = nearest(name, self._chat.commands)
            raise UserError(f"There is no /{name}. Did you mean /{guess}?")
        elif text or sent.images:
            named = session.attach(text)
            both = Attached(named.text, (*sent.images, *named.images)).between(before=sent.text)
            self._submit(text or "See the image.", both)
        else:
            raise UserError("The message is empty. Write a task.")

    def _submit(self, task: str, attached: Attached = NOTHING) -> None:
        run_task(self._chat.session, self._chat.screen, task, attached)


def _input(hint: str) -> schema.AvailableCommandInput | None:
    if not hint:
        return None
    return schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=hint))
