"""A run's trace, or a page of it, made an item at a time from the run's history."""

from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, cast

from msgspec import structs
from msgspec.json import decode

from queuety.client import describing, notes
from queuety.client.json_streams import StreamedObject, json_chunks
from queuety.client.results import Artifact, Group, Trace, TracedEvent, TracedTask
from queuety.client.timelines import span_of
from queuety.client.traced_tasks import TaskTracer, output_of, task_status
from queuety.definitions.steps import Call
from queuety.history.cache import Histories
from queuety.history.executions import Execution, Status
from queuety.history.history import History
from queuety.records import entries, inputs
from queuety.records.row_ids import task_id
from queuety.store.database import Database
from queuety.store.queries import tasks
from queuety.store.transaction import Transaction
from queuety.times import iso
from queuety.turn.loading import Reader
from queuety.values import encode

# Each task holds two states, so without a limit a trace would grow with the state times the tasks.
STATE_BUDGET = 64 * 1024 * 1024  # bytes for the tasks with an error, and as many for the others

_VERDICTS: dict[type, Any] = {
    entries.EventTaken: "applied",
    entries.EventRejected: "refused",
    entries.EventDuplicate: "duplicate",
}
_ENDINGS = {Status.COMPLETED: "completed", Status.CANCELLED: "cancelled"}
_STORED_TASKS = {"running": "running", "retry": "retrying"}
_UNSTORED_TASKS = {None: "paused", "failed": "buried"}  # by how the run ends; else cancelled


@contextmanager
def open_trace(
    histories: Histories, run: str, after: int = 0, limit: int | None = None, keep: bool = True
) -> Iterator["Tracer"]:
    """With `keep`, the run's history stays in memory, for the next page to use."""
    found = histories.database.peek(lambda transaction: Reader(transaction).get(run))
    span_of(found.seq, after, limit)  # refuses a bad limit before the long part
    source: AbstractContextManager[History] = (
        histories.borrow(found) if keep else nullcontext(histories.new(found))
    )
    with source as history:
        database = histories.database
        yield database.read(lambda tx: Tracer(database, tx, history, after, limit))


def trace(histories: Histories, run: str, after: int, limit: int | None) -> Trace:
    with open_trace(histories, run, after, limit, keep=limit is not None) as tracer:
        lists = tracer.streamed()
        # By way of JSON, so that the caller may change values that the history shares.
        fields = {
            field.name: decode(b"".join(json_chunks(lists[field.name])), type=field.type)
            for field in structs.fields(Trace)
            if field.name != "run"
        }
        return Trace(tracer.run, **fields)


def trace_json(
    histories: Histories, run: str, after: int, limit: int | None, indent: int = 0
) -> Generator[bytes, None, None]:
    with open_trace(histories, run, after, limit) as tracer:
        yield from json_chunks(tracer.streamed(), indent)


