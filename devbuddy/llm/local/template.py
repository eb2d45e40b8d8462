"""A model's chat template, less today's date, which would spoil the cached prompt every night."""

import mmap
import re
import struct
from pathlib import Path

NO_DATE = "unknown"

_KEY = b"tokenizer.chat_template"
_STRING = 8
# The metadata comes first in the file, and the vocabulary is most of it.
_LONGEST_METADATA = 64_000_000
_TODAY = re.compile(r"strftime_now\s*\([^()]*\)")


def dateless(model: Path) -> str:
    """The template to use in place of the model's own, or "" if its own will do."""
    template, dates = _TODAY.subn(f'"{NO_DATE}"', _read(model))
    return template if dates else ""


def _read(model: Path) -> str:
    """The `gguf` package would take seconds, as it reads the whole vocabulary on the way."""
    entry = struct.pack(f"<Q{len(_KEY)}sI", len(_KEY), _KEY, _STRING)
    try:
        with model.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            if (found := data.find(entry, 0, _LONGEST_METADATA)) < 0:
                return ""
            data.seek(found + len(entry))
            [length] = struct.unpack("<Q", data.read(8))
            return data.read(min(length, _LONGEST_METADATA)).decode()
    except (OSError, ValueError, struct.error):
        # llama.cpp will say what is wrong with the file.
        return ""
