"""/help, /clear and /quit."""

from devbuddy.commands.registry import Chat, Command

_KEYS = (
    ("!COMMAND", "Run your own command; the model sees its output"),
    ("@PATH", "Attach a file to the message"),
    ("Enter", "Send; during a task, add to it"),
    ("Ctrl+J, Alt+Enter", "Add a line; so do Shift+Enter and \\ before Enter"),
    ("Up, Ctrl+R", "A queued message, or earlier input"),
    ("Esc, Ctrl+C", "Stop the request or the command"),
    ("Shift+Tab", "The next mode: ask, preview, auto, plan"),
    ("Ctrl+O", "Unfold a command's output"),
    ("Ctrl+G", "Write the message in $EDITOR"),
    ("Ctrl+T", "Give the keys to the running command, or take them back"),
)


def _help(chat: Chat, argument: str) -> None:
    rows = [
        (f"/{name} {item.arguments}".strip(), item.help) for name, item in chat.commands.items()
    ]
    column = 20 if chat.screen.width >= 76 else 2
    for name, text in [*rows, *_KEYS]:
        if len(name) < column and column + len(text) <= chat.screen.width:
            chat.screen.line(("accent", name.ljust(column)), text)
        else:
            chat.screen.line(("accent", name))
            chat.screen.line(text, indent=column)


def _clear(chat: Chat, argument: str) -> None:
    chat.screen.clear()
    chat.screen.line(("dim", "The conversation is kept. /new starts over."))


def _quit(chat: Chat, argument: str) -> None:
    chat.ended = True


COMMANDS = [
    Command("clear", "Clear the screen", _clear),
    Command("help", "List commands and keys", _help),
    Command("quit", "Leave (or Ctrl+D)", _quit),
]
