"""`rewind`, `fork`, `export` and `import`."""

import click

from queuety.cli.options import Verb, client, json_option
from queuety.cli.output import print_json_chunks, show
from queuety.cli.reading import open_input
from queuety.cli.views.status import status_view
from queuety.client import exports
from queuety.client.json_streams import json_chunks


@click.command(cls=Verb)
@click.argument("run")
@click.argument("entry")
@json_option
def rewind(run: str, entry: str, as_json: bool) -> None:
    """Take RUN back to just after ENTRY of its timeline, and let it go on.

    What its handlers did since is not undone, and its history stays.
    """
    q = client()
    show(q.rewind(run, entry), as_json, lambda rewound: status_view(q, rewound))


@click.command(cls=Verb)
@click.argument("run")
@click.argument("entry", required=False)
@json_option
def fork(run: str, entry: str | None, as_json: bool) -> None:
    """Start a copy of RUN, as it is or as it was just after ENTRY, and print the copy's id."""
    _show_id(client().fork(run, entry), as_json)


@click.command(cls=Verb)
@click.argument("run")
@json_option
def export(run: str, as_json: bool) -> None:
    """Print RUN with its history and its definitions, for `import`. It is always JSON."""
    print_json_chunks(json_chunks(exports.export(client().database, run), indent=2))


@click.command("import", cls=Verb)
@click.argument("file", type=click.Path(readable=False))
@json_option
def import_run(file: str, as_json: bool) -> None:
    """Start a copy of the run that `export` wrote to FILE, and print its id. - is standard input.

    Workers will call the handlers that the file names, so import only what you trust.
    """
    with open_input(file) as exported:
        _show_id(client().import_run(exported), as_json)


def _show_id(id: str, as_json: bool) -> None:
    show({"id": id}, as_json, dict.values)
