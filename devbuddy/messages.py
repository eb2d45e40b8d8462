"""A conversation as models take it: messages, made of parts. No provider's format shows here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar


@dataclass(frozen=True)
class Text:
    """`signature`, here and below, is an opaque token that its model wants back unchanged."""

    text: str
    signature: str = ""


@dataclass(frozen=True)
class Image:
    """A picture, with its bytes in base64."""

    media_type: str
    data: str


@dataclass(frozen=True)
class Thinking:
    """A model's reasoning. It is never shown or acted on, only handed back to that model."""

    text: str = ""
    signature: str = ""


@dataclass(frozen=True)
class Call:
    """A native call. `problem` says why its arguments could not be read, if they could not."""

    id: str
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    signature: str = ""
    problem: str = ""


@dataclass(frozen=True)
class Result:
    """What came of a call."""

    call_id: str
    name: str
    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()


Part = Text | Image | Thinking | Call | Result
P = TypeVar("P", bound=Part)


@dataclass(frozen=True, init=False)
class Message:
    """One turn. In a conversation that a model is given, all of this holds:

    - The roles alternate, and the first and the last are the user's.
    - A model's turn has its thinking, then its text, then its calls.
    - The next turn starts with one result for each of those calls, in their order.
    - Call ids are unique. Ids and names match `[A-Za-z0-9_-]{1,64}`.
    - Thinking and signatures are left only on turns that this same model wrote.
    """

    role: Literal["user", "model"]
    parts: tuple[Part, ...]
    # The name of the model that wrote it, if that is known.
    author: str

    def __init__(
        self, role: Literal["user", "model"], parts: str | Iterable[Part], author: str = ""
    ) -> None:
        vars(self).update(
            role=role,
            parts=(Text(parts),) if isinstance(parts, str) else tuple(parts),
            author=author,
        )

    def of(self, kind: type[P]) -> list[P]:
        return [part for part in self.parts if isinstance(part, kind)]

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.of(Text))


@dataclass(frozen=True)
class Declaration:
    """A tool as a model is told of it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Mapping[str, Any]
