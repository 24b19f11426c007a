"""Tasks: adding, claiming, fencing and withdrawing them."""

from typing import Any

from sqlalchemy import bindparam, delete, exists, func, null, select, update

from queuety.store.statements import Among, Drop, Put, Query, fixed, gathered, listed
from queuety.store.tables import leases, tasks

COLUMNS = (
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

add = Put(tasks, COLUMNS)
add_if_absent = Put(tasks, COLUMNS, keep=True)
drop = Drop(tasks)


def is_(status: str, table: Any = tasks) -> Any:
    return table.c.status == fixed(status)


def of_run(run_id: Any, table: Any = tasks) -> Any:
    """A range of the primary key, as `;` follows `:`."""
    return (table.c.id > run_id.concat(fixed(":"))) & (table.c.id < run_id.concat(fixed(";")))


def of_listed_runs(table: Any) -> Any:
    runs, found = listed("ids"), table.alias("found")
    return gathered(runs, select(found.c.id).where(of_run(runs.c.value, found)))


def _held_by_worker() -> Any:
    # The text joined to `worker` keeps the planner on the primary key.
    return Among(tasks.c.id, "ids") & (tasks.c.worker + fixed("") == bindparam("worker"))


def _claiming(candidates: Any) -> Any:
    candidates = candidates.limit(bindparam("limit")).with_for_update(skip_locked=True, of=tasks)
    claim = update(tasks).where(Among(tasks.c.id, candidates.correlate(None)))
    claim = claim.values(status=fixed("running"), worker=bindparam("claimer"))
    return claim.returning(*(tasks.c[name] for name in COLUMNS))


@Query
def claim() -> Any:
    """The most urgent and then the oldest tasks of a partition, down to a priority."""
    ready = is_("ready") & (tasks.c.partition == bindparam("from_partition"))
    candidates = select(tasks.c.id).where(ready, tasks.c.priority <= bindparam("lowest"))
    return _claiming(candidates.order_by(tasks.c.priority, tasks.c.due, tasks.c.id))


@Query
def claim_for_runs() -> Any:
    """Tasks of some runs only, whatever else waits."""
    runs = listed("runs")
    waiting = tasks.c.status.concat(fixed("")).in_([fixed("ready"), fixed("limited")])
    candidates = select(tasks.c.id).select_from(runs).join(tasks, of_run(runs.c.value))
    return _claiming(
        candidates.where(waiting, tasks.c.partition + fixed("") == bindparam("from_partition"))
    )


@Query
def unclaim() -> Any:
    chosen = update(tasks).where(Among(tasks.c.id, "ids"))
    return chosen.values(status=fixed("ready"), worker=null())


@Query
def finish() -> Any:
    """The fence: only what this deletes may be recorded."""
    return delete(tasks).where(_held_by_worker()).returning(tasks.c.id, tasks.c.concurrency_group)


@Query
def still_held() -> Any:
    return select(tasks.c.id).where(_held_by_worker())


@Query
def held_by() -> Any:
    return select(tasks.c.id, tasks.c.strand).where(
        is_("running"), tasks.c.worker == bindparam("worker")
    )


@Query
def orphans() -> Any:
    """Claimed tasks whose worker has lost its lease."""
    leased = exists().where(leases.c.id == tasks.c.worker)
    return select(tasks.c.id, tasks.c.strand, tasks.c.worker).where(is_("running"), ~leased)


@Query
def take_timers() -> Any:
    timed = tasks.c.status.concat(fixed("")).in_([fixed("timer"), fixed("retry")])
    due = delete(tasks).where(Among(tasks.c.id, "ids"), timed, tasks.c.due <= bindparam("now"))
    return due.returning(tasks.c.due, tasks.c.id, tasks.c.strand, tasks.c.concurrency_group)


@Query
def strands_with_due_timers() -> Any:
    own = of_run(bindparam("id", type_=tasks.c.id.type))
    return select(tasks.c.strand).where(own, is_("timer"), tasks.c.due <= bindparam("now"))


@Query
def ids_of_runs() -> Any:
    return of_listed_runs(tasks)


@Query
def withdraw() -> Any:
    """Delete tasks, unless they are claimed."""
    unclaimed = delete(tasks).where(Among(tasks.c.id, "ids"), tasks.c.status != fixed("running"))
    return unclaimed.returning(tasks.c.id, tasks.c.concurrency_group)


@Query
def halt() -> Any:
    """Tell the workers that hold these tasks that they are no longer wanted."""
    level = bindparam("level", type_=tasks.c.halt.type)
    return (
        update(tasks)
        .where(Among(tasks.c.id, "ids"), func.coalesce(tasks.c.halt, 0) < level)
        .values(halt=level)
    )


@Query
def runs_still_executing() -> Any:
    runs = listed("runs")
    running = exists().where(of_run(runs.c.value), tasks.c.status + fixed("") == fixed("running"))
    return select(runs.c.value).where(running)


@Query
def summary_of_runs() -> Any:
    """Each partition and status that some runs have tasks in, with the earliest due time."""
    runs, columns = listed("runs"), (tasks.c.partition, tasks.c.status)
    found = select(*columns, func.min(tasks.c.due)).select_from(runs)
    return found.join(tasks, of_run(runs.c.value)).group_by(*columns)


@Query
def set_progress() -> Any:
    return update(tasks).where(_held_by_worker()).values(progress=bindparam("progress_json"))


@Query
def of_a_run() -> Any:
    columns = (tasks.c.id, tasks.c.status, tasks.c.partition, tasks.c.worker, tasks.c.progress)
    return (
        select(*columns)
        .where(of_run(bindparam("id", type_=tasks.c.id.type)))
        .limit(bindparam("limit"))
    )


@Query
def by_partition() -> Any:
    """How many tasks each partition has in each status, and since when."""
    work = tasks.c.status != fixed("timer")
    columns = (tasks.c.partition, tasks.c.status)
    return (
        select(*columns, func.count(), func.min(tasks.c.due))
        .where(work, tasks.c.strand != fixed(""))
        .group_by(*columns)
    )
