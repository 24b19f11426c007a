"""Keeps the histories of the last few runs that were asked about, for the pages that follow."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from queuety.engine.run import Run
from queuety.history.history import History
from queuety.history.timeline import Timeline
from queuety.store.database import Database

_RUNS_KEPT = 4
_ENTRIES_KEPT = 500_000  # in all of them; the latest run is kept however long it is
_PATIENCE = 5.0  # seconds to wait for another thread, such as one that serves a slow download


class _Slot:
    def __init__(self) -> None:
        self.lock, self.entries = Lock(), 0
        self.history: History | None = None


class Histories:
    """Threads may share one."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._slots: dict[str, _Slot] = {}  # by run, the one that was asked about last at the end
        self._lock = Lock()

    def new(self, run: Run) -> History:
        """One that is not kept."""
        history = History(run.definition, Timeline(self.database.peek, run.id))
        history.catch_up(run.seq)
        return history

    @contextmanager
    def borrow(self, run: Run) -> Iterator[History]:
        """A history that is no older than `run`, and that no other thread uses meanwhile."""
        slot = self._slot_for(run)
        if not slot.lock.acquire(timeout=_PATIENCE):
            yield self.new(run)
            return
        try:
            if slot.history is None or not slot.history.is_intact:
                slot.history = self.new(run)
            slot.history.catch_up(run.seq)
            yield slot.history
        finally:
            slot.lock.release()

    def clear(self) -> None:
        self._slots = {}

    def _slot_for(self, run: Run) -> _Slot:
        with self._lock:
            slots = self._slots
            slot = slots[run.id] = slots.pop(run.id, _Slot())
            slot.entries = run.seq
            while len(slots) > 1 and (
                len(slots) > _RUNS_KEPT or sum(it.entries for it in slots.values()) > _ENTRIES_KEPT
            ):
                del slots[next(iter(slots))]
            return slot
