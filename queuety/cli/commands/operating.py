"""`queue`, `schedule`, `purge` and `metrics`."""

import time
from collections.abc import Callable

import click

from queuety.cli.options import Verb, Verbs, client, json_option, listing_client
from queuety.cli.output import say, show
from queuety.cli.views.operations import metrics_view, purged_view, schedules_view
from queuety.client.results import Purged
from queuety.text import count, escape

_PROGRESS_EVERY = 1.0  # seconds


@click.group(cls=Verbs)
def queue() -> None:
    """Pause or resume a queue. `queuety status` lists the queues."""


@click.group(cls=Verbs)
def schedule() -> None:
    """List, pause or resume workflows' schedules."""


def _add_switch(group: click.Group, verb: str, help: str) -> None:
    @group.command(verb, help=help)
    @click.argument("name")
    @json_option
    def switch(name: str, as_json: bool) -> None:
        getattr(client(), f"{verb}_{group.name}")(name)
        line = f"{verb.capitalize()}d the {group.name} {escape(name)}."
        show({"name": name, "paused": verb == "pause"}, as_json, lambda _: [line])


_add_switch(queue, "pause", "Let no worker take the tasks of a queue.")
_add_switch(queue, "resume", "Let workers take a queue's tasks again.")
_add_switch(schedule, "pause", "Start no scheduled runs of a workflow.")
_add_switch(schedule, "resume", "Schedule a workflow again, from its next slot.")


@schedule.command("list")
@json_option
def list_schedules(as_json: bool) -> None:
    """List the schedules, and when each fires next."""
    show(listing_client().schedules(), as_json, schedules_view)


@click.command(cls=Verb)
@click.option("--older-than", required=True, metavar="DURATION", help="Such as 30d.")
@click.option("--dry-run", is_flag=True, help="Count them, and delete nothing.")
@json_option
def purge(older_than: str, dry_run: bool, as_json: bool) -> None:
    """Delete the runs that ended longer ago than that, unless a run that stays needs them.

    It works in small batches, beside live workers, and may be interrupted.
    """
    done = client().purge(older_than, dry_run=dry_run, progress=_purge_progress())
    show(done, as_json, purged_view)


def _purge_progress() -> Callable[[Purged], None]:
    due = time.monotonic()

    def report(done: Purged) -> None:
        nonlocal due
        if time.monotonic() >= due:
            say(f"{count(done.purged, 'run')} so far...")
            due = time.monotonic() + _PROGRESS_EVERY

    return report


@click.command(cls=Verb)
@click.option(
    "--window", default="1h", metavar="DURATION|all", show_default=True, help="Up to 1d, or all."
)
@json_option
def metrics(window: str, as_json: bool) -> None:
    """Show each queue's depth and age, and each handler's rate, errors and durations."""
    show(listing_client().metrics(None if window == "all" else window), as_json, metrics_view)
