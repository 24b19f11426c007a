"""What `status` and `list` show of a run's position."""

from typing import Literal, NamedTuple

from queuety.definitions.model import Machine
from queuety.engine import commands, inbox
from queuety.engine.run import Run
from queuety.records.position import Refusal
from queuety.values import JsonObject


class Summary(NamedTuple):
    available_events: list[str] | None  # null for a workflow
    held_events: int
    refused_events: int
    last_refusal: Refusal | None
    compensation: Literal["running", "completed", "failed"] | None
    cleanup_error: JsonObject | None
    can_retry: bool


def summarize(run: Run) -> Summary:
    position, events = run.position, None
    if isinstance(run.definition, Machine) and position.machine:
        events = [] if position.ending else run.definition.available_events(position.machine.state)
    return Summary(
        events,
        inbox.count_held(run),
        position.refused_events,
        position.last_refusal,
        _compensation(run),
        position.cleanup_error,
        commands.can_retry(run),
    )


def _compensation(run: Run) -> Literal["running", "completed", "failed"] | None:
    position = run.position
    if not position.compensated:
        return None
    has_more = position.next_phase == "compensating" and position.undo
    if position.phase == "compensating" or has_more:
        return "running"
    return "failed" if position.undo_failed else "completed"
