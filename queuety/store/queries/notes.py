"""What handlers leave beside their results: artifacts, and notes (log lines and chunks)."""

from typing import Any, Literal, NamedTuple

from sqlalchemy import bindparam, delete, func, insert, select

from queuety.store.statements import Among, Put, Query, fixed, returns
from queuety.store.tables import artifacts, notes


class NoteRow(NamedTuple):
    """A log line or a chunk, to be written."""

    run_id: str
    kind: str
    ticket: int
    content: str
    after_entry: int


class StoredNote(NamedTuple):
    id: int
    kind: Literal["log", "chunk"]
    ticket: int
    content: str
    after_entry: int


class ArtifactContent(NamedTuple):
    format: str
    content: bytes


class ArtifactRow(NamedTuple):
    key: str
    format: Literal["bytes", "text", "json"]
    size: int
    step: str  # as JSON
    stored_at: float


# Of a note of format 0001, it is only known that it came after the start of its step.
AFTER_ENTRY = func.coalesce(notes.c.after_entry, notes.c.ticket)
_STORED = [notes.c.id, notes.c.kind, notes.c.ticket, notes.c.content, AFTER_ENTRY]

add = Put(notes, NoteRow._fields)


def _batch(*conditions: Any) -> Any:
    """The first `limit` notes stored under `run`, after the id `after` and before an entry."""
    within = (notes.c.id > bindparam("after")) & (bindparam("before_entry") > AFTER_ENTRY)
    found = select(*_STORED).where(notes.c.run_id == bindparam("run"), within, *conditions)
    return found.order_by(notes.c.id).limit(bindparam("limit"))


@returns(StoredNote)
def of_tasks() -> Any:
    """Notes of some `kinds` that the tasks from `first` to `last` wrote."""
    theirs = (notes.c.ticket + fixed(0)).between(bindparam("first"), bindparam("last"))
    return _batch(Among(notes.c.kind, "kinds"), theirs)


@returns(StoredNote)
def chunks_of_task() -> Any:
    """What the attempts of the task `of` emitted."""
    return _batch(notes.c.kind == fixed("chunk"), notes.c.ticket == bindparam("of"))


def _the_artifact() -> Any:
    return (artifacts.c.run_id == bindparam("run")) & (artifacts.c.key == bindparam("name"))


@Query
def drop_artifact() -> Any:
    """Delete an artifact, to make way for another with its key."""
    return delete(artifacts).where(_the_artifact())


@Query
def add_artifact() -> Any:
    """Insert an artifact."""
    return insert(artifacts).values({column.name: bindparam(column.name) for column in artifacts.c})


@returns(ArtifactContent)
def read_artifact() -> Any:
    """One artifact of a run."""
    return select(artifacts.c.format, artifacts.c.content).where(_the_artifact())


@returns(ArtifactRow)
def list_artifacts() -> Any:
    """A run's artifacts, without their content."""
    a = artifacts.c
    columns = select(a.key, a.format, a.size, a.step, a.stored_at)
    return columns.where(a.run_id == bindparam("run")).order_by(a.key)
