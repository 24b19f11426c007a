"""`completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from queuety.cli.options import Verb

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command(cls=Verb)
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes queuety's commands and options in a shell.

    \b
    bash, in ~/.bashrc:   eval "$(queuety completion bash)"
    zsh, in ~/.zshrc:     eval "$(queuety completion zsh)"
    fish, in config.fish: queuety completion fish | source
    """
    root = context.find_root().command
    click.echo(_SHELLS[shell](root, {}, "queuety", "_QUEUETY_COMPLETE").source())
