"""Looking at runs. These commands only read, and never create a database."""

import sys
from typing import Any

import click
from msgspec.structs import asdict

from queuety.cli.options import (
    Verb,
    after_option,
    all_option,
    client,
    entries_option,
    json_option,
    kind_filter,
    listing_client,
    name_filter,
    status_filter,
)
from queuety.cli.output import print_json, print_json_chunks, print_lines, say, show
from queuety.cli.views.notes import Note, artifacts_view, note_lines, notes_view
from queuety.cli.views.operations import overview_view
from queuety.cli.views.runs import runs_view
from queuety.cli.views.status import status_view
from queuety.cli.views.timeline import timeline_view
from queuety.cli.views.trace import trace_view
from queuety.client.json_streams import json_chunks
from queuety.client.results import Chunk
from queuety.client.timelines import Span, open_timeline, records
from queuety.client.tracing import open_trace
from queuety.errors import Refused
from queuety.text import count, lines_of
from queuety.values import Json, JsonObject


@click.command(cls=Verb)
@click.argument("run", required=False)
@json_option
def status(run: str | None, as_json: bool) -> None:
    """Show what RUN waits for, or how it ended. Without RUN, show queues, workers and counts."""
    if run is None:
        show(listing_client().status(), as_json, overview_view)
    else:
        q = client()
        show(q.status(run), as_json, lambda found: status_view(q, found))


@click.command("list", cls=Verb)
@name_filter
@kind_filter
@status_filter
@click.option("--parent", "parent_id", metavar="ID", help="Only the children of this run.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=50, show_default=True)
@click.option("--before", metavar="RUN", help="The page that follows this run.")
@json_option
def list_runs(limit: int, as_json: bool, **filters: Any) -> None:
    """List runs, newest first."""
    runs = listing_client().list_runs(limit=limit + 1, **filters)
    show(runs[:limit], as_json, runs_view)
    if len(runs) > limit:
        say(f"For older runs, add: --before {runs[limit - 1].id}")
    elif not runs and not as_json:
        say("No runs match." if any(filters.values()) else "There are no runs.")


@click.command(cls=Verb)
@click.argument("run")
@after_option
@entries_option
@all_option
@json_option
def timeline(run: str, after: int, limit: int | None, whole: bool, as_json: bool) -> None:
    """Show all that happened to RUN, oldest first."""
    found, span = open_timeline(client().database, run, after, limit)
    if as_json:
        print_json_chunks(json_chunks(records(found, span), indent=2))
    else:
        print_lines(timeline_view(found, span, whole or limit is not None))
    _name_next_page(span)


@click.command(cls=Verb)
@click.argument("run")
@after_option
@entries_option
@all_option
@json_option
def trace(run: str, after: int, limit: int | None, whole: bool, as_json: bool) -> None:
    """Show RUN's failures, then each step with its input, output and attempts."""
    with open_trace(client().histories, run, after, limit) as tracer:
        if as_json:
            print_json_chunks(json_chunks(tracer.streamed(), indent=2))
        else:
            print_lines(trace_view(tracer, whole or limit is not None))
    if tracer.tasks_with_omissions:
        say(
            f"The states of {count(tracer.tasks_with_omissions, 'task')} were left out to keep "
            "this small; see their `omitted`. Smaller pages have them: use --after and --limit."
        )
    _name_next_page(tracer.span)


def _name_next_page(span: Span) -> None:
    if span.next_after:
        say(f"For the next page, add: --after {span.next_after}")


@click.command("state-at", cls=Verb)
@click.argument("run")
@click.argument("entry")
@json_option
def state_at(run: str, entry: str, as_json: bool) -> None:
    """Print RUN's state just after ENTRY of its timeline. It is always JSON."""
    print_json(client().state_at(run, entry))


@click.command(cls=Verb)
@click.argument("run")
@click.option("--follow", "-f", is_flag=True, help="Go on until the run ends.")
@all_option
@json_option
def logs(run: str, follow: bool, whole: bool, as_json: bool) -> None:
    """Show what RUN's handlers logged and emitted. --follow --json prints an object a line."""
    notes = client().follow(run, timeout=None if follow else 0)
    if follow:
        for note in notes:
            if as_json:
                print_json(_tagged(note), indent=-1)
            else:
                print_lines(note_lines(note))
    elif as_json:
        print_json_chunks(json_chunks(map(_tagged, notes), indent=2))
    else:
        print_lines(notes_view(notes, whole))


def _tagged(note: Note) -> JsonObject:
    return {"kind": "chunk" if isinstance(note, Chunk) else "log", **asdict(note)}


@click.command(cls=Verb)
@click.argument("run")
@click.argument("key", required=False)
@all_option
@json_option
def artifacts(run: str, key: str | None, whole: bool, as_json: bool) -> None:
    """List RUN's artifacts, or print the one under KEY. A file or a pipe gets its exact bytes."""
    if key is None:
        show(client().artifacts(run), as_json, lambda found: artifacts_view(found, whole))
    else:
        _print_content(client().artifacts(run, key), as_json)


def _print_content(content: Json, as_json: bool) -> None:
    if as_json or not isinstance(content, str | bytes):
        print_json(content)
    elif not sys.stdout.isatty():
        click.echo(content.encode() if isinstance(content, str) else content, nl=False)
    elif isinstance(content, str):
        print_lines(lines_of(content))
    else:
        raise Refused("This artifact is binary. Send it to a file or a pipe.")
