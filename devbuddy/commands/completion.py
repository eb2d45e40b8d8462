"""Completion at the prompt: slash commands, their arguments, and @paths."""

import re
from collections.abc import Iterator
from contextlib import suppress

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from devbuddy.base.errors import UserError
from devbuddy.base.text import visible
from devbuddy.commands.registry import Chat


class ChatCompleter(Completer):
    """The prompt's completer of slash commands, their arguments and @paths."""

    def __init__(self, chat: Chat) -> None:
        self._chat = chat

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        word = re.split(r"(?<!\\)\s", typed[-1000:])[-1]
        with suppress(UserError):
            if word.startswith("@"):
                yield from self._paths(word[1:])
            elif typed.startswith("/"):
                yield from self._commands(*typed[1:].partition(" "))

    def _commands(self, name: str, space: str, argument: str) -> Iterator[Completion]:
        commands = self._chat.commands
        if not space:
            for known, item in commands.items():
                if known.startswith(name.lower()):
                    yield Completion(f"/{known}", -len(name) - 1, display_meta=visible(item.help))
        elif (command := commands.get(name.lower())) and command.complete:
            for choice in command.complete(self._chat):
                if choice.startswith(argument):
                    yield Completion(choice, -len(argument), visible(choice))

    def _paths(self, prefix: str) -> Iterator[Completion]:
        from devbuddy.session.attachments import complete_path

        session = self._chat.session
        for path in complete_path(prefix, session.shell.folder, session.root):
            yield Completion(path, -len(prefix), visible(path))
