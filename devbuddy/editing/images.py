"""Pictures for a model, told by their bytes.

One that a provider refuses would fail every later request too, so the limits are checked here.
"""

import base64
import re
import struct
from pathlib import Path

from devbuddy.base.text import size
from devbuddy.editing.document import NotTextError
from devbuddy.messages import Image

# Anthropic's limits, the tightest: 5 MB as base64, and 8,000 pixels a side.
MAX_SIZE = 3_700_000
MAX_SIDE = 8000
_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<webp>RIFF....WEBP)"
    rb"|(?P<gif>GIF8[79]a(?=.{0,7}[\x00-\x08\x80-\xff]))",
    re.DOTALL,
)
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SHRINK = "Make a smaller copy, as with `magick IN -resize 2000x2000 OUT` or `sips -Z 2000`."


def load_image(path: Path) -> tuple[Image, str] | None:
    """A picture and a few words on it, or None for any other file. Raises NotTextError."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        data = file.read(16)
        found = _SIGNATURE.match(data)
        if not (found and (kind := found.lastgroup)):
            return None
        data += file.read(MAX_SIZE)
    if len(data) > MAX_SIZE:
        whole, most = size(path.stat().st_size), size(MAX_SIZE)
        raise NotTextError(f"is too large an image ({whole}; the limit is {most}). {_SHRINK}")
    try:
        width, height = _sides(kind, data)
    except (struct.error, IndexError):
        width = height = 0
    if not (width and height):
        raise NotTextError(f"is a damaged or incomplete {kind.upper()} image. Save it again.")
    if max(width, height) > MAX_SIDE:
        raise NotTextError(
            f"is too large an image ({width}x{height}; the limit is {MAX_SIDE} a side). {_SHRINK}"
        )
    image = Image(f"image/{kind}", base64.b64encode(data).decode())
    return image, f"a {kind.upper()} image, {width}x{height}, {size(len(data))}"


def _sides(kind: str, data: bytes) -> tuple[int, ...]:
    """The width and height, or zeros if the file does not reach its end."""
    if kind == "png":
        return struct.unpack_from(">II", data, 16) if b"IEND" in data else (0, 0)
    if kind == "gif":
        return struct.unpack_from("<HH", data, 6) if b"\0;" in data[-64:] else (0, 0)
    return _jpeg_sides(data) if kind == "jpeg" else _webp_sides(data)


def _jpeg_sides(data: bytes) -> tuple[int, ...]:
    place = 2
    while data[place + 1] not in _JPEG_FRAMES:
        is_padding = data[place + 1] == 0xFF
        place += 1 if is_padding else 2 + struct.unpack_from(">H", data, place + 2)[0]
    ends = data.find(b"\xff\xd9", place) >= 0
    return struct.unpack_from(">HH", data, place + 5)[::-1] if ends else (0, 0)


def _webp_sides(data: bytes) -> tuple[int, ...]:
    def number(start: int, stop: int) -> int:
        return int.from_bytes(data[start:stop], "little")

    if len(data) < max(number(4, 8) + 8, 25):
        return 0, 0
    if data[12:16] == b"VP8X":
        return number(24, 27) + 1, number(27, 30) + 1
    if data[12:16] == b"VP8L":
        return (number(21, 25) & 0x3FFF) + 1, (number(21, 25) >> 14 & 0x3FFF) + 1
    return number(26, 28) & 0x3FFF, number(28, 30) & 0x3FFF
