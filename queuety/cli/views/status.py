"""One run: where it stands, why it failed, and what to do next."""

from collections.abc import Iterator

from queuety.cli.layout import Field, fields, paint_status, sections, titled
from queuety.cli.views.advice import advice_view
from queuety.cli.views.errors import error_lines, traceback_lines
from queuety.cli.views.times import between, dated
from queuety.cli.views.waits import waits_view
from queuety.client import Queuety
from queuety.client.results import Error, RunStatus, RunSummary
from queuety.history.timeline import Timeline
from queuety.records.inputs import Failed, RunEnded
from queuety.text import count, escape, preview, shorten
from queuety.values import Json

_MOST_KEYS = 20
_ENTRIES_AT_A_TIME = 1000


def status_view(q: Queuety, run: RunStatus) -> Iterator[str]:
    values = ("output", run.output) if run.status == "completed" else ("state", run.state)
    facts = fields([*facts_of(run), (values[0], _value_lines(values[1]))])
    return sections(facts, diagnosis(q, run))


def facts_of(run: RunSummary) -> list[Field]:
    version = escape(run.definition_version or run.definition_hash[:12])
    ending = f", ending as {run.ending}" if run.ending else ""
    ended = run.finished_at
    return [
        ("run", run.id),
        (run.kind, f"{escape(run.name)}, version {version}"),
        ("key", run.idempotency_key and escape(run.idempotency_key)),
        ("parent", run.parent_id),
        ("status", paint_status(run.status) + ending),
        ("in state", run.current_state and escape(run.current_state)),
        ("created", dated(run.created_at)),
        ("finished", ended and f"{dated(ended)}, after {between(run.created_at, ended)}"),
        ("waiting for", waits_view(run.waiting_for)),
        ("held", count(run.held_events, "event") if run.held_events else None),
        ("refused", _refusal_lines(run)),
        ("error", _error_lines(run.error)),
        ("compensation", run.compensation and paint_status(run.compensation)),
        ("cleanup error", _error_lines(run.cleanup_error)),
    ]


def diagnosis(q: Queuety, run: RunSummary) -> Iterator[str]:
    cause, cleanup = (_origin(q, run, error) for error in (run.error, run.cleanup_error))
    return sections(
        titled("The handler raised", _traceback(cause)),
        titled("Cleaning up raised", _traceback(cleanup)),
        advice_view(run, failed_child=cause.run if isinstance(cause, RunEnded) else None),
    )


def _origin(q: Queuety, run: RunSummary, error: Error | None) -> Failed | RunEnded | None:
    """The failed attempt or child that an error came from. It is nearly always a recent entry."""
    if error is None:
        return None
    timeline = Timeline(q.database.peek, run.id)
    for last in range(run.last_entry, 0, -_ENTRIES_AT_A_TIME):
        batch = timeline.entries(range(max(last - _ENTRIES_AT_A_TIME, 0) + 1, last + 1))
        for entry in reversed([each for each in batch if isinstance(each, Failed | RunEnded)]):
            found = entry.error
            if found and found["message"] in error.message and found["type"] == error.type:
                return entry
    return None


def _traceback(entry: Failed | RunEnded | None) -> list[str]:
    return traceback_lines(entry.error) if entry else []


def _refusal_lines(run: RunSummary) -> list[str]:
    if (last := run.last_refusal) is None:
        return []
    total = count(run.refused_events, "held event")
    return [
        f"{total}, last {escape(last.event)} at {dated(last.at)}",
        escape(shorten(last.reason, 1000)),
    ]


def _error_lines(error: Error | None) -> list[str]:
    if error is None:
        return []
    return [*error_lines(error), *([f"in step {escape(error.step)}"] if error.step else [])]


def _value_lines(value: Json) -> list[str]:
    if not isinstance(value, dict):
        return [] if value is None else [preview(value)]
    keys = list(value)
    lines = [shorten(f"{escape(key)}: {preview(value[key])}", 64) for key in keys[:_MOST_KEYS]]
    if len(keys) > _MOST_KEYS:
        lines.append(f"and {count(len(keys) - _MOST_KEYS, 'more key')}; --json has them all")
    return lines
