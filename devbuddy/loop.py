"""The ACT/DONE loop: ask the model, do what it says, tell it what happened, and repeat.

It knows nothing of the screen, consent, undo or any vendor: those arrive as a model, tools and
`emit`.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Protocol

if not __package__:  # imported as `loop`, with the package's own folder on the path
    sys.path.append(str(Path(__file__).resolve().parent.parent))

from devbuddy.agent.inbox import Inbox
from devbuddy.agent.progress import STOP_AT, WARN_AT, ProgressChecks
from devbuddy.agent.requester import Requester
from devbuddy.agent.transcript import input_budget, output_budget
from devbuddy.agent.usage import Usage
from devbuddy.base.cancellation import Cancellation
from devbuddy.base.errors import NoUserError, UserError
from devbuddy.base.text import clip, counted, encodable, size
from devbuddy.events import (
    Acted,
    Emit,
    Malformed,
    Noted,
    Notice,
    Observed,
    Replied,
    Said,
    Steered,
    TaskEnded,
    TaskStarted,
    ignore,
)
from devbuddy.llm import CutOffError, Message, Model, prompts, protocol
from devbuddy.llm.protocol import Act, Done, MalformedError
from devbuddy.tool import Observation, Tools, as_tools

MAX_REPAIRS = 2


class Agent:
    """`mask` hides secrets in all that the model is told; `folder` says where commands run.

    `task_context` gives what a small model is shown along with a task.
    """

    def __init__(
        self,
        model: Model,
        tools: Tools,
        *,
        emit: Emit = ignore,
        max_steps: int = 30,
        instructions: str = "",
        folder: Callable[[], Path] = Path.cwd,
        mask: Callable[[str], str] = str,
        usage: Usage | None = None,
        task_context: Callable[[str], str] = lambda task: "",
        cancellation: Cancellation | None = None,
        inbox: Inbox | None = None,
    ) -> None:
        self.tools = tools
        self.inbox = inbox or Inbox()
        self.max_steps = max_steps
        self.on_step_limit: Callable[[str], bool] = lambda reason: False
        self._instructions = instructions
        self._folder = folder
        self._mask = mask
        self._task_context = task_context
        self._progress = ProgressChecks()
        self.requester = Requester(
            model, self._setup, emit, usage or Usage(), cancellation or Cancellation()
        )
        self._record = self.requester.record

    @property
    def model(self) -> Model:
        return self.requester.model

    @property
    def _small(self) -> bool:
        return self.model.context_tokens <= prompts.SMALL_CONTEXT

    def run(self, task: str, attached: str = "") -> TaskEnded:
        """Do a task, remembering the earlier ones."""
        if self.requester.transcript.unanswered:
            self.note(prompts.UNFINISHED)
        self._progress = ProgressChecks()
        if self._small:
            attached = "\n\n".join(filter(None, [self._task_context(task), attached]))
        attached, room = self._safe(attached), input_budget(self.model)
        self._record(TaskStarted(self._safe(task), clip(attached, room), str(self._folder())))
        if len(attached.encode()) > room:
            self._record(Notice(f"What came with the task is cut to {size(room)}.", "warning"))
        return self.proceed()

    def proceed(self) -> TaskEnded:
        """Go on with the current task, after a failed request or Ctrl+C."""
        try:
            end = self._work()
            while end.status == "limit" and self.on_step_limit(end.reason):
                end = self._work()
        except KeyboardInterrupt:
            end = TaskEnded("interrupted", reason="Interrupted.")
        except UserError as error:
            end = TaskEnded.from_error(error)
        self._record(end)
        return end

    def note(self, text: str) -> None:
        """Tell the model something, along with whatever it is sent next."""
        self._record(Noted(self._fit(text)))

    def close_open_calls(self) -> None:
        """After a crash in mid-action, a replayed transcript lacks the action's result."""
        entries = self.requester.transcript.entries
        if entries and isinstance(entries[-1], Replied):
            with suppress(MalformedError):
                if isinstance(act := protocol.parse(entries[-1].text), Act):
                    self._record(Observed(act.tool, act.argument, prompts.INTERRUPTED))

    def fork(self, extra_tools: Tools) -> "Agent":
        """A fresh agent like this one, whose tasks stay out of this one's memory."""
        return Agent(
            self.model,
            {**self.tools, **extra_tools},
            emit=lambda event: self.requester.emit(replace(event, aside=True)),
            max_steps=self.max_steps,
            instructions=self._instructions,
            folder=self._folder,
            mask=self._mask,
            usage=self.requester.usage,
            task_context=self._task_context,
            cancellation=self.requester.cancellation,
            inbox=self.inbox,
        )

    def _work(self) -> TaskEnded:
        for steps_left in reversed(range(self.max_steps)):
            for text in self.inbox.take():
                self._record(Steered(self._safe(text)))
            step = self._next_step()
            if isinstance(step, TaskEnded):
                return step
            end = self._act(step) if isinstance(step, Act) else self._finish(step, steps_left)
            if end:
                return end
        return TaskEnded("limit", reason=f"Stopped after {counted(self.max_steps, 'step')}.")

    def _next_step(self) -> Act | Done | TaskEnded:
        """Ask until the reply is well formed. Nothing of a malformed one is run."""
        text = ""
        for _ in range(1 + MAX_REPAIRS):
            try:
                reply = self.requester.next_reply()
            except CutOffError:
                problem = "the reply was cut off; make it shorter"
            else:
                text = reply.text
                try:
                    step = self._parse(text)
                except MalformedError as error:
                    problem = str(error)
                    self._record(replace(reply, text=clip(text, 2000)))
                else:
                    self._record(replace(reply, text=step.kept))
                    return step
            self._record(Malformed(problem))
            self.note(prompts.repair(problem))
        reason = "The model gave no usable reply, so none was acted on. Try rewording the task."
        return TaskEnded("malformed", text, reason)

    def _parse(self, reply: str) -> Act | Done:
        step = protocol.parse(reply)
        if isinstance(step, Act) and (check := getattr(self.tools.get(step.tool), "check", None)):
            check(step.argument)
        return step

    def _act(self, act: Act) -> TaskEnded | None:
        if act.prose:
            self._record(Said(act.prose))
        self._record(Acted(act.tool, act.argument, act.unasked))
        result = Observation(prompts.INTERRUPTED)
        try:
            result = self._call(act)
        finally:
            # Every action has its observation, so that the transcript is valid after Ctrl+C.
            seen = Observed(act.tool, act.argument, self._fit(result), result.failed)
            self._record(seen)
        if result.stop:
            return TaskEnded(result.stop, reason=_STOP_REASONS.get(result.stop, str(result)))
        return self._check_progress(seen)

    def _call(self, act: Act) -> Observation:
        if act.tool not in self.tools:
            self._record(Notice(f"The model asked for an unknown tool, {act.tool}.", "warning"))
            return Observation(prompts.unknown_tool(act.tool, self.tools), failed=True)
        try:
            tool = as_tools(self.tools)[act.tool]
            if act.unasked:
                result = tool.run({**tool.from_text(act.argument), "unasked": True})
            else:
                result = tool(act.argument)
        except NoUserError as error:
            return Observation(f"Nothing was run. {error}", stop="needs_user")
        except UserError as error:
            return Observation(str(error), failed=True, stop="unusable")
        except Exception as error:
            self._record(Notice(f"{act.tool} failed: {error}", "warning"))
            return Observation(f"error: {type(error).__name__}: {error}", failed=True)
        return result

    def _check_progress(self, seen: Observed) -> TaskEnded | None:
        repeats = self._progress.count(seen)
        if repeats >= STOP_AT:
            reason = "Stopped: the model keeps repeating an action, with the same result."
            return TaskEnded("stuck", reason=f"{reason} Give it a hint.")
        if repeats >= WARN_AT:
            self._record(Notice("Same action, same result. The model is warned.", "warning"))
            self.note(prompts.REPEATED)
        return None

    def _finish(self, done: Done, steps_left: int) -> TaskEnded | None:
        if steps_left and self.inbox.has_mail():
            return None
        # Small models say what they will do next, and do it, inside what they call an answer.
        if steps_left and self._small and self._progress.acts_in_answer(done.answer):
            self._record(Notice("That answer ends in an action, so the model is asked again."))
            self.note(prompts.DONE_THEN_ACT)
            return None
        doubt = self._progress.doubt
        if steps_left and self._progress.should_challenge(done.answer):
            self._record(Notice(f"{doubt}, so the model is asked to think again.", "warning"))
            self.note(prompts.DOUBT)
            return None
        return TaskEnded("done", done.answer, doubt and f"{doubt}.")

    def _setup(self, model: Model) -> tuple[str, list[Message]]:
        instructions = clip(self._safe(self._instructions), 2 * output_budget(model))
        return prompts.chat_setup(self.tools, self._folder(), instructions, model.context_tokens)

    def _safe(self, text: str) -> str:
        return self._mask(encodable(text))

    def _fit(self, text: str) -> str:
        # Tools that cut their own output keep within the budget; this is for those that do not.
        return clip(self._safe(text), output_budget(self.model) * 9 // 8)


_STOP_REASONS = {"declined": "Not run.", "interrupted": "Interrupted."}


class Asker(Protocol):
    def ask(self, prompt: str) -> str: ...


def build_prompt(task: str, history: Sequence[str]) -> str:
    lines = [f"Задача: {task}"]
    if history:
        lines += ["Наблюдения:", *(f"- {item}" for item in history)]
    lines.append("Ответь ровно одной строкой: ACT: <инструмент> <аргумент> или DONE: <ответ>")
    return "\n".join(lines)


def run_agent(llm: Asker, tools: Tools, task: str, max_steps: int = 5) -> str:
    """Do one task with the one-line protocol, asking `llm` at most `max_steps` times."""
    end = _OneLineAgent(llm, tools, task, max_steps)._work()
    if end.status == "interrupted":
        raise KeyboardInterrupt
    if end.status == "limit":
        return f"ЛИМИТ ШАГОВ ({max_steps})"
    return end.answer if end.status == "done" else end.reason


class _OneLineAgent(Agent):
    """The same loop with one prompt for each step, and no repairs, warnings or second thoughts."""

    def __init__(self, llm: Asker, tools: Tools, task: str, max_steps: int) -> None:
        self._history: list[str] = []
        model = _OneChunkModel(lambda: llm.ask(build_prompt(task, self._history)))
        super().__init__(model, tools, max_steps=max_steps)

    def _next_step(self) -> Act | Done:
        return protocol.parse_strict("".join(map(str, self.model.stream("", []))))

    def _call(self, act: Act) -> Observation:
        result = super()._call(act)
        if act.tool in self.tools:
            self._history.append(f"{act.tool}({act.argument}) -> {result}")
        else:
            self._history.append(f"ошибка: неизвестный инструмент {act.tool}")
        return result

    def _check_progress(self, seen: Observed) -> None:
        return None


class _OneChunkModel:
    name = "ask"
    context_tokens = 1_000_000

    def __init__(self, ask: Callable[[], str]) -> None:
        self._ask = ask

    def stream(self, system: str, messages: Sequence[Message]) -> Iterator[str]:
        yield self._ask()
