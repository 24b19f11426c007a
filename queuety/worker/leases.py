"""Leases: renewing those of our workers, and ending those of others that have run out."""

import logging
import os
import socket
import threading
from time import monotonic, time
from uuid import uuid4

from queuety.errors import DatabaseError
from queuety.records.row_ids import label
from queuety.store.database import Database
from queuety.store.queries import workers
from queuety.store.transaction import Transaction
from queuety.values import dumps
from queuety.worker.settings import Settings, log_event

# Fractions of the `lease` setting. Expiry, its confirmation and two ticks add up to less than one,
# so a dead worker's tasks are free again within a lease.
_RENEW_EVERY = 0.15
_EXPIRES_AFTER = 0.65
_CONFIRM_FOR = 0.15  # how long another's lease must be seen expired before we delete it
_TICK = 0.05


def new_worker_id() -> str:
    return f"{label(socket.gethostname().partition('.')[0][:24])}-{uuid4().hex[:10]}"


def details(settings: Settings, pid: int | None = None) -> str:
    facts = {"host": socket.gethostname(), "pid": pid or os.getpid(), "started_at": time()}
    return dumps({**facts, "queues": settings.queues, "concurrency": settings.concurrency})


class Leases:
    """Has a thread of its own, so that no handler and no long turn can hold up a renewal."""

    def __init__(self, database: Database, lease: float) -> None:
        self.database, self.lease = database, lease
        self.held: dict[str, str] = {}  # each worker's details, as JSON
        self.lapsing: set[str] = set()  # workers that a signal has stopped, not to be renewed
        self._given_up: list[str] = []
        self._suspects: dict[str, float] = {}  # others' expired leases, and when we first saw that
        self._renewed_at = float("-inf")
        self._lock = threading.Lock()
        self._nudge, self._closed = threading.Event(), False
        self._thread = threading.Thread(target=self._keep, name="queuety-leases", daemon=True)
        self._thread.start()

    def hold(self, worker: str, details: str) -> None:
        """Start renewing a lease. It is in the database when this returns."""
        self.held[worker] = details
        self._renew()

    def give_up(self, worker: str) -> None:
        """Delete a worker's lease soon, which frees its tasks for others."""
        self.held.pop(worker, None)
        self._given_up.append(worker)
        self._nudge.set()

    def close(self) -> None:
        for worker in list(self.held):
            self.give_up(worker)
        self._closed = True
        self._nudge.set()
        self._thread.join(5)

    def _keep(self) -> None:
        while True:
            self._nudge.wait(min(0.5, self.lease * _TICK))
            self._nudge.clear()
            closing = self._closed
            try:
                if self._given_up or monotonic() - self._renewed_at > self.lease * _RENEW_EVERY:
                    self._renew()
                if not closing:
                    self._evict()
            except DatabaseError:
                self._suspects.clear()  # the others may have been cut off too
            if closing:
                return

    def _renew(self) -> None:
        def renew(transaction: Transaction) -> None:
            until = transaction.now() + self.lease * _EXPIRES_AFTER
            rows = [workers.Lease(id, facts, until) for id, facts in held if id not in self.lapsing]
            transaction.write(
                [(workers.renew, rows), (workers.leave, gone)], wake=bool(gone), last=True
            )

        with self._lock:
            gone = list(self._given_up)
            held = [(id, facts) for id, facts in list(self.held.items()) if id not in gone]
            self.database.write(renew)
            del self._given_up[: len(gone)]
            self._renewed_at = monotonic()

    def _evict(self) -> None:
        """Delete leases that stayed expired for a while in which we could write.

        After an outage every lease is expired, and its worker must first get a chance to renew it.
        """
        confirm_for = min(2.0, self.lease * _CONFIRM_FOR)

        def expired(transaction: Transaction) -> list[str]:
            now, ours = transaction.now(), self.held.keys() - self.lapsing
            return [
                lease.worker
                for lease in transaction.all(workers.everyone)
                if lease.expires_at < now and lease.worker not in ours
            ]

        if not (ids := self.database.peek(expired)):
            return self._suspects.clear()
        began = monotonic()

        def evict(transaction: Transaction) -> list[str]:
            ids = expired(transaction)
            if monotonic() - began > confirm_for:
                self._suspects.clear()
            self._suspects = {id: self._suspects.get(id, monotonic()) for id in ids}
            dead = [
                id for id, since in self._suspects.items() if monotonic() - since >= confirm_for
            ]
            if dead:
                transaction.run(workers.evict, ids=dead, now=transaction.now())
                transaction.write([], wake=True)
            return dead

        for id in self.database.write(evict) if ids else ():
            log_event(
                "lease_expired", f"The lease of worker {id} ran out", logging.WARNING, worker=id
            )
        return None
