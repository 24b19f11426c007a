"""Tasks: adding, claiming, finishing and withdrawing them."""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, exists, func, null, select, update

from queuety.store.statements import Among, Drop, Id, Put, Query, fixed, gathered, listed, returns
from queuety.store.tables import leases, tasks


class TaskRow(NamedTuple):
    """`tables.tasks` gives each field's meaning."""

    id: str
    strand: str
    status: str
    partition: str
    priority: int
    due: float
    cost: float
    group: str | None = None
    group_limit: int | None = None
    worker: str | None = None

    def claimed_by(self, worker: str) -> "TaskRow":
        """Every step calls this, so it avoids `_replace`, which takes twice as long."""
        return TaskRow(
            self.id,
            self.strand,
            "running",
            self.partition,
            self.priority,
            self.due,
            self.cost,
            self.group,
            self.group_limit,
            worker,
        )


class ReadyTask(NamedTuple):
    """Where a task waits to be claimed. These sort in the order in which to claim them."""

    priority: int
    due: float
    partition: str


class Deleted(NamedTuple):
    id: str
    group: str | None  # the concurrency group in which it has freed a place


class Claimed(NamedTuple):
    id: str
    strand: str
    worker: str


class DueTimer(NamedTuple):
    """These sort by time."""

    due: float
    id: str
    strand: str
    group: str | None


class StrandId(NamedTuple):
    strand: str


class TaskSummary(NamedTuple):
    partition: str
    status: str
    earliest_due: float


class TaskStatus(NamedTuple):
    id: str
    status: str
    partition: str
    worker: str | None
    progress: str | None


class PartitionDepth(NamedTuple):
    partition: str
    status: str
    tasks: int
    earliest_due: float


_COLUMNS = (
    "id",
    "strand",
    "status",
    "partition",
    "priority",
    "due",
    "cost",
    "concurrency_group",
    "group_limit",
    "worker",
)

add = Put(tasks, _COLUMNS)
add_if_absent = Put(tasks, _COLUMNS, keep=True)
drop = Drop(tasks)


def is_(status: str, table: Any = tasks) -> Any:
    return table.c.status == fixed(status)


def of_run(run_id: Any, table: Any = tasks) -> Any:
    """A run's tasks or parts. Their ids start with `RUN:`, and `;` is the character after `:`."""
    return (table.c.id > run_id.concat(fixed(":"))) & (table.c.id < run_id.concat(fixed(";")))


def of_listed_runs(table: Any) -> Any:
    runs, found = listed("ids"), table.alias("found")
    return gathered(runs, select(found.c.id).where(of_run(runs.c.value, found)))


def _held_by_worker() -> Any:
    # Appending '' to `worker` hides its index, so the planner takes the primary key.
    return Among(tasks.c.id, "ids") & (tasks.c.worker + fixed("") == bindparam("worker"))


def _claiming(candidates: Any) -> Any:
    candidates = candidates.limit(bindparam("limit")).with_for_update(skip_locked=True, of=tasks)
    claim = update(tasks).where(Among(tasks.c.id, candidates.correlate(None)))
    claim = claim.values(status=fixed("running"), worker=bindparam("claimer"))
    return claim.returning(*(tasks.c[name] for name in _COLUMNS))


@returns(TaskRow)
def claim() -> Any:
    """Claim the most urgent and then the oldest tasks of a partition, down to a priority."""
    ready = is_("ready") & (tasks.c.partition == bindparam("from_partition"))
    candidates = select(tasks.c.id).where(ready, tasks.c.priority <= bindparam("down_to"))
    return _claiming(candidates.order_by(tasks.c.priority, tasks.c.due, tasks.c.id))


@returns(TaskRow)
def claim_for_runs() -> Any:
    """Claim tasks of some runs only, whatever else waits."""
    runs = listed("runs")
    waiting = tasks.c.status.concat(fixed("")).in_([fixed("ready"), fixed("limited")])
    candidates = select(tasks.c.id).select_from(runs).join(tasks, of_run(runs.c.value))
    return _claiming(
        candidates.where(waiting, tasks.c.partition + fixed("") == bindparam("from_partition"))
    )


