"""Concurrency limits, budgets and rate limits.

A task that its concurrency group holds back has the status `limited`. That keeps it out of the
index of ready tasks, so a claim never has to step over it.
"""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, func, select, update

from queuety.store.queries.polling import distinct
from queuety.store.queries.tasks import ReadyTask, is_
from queuety.store.statements import Among, Id, Put, Query, fixed, gathered, listed, returns
from queuety.store.tables import starts, tasks


class Usage(NamedTuple):
    partition: str
    group: str | None
    running: int
    cost: float
    lowest_limit: int | None


class RecentStarts(NamedTuple):
    scope: str
    started: int
    first_expires_at: float


class NextLimited(NamedTuple):
    group: str
    partition: str | None  # None if the group has no more limited tasks
    group_limit: int | None


class Starts(NamedTuple):
    scope: str
    expires_at: float
    started: int


count_starts = Put(starts, ("scope", "expires_at", "count"), add=("count",))


@returns(Usage)
def usage() -> Any:
    """What runs now, by partition and group, not counting the tasks `ids`."""
    totals = (func.count(), func.sum(tasks.c.cost), func.min(tasks.c.group_limit))
    columns = (tasks.c.partition + fixed(""), tasks.c.concurrency_group + fixed(""))
    others = tasks.c.id.not_in(select(listed("ids").c.value))
    return select(*columns, *totals).where(is_("running"), others).group_by(*columns)


@returns(RecentStarts)
def recent_starts() -> Any:
    """For each rate limit, the attempts that still count toward it."""
    counted = Among(starts.c.scope, "scopes") & (starts.c.expires_at > bindparam("now"))
    totals = (func.sum(starts.c.count), func.min(starts.c.expires_at))
    return select(starts.c.scope, *totals).where(counted).group_by(starts.c.scope)


@Query
def forget_starts() -> Any:
    """Delete the attempts that no longer count toward some rate limits."""
    return delete(starts).where(
        Among(starts.c.scope, "scopes"), starts.c.expires_at <= bindparam("now")
    )


@Query
def hold_back() -> Any:
    """Mark all the ready tasks of full groups as `limited`."""
    found = tasks.alias("found")
    # Written as `= 'ready'`, this would let the planner scan the index of all ready tasks.
    ready = found.c.status.in_([fixed("ready"), fixed("")])
    chosen = select(found.c.id).where(
        Among(found.c.concurrency_group, "groups"), found.c.concurrency_group.is_not(None), ready
    )
    locked = chosen.with_for_update(skip_locked=True)
    return update(tasks).where(Among(tasks.c.id, locked)).values(status=fixed("limited"))


@returns(NextLimited)
def next_limited() -> Any:
    """For each group, the first partition after `after` with a limited task, and its limit."""
    groups = listed("groups")

    def of_first(column: Any) -> Any:
        waiting = (
            (tasks.c.concurrency_group == groups.c.value)
            & is_("limited")
            & (tasks.c.partition > bindparam("after"))
        )
        order = (tasks.c.partition, tasks.c.priority, tasks.c.due)
        return select(column).where(waiting).order_by(*order).limit(fixed(1)).scalar_subquery()

    return select(groups.c.value, of_first(tasks.c.partition), of_first(tasks.c.group_limit))


@returns(ReadyTask)
def make_ready() -> Any:
    """Make the first `limit` limited tasks of each group ready, in one partition."""
    groups, found = listed("groups"), tasks.alias("found")
    waiting = (
        (found.c.concurrency_group == groups.c.value)
        & is_("limited", found)
        & (found.c.partition == bindparam("in_partition"))
    )
    first = select(found.c.id).where(waiting).order_by(found.c.priority, found.c.due)
    first = first.limit(bindparam("limit")).with_for_update(skip_locked=True)
    ids = gathered(groups, first)
    ready = update(tasks).where(Among(tasks.c.id, ids)).values(status=fixed("ready"))
    return ready.returning(tasks.c.priority, tasks.c.due, tasks.c.partition)


@returns(Id)
def groups_in_use() -> Any:
    """The name of every concurrency group that has a task."""
    groups = distinct(
        tasks.c.concurrency_group, tasks.c.concurrency_group.is_not(None), name="groups"
    )
    return select(groups.c.value).where(groups.c.value.is_not(None))
