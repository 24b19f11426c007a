"""Finding the runs that may be purged, and deleting all that belongs to them."""

from typing import Any, NamedTuple

from sqlalchemy import Table, bindparam, case, delete, exists, select

from queuety.store.queries.notes import AFTER_ENTRY
from queuety.store.queries.runs import LIVE
from queuety.store.queries.tasks import of_listed_runs, of_run
from queuety.store.statements import Among, Id, Query, fixed, returns
from queuety.store.tables import (
    artifacts,
    fork_sources,
    idempotency_keys,
    notes,
    outbox,
    parts,
    runs,
    tasks,
    timeline,
    values,
)


class Candidate(NamedTuple):
    id: str
    finished_at: float | None
    parent_id: str | None
    parent_status: str | None
    position: str  # null for a run with no parent, where nothing reads it
    is_busy: bool  # it has a task or a live child


class LivePosition(NamedTuple):
    id: str
    position: str


class Ended(NamedTuple):
    id: str
    key_digest: str | None


@returns(Candidate)
def oldest() -> Any:
    """Runs in the order of their ids, with what may keep each from being purged."""
    parent, child = runs.alias("parent"), runs.alias("child")
    parent_status = select(parent.c.status).where(parent.c.id == runs.c.parent_id).scalar_subquery()
    live = child.c.status.concat(fixed("")).in_([fixed(status) for status in LIVE])
    has_live_child = exists().where(child.c.parent_id == runs.c.id, live)
    busy = has_live_child | exists().where(of_run(runs.c.id))
    within = (runs.c.id > bindparam("after")) & (runs.c.id < bindparam("before"))
    columns = (
        runs.c.id,
        runs.c.finished_at,
        runs.c.parent_id,
        parent_status.label("parent_status"),
        case((runs.c.parent_id.is_not(None), runs.c.position_json)),
        busy.label("busy"),
    )
    return select(*columns).where(within).order_by(runs.c.id).limit(bindparam("limit"))


@returns(Id)
def above_paused_runs() -> Any:
    """The parents of paused runs, and up from those through runs that have failed."""
    parent = runs.alias("parent")
    paused = select(runs.c.parent_id.label("id")).where(runs.c.status == fixed("paused"))
    above = paused.cte("above", recursive=True)
    has_failed = parent.c.status.concat(fixed("")) == fixed("failed")
    further = select(parent.c.parent_id).where(parent.c.id == above.c.id, has_failed)
    above = above.union(select(further.scalar_subquery()).where(above.c.id.is_not(None)))
    return select(above.c.id).where(above.c.id.is_not(None))


@returns(LivePosition)
def live_positions() -> Any:
    """A page of the runs that have one name and status."""
    live = (runs.c.status == bindparam("status")) & (runs.c.name == bindparam("name"))
    found = select(runs.c.id, runs.c.position_json).where(live, runs.c.id > bindparam("after"))
    return found.order_by(runs.c.id).limit(bindparam("limit"))


@returns(Ended)
def lock_ended() -> Any:
    """Lock the runs to be purged. One that was retried since it was chosen is left out."""
    ended = Among(runs.c.id, "ids") & (runs.c.finished_at < bindparam("cutoff"))
    return select(runs.c.id, runs.c.key_digest).where(ended).order_by(runs.c.id).with_for_update()


@Query
def drop_keys() -> Any:
    """Free the idempotency keys of purged runs."""
    return delete(idempotency_keys).where(Among(idempotency_keys.c.digest, "digests"))


def _by_column(table: Table, column: str) -> Query[Any]:
    return Query(lambda: delete(table).where(Among(table.c[column], "ids")))


def _by_range(table: Table) -> Query[Any]:
    return Query(lambda: delete(table).where(Among(table.c.id, of_listed_runs(table))))


drop_runs = (
    *(_by_column(table, "run_id") for table in (artifacts, outbox)),
    *(_by_range(table) for table in (parts, tasks)),
    _by_column(runs, "id"),
)


@returns(Id)
def drop_fork_sources() -> Any:
    """Stop these runs from sharing history. Returns the runs that they shared it with."""
    theirs = delete(fork_sources).where(Among(fork_sources.c.run_id, "ids"))
    return theirs.returning(fork_sources.c.source_id)


def _unless_shared(table: Table, *bounds: Any) -> Query[Any]:
    """Delete the rows of some runs, but for those within the bounds of what a fork reads."""
    forks = select(fork_sources.c.run_id).where(fork_sources.c.source_id == table.c.run_id, *bounds)
    unshared = forks.limit(fixed(1)).scalar_subquery().is_(None)  # NOT EXISTS may scan all forks
    return Query(lambda: delete(table).where(Among(table.c.run_id, "ids"), unshared))


drop_history = (
    _unless_shared(timeline, timeline.c.last_entry <= fork_sources.c.last_entry),
    _unless_shared(values, values.c.page_start <= fork_sources.c.last_entry),
    _unless_shared(notes, fork_sources.c.forked_at > AFTER_ENTRY),
)
