"""Limits. A task that one holds back is `limited`: in its lane, and out of the claim's index."""

from typing import Any

from sqlalchemy import bindparam, delete, func, select, update

from queuety.store.queries.survey import distinct
from queuety.store.queries.tasks import is_
from queuety.store.statements import Among, Put, Query, fixed, gathered, listed
from queuety.store.tables import starts, tasks

count_starts = Put(starts, ("scope", "until", "count"), add=("count",))


@Query
def usage() -> Any:
    """What runs, but for `ids`, by line and lane: how many, their cost, their lowest limit."""
    totals = (func.count(), func.sum(tasks.c.cost), func.min(tasks.c.lane_limit))
    columns = (tasks.c.line + fixed(""), tasks.c.lane + fixed(""))
    others = tasks.c.id.not_in(select(listed("ids").c.value))
    return select(*columns, *totals).where(is_("running"), others).group_by(*columns)


@Query
def recent_starts() -> Any:
    """For each scope, the attempts that still count, and when the oldest stops counting."""
    counted = Among(starts.c.scope, "scopes") & (starts.c.until > bindparam("now"))
    totals = (func.sum(starts.c.count), func.min(starts.c.until))
    return select(starts.c.scope, *totals).where(counted).group_by(starts.c.scope)


@Query
def forget_starts() -> Any:
    return delete(starts).where(Among(starts.c.scope, "scopes"), starts.c.until <= bindparam("now"))


@Query
def park() -> Any:
    """Take all the ready tasks of full lanes out of the way."""
    found = tasks.alias("found")
    ready = found.c.status.in_([fixed("ready"), fixed("")])  # as a list, it picks the lanes' index
    chosen = select(found.c.id).where(
        Among(found.c.lane, "lanes"), found.c.lane.is_not(None), ready
    )
    locked = chosen.with_for_update(skip_locked=True)
    return update(tasks).where(Among(tasks.c.id, locked)).values(status=fixed("limited"))


@Query
def next_limited() -> Any:
    """For each lane, the first line after `after` with a limited task, and that task's limit."""
    lanes = listed("lanes")

    def of_first(column: Any) -> Any:
        waiting = (
            (tasks.c.lane == lanes.c.value) & is_("limited") & (tasks.c.line > bindparam("after"))
        )
        order = (tasks.c.line, tasks.c.priority, tasks.c.due)
        return select(column).where(waiting).order_by(*order).limit(fixed(1)).scalar_subquery()

    return select(lanes.c.value, of_first(tasks.c.line), of_first(tasks.c.lane_limit))


@Query
def unpark() -> Any:
    """Make the first `limit` limited tasks of each lane ready, in one line."""
    lanes, found = listed("lanes"), tasks.alias("found")
    waiting = (
        (found.c.lane == lanes.c.value)
        & is_("limited", found)
        & (found.c.line == bindparam("in_line"))
    )
    first = select(found.c.id).where(waiting).order_by(found.c.priority, found.c.due)
    first = first.limit(bindparam("limit")).with_for_update(skip_locked=True)
    ids = gathered(lanes, first)
    ready = update(tasks).where(Among(tasks.c.id, ids)).values(status=fixed("ready"))
    return ready.returning(tasks.c.priority, tasks.c.due)


@Query
def in_use() -> Any:
    lanes = distinct(tasks.c.lane, tasks.c.lane.is_not(None), name="lanes")
    return select(lanes.c.value).where(lanes.c.value.is_not(None))
