"""`dispatch`: starting runs."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from queuety.client.arguments import Delay
from queuety.definitions.model import Definition
from queuety.errors import InvalidInput
from queuety.records.inputs import Started
from queuety.records.position import Origin
from queuety.records.row_ids import new_run_id
from queuety.store.database import Database
from queuety.store.transaction import Transaction
from queuety.times import due_time
from queuety.turn import catalog
from queuety.turn.starting import admit, checked_json, priority_number
from queuety.turn.turn import Turn
from queuety.values import JsonObject

Admitted: TypeAlias = list[tuple[JsonObject, str | None]]  # each first state, with its key

_RUNS_IN_MEMORY = 500


class Request(NamedTuple):
    payload: object
    key: object = None
    label: str = "payload"  # what an error calls the payload


class Batch(NamedTuple):
    """Runs of one definition, which start all or none."""

    name: str
    requests: Sequence[Request]
    delay: Delay
    priority: str | None
    version: str | None


def labelled(payloads: Iterable[object], labels: Sequence[str] | None) -> list[Request]:
    if isinstance(payloads, dict | str):
        raise InvalidInput("dispatch_many takes a list of payloads. For one, use dispatch.")
    return [
        Request(payload, None, labels[index] if labels else f"payloads[{index}]")
        for index, payload in enumerate(payloads)
    ]


def dispatch(database: Database, batch: Batch, connection: Any) -> list[str]:
    priority = priority_number(batch.priority)
    # Many payloads are checked ahead, so that no lock is held meanwhile.
    checks_ahead = len(batch.requests) > 1 and connection is None
    checked = database.peek(lambda tx: _check(tx, batch)) if checks_ahead else None

    def start(transaction: Transaction) -> list[str]:
        definition, admitted = checked or _check(transaction, batch)
        ids: list[str] = []
        for first in range(0, len(admitted), _RUNS_IN_MEMORY):
            turn = Turn(transaction)
            now = turn.now
            due = None if batch.delay is None else due_time(batch.delay, now)
            starts = [
                Started(Origin(new_run_id(now), now, key, priority=priority), payload, due)
                for payload, key in admitted[first : first + _RUNS_IN_MEMORY]
            ]
            ids += turn.dispatch(definition, starts)
            turn.write(last=len(ids) == len(admitted))
            turn.close()
        return ids

    return database.write(start) if connection is None else database.join(connection, start)


def _check(transaction: Transaction, batch: Batch) -> tuple[Definition, Admitted]:
    current = catalog.current(transaction, batch.name)
    definition = catalog.with_version(transaction, current, batch.version)
    return definition, [
        admit(definition, checked_json(payload, label), key, label)
        for payload, key, label in batch.requests
    ]
