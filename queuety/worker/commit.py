"""A worker's transaction: record every result that is ready, and claim more work last."""

import logging
import threading
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from queuety.engine.run import Revocation, Run
from queuety.records.inputs import AnyInput, Broke, HandedBack, Lost, Result, Succeeded, Woke
from queuety.records.position import Refusal
from queuety.records.row_ids import is_run_id, run_of, ticket_of
from queuety.store.database import Conflict
from queuety.store.queries import notes, tasks, workers
from queuety.store.queries.notes import NoteRow
from queuety.store.queries.tasks import ReadyTask, TaskRow
from queuety.store.statements import Batch
from queuety.store.transaction import Transaction
from queuety.turn.notes import Note, note_rows
from queuety.turn.services import KeyTaken
from queuety.turn.turn import RunInputs, Turn, in_time_order
from queuety.turn.writing import GROUP_TIMER
from queuety.values import JsonObject, dumps, printable
from queuety.worker.claims import Claims
from queuety.worker.job import Host, Job
from queuety.worker.metrics import KEPT_MINUTES
from queuety.worker.permits import Permits
from queuety.worker.poll import PollResult
from queuety.worker.rules import Rules
from queuety.worker.settings import log_event


class Release(NamedTuple):
    """The end of a claim: the task's row is deleted, and any result goes to its run."""

    task: str
    result: Result | None = None
    job: Job | None = None
    # A row to insert in its place. It counts toward limits until a timed-out handler stops.
    placeholder: TaskRow | None = None


@dataclass
class PendingWrites:
    """What waits to be written. It stays as it is until a commit succeeds."""

    releases: list[Release] = field(default_factory=list)
    notes: dict[Job, list[Note]] = field(default_factory=dict)
    groups: set[str] = field(default_factory=set)  # concurrency groups that may have room now
    metrics: Batch = ()

    def __bool__(self) -> bool:
        return bool(self.releases or self.notes or self.groups or self.metrics)


