"""Reads a run's log lines, chunks and artifacts."""

from typing import Any

from queuety.client.results import Artifact, Chunk, LogLine
from queuety.store.queries import notes as queries
from queuety.store.transaction import Transaction
from queuety.times import iso
from queuety.turn import artifacts
from queuety.turn.loading import Reader
from queuety.values import loads

_KINDS = {"log": LogLine, "chunk": Chunk}


class Notes:
    """A cursor over a run's log lines and chunks: each `read` goes on where the last ended."""

    def __init__(self, run_id: str, after: int = 0) -> None:
        self.run_id, self.after = run_id, after

    def read(self, transaction: Transaction, *kinds: str, task: int | None = None) -> list[Any]:
        query = queries.of_run if task is None else queries.of_task
        rows = transaction.all(
            query, run=self.run_id, kinds=list(kinds), after=self.after, task=task
        )
        found = []
        for id, kind, ticket, body in rows:
            fields = loads(body)
            found.append(
                _KINDS[kind](**{**fields, "id": id, "task": ticket, "at": iso(fields["at"])})
            )
            self.after = id
        return found


def artifacts_of(transaction: Transaction, run_id: str) -> list[Artifact]:
    rows = transaction.all(queries.list_artifacts, run=run_id)
    return [Artifact(key, form, size, loads(step), iso(at)) for key, form, size, step, at in rows]


def read_artifacts(transaction: Transaction, run: str, key: str | None) -> Any:
    """The list of a run's artifacts, or the content of the one under `key`."""
    id = Reader(transaction).row(run).id
    return artifacts_of(transaction, id) if key is None else artifacts.get(transaction, id, key)
