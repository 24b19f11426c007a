"""`apply`, `definitions` and `graph`."""

import click

from queuety.cli.options import Verb, client, json_option, listing_client, paths_argument
from queuety.cli.output import say, show
from queuety.cli.user_code import user_code
from queuety.cli.views.definitions import changes_view, definitions_view
from queuety.text import lines_of


@click.command(cls=Verb)
@paths_argument
@click.option("--dry-run", is_flag=True, help="Show what would change, and store nothing.")
@click.option("--prune", is_flag=True, help="Retire what is applied and not in these files.")
@json_option
def apply(paths: tuple[str, ...], dry_run: bool, prune: bool, as_json: bool) -> None:
    """Lint definitions, then store all of them or none. PATH defaults to definitions/.

    Runs that have begun stay on the version that they began with.
    """
    with user_code():
        changes = client().apply(paths, dry_run=dry_run, prune=prune)
    show(changes, as_json, changes_view)
    if dry_run:
        say("This was a dry run. Nothing was stored.")


@click.command(cls=Verb)
@json_option
def definitions(as_json: bool) -> None:
    """List the definitions that are applied."""
    show(listing_client().definitions(), as_json, definitions_view)


@click.command(cls=Verb)
@click.argument("target", metavar="NAME|FILE", type=click.Path(readable=False))
@click.option(
    "--format", type=click.Choice(["mermaid", "dot"]), default="mermaid", show_default=True
)
@json_option
def graph(target: str, format: str, as_json: bool) -> None:
    """Print a diagram of a workflow or a machine."""
    result = {"format": format, "diagram": client().graph(target, format)}
    show(result, as_json, lambda drawn: lines_of(drawn["diagram"]))
