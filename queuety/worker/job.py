"""A job is one attempt at a claimed task, from the claim to the result. `calling` executes it."""

from __future__ import annotations

import contextvars
from collections import deque
from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache
from time import sleep, time
from typing import TYPE_CHECKING, Any

from queuety.engine.invocation import Invocation
from queuety.engine.run import Run
from queuety.handlers.binding import Binding
from queuety.masking import MASK, Mask
from queuety.records.row_ids import new_run_id
from queuety.store.database import Database
from queuety.store.queries.tasks import TaskRow
from queuety.turn.loading import LateReader
from queuety.turn.notes import Note
from queuety.values import Json, JsonObject, dumps, printable

if TYPE_CHECKING:
    from asyncio import Task

MAX_TEXT = 65_536  # of a log line, an error's message or its traceback
_MOST_NOTES = 20_000  # that one job may have waiting to be written
_NO_MASK = Mask()

current_job = contextvars.ContextVar["Job | None"]("queuety_job", default=None)


class Host:
    """What a job needs from its process. `noted` is called with a job that has notes to collect."""

    def __init__(self, database: Database, worker: str, noted: Callable[[Job], None]) -> None:
        self.database, self.worker, self.noted = database, worker, noted
        self.reader = LateReader(database)  # loads a large value when a handler asks for it
        # Handlers that dispatch under one key, before any of them has committed, agree on the id.
        self.id_for_key = lru_cache(maxsize=20_000)(lambda digest: new_run_id(time()))


class JobState(Enum):
    """Only the worker's loop changes it. A handler's thread reads it."""

    ACTIVE = auto()  # waiting for a slot, or executing
    CANCELLING = auto()  # its run no longer wants it, but waits for the handler's result
    INTERRUPTING = auto()  # the same, and an `async` handler is also being cancelled
    FINISHED = auto()  # it has its result, so nothing more that the handler does counts
    CANCELLED = auto()  # the same, after a cancellation or a timeout; the handler may still run


_CLOSED = (JobState.FINISHED, JobState.CANCELLED)
_NOT_CANCELLED = (JobState.ACTIVE, JobState.FINISHED)


class Job:
    # These start as class attributes, since most jobs never set most of them.
    state = JobState.ACTIVE
    claimed_at = started_at = 0.0
    output_bytes = 0
    run: Run | None = None  # the worker's copy of its run, at the time of the claim
    binding: Binding | None = None  # how its handler's arguments were filled
    coroutine: Task[Any] | None = None  # set while an `async` handler executes
    notes: deque[tuple[str, JsonObject]] | None = None  # log lines and chunks, not yet collected
    progress: JsonObject | None = None
    _announced = False  # the loop has been told that there are notes or progress to collect
    _masked: frozenset[str] = frozenset()  # the places where a masked secret was already logged

    def __init__(
        self, host: Host, row: TaskRow, invocation: Invocation, slice_began: float
    ) -> None:
        self.host, self.row, self.invocation = host, row, invocation
        self.slice_began = slice_began  # of its run's time slice; see `claims.TIME_SLICE`

    @property
    def is_closed(self) -> bool:
        return self.state in _CLOSED

    @property
    def is_cancelled(self) -> bool:
        return self.state not in _NOT_CANCELLED

    def note(self, kind: str, body: JsonObject) -> None:
        """Queue a log line or a chunk for the loop to write."""
        if self.notes is None:
            self.notes = deque()
        if not self.is_closed:
            step, attempt = self.invocation.call.name, self.invocation.attempt
            self.notes.append((kind, {"step": step, "attempt": attempt, "at": time(), **body}))
            self.announce()

    def announce(self) -> None:
        """Tell the loop to collect this job's notes and progress, unless it knows already."""
        if not self._announced:
            self._announced = True
            self.host.noted(self)

    def take_notes(self) -> list[Note]:
        self._announced = False
        notes = self.notes or deque()
        taken = (notes.popleft() for _ in range(len(notes)))
        return [Note(kind, dumps(body)) for kind, body in taken]

    def keep_pace(self) -> None:
        """Hold a handler up while its notes come faster than they can be written."""
        while self.notes and len(self.notes) > _MOST_NOTES and self.state is JobState.ACTIVE:
            sleep(0.005)

    @property
    def message_mask(self) -> Mask:
        secrets = self.binding.secrets if self.binding else None
        return _NO_MASK if secrets is None else secrets.in_messages

    @property
    def data_mask(self) -> Mask:
        secrets = self.binding.secrets if self.binding else None
        return _NO_MASK if secrets is None else secrets.in_data

    def without_secrets(self, value: Json, what: str) -> Json:
        """Mask the secrets in a value. The run's log says so, once for each `what`."""
        if not (mask := self.data_mask):
            return value
        masked = mask.value(value)
        if masked != value and what not in self._masked:
            self._masked |= {what}
            message = f"A secret in {what} was replaced with {MASK}."
            self.note("log", {"level": "WARNING", "logger": "queuety", "message": message})
        return masked

    def clean(self, text: str) -> str:
        """Make text fit to store. It is masked before it is cut, so no secret is cut in half."""
        if mask := self.message_mask:
            text = mask.message(text)
        text = printable(text)
        if len(text) <= MAX_TEXT:
            return text
        half = MAX_TEXT // 2
        return f"{text[:half]}[... {len(text) - MAX_TEXT:,} characters cut ...]{text[-half:]}"
