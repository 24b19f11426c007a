"""One attempt at a task: from its claim to its result."""

from __future__ import annotations

import contextvars
import traceback
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from inspect import isawaitable, isgenerator
from time import time
from typing import TYPE_CHECKING, Any

from queuety.engine.invocation import Invocation
from queuety.engine.run import Run
from queuety.errors import (
    InvalidInput,
    LimitExceeded,
    PermanentError,
    RetryLater,
    StepError,
    ValueUnreadable,
)
from queuety.handlers.binding import Binding
from queuety.handlers.loading import Handler
from queuety.masking import MASK, Mask
from queuety.records.inputs import (
    Deferred,
    Delivery,
    Dispatch,
    Failed,
    HandedBack,
    Result,
    Succeeded,
)
from queuety.store.database import Database
from queuety.store.queries.notes import NoteRow
from queuety.store.queries.tasks import TaskRow
from queuety.times import parse_duration
from queuety.turn.loading import LateReader
from queuety.turn.names import new_run_id
from queuety.values import Json, JsonObject, dumps, encode, printable, to_json
from queuety.worker.context import Context

if TYPE_CHECKING:
    from asyncio import Task

MAX_TEXT = 65_536  # of a log line, an error's message or its traceback
_MAX_RETRY_AFTER = 86_400.0
_NO_MASK = Mask()

current_job = contextvars.ContextVar["Job | None"]("queuety_job", default=None)


class Host:
    """What a job needs from the process that runs it."""

    def __init__(self, database: Database, worker: str, noted: Callable[[Job], None]) -> None:
        self.database, self.worker, self.noted = database, worker, noted
        self.reader = LateReader(database)
        # Handlers that dispatch under one key, before any of them has committed, agree on the id.
        self.id_for_key = lru_cache(maxsize=20_000)(lambda digest: new_run_id(time()))


