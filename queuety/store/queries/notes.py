"""What handlers leave beside their results: logs, chunks and artifacts."""

from typing import Any

from sqlalchemy import bindparam, delete, insert, select

from queuety.store.statements import Among, Put, Query, fixed
from queuety.store.tables import artifacts, notes

add = Put(notes, ("run_id", "kind", "ticket", "content"))


@Query
def of_run() -> Any:
    later = (notes.c.run_id == bindparam("run")) & (notes.c.id > bindparam("after"))
    found = select(notes.c.id, notes.c.kind, notes.c.ticket, notes.c.content)
    return found.where(later, Among(notes.c.kind, "kinds")).order_by(notes.c.id)


@Query
def of_task() -> Any:
    return of_run.build().where(notes.c.ticket + fixed(0) == bindparam("task"))


@Query
def chunks_of_task() -> Any:
    wanted = (notes.c.run_id == bindparam("run")) & (notes.c.ticket == bindparam("of"))
    return (
        select(notes.c.content).where(wanted, notes.c.kind == fixed("chunk")).order_by(notes.c.id)
    )


def _the_artifact() -> Any:
    return (artifacts.c.run_id == bindparam("run")) & (artifacts.c.key == bindparam("name"))


@Query
def drop_artifact() -> Any:
    return delete(artifacts).where(_the_artifact())


@Query
def add_artifact() -> Any:
    return insert(artifacts).values({column.name: bindparam(column.name) for column in artifacts.c})


@Query
def read_artifact() -> Any:
    return select(artifacts.c.format, artifacts.c.content).where(_the_artifact())


@Query
def list_artifacts() -> Any:
    a = artifacts.c
    columns = select(a.key, a.format, a.size, a.step, a.stored_at)
    return columns.where(a.run_id == bindparam("run")).order_by(a.key)
