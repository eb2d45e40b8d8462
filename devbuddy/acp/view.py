"""Events, as updates for an editor."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from acp import schema

from devbuddy import events
from devbuddy.acp import content
from devbuddy.acp.channel import Channel
from devbuddy.acp.tool_call import ToolCall
from devbuddy.ui.whole_lines import WholeLines, output_text

_PLAN_STATUS: dict[str, Literal["pending", "in_progress", "completed"]] = {
    "pending": "pending",
    "in_progress": "in_progress",
    "done": "completed",
}


class EditorView:
    """An editor's view of a running task or a saved conversation. `call` is the open action."""

    def __init__(self, channel: Channel, folder: Path) -> None:
        self.call: ToolCall | None = None
        self._channel = channel
        self._folder = folder
        self._lines = WholeLines(self._show)
        # The tool at work. Without one, `call` is a proposal of devbuddy's own.
        self._tool = ""
        self._asked = False
        # How the message so far ends, and whether the next text starts a paragraph.
        self._ending = "\n\n"
        self._apart = False

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Said() | events.AnswerChunk() if event.repeated:
                return
            case events.AnswerChunk():
                event = events.TextChunk(event.text)
        self._lines(event)

    def replay(self, saved: Iterable[events.Event]) -> None:
        """Chunks are not saved, so the whole texts stand in for them."""
        for event in saved:
            match event:
                case events.TaskStarted() | events.Steered() if not event.aside:
                    self.finish()
                    self._user_said(event)
                    self._show(event)
                case events.TaskEnded():
                    self._show(events.Said(event.answer))
                    self._show(replace(event, answer="", aside=True))
                case events.Notice() | events.Retrying() if not self.call:
                    pass
                case _:
                    self._show(event)
        self.finish()

    def paragraph(self, markdown: str) -> None:
        self._lines.flush()
        self._say_apart(markdown)

    def _say_apart(self, markdown: str) -> None:
        self._apart = True
        self._say(markdown)
        self._apart = True

    def start(self, call: ToolCall) -> ToolCall:
        self._lines.flush()
        self.end_call()
        self.call, self._apart = call, True
        self._channel.send(call.started())
        return call

    def end_call(self, result: events.Observed | None = None) -> None:
        call, self.call = self.call, None
        if call:
            # A tool's call that has no result was cut short.
            call.carried_out &= bool(result or not self._tool)
            self._channel.send(call.ended(result))

    def finish(self) -> None:
        """End the turn, with nothing held back and no call left open."""
        self._lines.flush()
        self.end_call()
        self._tool, self._ending = "", "\n\n"

    def _show(self, event: events.Event) -> None:
        # Before a text is cut or escaped, which could hide a secret from the channel's mask.
        if isinstance(event, events.Output):
            event = replace(event, text=output_text(event))
        event = event.masked(self._channel.masked)
        if not self._tool:
            self.end_call()
        match event:
            case events.TaskStarted() | events.Ran():
                self._folder = Path(event.folder or self._folder)
            case events.Requested():
                self._apart, self._asked = True, False
            case events.TextChunk():
                self._say(event.text)
            case events.Said():
                self.paragraph(event.text)
            case events.Planned():
                self._planned(event)
            case events.Acted():
                self._acted(event)
            case events.Proposed():
                title = f"Run the scripts of {event.text}" if event.kind == "script" else event.text
                call = self.call or self.start(ToolCall(title, "execute"))
                call.propose(event)
                self._channel.send(call.progress())
            case events.Observed():
                self.end_call(event)
                self._tool = ""
            case events.Notice() if not self.call:
                # It may come between the halves of a secret, so what is held stays held.
                self._say_apart(content.prose(event.text))
            case events.Retrying():
                self.paragraph(content.prose(f"{event.reason}. Retrying in {event.seconds:.3g} s."))
            case events.Compacted():
                self.paragraph("To save room, the model's memory of old steps is shortened.")
            case events.TaskEnded():
                self._ended(event)
        if self.call:
            self._follow(self.call, event)

    def _follow(self, call: ToolCall, event: events.Event) -> None:
        match event:
            case events.Progress() if event.label and call.status == "pending":
                call.status = "in_progress"
                self._channel.send(call.progress())
            case events.Output():
                call.add_output(event.text)
                self._channel.send_draft(call.output_so_far())
            case events.Tried(status=None):
                call.output = ""
            case events.Ran():
                call.carried_out = event.ending != "interrupt"
            case events.Returned() | events.Notice(level="success"):
                call.carried_out = True
            case events.Notice(level="warning" | "error"):
                call.warnings.append(content.words(event.text))

    def _acted(self, event: events.Acted) -> None:
        if event.tool == "ask":
            self._asked = True
            self.paragraph(event.argument)
        elif event.tool != "task_list":
            self.start(ToolCall.for_action(event, self._folder))
        self._tool = event.tool

    def _planned(self, event: events.Planned) -> None:
        entries = [
            schema.PlanEntry(content=i.text, priority="medium", status=_PLAN_STATUS[i.status])
            for i in event.items
        ]
        self._channel.send(schema.AgentPlanUpdate(session_update="plan", entries=entries))

    def _ended(self, event: events.TaskEnded) -> None:
        if event.status == "malformed":
            self.paragraph(event.answer)
        is_the_reply = event.status in ("failed", "unusable") and not event.aside
        is_plain = event.status == "interrupted" or (event.status == "needs_user" and self._asked)
        if not (is_the_reply or is_plain):
            self.paragraph(content.prose(event.reason))

    def _say(self, text: str) -> None:
        if not text:
            return
        if self._apart:
            text = "\n" * len(self._ending.rstrip("\n")) + text
        self._ending, self._apart = (self._ending + text)[-2:], False
        block = content.text_block(text)
        self._channel.send(
            schema.AgentMessageChunk(session_update="agent_message_chunk", content=block)
        )

    def _user_said(self, event: events.TaskStarted | events.Steered) -> None:
        images = event.images if isinstance(event, events.TaskStarted) else ()
        blocks: list[schema.TextContentBlock | schema.ImageContentBlock]
        blocks = [content.text_block(event.text), *map(content.image_block, images)]
        for block in blocks:
            self._channel.send(
                schema.UserMessageChunk(session_update="user_message_chunk", content=block)
            )
