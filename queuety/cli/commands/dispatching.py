"""`dispatch` and `send`."""

from typing import Any

import click

from queuety.cli.options import Verb, client, json_option, key_option, payload_option
from queuety.cli.output import fail, print_json, print_lines, say, show
from queuety.cli.reading import read_json_lines, read_payload
from queuety.cli.user_code import user_code
from queuety.cli.views.advice import command
from queuety.cli.views.runs import ending_line, sent_view
from queuety.client import Queuety
from queuety.client.results import RunStatus

_MOST_FAILURES = 20


@click.command(cls=Verb)
@click.argument("name")
@payload_option
@click.option(
    "--each", type=click.Path(readable=False), metavar="FILE|-", help="A run a JSON line."
)
@key_option
@click.option("--delay", metavar="DURATION|TIME", help="Start later: 10m, or an ISO 8601 time.")
@click.option("--priority", metavar="PRIORITY", help="urgent, high, normal or low.")
@click.option("--version", metavar="VERSION", help="An applied version other than the current.")
@click.option("--wait", is_flag=True, help="Wait for the end, and exit 1 unless it completes.")
@json_option
def dispatch(
    name: str,
    payload: str | None,
    each: str | None,
    key: str | None,
    wait: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Start a run of the applied definition NAME, and print its id.

    With --each, all the runs start or none does.
    """
    if each is not None and (payload is not None or key is not None):
        raise click.UsageError(
            "--each goes with neither --payload nor --key. Each line is a payload, "
            "and the definition's idempotency_key gives its key."
        )
    q = client()
    if each is None:
        ids = [q.dispatch(name, read_payload(payload), key=key, **options)]
    else:
        ids = _dispatch_each(q, name, each, options)
    if not as_json:
        print_lines(ids)
    ended = _await_all(q, ids) if wait else []
    if as_json:
        results: list[Any] = ended or [{"id": id} for id in ids]
        print_json(results[0] if each is None else results)
    if failures := [ending_line(run) for run in ended if run.status != "completed"]:
        more = len(failures) - _MOST_FAILURES
        fail(failures[:_MOST_FAILURES] + ([f"{more:,} more did not complete."] if more > 0 else []))


def _dispatch_each(q: Queuety, name: str, path: str, options: dict[str, Any]) -> list[str]:
    payloads = read_json_lines(path)
    ids = q.dispatch_many(name, payloads.values(), labels=list(payloads), **options)
    if not ids:
        say("There are no lines, so nothing was started.")
    return ids


def _await_all(q: Queuety, ids: list[str]) -> list[RunStatus]:
    if ids and not q.status(ids[-1]).finished_at and not q.overview().workers:
        say(f"Waiting, though no worker is up. Start one: {command('work')}")
    return [q.wait(id) for id in ids]


@click.command(cls=Verb)
@click.argument("run")
@click.argument("event")
@payload_option
@click.option("--event-key", metavar="KEY", help="A second event with this key is ignored.")
@click.option("--expect-state", metavar="STATE", help="Refuse unless the machine is in it.")
@json_option
def send(run: str, event: str, payload: str | None, as_json: bool, **options: Any) -> None:
    """Send EVENT to RUN. It is applied, held for later, a duplicate, or refused."""
    body = read_payload(payload)
    with user_code():
        sent = client().send(run, event, body, **options)
    show(sent, as_json, sent_view)
