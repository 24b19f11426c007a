"""Which tasks a commit claims: new ones as they are written, then those that already wait."""

from collections.abc import Callable
from time import monotonic

from queuety.definitions.steps import PRIORITIES
from queuety.engine.invocation import Invocation, invocation
from queuety.engine.run import Run, Task
from queuety.records.ids import is_in_item
from queuety.records.parts import PartMissing
from queuety.records.row_ids import ALONE, split_partition, split_task_id
from queuety.store.database import Conflict
from queuety.store.queries import runs, tasks
from queuety.store.queries.tasks import TaskRow
from queuety.turn.turn import Turn
from queuety.worker.job import Host, Job
from queuety.worker.permits import Permits
from queuety.worker.poll import PollResult

# For this many seconds after a run's task is claimed from a queue, its next tasks are claimed at
# once, ahead of waiting tasks of the same priority.
TIME_SLICE = 1.0
BATCH_BYTES = 32 * 1024 * 1024  # of states read, or of outputs written, in one turn
_LEAST_URGENT = max(PRIORITIES.values())  # a larger number is less urgent


class Claims:
    def __init__(
        self,
        host: Host,
        turn: Turn,
        polled: PollResult,
        permits: Permits,
        serves: Callable[[str], bool],
        room: int,
    ) -> None:
        self.host, self.turn, self.polled, self.permits = host, turn, polled, permits
        self.serves, self.room = serves, room
        self.slice_began: dict[str, float] = {}  # by run, for those with a result in this turn
        self.jobs: list[Job] = []
        self.to_hand_back: list[TaskRow] = []  # claimed, but unwanted or too large for now
        self.runs: dict[str, Run] = {}
        self.partitions_left = False  # tasks may still wait, as there was no room for them
        self.is_full = False  # it stopped claiming, as its runs' states passed BATCH_BYTES
        self.groups: set[str] = set()  # the concurrency groups of `jobs`
        self._top_claimed = _LEAST_URGENT  # the most urgent priority among `jobs`
        self._state_bytes = 0
        self._clock = monotonic()
        self._top_waiting = min(
            (task.priority for task in polled.ready.values() if serves(task.partition)),
            default=_LEAST_URGENT + 1,
        )

    def take_new(self, run: Run, task: Task, row: TaskRow) -> TaskRow:
        """Claim a task in the statement that creates it, unless others should go first."""
        slice_began = self.slice_began.get(run.id, 0.0)
        in_slice = self._clock - slice_began < TIME_SLICE
        first = row.priority < self._top_waiting or (row.priority == self._top_waiting and in_slice)
        if not (first and self.room > 0 and self.serves(row.partition)) or task.alone:
            return row
        if (
            self.permits.rules.queues
            and split_partition(row.partition).queue in self.permits.rules.queues
        ):
            return row
        call = self._has_memory_for(run) and invocation(
            run, task.strand, task.ticket, self.host.reader
        )
        if not call:
            return row
        row = row.claimed_by(self.host.worker)
        self._add(run, row, call, slice_began if in_slice else self._clock)
        self.room -= 1
        return row

    def take_waiting(self, holds_nothing: bool, concurrency: int) -> None:
        """Claim ready tasks by priority, across the partitions that this worker serves.

        A task that must run alone goes first, and only to a worker that holds no other.
        """
        served = sorted(task for task in self.polled.ready.values() if self.serves(task.partition))
        lone = [task for task in served if split_partition(task.partition).restriction == ALONE]
        waiting = [task for task in served if task not in lone]
        rows: list[TaskRow] = []
        for task in lone:
            if holds_nothing and not (self.jobs or rows):
                rows = self._claim(task.partition, _LEAST_URGENT, 1)
        if rows:
            self.room = 0
        elif waiting:
            most_urgent = waiting[0].priority
            if most_urgent > self._top_claimed:
                # Claiming ahead would put these before the next steps of more urgent runs.
                self.room = min(self.room, concurrency)
            # With several partitions, claim one priority at a time across all of them.
            first = most_urgent if len(waiting) > 1 else _LEAST_URGENT
            for down_to in range(first, _LEAST_URGENT + 1):
                for task in waiting:
                    if task.priority <= down_to and self.room > 0:
                        rows += self._claim(task.partition, down_to, self.room)
        self.partitions_left = bool(lone) or (bool(waiting) and self.room <= 0)
        self._prepare(rows)

    def _claim(self, partition: str, down_to: int, most: int) -> list[TaskRow]:
        limit = int(min(most, self.permits.room_in(split_partition(partition).queue)))
        if not limit:
            return []
        asked = {"from_partition": partition, "limit": limit, "claimer": self.host.worker}
        if self.polled.family is None:
            found = self.turn.transaction.all(tasks.claim, down_to=down_to, **asked)
        else:
            found = self.turn.transaction.all(
                tasks.claim_for_runs, runs=self.polled.family, **asked
            )
        rows = sorted(found, key=lambda row: (row.priority, row.due, row.id))
        rows = self.permits.admit(rows)
        self.room -= len(rows)
        return rows

    def _prepare(self, rows: list[TaskRow]) -> None:
        """Make a job of each claimed task.

        Their runs are read without a lock. Where the state may change, a job records which it saw.
        """
        if not rows:
            return
        turn, places = self.turn, [split_task_id(row.id) for row in rows]
        found = {id: turn.runs[id] for id, _ in places if id in turn.runs}
        if unread := list({id for id, _ in places} - found.keys()):
            found |= {
                row.id: turn.refreshed(row) for row in turn.transaction.all(runs.load, ids=unread)
            }
        claimed = [
            (row, found.get(id), ticket) for row, (id, ticket) in zip(rows, places, strict=True)
        ]
        turn.fetch_strands(
            (run, row.strand) for row, run, _ in claimed if run and is_in_item(row.strand)
        )
        try:
            for row, run, ticket in claimed:
                call = (
                    run
                    and self._has_memory_for(run)
                    and invocation(run, row.strand, ticket, self.host.reader)
                )
                if run and call:
                    self._add(run, row, call, self._clock)
                else:
                    self.to_hand_back.append(row)
        except PartMissing:  # a run changed after it was read, so start the transaction over
            raise Conflict from None

    def _has_memory_for(self, run: Run) -> bool:
        if run.id in self.runs:
            return True
        self.is_full = self._state_bytes > BATCH_BYTES
        self._state_bytes += run.most_state_bytes
        return not self.is_full

    def _add(self, run: Run, row: TaskRow, call: Invocation, slice_began: float) -> None:
        job = Job(self.host, row, call, slice_began)
        job.run = self.runs[run.id] = run
        self.jobs.append(job)
        if row.priority < self._top_claimed:
            self._top_claimed = row.priority
        if row.group is not None:
            self.groups.add(row.group)
