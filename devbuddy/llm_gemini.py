"""Gemini, through Google's SDK."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from devbuddy.base.errors import UserError
from devbuddy.base.text import encodable
from devbuddy.events import Used
from devbuddy.llm import Chunk, CutOffError, Message, ModelError, Signature, TransientError
from devbuddy.llm.adapter import Adapter
from devbuddy.messages import Declaration, Text
from devbuddy.tool import Tools

if TYPE_CHECKING:
    from google.genai import Client, types

DEFAULT_MODEL = "gemini-3.8-flash"
DEFAULT_URL = "https://generativelanguage.googleapis.com/"
KEY_PAGE = "https://aistudio.google.com/apikey"

_GLITCHES = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "OTHER")


class GeminiLLM(Adapter):
    # Far below the model's own limit: every step sends it all again, against a per-minute quota.
    context_tokens = 250_000

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        tools: Tools | None = None,
    ) -> None:
        super().__init__(tools)
        self.name = model
        variables = os.environ
        self._key = (
            api_key or variables.get("GOOGLE_API_KEY") or variables.get("GEMINI_API_KEY", "")
        )
        self._base_url = base_url or variables.get("GOOGLE_GEMINI_BASE_URL") or DEFAULT_URL
        self._client: Client | None = None
        self._lock = threading.Lock()
        self._thinking = True

    def stream(
        self, system: str, messages: Sequence[Message], tools: Sequence[Declaration] = ()
    ) -> Iterator[Chunk]:
        # First, as another thread may be in the middle of importing the SDK.
        self._connect()
        from devbuddy.llm.gemini_errors import ThinkingRefusedError

        try:
            yield from self._stream(system, messages)
        except ThinkingRefusedError:
            if not self._thinking:
                raise
            self._thinking = False
            yield from self._stream(system, messages)

    def warm_up(self) -> None:
        self._connect()

    def check(self) -> str:
        models = self._connect().models
        with self._errors():
            models.get(model=self.name)
        return f"{self.name} is there, and the key is accepted"

    def _stream(self, system: str, messages: Sequence[Message]) -> Iterator[Chunk]:
        models = self._connect().models
        finish, usage = None, None
        with self._errors():
            config = self._config(system, messages)
            for event in models.generate_content_stream(
                model=self.name, contents="-", config=config
            ):
                usage = event.usage_metadata or usage
                if event.prompt_feedback and event.prompt_feedback.block_reason:
                    finish = f"prompt: {event.prompt_feedback.block_reason.name}"
                for candidate in (event.candidates or [])[:1]:
                    yield from _chunks(candidate)
                    finish = candidate.finish_reason.name if candidate.finish_reason else finish
        if usage:
            yield Used(
                usage.prompt_token_count or 0,
                usage.candidates_token_count or 0,
                usage.thoughts_token_count or 0,
                usage.cached_content_token_count or 0,
            )
        _require_whole(finish)

    def _config(self, system: str, messages: Sequence[Message]) -> types.GenerateContentConfigDict:
        # History goes in wire format: the SDK would validate every turn again at every step.
        body: dict[str, Any] = {
            "contents": [_content(message) for message in messages],
            "systemInstruction": {"parts": [{"text": encodable(system)}]},
        }
        if self._thinking:
            body["generationConfig"] = {"thinkingConfig": {"thinkingLevel": "LOW"}}
        return {
            "automatic_function_calling": {"disable": True},
            "automatic_continuation": False,
            "http_options": {"extra_body": body},
        }

    def _connect(self) -> Client:
        with self._lock:
            self._client = self._client or self._new_client()
            return self._client

    def _new_client(self) -> Client:
        import logging
        import warnings

        from google.genai import Client, types

        from devbuddy.llm import network

        self._key = network.checked_key(self._key, "The Gemini key")
        if not self._key:
            raise UserError(
                f"There is no Gemini key. Get one at {KEY_PAGE}, and set GEMINI_API_KEY."
            )
        logging.getLogger("google_genai").setLevel(logging.CRITICAL)
        warnings.filterwarnings("ignore", module=r"google\.genai")
        # Otherwise the SDK loads the certificates again for clients that are never used.
        shared = {"verify": network.ssl_context(), "ssl": network.ssl_context(), "trust_env": False}
        self._connections = network.Connections()
        options = types.HttpOptions(
            api_version="v1beta",
            base_url=self._base_url,
            httpx_client=network.http_client(self._base_url, self._connections),
            async_client_args=shared,
        )
        return Client(api_key=self._key, vertexai=False, http_options=options)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from google.genai.errors import APIError

        from devbuddy.llm import gemini_errors, network

        try:
            with network.transport_errors(self._base_url):
                yield
        except APIError as error:
            raise gemini_errors.explain(error, self.name, self._key) from None
        except (ValueError, TypeError, AttributeError) as error:
            # Half an event, an HTML page, or JSON of another shape.
            raise TransientError("Gemini's reply could not be read") from error


def _content(message: Message) -> dict[str, Any]:
    part = {"text": encodable(message.text)}
    if signature := message.of(Text)[-1].signature:
        part["thoughtSignature"] = signature
    return {"role": message.role, "parts": [part]}


def _chunks(candidate: types.Candidate) -> Iterator[Chunk]:
    from base64 import b64encode

    for part in (candidate.content and candidate.content.parts) or []:
        if part.text and not part.thought:
            yield part.text
        if part.thought_signature:
            yield Signature(b64encode(part.thought_signature).decode())


def _require_whole(finish: str | None) -> None:
    """The SDK raises nothing for a reply that stops in mid-command."""
    if finish is None:
        raise TransientError("Gemini's reply broke off")
    if finish == "MAX_TOKENS":
        raise CutOffError("Gemini's reply hit the output limit. Ask for less at a time.")
    if finish in _GLITCHES:
        raise TransientError(f"Gemini gave no usable reply ({finish})")
    if finish != "STOP":
        raise ModelError(f"Gemini blocked this ({finish}). Reword it, or start over with /new.")
