"""Reading files as people really save them, and writing files whole or not at all."""

import codecs
import os
import re
from collections.abc import Callable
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
_LEGACY = [
    "cp1251", "koi8_r", "gb18030", "big5", "cp932", "euc_jp", "cp949", "cp1253", "cp1255", "cp1256",
    "cp874", "cp1252",
]  # fmt: skip


def byte_order_mark(data: bytes) -> tuple[bytes, str]:
    """The mark that `data` starts with, if any, and the encoding that follows from it."""
    return next(((m, name) for m, name in _MARKS if data.startswith(m)), (b"", "utf-8"))


def decode(data: bytes) -> str:
    """Text with LF line ends."""
    return decode_with_doubt(data)[0]


def decode_with_doubt(data: bytes) -> tuple[str, str]:
    """The text, and if it may be wrong, a warning that ends the sentence "PATH ..."."""
    mark, encoding = byte_order_mark(data)
    data, doubt = data[len(mark) :], ""
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        text = data.decode(encoding, errors="replace")
        bad = text.count("\ufffd")
        # A few bad bytes among good characters are damage, not another encoding.
        if mark or bad * 2 <= len(text) - len(text.encode("ascii", "ignore")):
            line = data.count(b"\n", 0, error.start) + 1
            doubt = f"has bytes that are not {encoding.upper()}, first in line {line}. Mend them."
        else:
            encoding = _likely_encoding(data)
            text = data.decode(encoding, errors="replace")
            doubt = (
                f"is not in UTF-8, and was read as {encoding}, which is a guess. Save it as UTF-8."
            )
    return text.replace("\r\n", "\n").replace("\r", "\n"), doubt


def _likely_encoding(data: bytes) -> str:
    # Accented letters stand among plain ones, where Cyrillic or CJK fills whole words.
    if b"\0" in data or not re.search(rb"[\x80-\xff]{4}", data):
        return "cp1252"
    from charset_normalizer import from_bytes

    best = from_bytes(data[:200_000].rpartition(b"\n")[0] or data, cp_isolation=_LEGACY).best()
    return best.encoding if best else "cp1252"


def read_text(
    path: Path, limit: int = 1_000_000, warn: Callable[[str], None] = lambda warning: None
) -> str:
    """Read a file that a person typed. `warn` is told if its encoding had to be guessed."""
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
    text, doubt = decode_with_doubt(data)
    if "\0" in text:
        raise UserError(f"{path} is not a text file. Save it as UTF-8.")
    if doubt:
        warn(f"{path} {doubt}")
    return text


def write_atomic(path: Path, data: bytes, mode: int | None = 0o600) -> None:
    """Replace `path` by rename, so that a reader or a crash never meets half a file.

    With no `mode`, it gets that of any new file.
    """
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    draft = path.with_name(f".devbuddy-{os.urandom(6).hex()}.tmp")
    try:
        with open(os.open(draft, flags, 0o666 if mode is None else 0o600), "wb") as file:
            file.write(data)
            file.flush()
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
