"""From a model's name to its adapter. A key goes only to its own provider."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from devbuddy import config
from devbuddy.base import paths
from devbuddy.base.errors import UserError
from devbuddy.base.text import nearest
from devbuddy.events import Emit
from devbuddy.llm import Chunk, Message
from devbuddy.llm.adapter import Adapter
from devbuddy.llm_gemini import DEFAULT_MODEL, KEY_PAGE, GeminiLLM
from devbuddy.messages import Declaration

KNOWN_NAMES = (DEFAULT_MODEL, "gemini-3.5-flash-lite", "local", "openai:", "ollama:")
_PROVIDERS = ("gemini", "local", "openai", "ollama")


class NoModel(Adapter):
    """Stands in until one is set up: much can be done without a model."""

    name = "no model"
    context_tokens = GeminiLLM.context_tokens

    def stream(
        self, system: str, messages: Sequence[Message], tools: Sequence[Declaration] = ()
    ) -> Iterator[Chunk]:
        yield self.check()

    def warm_up(self) -> None:
        """There is nothing to load."""

    def check(self) -> str:
        raise UserError(
            f"No model is set up. Set GEMINI_API_KEY (get a key at {KEY_PAGE}), "
            "pass --model local, or run `devbuddy setup`."
        )


def key_file() -> Path:
    return paths.config_dir() / "keys.toml"


def gemini_key() -> tuple[str, str]:
    """The key and where it came from, in the SDK's own order of variables."""
    for variable in ("GOOGLE_API_KEY", "GEMINI_API_KEY"):
        if key := os.environ.get(variable, "").strip():
            return key, f"${variable}"
    return str(config.read_toml(key_file()).get("gemini", "")).strip(), str(key_file())


def save_gemini_key(key: str) -> None:
    config.write_private(key_file(), f"version = {config.VERSION}\ngemini = {json.dumps(key)}\n")


def open_model(name: str, settings: config.Settings, emit: Emit) -> Adapter:
    """Instant: nothing is loaded or sent. With no name, Gemini if there is a key for it."""
    model = _adapter(name.strip(), settings, emit)
    model.context_tokens = settings.context_tokens or model.context_tokens
    return model


def _adapter(name: str, settings: config.Settings, emit: Emit) -> Adapter:
    provider, colon, rest = name.partition(":")
    provider, rest = provider.lower(), rest.strip()
    if not colon and provider not in _PROVIDERS:
        provider, rest = "gemini", name
    if provider == "gemini":
        if not re.fullmatch(r"(models/|tunedModels/)?[\w.-]*", rest, re.ASCII):
            raise UserError(f"{name} is not a model's name. Try one such as {DEFAULT_MODEL}.")
        key = gemini_key()[0]
        if not key:
            return NoModel()
        return GeminiLLM(rest or DEFAULT_MODEL, api_key=key, base_url=settings.gemini_base_url)
    if provider == "local":
        from devbuddy.llm_local import LocalLLM

        return LocalLLM(rest or None, emit=emit)
    if provider not in _PROVIDERS:
        guess = nearest(provider, _PROVIDERS)
        raise UserError(f"There is no provider {provider}. Did you mean {guess}:{rest}?")
    if not rest:
        raise UserError(f"Name the model too, as in {provider}:NAME.")
    from devbuddy.llm_openai import OPENAI_URL, OpenAILLM

    if provider == "ollama":
        return OpenAILLM(rest, base_url=_ollama_url(settings.ollama_host), provider=provider)
    base_url = settings.openai_base_url or OPENAI_URL
    return OpenAILLM(rest, base_url=base_url, api_key=os.environ.get("OPENAI_API_KEY", ""))


def _ollama_url(host: str) -> str:
    """OLLAMA_HOST may leave out the scheme and the port."""
    host = host.rstrip("/").removesuffix("/v1") or "127.0.0.1"
    if "://" not in host:
        host = f"http://{host}" if ":" in host.rpartition("]")[2] else f"http://{host}:11434"
    return f"{host}/v1"
