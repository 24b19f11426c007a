"""The command line: a thin layer over `Queuety`."""

import click

from queuety.cli.options import place_options
from queuety.cli.root import Root


@click.group("queuety", cls=Root, params=place_options())
@click.version_option(package_name="queuety", message="queuety %(version)s")
def main() -> None:
    """Durable workflows and state machines, written as YAML.

    A RUN is a run's id, or NAME:KEY for the run with that idempotency key.
    """
