"""What a trace tells of one call of a handler: its attempts, their inputs, and the states."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any, cast

from queuety.client.results import TracedAttempt, TracedTask
from queuety.definitions.steps import Call
from queuety.definitions.templates.numerals import as_in_format_0001
from queuety.errors import StepError
from queuety.history.executions import Execution, Status
from queuety.history.fold import Fold
from queuety.history.timeline import Timeline
from queuety.history.values import State, has_output
from queuety.records import entries, inputs
from queuety.records.large_values import LARGE
from queuety.times import iso
from queuety.values import Json, JsonObject

_ATTEMPT_STATUSES: dict[type, Any] = {
    inputs.Succeeded: "succeeded",
    inputs.LateResult: "succeeded",
    inputs.Failed: "failed",
    inputs.Deferred: "deferred",
    inputs.Lost: "lost",
}


class TaskTracer:
    def __init__(self, fold: Fold, timeline: Timeline) -> None:
        self._states, self._timeline = fold.states, timeline

    def task(self, execution: Execution, open_status: str = "queued") -> TracedTask:
        """Without its states; see `add_states`. `open_status` is its status if it hasn't ended."""
        call, timeline = cast(Call, execution.step), self._timeline
        task = TracedTask(
            execution.id,
            call.name,
            call.path,
            execution.strand,
            call.handler,
            call.policy.queue,
            task_status(execution) or open_status,
            iso(timeline.entry(execution.id).at),
            list(self._attempts(execution, call)),
            error=self.error(execution),
        )
        inputs_seen = (each.input for each in reversed(task.attempts) if each.input is not None)
        task.input = next(inputs_seen, None)
        if task.status == "succeeded":
            task.output = output_of(timeline, execution)
        return task

    def add_states(self, task: TracedTask, execution: Execution) -> None:
        task.state_before = dict(self._seen(execution, (execution.attempts or (0,))[-1]))
        if task.status == "succeeded":
            task.state_after = dict(self._states.after(execution.end, execution.strand))
        elif task.attempts:
            task.state_after = task.state_before

    def omit_state(self, task: TracedTask, execution: Execution) -> None:
        """In place of `add_states`. Large arguments that came from the state go too."""
        names = {
            name
            for name, expression in cast(Call, execution.step).arguments.items()
            if expression.names == {"state"}
        }
        for attempt in map(self._timeline.entry, execution.attempts):
            names.update(attempt.reads if isinstance(attempt, inputs.Attempt) else ())
        omitted = set()
        for given in (each.input for each in task.attempts if each.input):
            for name in names & given.keys():
                if _room_left(given[name], LARGE) < 0:
                    del given[name]
                    omitted.add(f"input.{name}")
        task.omitted = ["state_before", "state_after", *sorted(omitted)]

    def error(self, execution: Execution) -> JsonObject | None:
        """The latest error of a call that hasn't succeeded, with its traceback if it has one."""
        if task_status(execution) == "succeeded":
            return None
        attempts = map(self._timeline.entry, reversed(execution.attempts))
        attempt = next((each for each in attempts if isinstance(each, inputs.Failed)), None)
        if execution.failure > (attempt.id if attempt else 0):
            error = cast(entries.StepFailed, self._timeline.entry(execution.failure)).error
            if not attempt or attempt.error["message"] != error["message"]:
                return error
        return attempt.error if attempt else None

    def _attempts(self, execution: Execution, call: Call) -> Iterator[TracedAttempt]:
        number, timeline = 1, self._timeline
        for entry in map(timeline.entry, execution.attempts):
            assert isinstance(entry, inputs.Attempt | inputs.Lost)
            head = _ATTEMPT_STATUSES[type(entry)], entry.id, entry.worker, call.policy.queue
            if isinstance(entry, inputs.Lost):
                yield TracedAttempt(number, *head, None, iso(entry.at), None, None, None, None)
                continue
            yield TracedAttempt(
                entry.attempt,
                *head,
                iso(entry.started_at),
                iso(entry.finished_at),
                entry.finished_at - entry.started_at,
                self._input(call, entry, self._seen(execution, entry.id)),
                timeline.unpack(entry.output) if isinstance(entry, inputs.Succeeded) else None,
                entry.error if isinstance(entry, inputs.Failed) else None,
            )
            number = entry.attempt + isinstance(entry, inputs.Failed)

    def _seen(self, execution: Execution, attempt: int) -> State:
        """The state that an attempt was given, or with no attempt, that as the step began."""
        entry = self._timeline.entry(attempt) if attempt else None
        as_of = entry.as_of if isinstance(entry, inputs.Attempt) else 0
        return self._states.after(as_of or execution.id, execution.strand)

    def _input(self, call: Call, attempt: inputs.Attempt, state: State) -> JsonObject:
        """An argument is either recorded, or written in the definition, or a part of the state."""
        recorded = self._timeline.unpack(attempt.input) or {}
        given = _copied_arguments(call, state)
        if self._timeline.is_format_0001(attempt.id):
            given = _computed_arguments(call, state) | given
        given |= recorded
        ordered = {name: given[name] for name in (*call.arguments, *recorded) if name in given}
        read = {name: dict(state) if name == "state" else state.get(name) for name in attempt.reads}
        return ordered | read


def task_status(execution: Execution) -> str | None:
    """None while the call may yet get a result."""
    if execution.status is Status.CANCELLED:
        return "cancelled"
    if execution.error:  # even if its `catch` has completed the step since
        return "buried"
    return "succeeded" if execution.status is Status.COMPLETED else None


def output_of(timeline: Timeline, execution: Execution) -> Json:
    end = timeline.entry(execution.end) if execution.end else None
    if isinstance(end, entries.StepCompleted | inputs.Succeeded) and has_output(end):
        return timeline.unpack(end.output)
    return None


def _copied_arguments(call: Call, state: Mapping[str, Json]) -> JsonObject:
    """The values of a `with` that are constants or keys of the state, and so are not recorded."""
    given = {}
    for name, expression in call.arguments.items():
        if expression.is_constant:
            given[name] = expression.source
        elif (keys := expression.state_keys) is not None:
            with suppress(KeyError, TypeError):  # then the attempt failed on this argument
                given[name] = reduce(getitem, keys, state) if keys else dict(state)
    return given


def _computed_arguments(call: Call, state: Mapping[str, Json]) -> JsonObject:
    """Format 0001 recorded no argument that follows from the state, so it is evaluated again."""
    given = {}
    for name, expression in call.arguments.items():
        if expression.names <= {"state"}:
            with suppress(StepError), as_in_format_0001():
                given[name] = expression.evaluate({"state": dict(state)})
    return given


def _room_left(value: Json, room: int) -> int:
    """`room` less about the size of a value's JSON. It stops looking once that is negative."""
    if isinstance(value, dict | list):
        if 2 * len(value) > room:
            return -1
        for item in value.items() if isinstance(value, dict) else value:
            for part in item if isinstance(value, dict) else (item,):
                if (room := _room_left(part, room - 1)) < 0:
                    return room
        return room - 1
    return room - (len(value) + 2 if isinstance(value, str) else len(str(value)))
