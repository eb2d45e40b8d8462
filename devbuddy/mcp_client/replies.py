"""What a server gives, free of the SDK's types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Definition:
    """A tool as its server describes it. Its hints are left out: they grant nothing."""

    name: str
    description: str
    schema: Mapping[str, Any]


@dataclass(frozen=True)
class Reply:
    """A call's result. Nothing in it has been checked."""

    text: str
    images: Sequence[bytes] = ()
    failed: bool = False


class ServerError(Exception):
    """A server cannot be used, or a call got no result. The text ends "The server ..."."""


class EndedError(ServerError):
    """The server's process is gone, and can say more about why."""


class ExpiredError(ServerError):
    """The server has forgotten this client, and so did not take the call."""