@dataclass
class Commit:
    """Work for `Database.write`, which calls it again after a conflict.

    Afterwards its attributes tell the loop what was claimed, and what to do next.
    """

    host: Host
    cache: dict[str, Run]  # by id; a copy is used only if the stored run has not changed since
    pending: PendingWrites
    polled: PollResult
    rules: Rules
    serves: Callable[[str], bool]  # whether this worker takes tasks from a partition
    room: int  # how many tasks it may claim
    concurrency: int
    holds_nothing: bool  # the worker has no job, so it may claim a task that must run alone

    def __post_init__(self) -> None:
        # By run, the error that the engine raised in an earlier try. The next try fails that run.
        self.broken: dict[str, JsonObject] = {}
        self.turn: Turn | None = None
        self.decided = threading.Event()  # tells `Overlap` that the engine's part is over
        self._revised: dict[int, AnyInput] = {}  # by a result's `id()`, what the next try records

    def __call__(self, transaction: Transaction) -> None:
        self.discard()
        self.turn = turn = Turn(transaction, self.cache)
        self.permits = Permits(transaction, self.rules)
        self.claims = Claims(self.host, turn, self.polled, self.permits, self.serves, self.room)
        self.groups = set(self.pending.groups)
        self.dropped_results: list[str] = []  # the tasks whose claims were lost
        self.refused_events: list[tuple[Run, Refusal]] = []
        self.revoked: dict[str, Revocation] = {}  # claimed tasks that their runs no longer want
        self.failed_runs: list[Run] = []
        self.next_timer = inf
        self.poll_again = False  # it has left work that only a poll will find

        turn.lock(self._runs_involved())
        written_notes = self._notes(turn)
        known_held, to_fence = self._split_releases(turn)
        releases = [*known_held, *self._fence(transaction, to_fence)]
        results, timers = self._results(turn, releases), self._timers(turn)
        self._decide(turn, [*results, *in_time_order(self._messages(turn, timers), timers)])
        self.decided.set()
        placeholders = [each.placeholder for each in releases if each.placeholder]
        finished = [each.task for each in known_held]
        more: Batch = [
            (notes.add, written_notes),
            (tasks.add, placeholders),
            (tasks.drop, finished),
        ]
        self._write(turn, [*more, *self.pending.metrics])
        if self.pending.metrics:
            transaction.run(workers.forget_metrics, first=int(turn.now // 60) - KEPT_MINUTES)
        self._claim()

    def discard(self) -> None:
        """Forget the runs of a transaction that failed, since they were changed in memory."""
        if self.turn:
            self.decided.set()
        for id in self.turn.runs if self.turn else ():
            self.cache.pop(id, None)

    def log_events(self) -> None:
        """Write the worker's log. Call it only once the commit has succeeded."""
        for task in self.dropped_results:
            message = f"Dropped the result of task {task}, whose claim was lost"
            log_event("result_refused", message, logging.WARNING, task=task)
        for worker, count in Counter(each.worker for each in self.polled.orphans).items():
            message = f"Took back {count} tasks from worker {worker}, which is gone"
            log_event("tasks_recovered", message, logging.WARNING, worker=worker, tasks=count)
        for run, refusal in self.refused_events:
            name, reason = run.definition.name, refusal.reason[:500]
            message = f"Run {run.id} of {name} refused the held event {refusal.event}: {reason}"
            facts = {"run": run.id, "name": name, "event_name": refusal.event, "reason": reason}
            log_event("event_refused", message, logging.WARNING, **facts)
        for run in self.failed_runs:
            id, name, error = run.id, run.definition.name, run.error or {}
            message = f"Run {id} of {name} failed: {error['type']}: {error['message'][:500]}"
            log_event("run_failed", message, logging.ERROR, run=id, name=name, error=error["type"])

    def _runs_involved(self) -> set[str]:
        polled = self.polled
        ids = {run_of(each.task) for each in self.pending.releases}
        ids.update(run_of(job.row.id) for job in self.pending.notes)
        others = [*polled.timers, *polled.messages, *(each.id for each in polled.orphans)]
        return ids.union(run_of(id) for id in others if is_run_id(run_of(id)))

    def _notes(self, turn: Turn) -> list[NoteRow]:
        """Store progress and return the notes to write, for the tasks that we still hold."""
        if not (noted := self.pending.notes):
            return []
        transaction, worker, rows = turn.transaction, self.host.worker, []
        held = transaction.all(tasks.still_held, ids=[job.row.id for job in noted], worker=worker)
        held_ids, ending = {id for (id,) in held}, {each.task for each in self.pending.releases}
        for job, own in noted.items():
            if job.row.id in held_ids:
                rows += note_rows(turn.runs[run_of(job.row.id)], job.invocation, own)
                if job.progress and job.row.id not in ending:
                    progress = dumps(job.progress)
                    transaction.run(
                        tasks.set_progress, ids=[job.row.id], worker=worker, progress_json=progress
                    )
        return rows

    def _split_releases(self, turn: Turn) -> tuple[list[Release], list[Release]]:
        """Split releases into successes whose claims surely hold, and the rest, for `_fence`.

        Whoever takes a claim away also adds an entry to the run, which outdates our cached copy. So
        if the turn uses the very copy that a job was claimed on, its claim still holds. A result
        that was cut short or has effects is fenced anyway: its task may be written again.
        """
        known_held, to_fence = [], []
        for each in self.pending.releases:
            result, job = each.result, each.job
            is_final = type(result) is Succeeded and not (result.cut_short or result.effects)
            if is_final and job and job.run and job.run is turn.runs.get(job.run.id):
                known_held.append(each)
                if job.row.group is not None:
                    self.groups.add(job.row.group)
            else:
                to_fence.append(each)
        return known_held, to_fence

    def _fence(self, transaction: Transaction, own: list[Release]) -> list[Release]:
        """Delete the tasks of some releases, and keep only those that this worker still held.

        It does the same on behalf of dead workers, with the result `Lost` for their tasks.
        """
        by_worker = {self.host.worker: own}
        for task, strand, worker in self.polled.orphans:
            lost = (
                Lost(of=ticket_of(task), strand=strand, worker=worker, cause="died")
                if strand
                else None
            )
            by_worker.setdefault(worker, []).append(Release(task, lost))
        accepted = []
        for worker, releases in by_worker.items():
            if releases:
                ids = [each.task for each in releases]
                groups = dict(transaction.all(tasks.finish, ids=ids, worker=worker))
                accepted += [each for each in releases if each.task in groups]
                self.dropped_results += [r.task for r in releases if r.job and r.task not in groups]
                self.groups.update(group for group in groups.values() if group is not None)
        return accepted

    def _results(self, turn: Turn, releases: list[Release]) -> RunInputs:
        found: list[tuple[Run, AnyInput]] = []
        for task, result, job, _ in releases:
            if result is not None and (run := turn.runs.get(run_of(task))):
                if job:
                    self.claims.slice_began[run.id] = job.slice_began
                found.append((run, result))
        return found

    def _timers(self, turn: Turn) -> RunInputs:
        """Take the timers that are due. A concurrency group's only marks it to be checked."""
        if not self.polled.timers:
            return []
        found: list[tuple[Run, AnyInput]] = []
        for due, id, strand, group in sorted(
            turn.transaction.all(tasks.take_timers, ids=self.polled.timers, now=turn.now)
        ):
            if group is not None and id.startswith(GROUP_TIMER):
                self.groups.add(group)
            elif run := turn.runs.get(run_of(id)):
                found.append((run, Woke(of=ticket_of(id), strand=strand, at=due)))
        return found

    def _messages(self, turn: Turn, timers: RunInputs) -> RunInputs:
        """Take messages from the outbox, with any that must go before a timer of their run."""
        ids = {*self.polled.messages, *(run.id for run, _ in timers)}
        messages = turn.take_messages(ids) if ids else []
        self.poll_again = self.poll_again or bool(messages)
        return messages

    def _decide(self, turn: Turn, inputs: RunInputs) -> None:
        """Drive each run with its inputs. If the engine raises, start the transaction over."""
        addressed = (
            (run, getattr(each, "strand", "")) for run, each in inputs if run.definition.has_items
        )
        turn.fetch_strands(addressed)
        for run, input in inputs:
            if run.id in self.broken:
                turn.drive(run, Broke(self.broken[run.id]))
                continue
            if type(input) is Woke and turn.postpone_timer(run, input):
                continue
            try:
                turn.drive(run, self._revised.get(id(input), input))
            except KeyTaken:
                # Another run took a key for which `ctx.dispatch` had already returned a new id.
                # The handler has to run again, to get that run's id.
                assert isinstance(input, Succeeded)
                self._revised[id(input)] = HandedBack(of=input.of, strand=input.strand)
                raise Conflict from None
            except Exception as error:
                if isinstance(error, (Conflict, *turn.transaction.dialect.errors)):
                    raise
                message = printable("".join(traceback.format_exception_only(error)).strip())
                self.broken[run.id] = {"type": "InternalError", "message": message, "step": None}
                raise Conflict from error

    def _write(self, turn: Turn, more: Batch) -> None:
        """Write the runs, claiming new tasks on the way, and note where the others now wait."""
        for writer in turn.write(self.claims.take_new if self.room > 0 else None, more):
            self.revoked |= writer.revoked
            self.refused_events += writer.refusals
            self.failed_runs += writer.failed_runs
            self.poll_again = self.poll_again or bool(writer.messages)
            for row in writer.unclaimed:
                if row.status == "ready":
                    self.polled.add_ready(ReadyTask(row.priority, row.due, row.partition))
                elif row.status == "limited" and row.group is not None:
                    self.groups.add(row.group)
                else:
                    self.next_timer = min(self.next_timer, row.due)

    def _claim(self) -> None:
        """Let limited tasks into groups that have room, then claim from the ready tasks."""
        made_ready = self.permits.make_ready(self.groups)
        for task in made_ready:
            self.polled.add_ready(task)
        self.claims.take_waiting(self.holds_nothing, self.concurrency)
        # A group's new tasks were written as `limited`, but for one. Now more may fit beside it.
        if later := self.permits.make_ready(self.claims.groups - self.groups):
            self.poll_again = True
        self.poll_again = self.poll_again or self.permits.held_back
        self.next_timer = min(self.next_timer, self.permits.reopens_at())
        if later or len(made_ready) > len(self.claims.jobs):
            self.claims.turn.transaction.write([], wake=True)  # for other workers to take the rest
