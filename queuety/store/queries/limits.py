"""Limits. A task that one holds back is `limited`: in its group, and out of the claim's index."""

from typing import Any

from sqlalchemy import bindparam, delete, func, select, update

from queuety.store.queries.polling import distinct
from queuety.store.queries.tasks import is_
from queuety.store.statements import Among, Put, Query, fixed, gathered, listed
from queuety.store.tables import starts, tasks

count_starts = Put(starts, ("scope", "expires_at", "count"), add=("count",))


@Query
def usage() -> Any:
    """The count, cost and lowest limit of running tasks other than `ids`."""
    totals = (func.count(), func.sum(tasks.c.cost), func.min(tasks.c.group_limit))
    columns = (tasks.c.partition + fixed(""), tasks.c.concurrency_group + fixed(""))
    others = tasks.c.id.not_in(select(listed("ids").c.value))
    return select(*columns, *totals).where(is_("running"), others).group_by(*columns)


@Query
def recent_starts() -> Any:
    """For each scope, the attempts that still count, and when the oldest stops counting."""
    counted = Among(starts.c.scope, "scopes") & (starts.c.expires_at > bindparam("now"))
    totals = (func.sum(starts.c.count), func.min(starts.c.expires_at))
    return select(starts.c.scope, *totals).where(counted).group_by(starts.c.scope)


@Query
def forget_starts() -> Any:
    return delete(starts).where(
        Among(starts.c.scope, "scopes"), starts.c.expires_at <= bindparam("now")
    )


@Query
def hold_back() -> Any:
    """Take all the ready tasks of full groups out of the way."""
    found = tasks.alias("found")
    ready = found.c.status.in_([fixed("ready"), fixed("")])  # as a list, it picks the groups' index
    chosen = select(found.c.id).where(
        Among(found.c.concurrency_group, "groups"), found.c.concurrency_group.is_not(None), ready
    )
    locked = chosen.with_for_update(skip_locked=True)
    return update(tasks).where(Among(tasks.c.id, locked)).values(status=fixed("limited"))


@Query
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


@Query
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
    return ready.returning(tasks.c.priority, tasks.c.due)


@Query
def groups_in_use() -> Any:
    groups = distinct(
        tasks.c.concurrency_group, tasks.c.concurrency_group.is_not(None), name="groups"
    )
    return select(groups.c.value).where(groups.c.value.is_not(None))
