"""Looking at runs."""

import click

from queuety.cli.options import Verb, client, json_option
from queuety.cli.output import print_json


@click.command(cls=Verb)
@click.argument("run", required=False)
@json_option
def status(run: str | None, as_json: bool) -> None:
    """Show RUN."""
    print_json(client().status(run))
