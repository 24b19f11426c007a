"""Reads a run's log lines, chunks and artifacts."""

from collections.abc import Iterator, Sequence
from typing import Any

from queuety.client.results import Artifact, Chunk, LogLine
from queuety.store.database import Database
from queuety.store.queries import notes as queries
from queuety.store.transaction import Transaction
from queuety.times import iso
from queuety.turn import artifacts
from queuety.turn.forks import read_notes
from queuety.turn.loading import Reader
from queuety.values import loads

_KINDS = {"log": LogLine, "chunk": Chunk}

ALL_TASKS = range(2**62)


def of_tasks(
    database: Database, run_id: str, kinds: Sequence[str], tickets: range, after: int = 0
) -> Iterator[Any]:
    """The log lines or chunks that some tasks of a run have written so far, oldest first."""
    for row in rows_of_tasks(database, run_id, kinds, tickets, after):
        fields = loads(row.content)
        own = {"id": row.id, "task": row.ticket, "at": iso(fields["at"])}
        yield _KINDS[row.kind](**fields | own)


def rows_of_tasks(
    database: Database, run_id: str, kinds: Sequence[str], tickets: range, after: int = 0
) -> Iterator[queries.StoredNote]:
    wanted = {"kinds": list(kinds), "first": tickets.start, "last": tickets.stop - 1}
    return read_notes(database, queries.of_tasks, run_id, after, **wanted)


def artifacts_of(transaction: Transaction, run_id: str) -> list[Artifact]:
    rows = transaction.all(queries.list_artifacts, run=run_id)
    return [Artifact(key, form, size, loads(step), iso(at)) for key, form, size, step, at in rows]


def read_artifacts(transaction: Transaction, run: str, key: str | None) -> Any:
    """The list of a run's artifacts, or the content of the one under `key`."""
    id = Reader(transaction).row(run).id
    return artifacts_of(transaction, id) if key is None else artifacts.get(transaction, id, key)
