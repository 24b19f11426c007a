"""A run's trace: its failures first, then its steps, events, logs and artifacts."""

from collections.abc import Iterable, Iterator, Sequence

from queuety.cli.layout import (
    Field,
    fields,
    indent,
    paint_status,
    sections,
    separated,
    table,
    titled,
)
from queuety.cli.views.errors import error_line, error_lines, traceback_lines
from queuety.cli.views.excerpts import excerpt, left_out
from queuety.cli.views.notes import artifacts_view, notes_view
from queuety.cli.views.status import facts_of
from queuety.cli.views.timeline import step_label
from queuety.cli.views.times import between, date_and_time
from queuety.client.results import Group, TracedAttempt, TracedEvent, TracedTask
from queuety.client.tracing import Tracer
from queuety.definitions.steps import Call
from queuety.history.executions import Execution
from queuety.records import ids
from queuety.text import count, escape, preview
from queuety.times import format_duration
from queuety.values import Json

_MOST_FAILURES = 5
_MOST_ATTEMPTS = 5
_VALUE = 64  # cells, which leaves a line within 80


def trace_view(tracer: Tracer, whole: bool) -> Iterator[str]:
    """Only the steps that are printed are read in full."""
    return sections(
        fields(facts_of(tracer.run)),
        titled("Failures", _failures(tracer, whole)),
        titled("Steps", _steps(tracer, whole)),
        titled("Events", _events(tracer.events(), whole)),
        titled("Logs", notes_view(tracer.notes("log", "chunk"), whole)),
        titled("Artifacts", artifacts_view(tracer.artifacts(), whole)),
    )


def _failures(tracer: Tracer, whole: bool) -> Iterator[str]:
    calls = (each for each in tracer.executions() if isinstance(each.step, Call))
    failed = [each for each in calls if tracer.calls.error(each)]
    failed.sort(key=lambda each: tracer.task_status(each) != "buried")
    shown = failed if whole else failed[:_MOST_FAILURES]
    rest = [left_out(len(failed) - len(shown))] if len(failed) > len(shown) else []
    return sections(separated(_failure(tracer, each) for each in shown), rest)


def _failure(tracer: Tracer, execution: Execution) -> list[str]:
    task = tracer.calls.task(execution, tracer.task_status(execution))
    tracer.calls.add_states(task, execution)
    error, name = task.error or {}, escape(step_label(task.step, task.strand))
    facts = fields(
        [
            ("handler", escape(task.handler)),
            ("input", _value(task.input, 1000)),
            ("state", _value(task.state_before, 200)),
        ]
    )
    cause = traceback_lines(error) or error_lines(error)
    heading = f"{name}: {paint_status(task.status)}, {count(len(task.attempts), 'attempt')}"
    return [heading, *indent([*facts, *cause])]


def _steps(tracer: Tracer, whole: bool) -> Iterator[str]:
    margin = 2 if tracer.run.kind == "machine" else 0
    for each in excerpt(
        tracer.steps_and_visits(),
        whole,
        lambda it: isinstance(it, Execution) and it.error,
        lambda it: not (isinstance(it, Execution) and it.item),
    ):
        if isinstance(each, int):
            yield left_out(each)
        elif isinstance(each, Execution):
            lines = _step(tracer.step(each), tracer.task(each), whole)
            yield from indent(lines, margin + 2 * ids.depth_of(each.strand))
        else:
            yield f"state {escape(each.name)}, entered {date_and_time(each.started_at)}"


def _step(group: Group, task: TracedTask | None, whole: bool) -> list[str]:
    took = f", {between(group.started_at, group.finished_at)}" if group.finished_at else ""
    status = paint_status(task.status if task else group.status)
    name = escape(step_label(group.name, group.strand))
    heading = f"{name}: {status}{took} ({'' if task else f'{group.kind}, '}entry {group.id})"
    facts = fields(
        [
            *(_call(task, whole) if task else ()),
            ("child", group.child),
            ("output", _value(group.output)),
            ("appended", _value(group.appended)),
            ("error", error_line(group.error) if group.error else None),
        ]
    )
    return [heading, *indent(facts)]


def _call(task: TracedTask, whole: bool) -> Iterator[Field]:
    yield "call", escape(f"{task.handler}, queue {task.queue}")
    yield "input", _value(task.input)
    yield "attempt", _attempts(task.attempts, whole)


def _attempts(attempts: Sequence[TracedAttempt], whole: bool) -> list[str]:
    shown = attempts if whole else attempts[-_MOST_ATTEMPTS:]
    lines = [left_out(len(attempts) - len(shown))] if len(attempts) > len(shown) else []
    for each in shown:
        took = "" if each.duration is None else f" in {format_duration(each.duration)}"
        lines.append(f"{each.attempt} {paint_status(each.status)}{took} on {escape(each.worker)}")
        if each.error:
            lines.append(f"  {error_line(each.error)}")
    return lines


def _events(events: Iterable[TracedEvent], whole: bool) -> Iterator[str]:
    rows = (
        ("", "", "", left_out(each))
        if isinstance(each, int)
        else (each.id, each.event, each.outcome, each.reason or preview(each.payload, _VALUE))
        for each in excerpt(events, whole, lambda event: event.outcome == "refused")
    )
    return table(("ENTRY", "EVENT", "OUTCOME", "DETAIL"), rows)


def _value(value: Json, cells: int = _VALUE) -> str | None:
    return None if value in (None, {}) else preview(value, cells)
