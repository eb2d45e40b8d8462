"""What keys and pastes do at the prompt."""

import sys

from prompt_toolkit.enums import DEFAULT_BUFFER
from prompt_toolkit.filters import has_focus
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys as Key

from devbuddy.base.text import plain

PASTE_LIMIT = 100_000

_QUIT_HINT = "Press Ctrl+C again to quit."


class Keys:
    def __init__(self) -> None:
        self.hint = ""
        self.bindings = KeyBindings()
        typing = has_focus(DEFAULT_BUFFER)
        self.bindings.add("enter", filter=typing)(self._enter)
        self.bindings.add("c-j", filter=typing)(self._new_line)
        self.bindings.add("escape", "enter", filter=typing)(self._new_line)
        self.bindings.add("c-c", filter=typing)(self._cancel)
        self.bindings.add(Key.SIGINT, filter=typing)(self._cancel)
        self.bindings.add(Key.BracketedPaste)(self._paste)

    def clear_hint(self, sender: object) -> None:
        self.hint = ""

    def _enter(self, event: KeyPressEvent) -> None:
        # Where pastes are not bracketed, one shows as more text right behind an Enter.
        waiting = event.key_processor.input_queue
        if waiting and waiting[0].key == Key.ControlJ:
            waiting.popleft()
        more = "".join(press.data for press in waiting).strip("\r\n")[:1]
        buffer = event.current_buffer
        if (
            more
            and (more.isprintable() or more == "\t")
            and not {more, buffer.text[:1]} & set("/!")
        ):
            buffer.insert_text("\n")
        elif buffer.text.strip():
            buffer.validate_and_handle()

    def _new_line(self, event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    def _cancel(self, event: KeyPressEvent) -> None:
        if event.current_buffer.text:
            event.current_buffer.reset()
            self.hint = ""
        elif self.hint == _QUIT_HINT:
            event.app.exit(exception=EOFError)
        else:
            self.hint = _QUIT_HINT

    def _paste(self, event: KeyPressEvent) -> None:
        if len(event.data) + len(event.current_buffer.text) > PASTE_LIMIT:
            self.hint = (
                f"Paste refused: over {PASTE_LIMIT:,} characters. Put it in a file; use @FILE."
            )
        else:
            text = event.data.replace("\r\n", "\n").replace("\r", "\n")
            event.current_buffer.insert_text(plain(text))


class _BoundedParser(Vt100Parser):
    """Forgets the middle of a paste that will be refused anyway."""

    def feed(self, data: str) -> None:
        if self._in_bracketed_paste and len(self._paste_buffer) > PASTE_LIMIT + 100:
            self._paste_buffer = self._paste_buffer[:PASTE_LIMIT] + self._paste_buffer[-50:]
        super().feed(data)


def bounded_input() -> Vt100Input:
    source = Vt100Input(sys.stdin)
    source.vt100_parser = _BoundedParser(source.vt100_parser.feed_key_callback)
    return source
