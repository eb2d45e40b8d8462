"""The status line."""

from devbuddy.ui.screen import columns


def fitted(fields: list[str], width: int) -> str:
    """In a narrow window the folder shrinks, then the counts go; the mode always stays."""
    model, mode, folder, *counts = fields
    short = folder if "/" not in folder[2:] else "…/" + folder.rpartition("/")[2]
    for choice in ([folder, *counts], [short, *counts], [short, counts[-1]], [short], []):
        if columns(text := " · ".join([model, mode, *choice])) < width:
            return text
    return f"{model[: max(width - len(mode) - 5, 0)]}… · {mode}"
