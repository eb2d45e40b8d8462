"""A model as its makers publish it: a folder of safetensors and JSON files."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from devbuddy.base.files import read_text

DESCRIPTIONS = ("config.json", "tokenizer_config.json", "chat_template.jinja", "tokenizer.json")

_FAMILIES = ("llama", "smollm3")
# A mark in the tokenizer's rule for splitting text, and llama.cpp's name for that rule.
_SPLITTERS = {r"\\p{N}{1,3}": "llama-bpe", '"Digits"': "smollm"}
_LARGEST_FILE = 100_000_000


class Checkpoint:
    """A folder of safetensors.

    Its members raise ValueError or KeyError for a model that cannot be converted.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def verify(self) -> None:
        """Needs only the small files, so a wrong model is refused before the long download."""
        family = self.config.get("model_type")
        if family not in _FAMILIES:
            raise ValueError(f"it is a {family} model, not {' or '.join(_FAMILIES)}")
        rope = self.config.get("rope_scaling") or self.config.get("rope_parameters") or {}
        if rope.get("rope_type", rope.get("type", "default")) != "default":
            raise ValueError("it scales its positions")
        if "quantization_config" in self.config:
            raise ValueError("it is quantised already")
        if not self.splitter:
            raise ValueError("its tokenizer is of an unknown kind")
        if not self.chat_template:
            raise ValueError("it has no chat template")

    @property
    def weights(self) -> list[Path]:
        return sorted(self._folder.glob("model*.safetensors"))

    @cached_property
    def config(self) -> dict[str, Any]:
        return self._read("config.json")

    @cached_property
    def tokenizer(self) -> dict[str, Any]:
        return self._read("tokenizer.json")

    @property
    def splitter(self) -> str:
        rule = json.dumps(self.tokenizer.get("pre_tokenizer"))
        return next((name for mark, name in _SPLITTERS.items() if mark in rule), "")

    @property
    def chat_template(self) -> str:
        if (file := self._folder / "chat_template.jinja").exists():
            return read_text(file)
        template = self._read("tokenizer_config.json").get("chat_template")
        return template if isinstance(template, str) else ""

    def special_token(self, role: str) -> str:
        token = self._read("tokenizer_config.json").get(role) or ""
        return str(token["content"] if isinstance(token, dict) else token)

    def _read(self, name: str) -> dict[str, Any]:
        if not (self._folder / name).exists():
            raise ValueError(f"it has no {name}")
        return dict(json.loads(read_text(self._folder / name, _LARGEST_FILE)))
