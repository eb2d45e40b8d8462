"""Any Chat Completions server: OpenAI, Ollama, llama.cpp, vLLM and the like."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from devbuddy.agent.transcript import BYTES_PER_TOKEN
from devbuddy.base.errors import UserError
from devbuddy.llm import Chunk, Message, ModelError, TooLongError, TransientError, completions
from devbuddy.llm.adapter import Adapter
from devbuddy.messages import Declaration
from devbuddy.tool import Tools

if TYPE_CHECKING:
    import httpx2

OPENAI_URL = "https://api.openai.com/v1"

_USUAL_CONTEXT = 128_000
_OLLAMA_CONTEXT = 4096
_REPLY_ROOM = 256
# A server on a CPU may read a long prompt for minutes before its first byte.
_OWN_SERVER_WAIT = 600
_STATED_CONTEXT = re.compile(
    r"(?:maximum context length is|\"n_ctx\":|maximum model length of) ?(\d+)"
)


class OpenAILLM(Adapter):
    """`provider` is "openai" or "ollama". Ollama is never sent a key."""

    def __init__(
        self,
        model: str,
        *,
        base_url: str,
        api_key: str = "",
        provider: str = "openai",
        tools: Tools | None = None,
    ) -> None:
        super().__init__(tools)
        self.name = f"{provider}:{model}"
        self._model = model
        self._ollama = provider == "ollama"
        self._base_url = base_url.strip()
        self._key = "" if self._ollama else api_key
        self.context_tokens = _OLLAMA_CONTEXT if self._ollama else _USUAL_CONTEXT
        self._client: httpx2.Client | None = None
        self._lock = threading.Lock()
        self._asks_for_usage = True

    def stream(
        self, system: str, messages: Sequence[Message], tools: Sequence[Declaration] = ()
    ) -> Iterator[Chunk]:
        body = completions.request(self._model, system, messages)
        if self._ollama:
            self._refuse_what_ollama_would_cut(body)
        if not self._asks_for_usage:
            del body["stream_options"]
        with self._request("POST", "chat/completions", body) as response:
            yield from completions.reply(completions.events(response.iter_bytes()))
        if self._ollama:
            self._learn_ollama_context()

    def warm_up(self) -> None:
        self._connect()

    def check(self) -> str:
        from devbuddy.llm import network

        host = network.host(self._base_url)
        with self._request("GET", "models") as response:
            response.read()
        try:
            names = [str(entry["id"]) for entry in response.json()["data"] or []]
        except (ValueError, LookupError, TypeError) as error:
            raise UserError(f"{host} gave no list of models. {self._address_advice}") from error
        if self._model in names or f"{self._model}:latest" in names:
            return f"{host} has {self._model}"
        listed = network.quote_server(", ".join(names), self._key) or "none"
        # llama.cpp serves its one model under any name.
        if len(names) == 1 and not self._ollama:
            return f"{host} answers, and calls its only model {listed}"
        raise UserError(f"{host} has no {self._model} (it has: {listed}). {self._name_advice}")

    @property
    def _address_advice(self) -> str:
        if self._ollama:
            return "Check OLLAMA_HOST."
        return "Check OPENAI_BASE_URL, which usually ends in /v1."

    @property
    def _name_advice(self) -> str:
        return f"Run `ollama pull {self._model}`." if self._ollama else "Check the model's name."

    def _connect(self) -> httpx2.Client:
        import httpx2

        from devbuddy.llm import network

        with self._lock:
            if not self._client:
                self._key = network.checked_key(self._key, "OPENAI_API_KEY")
                if self._base_url == OPENAI_URL and not self._key:
                    raise UserError("Set OPENAI_API_KEY, or OPENAI_BASE_URL for another server.")
                patient = httpx2.Timeout(**network.TIMEOUT.as_dict() | {"read": _OWN_SERVER_WAIT})
                own_server = self._base_url.startswith("http:")
                self._connections = network.Connections()
                self._client = network.http_client(
                    self._base_url, self._connections, patient if own_server else None
                )
            return self._client

    @contextmanager
    def _request(
        self, method: str, route: str, body: dict[str, Any] | None = None
    ) -> Iterator[httpx2.Response]:
        from devbuddy.llm import network

        client = self._connect()
        base, mark, query = self._base_url.partition("?")
        url = f"{base.rstrip('/').removesuffix('/chat/completions')}/{route}{mark}{query}"
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        try:
            with (
                network.transport_errors(self._base_url),
                client.stream(method, url, json=body, headers=headers) as response,
            ):
                if not response.is_success:
                    raise self._explain(response)
                if "html" in response.headers.get("content-type", ""):
                    raise UserError(f"The server sent a web page. {self._address_advice}")
                yield response
        except UserError as error:
            # Some servers repeat the key, in a refusal or in mid-stream.
            if len(self._key) >= 8:
                error.args = (str(error).replace(self._key, "[key]"),)
            raise

    def _explain(self, response: httpx2.Response) -> UserError:
        from devbuddy.llm import network

        status, host = response.status_code, network.host(self._base_url)
        body = response.read().decode(errors="replace")
        problem = network.quote_server(completions.error_text(body), self._key)
        said = f"{host} answered {status}" + (f" ({problem})" if problem else "")
        if response.is_redirect:
            return UserError(f"{said}, a redirect, which is not followed. {self._address_advice}")
        if status in (401, 403):
            advice = self._address_advice if self._ollama else "Check OPENAI_API_KEY."
            return UserError(f"{said}. {advice}")
        if status == 402 or "insufficient_quota" in body:
            return ModelError(f"{said}. Check the account's plan and balance.")
        if status == 413 or (status != 429 and completions.too_long(body)):
            if stated := _STATED_CONTEXT.search(body):
                self.context_tokens = int(stated[1])
            return TooLongError(f"{said}. The conversation is too long for this model.")
        if status in (408, 409, 429) or status >= 500:
            wait = response.headers.get("retry-after", "")
            return TransientError(said, float(wait) if re.fullmatch(r"\d+\.?\d*", wait) else None)
        if status == 404:
            about_model = "model" in problem.lower()
            return UserError(
                f"{said}. {self._name_advice if about_model else self._address_advice}"
            )
        if "stream_options" in body and self._asks_for_usage:
            self._asks_for_usage = False
            return TransientError(f"{host} does not report usage", 0)
        return ModelError(f"{said}. Check the model's name, or try another model.")

    def _refuse_what_ollama_would_cut(self, body: dict[str, Any]) -> None:
        """Ollama silently drops the oldest turns, the task among them."""
        length = sum(len(turn["content"].encode()) for turn in body["messages"])
        if length // BYTES_PER_TOKEN > self.context_tokens - _REPLY_ROOM:
            self._learn_ollama_context()
        if length // BYTES_PER_TOKEN > self.context_tokens - _REPLY_ROOM:
            raise TooLongError(
                f"This does not fit Ollama's context of {self.context_tokens:,} tokens. "
                "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH."
            )

    def _learn_ollama_context(self) -> None:
        """Only a loaded model tells the context that it was really given."""
        with suppress(UserError, ValueError, LookupError, TypeError):
            with self._request("GET", "../api/ps") as response:
                response.read()
            for loaded in response.json()["models"]:
                if loaded["name"] in (self._model, f"{self._model}:latest"):
                    self.context_tokens = int(loaded["context_length"]) or self.context_tokens
