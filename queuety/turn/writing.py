"""Turns the changes of many runs into a fixed number of set-wise statements."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeAlias

from queuety.engine.run import Revocation, Run, Task
from queuety.records.inputs import Input
from queuety.records.pieces import Piece
from queuety.records.position import Refusal
from queuety.records.row_ids import (
    ALONE,
    key_digest,
    label,
    new_run_id,
    partition_of,
    run_of,
    task_id,
)
from queuety.store.queries import history, runs, tasks, workers
from queuety.store.queries.history import PieceRow, TimelinePage
from queuety.store.queries.runs import RunUpdate, WholeRunRow
from queuety.store.queries.tasks import TaskRow
from queuety.store.statements import Batch
from queuety.store.transaction import Transaction
from queuety.turn import catalog
from queuety.values import dumps

GROUP_TIMER = "group:"


# Is offered each new task, and claims it by returning its row with a worker's id in it.
Claimer: TypeAlias = Callable[[Run, Task, TaskRow], TaskRow]


def group_timer(group: str, due: float, suffix: str = "") -> TaskRow:
    """Wakes a worker to admit a concurrency group's tasks, where no ending task will."""
    return TaskRow(f"{GROUP_TIMER}{group}{suffix}", "", "timer", "", 0, due, 0, group)


def outbox_row(target: str, input: Input, now: float) -> tuple[str, str]:
    """A message has its time of posting, which orders it among its target's timers."""
    input.at = input.at or now
    return target, dumps(input)


def piece_rows(run_id: str, pieces: Iterable[Piece], page_start: int = 0) -> list[PieceRow]:
    return [PieceRow(run_id, *piece, page_start) for piece in pieces]


def task_row(run: Run, task: Task) -> TaskRow:
    id, call = task_id(run.id, task.ticket), task.call
    if call is None:
        return TaskRow(id, task.strand, "timer", "", 0, task.due, 0)
    policy, priority = call.policy, run.origin.priority
    restriction = (
        f"{call.method} {call.handler}" if task.unimportable else ALONE if task.alone else None
    )
    return TaskRow(
        id,
        task.strand,
        "ready" if task.kind == "call" else "retry",
        partition_of(policy.queue, restriction),
        policy.priority if priority is None else priority,
        task.due,
        policy.cost_units,
        None if task.concurrency_group is None else label(task.concurrency_group),
        policy.concurrency_limit,
    )


