"""What the real models have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence

from devbuddy.llm import Chunk, Message, TransientError, prompts, with_retries
from devbuddy.tool import Tool


class Adapter(ABC):
    """A `Model` that also plugs into `run_agent`. Making one is instant and sends nothing."""

    name: str
    context_tokens: int

    def __init__(self, tools: Mapping[str, Tool] | None = None) -> None:
        """`tools` are the ones that `ask` tells the model about; by default, bash."""
        self._tools = tools

    @abstractmethod
    def stream(self, system: str, messages: Sequence[Message]) -> Iterator[Chunk]: ...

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
