"""`dispatch`: starting runs."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeAlias

from queuety.client.base import Base
from queuety.definitions.model import Definition
from queuety.engine.inputs import Started
from queuety.engine.position import Origin
from queuety.errors import InvalidInput
from queuety.store.transaction import Transaction
from queuety.times import due_time
from queuety.turn import catalog
from queuety.turn.names import new_run_id
from queuety.turn.starting import admit, checked_json, priority_number
from queuety.turn.turn import Turn
from queuety.values import JsonObject

Delay: TypeAlias = float | str | timedelta | datetime | None
Admitted: TypeAlias = list[tuple[JsonObject, str | None]]  # each first state, with its key

_RUNS_IN_MEMORY = 2000


class Dispatching(Base):
    def dispatch(
        self,
        name: str,
        payload: object = None,
        *,
        key: object = None,
        delay: Delay = None,
        priority: str | None = None,
        version: str | None = None,
        connection: Any = None,
    ) -> str:
        """Start a run, and return its id. With a key that was used before, return that run's."""
        requests = [(payload, key, "payload")]
        return self._dispatch(name, requests, delay, priority, version, connection)[0]

    def dispatch_many(
        self,
        name: str,
        payloads: Iterable[object],
        *,
        delay: Delay = None,
        priority: str | None = None,
        version: str | None = None,
        connection: Any = None,
        labels: Sequence[str] | None = None,
    ) -> list[str]:
        """Start a run for each payload, all or none. An error names a payload by its label."""
        if isinstance(payloads, dict | str):
            raise InvalidInput("dispatch_many takes a list of payloads. For one, use dispatch.")
        requests = [
            (payload, None, labels[index] if labels else f"payloads[{index}]")
            for index, payload in enumerate(payloads)
        ]
        return self._dispatch(name, requests, delay, priority, version, connection)

    def _dispatch(
        self,
        name: str,
        requests: Sequence[tuple[object, object, str]],
        delay: Delay,
        priority: str | None,
        version: str | None,
        connection: Any,
    ) -> list[str]:
        number = priority_number(priority)

        def check(transaction: Transaction) -> tuple[Definition, Admitted]:
            definition = catalog.with_version(
                transaction, catalog.current(transaction, name), version
            )
            checked = [
                admit(definition, checked_json(p, label), key, label) for p, key, label in requests
            ]
            return definition, checked

        # Many payloads are checked ahead, so that no lock is held meanwhile.
        ahead = self.database.peek(check) if len(requests) > 1 and connection is None else None

        def start(transaction: Transaction) -> list[str]:
            definition, admitted = ahead or check(transaction)
            ids: list[str] = []
            for first in range(0, len(admitted), _RUNS_IN_MEMORY):
                turn = Turn(transaction)
                now = turn.now
                due = None if delay is None else due_time(delay, now)
                starts = [
                    Started(Origin(new_run_id(now), now, key, priority=number), payload, due)
                    for payload, key in admitted[first : first + _RUNS_IN_MEMORY]
                ]
                ids += turn.dispatch(definition, starts)
                turn.write(last=len(ids) == len(admitted))
                turn.close()
            return ids

        if connection is None:
            return self.database.write(start)
        return self.database.join(connection, start)