@Query
def unclaim() -> Any:
    """Undo a claim that this transaction made."""
    chosen = update(tasks).where(Among(tasks.c.id, "ids"))
    return chosen.values(status=fixed("ready"), worker=null())


@returns(Deleted)
def finish() -> Any:
    """Delete the tasks that this worker still holds. Only their results may be recorded."""
    return delete(tasks).where(_held_by_worker()).returning(tasks.c.id, tasks.c.concurrency_group)


@returns(Id)
def still_held() -> Any:
    """Which of some tasks this worker still holds."""
    return select(tasks.c.id).where(_held_by_worker())


@returns(Claimed)
def held_by() -> Any:
    """All the tasks that one worker holds."""
    return select(tasks.c.id, tasks.c.strand, tasks.c.worker).where(
        is_("running"), tasks.c.worker == bindparam("worker")
    )


@returns(Claimed)
def orphans() -> Any:
    """Claimed tasks whose worker has lost its lease."""
    leased = exists().where(leases.c.id == tasks.c.worker)
    return select(tasks.c.id, tasks.c.strand, tasks.c.worker).where(is_("running"), ~leased)


@returns(DueTimer)
def take_timers() -> Any:
    """Delete timers that are due, so that each fires once. A retry's backoff is a timer too."""
    timed = tasks.c.status.concat(fixed("")).in_([fixed("timer"), fixed("retry")])
    due = delete(tasks).where(Among(tasks.c.id, "ids"), timed, tasks.c.due <= bindparam("now"))
    return due.returning(tasks.c.due, tasks.c.id, tasks.c.strand, tasks.c.concurrency_group)


@returns(StrandId)
def strands_with_due_timers() -> Any:
    """The strands of one run that have a timer due."""
    own = of_run(bindparam("id", type_=tasks.c.id.type))
    return select(tasks.c.strand).where(own, is_("timer"), tasks.c.due <= bindparam("now"))


@returns(Id)
def ids_of_runs() -> Any:
    """The ids of all the tasks of some runs."""
    return of_listed_runs(tasks)


@returns(Deleted)
def withdraw() -> Any:
    """Delete tasks, unless they are claimed."""
    unclaimed = delete(tasks).where(Among(tasks.c.id, "ids"), tasks.c.status != fixed("running"))
    return unclaimed.returning(tasks.c.id, tasks.c.concurrency_group)


@Query
def revoke() -> Any:
    """Tell the workers that hold these tasks that they are no longer wanted."""
    level = bindparam("level", type_=tasks.c.revoked.type)
    return (
        update(tasks)
        .where(Among(tasks.c.id, "ids"), func.coalesce(tasks.c.revoked, 0) < level)
        .values(revoked=level)
    )


@returns(Id)
def runs_still_executing() -> Any:
    """Which of some runs have a handler running."""
    runs = listed("runs")
    running = exists().where(of_run(runs.c.value), tasks.c.status + fixed("") == fixed("running"))
    return select(runs.c.value).where(running)


@returns(TaskSummary)
def summary_of_runs() -> Any:
    """Each partition and status that some runs have tasks in, with the earliest due time."""
    runs, columns = listed("runs"), (tasks.c.partition, tasks.c.status)
    found = select(*columns, func.min(tasks.c.due)).select_from(runs)
    return found.join(tasks, of_run(runs.c.value)).group_by(*columns)


@Query
def set_progress() -> Any:
    """Store what a handler gave to `ctx.progress`, if this worker still holds its task."""
    return update(tasks).where(_held_by_worker()).values(progress=bindparam("progress_json"))


@returns(TaskStatus)
def of_a_run() -> Any:
    """The tasks of one run, for `status` and `trace`."""
    columns = (tasks.c.id, tasks.c.status, tasks.c.partition, tasks.c.worker, tasks.c.progress)
    return (
        select(*columns)
        .where(of_run(bindparam("id", type_=tasks.c.id.type)))
        .limit(bindparam("limit"))
    )


@returns(PartitionDepth)
def by_partition() -> Any:
    """How many handlers' tasks each partition has in each status, and since when."""
    work = tasks.c.status != fixed("timer")
    columns = (tasks.c.partition, tasks.c.status)
    return (
        select(*columns, func.count(), func.min(tasks.c.due))
        .where(work, tasks.c.strand != fixed(""))
        .group_by(*columns)
    )
