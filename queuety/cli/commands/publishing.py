"""`apply`, `definitions` and `graph`."""

import click

from queuety.cli.options import Verb, client, json_option, paths_argument
from queuety.cli.output import show, user_code


@click.command(cls=Verb)
@paths_argument
@click.option("--dry-run", is_flag=True, help="Show what would change, and store nothing.")
@click.option("--prune", is_flag=True, help="Retire what is applied and not in these files.")
@json_option
def apply(paths: tuple[str, ...], dry_run: bool, prune: bool, as_json: bool) -> None:
    """Lint definitions, then store all of them or none. PATH defaults to definitions/."""
    with user_code():
        changes = client().apply(paths, dry_run=dry_run, prune=prune)
    show(changes, as_json, lambda each: [f"{c.change} {c.name}" for c in each])
