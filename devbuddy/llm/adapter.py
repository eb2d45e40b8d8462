"""What the real models have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from devbuddy.llm import Chunk, Message, TransientError, prompts, with_retries
from devbuddy.tool import Tools

if TYPE_CHECKING:
    from devbuddy.llm.network import Connections


class Adapter(ABC):
    """A `Model` that also plugs into `run_agent`. Making one is instant and sends nothing."""

    name: str
    context_tokens: int

    def __init__(self, tools: Tools | None = None) -> None:
        """`tools` are the ones that `ask` tells the model about; by default, bash."""
        self._tools = tools
        self._connections: Connections | None = None

    @abstractmethod
    def stream(self, system: str, messages: Sequence[Message]) -> Iterator[Chunk]: ...

    def abort(self) -> None:
        """Cut the open request off, from another thread. The next request works as usual."""
        if self._connections:
            self._connections.abort()

    def prepare(self) -> None:  # noqa: B027
        """Fetch whatever the model needs on this machine. Most need nothing."""

    @abstractmethod
    def warm_up(self) -> None:
        """Do the slow part of starting early, on any thread. Sends and downloads nothing."""

    @abstractmethod
    def check(self) -> str:
        """Say that the model is usable, or raise UserError. Spends no generation request."""

    def ask(self, prompt: str) -> str:
        system, examples = prompts.one_line_setup(self._tools)

        def request() -> str:
            chunks = self.stream(system, [*examples, Message("user", prompt)])
            if reply := "".join(chunk for chunk in chunks if isinstance(chunk, str)).strip():
                return reply
            raise TransientError("The model's reply was empty")

        return with_retries(request)