class Job:
    started_at = 0.0
    output_bytes = 0
    run: Run | None = None  # the copy that it was claimed on
    binding: Binding | None = None
    handler: Handler | None = None
    coroutine: Task[Any] | None = None
    cancelled = False  # its run no longer wants it, or its time is up
    cut_short = False  # and the handler has seen that
    returned = False  # then it has had its effect, even if its output is refused
    closed = False  # its result is settled, so nothing more that it does counts
    abandoned = False  # its slot has been given to another
    left_slot = False
    interrupted = False
    announced = False  # the loop has been told of its notes
    notes: deque[tuple[str, JsonObject]] | None = None
    progress: JsonObject | None = None
    effects: list[Dispatch | Delivery] | None = None
    masked: frozenset[str] = frozenset()  # where the run's log has said that a secret was masked

    def __init__(self, host: Host, row: TaskRow, invocation: Invocation, since: float) -> None:
        self.host, self.row, self.invocation = host, row, invocation
        self.since = since  # when its run last came from the queue
        self.claimed_at = 0.0

    def call(self, handler: Handler) -> Result:
        """In an empty context, so that no context variable passes from one attempt to the next."""
        return contextvars.Context().run(self._call, handler)

    def _call(self, handler: Handler) -> Result:
        current_job.set(self)
        try:
            return self._succeeded(handler.call(**self._arguments(handler)))
        except BaseException as error:
            return self.failed(error)

    async def call_async(self, handler: Handler) -> Result:
        """Await it in a task that has an empty context."""
        current_job.set(self)
        try:
            return self._succeeded(await handler.call(**self._arguments(handler)))
        except BaseException as error:
            return self.failed(error)

    def note(self, kind: str, body: JsonObject) -> None:
        if self.notes is None:
            self.notes = deque()
        if not self.closed:
            self.notes.append(
                (
                    kind,
                    {
                        "step": self.invocation.call.name,
                        "attempt": self.invocation.attempt,
                        "at": time(),
                        **body,
                    },
                )
            )
            self.announce()

    def announce(self) -> None:
        if not self.announced:
            self.announced = True
            self.host.noted(self)

    def take_notes(self) -> list[NoteRow]:
        self.announced = False
        run, ticket, notes = (
            self.invocation.origin.id,
            self.invocation.ticket,
            self.notes or deque(),
        )
        taken = (notes.popleft() for _ in range(len(notes)))
        return [NoteRow(run, kind, ticket, dumps(body)) for kind, body in taken]

    def add_effect(self, effect: Dispatch | Delivery) -> None:
        if self.effects is None:
            self.effects = []
        self.effects.append(effect)

    @property
    def message_mask(self) -> Mask:
        secrets = self.binding.secrets if self.binding else None
        return _NO_MASK if secrets is None else secrets.in_messages

    @property
    def data_mask(self) -> Mask:
        secrets = self.binding.secrets if self.binding else None
        return _NO_MASK if secrets is None else secrets.in_data

    def without_secrets(self, value: Json, what: str) -> Json:
        """A value that may be stored. If it had to change, the run's log says so, once."""
        if not (mask := self.data_mask):
            return value
        masked = mask.value(value)
        if masked != value and what not in self.masked:
            self.masked |= {what}
            message = f"A secret in {what} was replaced with {MASK}."
            self.note("log", {"level": "WARNING", "logger": "queuety", "message": message})
        return masked

    def clean(self, text: str) -> str:
        """Text that the history may hold: masked first, so that no secret is cut in half."""
        if mask := self.message_mask:
            text = mask.message(text)
        text = printable(text)
        if len(text) <= MAX_TEXT:
            return text
        half = MAX_TEXT // 2
        return f"{text[:half]}[... {len(text) - MAX_TEXT:,} characters cut ...]{text[-half:]}"

    def _arguments(self, handler: Handler) -> dict[str, Any]:
        self.handler, self.started_at = handler, time()
        if not (handler.parameters or self.invocation.call.arguments):
            return {}
        self.binding = Binding(self.invocation)
        return self.binding.arguments(handler, lambda: Context(self))

    def _succeeded(self, returned: object) -> Result:
        invocation, self.returned = self.invocation, True
        is_guard = invocation.call.method == "allows" and not (
            isawaitable(returned) or isgenerator(returned)
        )
        output = bool(returned) if is_guard else to_json(returned, "output")
        if self.binding is not None and self.binding.secrets is not None:
            output = self.without_secrets(output, "the result")
        size = self.output_bytes = len(encode(output))
        if size > (limit := invocation.definition.limits.max_state_bytes):
            raise LimitExceeded(f"the output is {size:,} bytes, and max_state_bytes is {limit:,}")
        return self.attempt(
            Succeeded, output=output, effects=tuple(self.effects or ()), cut_short=self.cut_short
        )

    def failed(self, error: BaseException) -> Result:
        if isinstance(error, ValueUnreadable):
            return HandedBack(of=self.invocation.ticket, strand=self.invocation.strand)
        if isinstance(error, RetryLater):
            try:
                return self.attempt(Deferred, delay=parse_duration(error.after))
            except InvalidInput as invalid:
                error = PermanentError(f"RetryLater: {invalid}")
        return self.attempt(
            Failed,
            error=self._describe(error),
            permanent=isinstance(error, PermanentError | StepError),
            effect_unknown=self.returned,
            retry_after=_least_delay(error),
        )

    def attempt(self, kind: Callable[..., Result], **fields: Any) -> Result:
        invocation, now = self.invocation, time()
        if (binding := self.binding) is not None:
            recorded = binding.recorded or None
            secrets = binding.secrets
            fields["input"] = recorded if secrets is None else secrets.in_messages.value(recorded)
            fields["reads"], fields["as_of"] = tuple(binding.reads), invocation.as_of
        return kind(
            of=invocation.ticket,
            strand=invocation.strand,
            attempt=invocation.attempt,
            worker=self.host.worker,
            started_at=self.started_at or now,
            finished_at=now,
            **fields,
        )

    def _describe(self, error: BaseException) -> JsonObject:
        frames = error.__traceback__ and error.__traceback__.tb_next  # without our own
        try:
            message = str(error)
            trace = "".join(traceback.format_exception(type(error), error, frames))
        except BaseException:
            message, trace = "(its message can't be printed)", "".join(traceback.format_tb(frames))
        return {
            "type": printable(type(error).__name__),
            "message": self.clean(message),
            "traceback": None if isinstance(error, StepError) else self.clean(trace),
        }


def _least_delay(error: BaseException) -> float:
    """An exception may ask, through `retry_after`, for a longer wait before the next attempt."""
    try:
        seconds = float(error.retry_after)  # type: ignore[attr-defined]
    except Exception:
        return 0
    return min(seconds, _MAX_RETRY_AFTER) if seconds > 0 else 0
