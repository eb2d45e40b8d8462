"""The `>` prompt, with its status line."""

from collections.abc import Callable

from prompt_toolkit import PromptSession
from prompt_toolkit.application import create_app_session
from prompt_toolkit.completion import Completer
from prompt_toolkit.filters import Condition, is_done
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import History
from prompt_toolkit.layout import ConditionalContainer, FormattedTextControl, HSplit, Window
from prompt_toolkit.styles import Style

from devbuddy.base.text import plain, visible
from devbuddy.ui import keys, terminal
from devbuddy.ui.line_input import output_to
from devbuddy.ui.screen import Screen, columns

_STYLE = {
    "prompt": "bold ansicyan",
    "status": "dim",
    "hint": "ansiyellow",
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion": "bg:default fg:ansicyan",
    "completion-menu.completion.current": "bg:default fg:ansicyan reverse",
    "completion-menu.meta.completion": "bg:default fg:default dim",
    "completion-menu.meta.completion.current": "bg:default fg:default nodim",
}


class Prompt:
    def __init__(
        self,
        screen: Screen,
        status: Callable[[], list[str]],
        completer: Completer,
        history: History,
    ) -> None:
        self._screen = screen
        self._status = status
        self._keys = keys.Keys()
        self._input = keys.bounded_input()
        self._output = output_to(screen.stream)
        with create_app_session(self._input, self._output):
            self._session: PromptSession[str] = PromptSession(
                [("class:prompt", "> ")],
                prompt_continuation="  ",
                history=history,
                completer=completer,
                complete_while_typing=Condition(self._wants_menu),
                key_bindings=self._keys.bindings,
                style=Style.from_dict(_STYLE),
                enable_suspend=True,
                include_default_pygments_style=False,
            )
        self._session.default_buffer.on_text_changed += self._keys.clear_hint
        line = Window(FormattedTextControl(self._status_line), height=1)
        layout = self._session.layout
        layout.container = HSplit([layout.container, ConditionalContainer(line, ~is_done)])

    def read(self, once_drawn: Callable[[], None]) -> str:
        """The next message that is not blank. Raises EOFError when the user quits."""
        self._session.app.after_render += (handler := lambda app: once_drawn())
        try:
            with create_app_session(self._input, self._output):
                draft = plain(terminal.unread.decode(errors="ignore")).strip()
                terminal.unread.clear()
                while not (message := self._session.prompt(default=draft).strip()):
                    draft = ""
            return message
        finally:
            self._session.app.after_render -= handler

    def _wants_menu(self) -> bool:
        """Room for a menu is kept free only while one could open."""
        typed = self._session.default_buffer.document.current_line_before_cursor
        return typed.startswith("/") or typed.rpartition(" ")[2].startswith("@")

    def _status_line(self) -> StyleAndTextTuples:
        if self._keys.hint:
            return [("class:hint", self._screen.fit(self._keys.hint))]
        return [("class:status", _fitted(list(map(visible, self._status())), self._screen.width))]


def _fitted(fields: list[str], width: int) -> str:
    """In a narrow window the folder shrinks, then the counts go; the mode always stays."""
    model, mode, folder, *counts = fields
    short = folder if "/" not in folder[2:] else "…/" + folder.rpartition("/")[2]
    for choice in ([folder, *counts], [short, *counts], [short, counts[-1]], [short], []):
        if columns(text := " · ".join([model, mode, *choice])) < width:
            return text
    return f"{model[: max(width - len(mode) - 5, 0)]}… · {mode}"