class Tracer:
    """It holds what began at the entries of its span, with all that became of that later."""

    def __init__(
        self,
        database: Database,
        transaction: Transaction,
        history: History,
        after: int,
        limit: int | None,
    ) -> None:
        """It needs the transaction only here, to see the run and its tasks at one moment."""
        reader = Reader(transaction)
        row = reader.row(history.timeline.run_id)
        run = reader.decode(row)
        history.catch_up(run.seq)
        self.run = describing.status(transaction, run, row.has_messages)
        self.span = span_of(run.seq, after, limit)
        self._database, self._fold, self._timeline = database, history.fold, history.timeline
        self.calls = TaskTracer(history.fold, history.timeline)
        self.tasks_with_omissions = 0  # among those that `streamed` has given so far
        self._ending = run.ending
        open_strands = {each.strand for each in self.executions() if each.is_open and run.ending}
        self._frozen = set(filter(run.is_frozen, open_strands))
        rows = transaction.all(tasks.of_a_run, id=run.id, limit=2**31 - 1)
        self._stored = {row.id: _STORED_TASKS.get(row.status, "queued") for row in rows}

    def streamed(self) -> StreamedObject:
        """The fields of a `Trace`."""
        return StreamedObject(
            run=self.run,
            groups=self._groups(),
            events=self.events(),
            tasks=self._tasks(),
            logs=self.notes("log"),
            artifacts=self.artifacts(),
            chunks=self.notes("chunk"),
        )

    def executions(self, ids: Iterable[int] | None = None) -> Iterator[Execution]:
        return filter(None, map(self._fold.executions.get, self.span.ids if ids is None else ids))

    def visits(self) -> list[int]:
        """Those that began in the span, and the one before if it has steps in the span."""
        visits, ids = self._fold.visits, self.span.ids
        first, last = bisect_left(visits, ids.start), bisect_left(visits, ids.stop)
        before_first = range(ids.start, visits[first] if first < last else ids.stop)
        goes_on = first > 0 and any(self.executions(before_first))
        return visits[first - goes_on : last]

    def steps_and_visits(self) -> Iterator[Execution | Group]:
        """In order: each visit, without its steps, and then those."""
        visits = self.visits()
        yield from self.executions(self._between(0, visits[0] if visits else None))
        for visit in visits:
            yield self.visit(visit)
            yield from self.executions(self._between(visit, self._visit_after(visit)))

    def visit(self, id: int) -> Group:
        """Without its steps."""
        entry, later = cast(entries.StateEntered, self._timeline.entry(id)), self._visit_after(id)
        group = Group(id, "state", entry.state, None, None, "running", iso(entry.at))
        if later:
            group.status, group.finished_at = "completed", iso(self._timeline.entry(later).at)
        elif self.run.finished_at:
            group.status, group.finished_at = self.run.status, self.run.finished_at
        return group

    def step(self, execution: Execution) -> Group:
        step, read = execution.step, self._timeline.entry
        started_at = iso(read(execution.id).at)
        group = Group(
            execution.id, step.kind, step.name, step.path, execution.strand, "running", started_at
        )
        if execution.end:
            end = read(execution.end)
            group.status, group.finished_at = _ENDINGS.get(execution.status, "failed"), iso(end.at)
            group.output = output_of(self._timeline, execution)
            if isinstance(end, entries.StepCompleted):
                group.appended = self._timeline.unpack(end.appended)
        elif execution.status is Status.SKIPPED:
            group.status = "skipped"
        elif self._ending and execution.strand in self._frozen:
            group.status = self._ending
        if execution.error:
            group.error = cast(entries.StepFailed, read(execution.error)).error
        if execution.child:
            group.child = cast(entries.RunStarted, read(execution.child)).run
        return group

    def task(self, execution: Execution) -> TracedTask | None:
        """None if it is not a call. Its states are left to `TaskTracer.add_states`."""
        if not isinstance(execution.step, Call) or execution.status is Status.SKIPPED:
            return None
        return self.calls.task(execution, self.task_status(execution))

    def task_status(self, execution: Execution) -> str:
        """A call that hasn't ended takes its status from the task table, or else from the run."""
        stored = self._stored.get(task_id(self.run.id, execution.id))
        return task_status(execution) or stored or _UNSTORED_TASKS.get(self._ending, "cancelled")

    def events(self) -> Iterator[TracedEvent]:
        timeline = self._timeline
        for id in filter(self._fold.events.__contains__, self.span.ids):
            entry = cast(inputs.Event, timeline.entry(id))
            event = TracedEvent(id, entry.event, timeline.unpack(entry.payload), iso(entry.at))
            if decided := self._fold.events[id]:
                verdict = timeline.entry(decided)
                event.outcome = _VERDICTS[type(verdict)]
                if isinstance(verdict, entries.EventRejected):
                    event.reason = verdict.reason
            yield event

    def notes(self, *kinds: str) -> Iterator[Any]:
        return notes.of_tasks(self._database, self.run.id, kinds, self.span.ids)

    def artifacts(self) -> list[Artifact]:
        """They belong to no entry, so the first page has them all."""
        if self.span.ids.start > 1:
            return []
        return self._database.peek(lambda tx: notes.artifacts_of(tx, self.run.id))

    def _groups(self) -> Iterator[Group | StreamedObject]:
        visits = self.visits()
        yield from map(self.step, self.executions(self._between(0, visits[0] if visits else None)))
        for id in visits:
            steps = self.executions(self._between(id, self._visit_after(id)))
            yield StreamedObject(structs.asdict(self.visit(id)), steps=map(self.step, steps))

    def _tasks(self) -> Iterator[TracedTask]:
        budgets = dict.fromkeys((True, False), STATE_BUDGET)  # by whether the task has an error
        for execution in self.executions():
            if task := self.task(execution):
                if budgets[has_error := task.error is not None] >= 0:
                    self.calls.add_states(task, execution)
                    budgets[has_error] -= 2 * len(encode(task.state_before))
                else:
                    self.calls.omit_state(task, execution)
                    self.tasks_with_omissions += 1
                yield task

    def _visit_after(self, id: int) -> int | None:
        visits = self._fold.visits
        place = bisect_right(visits, id)
        return visits[place] if place < len(visits) else None

    def _between(self, first: int, stop: int | None) -> range:
        ids = self.span.ids
        return range(max(first, ids.start), min(stop or ids.stop, ids.stop))
