"""`devbuddy shell-init`: a key in the user's own shell."""

import re
import shlex
import sys
from pathlib import Path

import click

# How each shell writes Ctrl and Alt with a letter.
_SPELLINGS = {
    "bash": {"ctrl": r"\C-", "alt": r"\e"},
    "zsh": {"ctrl": "^", "alt": "^["},
    "fish": {"ctrl": r"\c", "alt": r"\e"},
}
# Enter, Tab, Backspace, signals, flow control, and the prefix of other keys.
_TAKEN_WITH_CTRL = "cdhijmqsxz"


@click.command("shell-init")
@click.argument("shell", type=click.Choice(list(_SPELLINGS), case_sensitive=False))
@click.option("--key", default="ctrl-g", metavar="KEY", help="Such as ctrl-o or alt-a.")
@click.option("--pressed", is_flag=True, hidden=True)
def command(shell: str, key: str, pressed: bool) -> None:
    """Print the script that binds Ctrl+G in your shell.

    The key turns the words on the line into a command. On an empty line, it opens devbuddy on
    the command that has just failed.

    \b
    ~/.bashrc:    eval "$(devbuddy shell-init bash)"
    ~/.zshrc:     eval "$(devbuddy shell-init zsh)"
    config.fish:  devbuddy shell-init fish | source
    """
    if pressed:
        from devbuddy.cli.shell_key import press

        press(shell)
    else:
        click.echo(hook(shell, key), nl=False)


def hook(shell: str, key: str = "ctrl-g") -> str:
    # Not `devbuddy`, which may leave PATH; and -P, or a folder of that name would be run.
    program = shlex.join([sys.executable, "-P", "-m", "devbuddy", "shell-init", shell, "--pressed"])
    script = (Path(__file__).parent / "hooks" / f"hook.{shell}").read_text()
    return script.replace("@KEY@", _spelled(key, shell)).replace("@PROGRAM@", program)


def _spelled(key: str, shell: str) -> str:
    found = re.fullmatch(r"(?:(ctrl[-+]|c-|\^)|alt[-+]|m-)([a-z])", key.strip().lower())
    if not found:
        raise click.BadParameter("write ctrl- or alt- and a letter.", param_hint="--key")
    if found[1] and found[2] in _TAKEN_WITH_CTRL:
        raise click.BadParameter(f"the shell needs {key}. Choose another.", param_hint="--key")
    return _SPELLINGS[shell]["ctrl" if found[1] else "alt"] + found[2]
