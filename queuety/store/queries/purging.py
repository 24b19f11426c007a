"""Finding the runs that may be purged, and deleting all that belongs to them."""

from typing import Any

from sqlalchemy import Table, bindparam, case, delete, exists, select

from queuety.store.queries.runs import LIVE
from queuety.store.queries.tasks import of_listed_runs, of_run
from queuety.store.statements import Among, Query, fixed
from queuety.store.tables import (
    artifacts,
    checkpoints,
    idempotency_keys,
    notes,
    outbox,
    parts,
    runs,
    tasks,
    timeline,
    values,
)


@Query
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


@Query
def live_positions() -> Any:
    live = (runs.c.status == bindparam("status")) & (runs.c.name == bindparam("name"))
    found = select(runs.c.id, runs.c.position_json).where(live, runs.c.id > bindparam("after"))
    return found.order_by(runs.c.id).limit(bindparam("limit"))


@Query
def lock_ended() -> Any:
    """A run that was retried since it was chosen is left out."""
    ended = Among(runs.c.id, "ids") & (runs.c.finished_at < bindparam("cutoff"))
    return select(runs.c.id, runs.c.key_digest).where(ended).order_by(runs.c.id).with_for_update()


@Query
def drop_keys() -> Any:
    return delete(idempotency_keys).where(Among(idempotency_keys.c.digest, "digests"))


def _by_column(table: Table, column: str) -> Query:
    return Query(lambda: delete(table).where(Among(table.c[column], "ids")))


def _by_range(table: Table) -> Query:
    return Query(lambda: delete(table).where(Among(table.c.id, of_listed_runs(table))))


drop_everything = (
    *(
        _by_column(table, "run_id")
        for table in (timeline, checkpoints, values, notes, artifacts, outbox)
    ),
    *(_by_range(table) for table in (parts, tasks)),
    _by_column(runs, "id"),
)
