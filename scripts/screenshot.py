"""Record docs/screenshot.svg: the real program, with the real local model, in tmux.

Needs tmux, bubblewrap and the downloaded model. Run: .venv/bin/python scripts/screenshot.py
"""

import io
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from devbuddy.base import paths

COLUMNS = 76
MESSAGES = ["delete the .log files in logs", "/undo"]

_PALETTE = [(40, 44, 52), (224, 108, 117), (152, 195, 121), (229, 192, 123)]
_PALETTE += [(97, 175, 239), (198, 120, 221), (86, 182, 194), (220, 223, 228)]
DARK = TerminalTheme((30, 33, 39), (220, 223, 228), _PALETTE)

# rich's own frame loads its font from the web.
_FRAME = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg" xml:space="preserve">
<style>
.{unique_id}-matrix {{ font: {char_height}px "DejaVu Sans Mono", Menlo, monospace; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""


def picture(screen: str, columns: int, theme: TerminalTheme = DARK) -> str:
    console = Console(file=io.StringIO(), record=True, width=columns)
    console.print(Text.from_ansi(screen.rstrip()), no_wrap=True)
    return console.export_svg(title="", theme=theme, code_format=_FRAME, unique_id="s")


def sandboxed(home: Path) -> list[str]:
    """The model's commands are approved unread, so they can change only a scratch folder."""
    cache = str(paths.cache_dir().parent)
    return [
        *shlex.split("bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc"),
        *("--bind", str(home), str(home), "--chdir", str(home / "shop"), "env", "-i"),
        *(f"HOME={home}", f"TMPDIR={home}", f"XDG_CACHE_HOME={cache}", "LANG=C.UTF-8"),
        *(f"PATH={os.environ['PATH']}", "TERM=xterm-256color"),
        *(sys.executable, "-m", "devbuddy", "--model", "local"),
    ]


def record(home: Path) -> str:
    def tmux(*arguments: str) -> str:
        argv = ["tmux", "-u", "-S", str(home / "tmux"), *arguments]
        return subprocess.run(argv, capture_output=True, text=True, check=True).stdout

    def answer_until_the_prompt() -> None:
        for _ in range(600):
            time.sleep(1)
            rows = tmux("capture-pane", "-p").rstrip().split("\n")
            if rows[-1].endswith("[a]lways:"):
                tmux("send-keys", "y", "Enter")
            elif ">" in rows[-4:-1]:
                return
        sys.exit("devbuddy never came back to its prompt.")

    tmux("new-session", "-d", "-x", str(COLUMNS), "-y", "60", shlex.join(sandboxed(home)))
    try:
        answer_until_the_prompt()
        for message in MESSAGES:
            tmux("send-keys", message, "Enter")
            answer_until_the_prompt()
        return tmux("capture-pane", "-p", "-e")
    finally:
        tmux("kill-server")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (logs := Path(scratch, "shop", "logs")).mkdir(parents=True)
        for name in ("api.log", "cart.log", "README"):
            (logs / name).write_text("started\n")
        screen = record(Path(scratch))
    print(screen.rstrip())
    (Path(__file__).parents[1] / "docs" / "screenshot.svg").write_text(picture(screen, COLUMNS))


if __name__ == "__main__":
    main()
