"""`devbuddy completion`."""

import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the completion script for a shell.

    \b
    ~/.bashrc:    eval "$(devbuddy completion bash)"
    ~/.zshrc:     eval "$(devbuddy completion zsh)"
    config.fish:  devbuddy completion fish | source
    """
    kind = get_completion_class(shell)
    assert kind is not None
    click.echo(kind(context.find_root().command, {}, "devbuddy", "_DEVBUDDY_COMPLETE").source())
