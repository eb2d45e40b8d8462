"""Text and diffs, in the forms that an editor shows. It reads every text as Markdown."""

import re
from collections.abc import Iterator

from acp import schema

from devbuddy.base import diffs
from devbuddy.base.text import fenced, visible
from devbuddy.messages import Image

Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)

_HUNK = re.compile(r"^@@ -(\d+),\d+ \+(\d+),\d+ @@\n", re.MULTILINE)
_LINK_OR_TAG = re.compile(r"\](?=[(\[:])|<(?=[A-Za-z/!?])|`(?=``)|~(?=~~)")


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=text)


def image_block(image: Image) -> schema.ImageContentBlock:
    return schema.ImageContentBlock(type="image", data=image.data, mime_type=image.media_type)


def prose(text: str) -> str:
    """A sentence that may quote a file or a server, and must not become a link or an image."""
    return _LINK_OR_TAG.sub(r"\\\g<0>", visible(text))


def words(text: str) -> Content:
    return schema.ContentToolCallContent(type="content", content=text_block(prose(text)))


def code(text: str, language: str = "") -> Content:
    block = text_block(fenced(visible(text).rstrip("\n"), language))
    return schema.ContentToolCallContent(type="content", content=block)


def picture(image: Image) -> Content:
    return schema.ContentToolCallContent(type="content", content=image_block(image))


def changes(path: str, diff: str) -> Iterator[tuple[int, Content]]:
    """Each hunk of a unified diff, with its first line in the new file."""
    _, *parts = _HUNK.split(diff)
    for old_start, new_start, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        old, new = _side(body, " -"), _side(body, " +")
        hunk = schema.FileEditToolCallContent(
            type="diff", path=path, old_text=old if int(old_start) else None, new_text=new
        )
        yield max(int(new_start), 1), hunk


def _side(hunk: str, signs: str) -> str:
    rows = diffs.lines(hunk)
    return "".join(
        row[1:].removesuffix("\n") if following.startswith("\\") else row[1:]
        for row, following in zip(rows, [*rows[1:], ""], strict=False)
        if row[0] in signs
    )
