"""Reading files as people really save them, and writing files whole or not at all."""

import codecs
import os
from pathlib import Path

from devbuddy.base.errors import UserError
from devbuddy.base.text import size

# UTF-32's marks come first, as its little-endian one starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def byte_order_mark(data: bytes) -> tuple[bytes, str]:
    """The mark that `data` starts with, if any, and the encoding that follows from it."""
    return next(((m, name) for m, name in _MARKS if data.startswith(m)), (b"", "utf-8"))


def decode(data: bytes) -> str:
    """Text with LF line ends, from UTF-8, marked UTF-16 or UTF-32, or else Windows-1252."""
    mark, encoding = byte_order_mark(data)
    try:
        text = data[len(mark) :].decode(encoding)
    except UnicodeDecodeError:
        text = data[len(mark) :].decode(encoding if mark else "cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit: int = 1_000_000) -> str:
    """Read a file that a person typed: settings, instructions, a command, a workflow."""
    try:
        # Opening a named pipe would wait for ever.
        if path.exists() and not path.is_file():
            raise UserError(f"{path} is not a regular file. Move it away, or put a file there.")
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the file.") from error
    if len(data) > limit:
        raise UserError(f"{path} is larger than {size(limit)}. Shorten it.")
    text = decode(data)
    if "\0" in text:
        raise UserError(f"{path} is not a text file. Save it as UTF-8.")
    return text


def write_atomic(path: Path, data: bytes, mode: int = 0o600) -> None:
    """Replace `path` by rename, so that a reader or a crash never meets half a file."""
    draft = path.with_name(f".devbuddy-{os.urandom(6).hex()}.tmp")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
