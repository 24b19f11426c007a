"""`run`: one run, worked on in this process."""

from collections.abc import Iterator

import click

from queuety.cli.layout import fields, sections
from queuety.cli.options import Verb, client, json_option, key_option, payload_option
from queuety.cli.output import fail, print_json, say
from queuety.cli.progress import Progress
from queuety.cli.reading import read_payload
from queuety.cli.user_code import user_code
from queuety.cli.views.advice import advice_view, command
from queuety.cli.views.runs import ending_line
from queuety.cli.views.status import diagnosis
from queuety.cli.views.waits import waits_view
from queuety.client import Queuety
from queuety.client.results import RunStatus
from queuety.worker.settings import Settings

_MOST_CHILDREN = 5


@click.command(cls=Verb)
@click.argument("target", metavar="FILE|NAME", type=click.Path(readable=False))
@payload_option
@key_option
@click.option(
    "--concurrency", default=Settings.concurrency, show_default=True, help="Handlers at once."
)
@click.option("--quiet", "-q", is_flag=True, help="Show no progress.")
@json_option
def run(
    target: str, payload: str | None, key: str | None, concurrency: int, quiet: bool, as_json: bool
) -> None:
    """Start a run, and work on it here until it ends or needs an event. Print its output as JSON.

    It needs no `apply`, and doesn't change what is applied.
    """
    q, body = client(), read_payload(payload)
    with user_code(), Progress(q) as progress:
        started = None if quiet else progress.start
        result = q.run(target, body, key=key, concurrency=concurrency, started=started)
    if result.finished_at is None:
        _explain_idleness(q, result)
    elif result.status != "completed":
        fail(sections([ending_line(result)], diagnosis(q, result)))
    print_json(result.output)


def _explain_idleness(q: Queuety, root: RunStatus) -> None:
    """Say why the run has not ended. Exit with an error unless it waits for an event."""
    family = list(_live_family(q, root))
    waits = [wait for member in family for wait in member.waiting_for]
    parents = {member.parent_id for member in family}
    causes = [
        line
        for member in family
        if member.id not in parents or any(wait.kind != "runs" for wait in member.waiting_for)
        for line in _cause(member)
    ]
    if any("reason" in wait for wait in waits):
        fail(["The run can't go on.", *causes])
    carry_on = f"  {command('work', '--drain')}"
    is_idle = all(member.status == "waiting" for member in family)
    if not (is_idle and any(wait.kind == "event" for wait in waits)):
        fail([f"Run {root.id} has not ended. To carry it on:", carry_on])
    say("\n".join(["The run waits for an event.", *causes, "To work on what follows:", carry_on]))


def _cause(run: RunStatus) -> list[str]:
    facts = fields([("run", run.id), ("waiting for", waits_view(run.waiting_for))])
    return ["", *sections(facts, advice_view(run))]


def _live_family(q: Queuety, run: RunStatus) -> Iterator[RunStatus]:
    yield run
    for status in ("running", "waiting"):
        for child in q.list_runs(parent_id=run.id, status=status, limit=_MOST_CHILDREN):
            yield from _live_family(q, q.status(child.id))