class Writer:
    """One round of writing. Afterwards it tells a worker what there is to follow up."""

    def __init__(self, transaction: Transaction, now: float, claimer: Claimer | None) -> None:
        self.transaction, self.now, self.claimer = transaction, now, claimer
        self.new_runs: list[WholeRunRow] = []
        self.updated_runs: list[RunUpdate] = []
        self.runs_with_new_status: list[WholeRunRow] = []
        self.pages: list[TimelinePage] = []
        self.pieces: list[PieceRow] = []
        self.parts: list[tuple[str, str]] = []
        self.dropped_parts: list[str] = []
        self.messages: list[tuple[str, str]] = []
        self.disarmed: list[str] = []
        self.tasks: list[TaskRow] = []
        self.rearmed_tasks: list[TaskRow] = []
        self.unclaimed: list[TaskRow] = []
        self.revoked: dict[str, Revocation] = {}  # claimed tasks that are no longer wanted
        self.refusals: list[tuple[Run, Refusal]] = []
        self.failed_runs: list[Run] = []
        self._groups_with_ready_task: set[tuple[str, str, int]] = set()

    def withdraw(self, changed: Iterable[Run]) -> None:
        """Delete unwanted tasks, or revoke them if claimed. Call it before `add`."""
        levels: dict[str, Revocation] = {}
        by_run = {run.id: run.revoked for run in changed if run.revoked}
        if by_run:
            for (id,) in self.transaction.all(tasks.ids_of_runs, ids=list(by_run)):
                levels[id] = by_run[run_of(id)]
        for run in changed:
            for ticket in run.cancelled:
                levels[task_id(run.id, ticket)] = Revocation.CANCEL
        if not levels:
            return
        groups = set()
        for id, group in self.transaction.all(tasks.withdraw, ids=list(levels)):
            del levels[id]
            groups.add(group)
        suffix = f":{new_run_id(self.now)}"
        self.tasks += [
            group_timer(group, self.now, suffix) for group in groups if group is not None
        ]
        self.unclaimed += self.tasks
        for level in set(levels.values()):
            ids = [id for id in levels if levels[id] == level]
            self.transaction.run(tasks.revoke, ids=ids, level=int(level))
        self.revoked = levels

    def add(self, run: Run, stored_status: str | None) -> None:
        # Tasks go first: a claim reads new large values, which `finish_page` removes from the run.
        for task in run.tasks.values():
            self._add_task(run, task)
        if run.entries:
            page = run.finish_page()
            self._add_run(run, page.position, stored_status)
            self.pages.append(TimelinePage(run.id, run.seq, page.entries, page.restore_points))
            if page.pieces:
                self.pieces += piece_rows(run.id, page.pieces, run.seq - len(run.entries))
        if run.parts.changed:
            for key, value in run.parts.changed.items():
                if value is None:
                    self.dropped_parts.append(f"{run.id}:{key}")
                else:
                    self.parts.append((f"{run.id}:{key}", dumps(value)))
            run.parts.stored()
        if run.disarmed:
            self.disarmed += [
                task_id(run.id, each) for each in run.disarmed if each not in run.tasks
            ]
        if run.refusals:
            self.refusals += [(run, refusal) for refusal in run.refusals]
        if run.outbox:
            self.messages += [outbox_row(target, input, run.now) for target, input in run.outbox]

    def _add_run(self, run: Run, position: str, stored_status: str | None) -> None:
        definition, status, origin = run.definition, run.status, run.origin
        revision = catalog.revisions[definition]
        row = RunUpdate(run.id, definition.name, revision, status, run.seq, position)
        if (finished_at := run.finished_at) == self.now and run.error:
            self.failed_runs.append(run)
        if stored_status is None:
            digest = None if origin.key is None else key_digest(definition.name, origin.key)
            self.new_runs.append(WholeRunRow(*row, origin.parent_id, digest, finished_at))
        elif status == stored_status and finished_at is None:
            self.updated_runs.append(row)
        else:
            self.runs_with_new_status.append(WholeRunRow(*row, None, None, finished_at))

    def _add_task(self, run: Run, task: Task) -> None:
        row = task_row(run, task)
        if row.status == "ready" and row.group is not None:
            # Only a concurrency group's first new task is `ready`, and the rest are `limited`.
            # The worker that claims the first admits as many more as fit.
            if (key := (row.group, row.partition, row.priority)) in self._groups_with_ready_task:
                row = row._replace(status="limited")
            elif not run.rearmed:
                self._groups_with_ready_task.add(key)
        elif row.status == "ready" and self.claimer and not run.rearmed:
            row = self.claimer(run, task, row)
        (self.rearmed_tasks if run.rearmed else self.tasks).append(row)
        if row.worker is None:
            self.unclaimed.append(row)

    def write(self, more: Batch, last: bool) -> None:
        if self.refusals:
            self._count_refusals()
        batch: Batch = [
            (runs.add, self.new_runs),
            (runs.update, self.updated_runs),
            (runs.change_status, self.runs_with_new_status),
            (history.add_pages, self.pages),
            (history.add_pieces, self.pieces),
            (runs.drop_parts, self.dropped_parts),
            (runs.put_parts, self.parts),
            (runs.add_messages, self.messages),
            (tasks.drop, self.disarmed),
            (tasks.add, self.tasks),
            (tasks.add_if_absent, self.rearmed_tasks),
            *more,
        ]
        soon = self.now + 1  # workers' polls find a later timer in time, without a wake-up
        wake = self.messages or self.revoked or any(row.due < soon for row in self.unclaimed)
        self.transaction.write(batch, wake=bool(wake), last=last)

    def _count_refusals(self) -> None:
        names = Counter(run.definition.name for run, _ in self.refusals)
        cells = {(name, workers.EVENT_REFUSED, 0): (count, 0.0) for name, count in names.items()}
        self.transaction.write([(workers.add_metrics, workers.metric_rows(cells, self.now))])
