"""Builds a run's trace, in one pass over its timeline."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from queuety.client import describing
from queuety.client.notes import Notes, artifacts_of
from queuety.client.results import Group, Trace, TracedAttempt, TracedEvent, TracedTask
from queuety.definitions.model import Machine
from queuety.definitions.steps import Call
from queuety.engine.history import Fold, lineage
from queuety.engine.run import Run
from queuety.errors import StepError
from queuety.handlers.binding import follows_from_state
from queuety.records.ids import MAIN
from queuety.store.queries import tasks
from queuety.store.transaction import Transaction
from queuety.times import iso
from queuety.turn.loading import Reader
from queuety.turn.names import task_id
from queuety.values import Json, JsonObject, encode

STATE_BUDGET = 64 * 1024 * 1024  # for copies of the state; failed tasks get theirs first
_ATTEMPTS = {
    "step_completed": "succeeded",
    "late_result": "succeeded",
    "attempt_failed": "failed",
    "attempt_deferred": "deferred",
    "attempt_lost": "lost",
}
_VERDICTS = {"event_taken": "applied", "event_refused": "refused", "event_duplicate": "duplicate"}
_STEP_ENDS = {"step_completed": "completed", "step_failed": "failed", "step_cancelled": "cancelled"}


def trace(transaction: Transaction, reference: str) -> Trace:
    tracer = Tracer.of(transaction, reference)
    tracer.add_states(sorted(tracer.tasks.values(), key=lambda task: task.error is None))
    id = tracer.run.id
    return Trace(
        describing.read_status(transaction, id),
        tracer.groups,
        list(tracer.events.values()),
        list(tracer.tasks.values()),
        Notes(id).read(transaction, "log"),
        artifacts_of(transaction, id),
        Notes(id).read(transaction, "chunk"),
    )


class Tracer:
    def __init__(self, run: Run) -> None:
        self.run, self.fold = run, Fold(run.definition)
        self.groups: list[Group] = []
        self.steps: dict[int, Group] = {}
        self.tasks: dict[int, TracedTask] = {}
        self.events: dict[int, TracedEvent] = {}
        self._before: dict[int, Mapping[str, Json]] = {}
        self._after: dict[int, Mapping[str, Json]] = {}
        self._reads: dict[int, list[str]] = {}  # by the entry of each attempt that was started
        self._seen: dict[int, Mapping[str, Json]] = {}  # likewise, where the state may have changed

    @classmethod
    def of(cls, transaction: Transaction, reference: str) -> "Tracer":
        """Its tasks lack their states, and the arguments from these, until `add_states`."""
        reader = Reader(transaction)
        tracer = cls(reader.get(reference))
        entries = lineage(list(reader.entry_dicts(tracer.run.id)))
        claimed_at: dict[int, list[JsonObject]] = {}
        for entry in entries:
            if "as_of" in entry:
                claimed_at.setdefault(entry["as_of"], []).append(entry)
        for entry in tracer.fold.over(entries):
            tracer._read(entry)
            for attempt in claimed_at.get(entry["id"], ()):
                tracer._seen[attempt["id"]] = tracer.fold.seen_by(attempt.get("strand", MAIN))
        rows = transaction.all(tasks.of_a_run, id=tracer.run.id, limit=2**31 - 1)
        tracer._close({row.id: row.status for row in rows})
        return tracer

    def add_states(self, chosen: list[TracedTask]) -> None:
        budget = STATE_BUDGET
        for task in chosen:
            last = task.attempts[-1].entry if task.attempts else 0
            before, after = self._seen.get(last, self._before[task.id]), self._after.get(task.id)
            task.state_before = dict(before)
            task.state_after = (
                task.state_before
                if after is None and task.attempts
                else None
                if after is None
                else dict(after)
            )
            self._add_inputs(task)
            if (budget := budget - 2 * len(encode(task.state_before))) < 0:
                return

    def _add_inputs(self, task: TracedTask) -> None:
        call: Any = self.run.definition.steps[task.path]
        for attempt in task.attempts:
            if (reads := self._reads.get(attempt.entry)) is not None:
                state = dict(self._seen.get(attempt.entry, self._before[task.id]))
                read = {name: state if name == "state" else state.get(name) for name in reads}
                task.input = attempt.input = {
                    **_given(call, state),
                    **read,
                    **(attempt.input or {}),
                }

    def _read(self, entry: JsonObject) -> None:
        kind, at = entry["kind"], iso(entry["at"])
        if kind in ("step_started", "step_skipped"):
            self._begin_step(entry, at)
        elif kind == "state_entered":
            self._end_visit("completed", at)
            self.groups.append(
                Group(entry["id"], "state", entry["state"], None, None, "running", at)
            )
        elif kind == "event_received":
            self.events[entry["id"]] = TracedEvent(
                entry["id"], entry["event"], entry["payload"], at
            )
        elif kind in _VERDICTS and (event := self.events.get(entry["of"])):
            verdict: Any = _VERDICTS[kind]
            event.outcome, event.reason = verdict, entry.get("reason")
        elif group := self.steps.get(entry.get("of", 0)):
            self._follow_step(group, entry, at)

    def _begin_step(self, entry: JsonObject, at: str) -> None:
        id, step, strand = entry["id"], self.run.definition.steps[entry["path"]], entry["strand"]
        skipped = entry["kind"] == "step_skipped"
        group = Group(
            id, step.kind, step.name, step.path, strand, "skipped" if skipped else "running", at
        )
        self.steps[id] = group
        in_visit = isinstance(self.run.definition, Machine) and self.groups
        (self.groups[-1].steps if in_visit else self.groups).append(group)
        if isinstance(step, Call) and not skipped:
            self.tasks[id] = TracedTask(
                id, step.name, step.path, strand, step.handler, step.policy.queue, "queued", at
            )
            self._before[id] = self.fold.seen_by(strand)

    def _follow_step(self, group: Group, entry: JsonObject, at: str) -> None:
        kind, task = entry["kind"], self.tasks.get(group.id)
        if kind in _STEP_ENDS:
            group.status, group.finished_at = _STEP_ENDS[kind], at
            group.output, group.error = entry.get("output"), entry.get("error", group.error)
        elif kind == "step_revived":
            group.status, group.finished_at, group.error = "running", None, None
        elif kind == "error_caught":
            group.error = entry["error"]
        elif kind == "run_started":
            group.child = entry["run"]
        if task is None:
            return
        if kind in _ATTEMPTS and "worker" in entry:
            self._add_attempt(task, entry)
        if kind == "step_completed" and task.status != "buried":  # or else its `catch` completed
            task.status, task.output, task.error = "succeeded", entry.get("output"), None
            self._after[task.id] = self.fold.seen_by(task.strand)
        elif kind == "step_failed":
            same = task.error and task.error["message"] == entry["error"]["message"]
            task.status, task.error = "buried", task.error if same else entry["error"]
        elif kind in ("step_revived", "step_cancelled"):
            task.status = "queued" if kind == "step_revived" else "cancelled"

    def _add_attempt(self, task: TracedTask, entry: JsonObject) -> None:
        started, finished = entry.get("started_at"), float(entry.get("finished_at") or entry["at"])
        status: Any = _ATTEMPTS[entry["kind"]]
        earlier = task.attempts[-1] if task.attempts else None
        number = entry.get("attempt") or (
            earlier.attempt + (earlier.status == "failed") if earlier else 1
        )
        task.attempts.append(
            TracedAttempt(
                number,
                status,
                entry["id"],
                entry["worker"],
                task.queue,
                None if started is None else iso(started),
                iso(finished),
                None if started is None else finished - started,
                entry.get("input"),
                entry.get("output"),
                entry.get("error"),
            )
        )
        task.error = entry.get("error", task.error)
        if started is not None:
            self._reads[entry["id"]] = entry.get("reads", [])

    def _end_visit(self, status: str, at: str | None) -> None:
        if self.groups and self.groups[-1].kind == "state":
            self.groups[-1].status, self.groups[-1].finished_at = status, at

    def _close(self, stored: dict[str, str]) -> None:
        """What is still open takes its status from the task table, or else from the run."""
        run, status = self.run, self.run.status
        if (finished := run.finished_at) is not None:
            self._end_visit(status, iso(finished))
        ending = run.ending
        for group in self.steps.values() if ending else ():
            if group.status == "running" and run.is_frozen(group.strand or ""):
                group.status = ending or group.status
        idle = {"failed": "buried", "cancelled": "cancelled", "completed": "cancelled"}.get(
            ending or "", "paused"
        )
        live = {"running": "running", "retry": "retrying", None: idle}
        for task in self.tasks.values():
            if task.status == "queued":
                task.status = live.get(stored.get(task_id(run.id, task.id)), "queued")


def _given(call: Call, state: JsonObject) -> JsonObject:
    """The arguments of its `with` that follow from the state, and so were not recorded."""
    given = {}
    with suppress(StepError):
        for name, expression in call.arguments.items():
            if follows_from_state(expression):
                given[name] = expression.evaluate({"state": state})
    return given
