"""What the loop needs of a tool."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from devbuddy.events import Status
from devbuddy.messages import Image

Arguments = Mapping[str, Any]
Schema = Mapping[str, Any]
# A `Tool`, or a plain function. The key is the name that the model calls it by.
Tools = Mapping[str, Callable[[str], str]]


class MalformedError(ValueError):
    """A reply or a call that cannot be acted on. The text tells the model what to mend."""


class Observation(str):
    """A tool's result. It is a `str`, so that every tool is also a plain `str -> str` function."""

    failed: bool
    # Set if the task must end here.
    stop: Status | None
    images: Sequence[Image]
    # Consent was not given. The calls that were planned along with this one are not run.
    refused: bool
    # Whether files changed. None if they did not and were not meant to, or it is unknown.
    changed: bool | None
    # The bare output of a command that only reads. None for any other action.
    found: str | None

    def __new__(
        cls,
        text: str,
        *,
        failed: bool = False,
        stop: Status | None = None,
        images: Sequence[Image] = (),
        refused: bool = False,
        changed: bool | None = None,
        found: str | None = None,
    ) -> Self:
        self = super().__new__(cls, text)
        self.failed, self.stop, self.images, self.refused = failed, stop, images, refused
        self.changed, self.found = changed, found
        return self


class Tool(ABC):
    """Something that the model can do.

    A native call goes to `run`. An action of the text protocol goes to `__call__`, as its
    argument, and then a newline and its body if it has one. A tool gets its own consent, and
    reports a failure as a result. NoUserError and UserError end the task.
    """

    description: str
    parameters: Schema
    # Its line in the text protocol's list of tools.
    usage: str
    # A small model is not told of a tool that it would only misuse.
    for_small_models = True
    # Off for one that can be called, but is kept out of requests to save room.
    declared = True
    # Another program wrote its schema, and checks the arguments itself.
    foreign = False

    @abstractmethod
    def run(self, arguments: Arguments) -> Observation:
        """Act. `arguments` have been checked against `parameters`, unless it is `foreign`."""

    def __call__(self, argument: str) -> Observation:
        return self.run(self.from_text(argument))

    def from_text(self, argument: str) -> Arguments:
        """The arguments of a text action. By default it is the first parameter's value."""
        return {next(iter(self.parameters["properties"])): argument}

    def to_text(self, arguments: Arguments) -> str:
        """A native call as a text action's argument, for events and for the text protocol."""
        return str(arguments.get(next(iter(self.parameters["properties"])), ""))

    def check(self, argument: str) -> None:  # noqa: B027
        """Raise MalformedError for a text action that may be only half of what was meant."""


def schema(required: Mapping[str, Schema], optional: Mapping[str, Schema] | None = None) -> Schema:
    return {
        "type": "object",
        "properties": {**required, **(optional or {})},
        "required": list(required),
        "additionalProperties": False,
    }


def text_field(description: str) -> Schema:
    return {"type": "string", "description": description}


def number_field(description: str) -> Schema:
    return {"type": "integer", "minimum": 1, "description": description}


class FunctionTool(Tool):
    """A plain function as a tool."""

    parameters = schema({}, {"argument": text_field("All that the tool is given, as text.")})

    def __init__(self, function: Callable[[str], str], usage: str) -> None:
        self.usage = self.description = usage
        self._function = function

    def run(self, arguments: Arguments) -> Observation:
        result = self._function(arguments.get("argument", ""))
        return result if isinstance(result, Observation) else Observation(str(result))


class JoinedTools(Tools):
    """A live view of two sets of tools. A name that both have means the second's."""

    def __init__(self, first: Tools, second: Tools) -> None:
        self._first, self._second = first, second

    def __getitem__(self, name: str) -> Callable[[str], str]:
        return self._second[name] if name in self._second else self._first[name]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._first, *self._second]))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def as_tools(tools: Tools) -> dict[str, Tool]:
    return {
        name: tool if isinstance(tool, Tool) else FunctionTool(tool, getattr(tool, "usage", name))
        for name, tool in tools.items()
    }
