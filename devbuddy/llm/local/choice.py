"""Which of a repository's files make up the model to run."""

import re
from collections.abc import Iterator
from fnmatch import fnmatch

from devbuddy.llm.local.checkpoint import DESCRIPTIONS

FIRST_PART = "*-00001-of-*.gguf"

_PREFERRED = {
    4: ("q4_k_m", "q4_0", "q4", "q5", "q8_0", "q6", "q3", ""),
    8: ("q8_0", "q8", "q6", "q5", "q4_k_m", "q4", "q3", ""),
}
_PART = re.compile(r"-\d+-of-(\d+)(?=\.\w+$)")


def model_files(paths: list[str], bits: int) -> list[str]:
    """A GGUF, or else safetensors after the small files that describe them, or nothing."""
    if gguf := best_gguf(paths, bits):
        return gguf
    weights = next(_whole([path for path in paths if fnmatch(path, "model*.safetensors")]), [])
    return weights and [path for path in paths if path in DESCRIPTIONS] + weights


def best_gguf(paths: list[str], bits: int) -> list[str]:
    """All the parts of the one nearest to `bits` a weight, and not an image encoder."""
    models = [path for path in paths if path.endswith(".gguf") and "mmproj" not in path]
    whole = sorted(_whole(models), key=len)
    kinds = _PREFERRED[bits]
    return next((parts for kind in kinds for parts in whole if kind in parts[0].lower()), [])


def _whole(paths: list[str]) -> Iterator[list[str]]:
    """Single files, and each set of parts of which none is missing."""
    groups: dict[tuple[str, int], list[str]] = {}
    for path in sorted(paths):
        count = int(part[1]) if (part := _PART.search(path)) else 1
        groups.setdefault((_PART.sub("", path), count), []).append(path)
    return (parts for (_, count), parts in groups.items() if len(parts) >= count)
