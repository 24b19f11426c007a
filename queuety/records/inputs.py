"""What can happen to a run from outside. Each is also an entry of the run's timeline."""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct

from queuety.records.entries import Entry
from queuety.records.ids import MAIN
from queuety.records.position import Ending, Origin, Watcher
from queuety.values import Json, JsonObject


class Input(Entry):
    """Until it is recorded, `at` is when it was posted or came due, and orders it among others."""


class Started(Input, tag="started"):
    origin: Origin
    payload: JsonObject  # the first state
    not_before: float | None = None  # when its first step may start
    watcher: Watcher | None = None  # the `workflow` step that waits for it


class Addressed(Input, kw_only=True):
    """Meant for the frame that holds the ticket `of`."""

    of: int
    strand: str = MAIN


class Dispatch(Struct, tag="dispatch", omit_defaults=True):
    """A run that a handler started through `ctx`."""

    run: str  # the id that the handler was told
    revision: str  # of its definition
    payload: JsonObject
    key: str | None = None  # its idempotency key
    not_before: float | None = None
    priority: int | None = None


class Delivery(Struct, tag="send", omit_defaults=True):
    """An event that a handler sent through `ctx`."""

    run: str
    event: str
    payload: Json
    key: str | None = None
    expect_state: str | None = None


class Attempt(Addressed, kw_only=True):
    """The end of one call of a handler."""

    attempt: int  # counts from 1
    worker: str
    started_at: float
    finished_at: float
    input: JsonObject | None = None  # its arguments, but for constants and parts of the state
    reads: tuple[str, ...] = ()  # the parameters that the state filled
    as_of: int = 0  # the entry whose state it saw, if that is not the one that began its step


class Succeeded(Attempt, tag="attempt_succeeded", kw_only=True):
    """It also completes its step, so users are shown it as `step_completed`."""

    output: Json = None
    effects: tuple[Dispatch | Delivery, ...] = ()  # carried out as the result commits
    cut_short: bool = False  # the handler saw `ctx.cancelled`
    # The interpreter fills in how the output entered the state, as for `StepCompleted`.
    save_as: str | None = None
    merged: bool = False
    raised: bool = False


class LateResult(Succeeded, tag="late_result"):
    """The result of a step that was cancelled while its handler ran."""


class Failed(Attempt, tag="attempt_failed", kw_only=True):
    error: JsonObject  # type, message, traceback
    permanent: bool = False  # no further attempt is made
    retry_after: float = 0  # the least wait before the next attempt, in seconds
    effect_unknown: bool = False  # it timed out, or its output was refused


class Deferred(Attempt, tag="attempt_deferred", kw_only=True):
    """The handler raised `RetryLater`, which uses up no attempt."""

    delay: float  # seconds


class Lost(Addressed, tag="attempt_lost", kw_only=True):
    """An attempt may have begun, and will never give a result."""

    worker: str
    cause: Literal["died", "interrupted"]


class HandlerMissing(Addressed, tag="handler_missing", kw_only=True):
    """A worker could not import the handler, so the task waits for another."""

    worker: str
    message: str


class HandedBack(Addressed, tag="handed_back"):
    """A claimed task returns to its queue, and loses no attempt. It leaves no entry."""


class Woke(Addressed, tag="timer_fired"):
    """A timer is due."""


class RunEnded(Addressed, tag="run_ended", kw_only=True):
    """A run that the step waits for has ended."""

    run: str
    status: Ending
    output: Json = None
    error: JsonObject | None = None
    took_effect: bool = False  # it did not complete, though all its steps succeeded and stand
    may_restart: bool = False  # its parent had cancelled it, and may retry it or start it anew
    still_busy: bool = False  # a `ChildStopped` follows, once its cancelled handlers stop
    undo_error: JsonObject | None = None  # of a child's failed compensation, for its parent
    permanent: bool = False  # a retry of that run would only repeat its error
    failed_at: int = 0  # for a failed run, its latest entry when it sent this
    awaits_parent: bool = False  # a failed child, which its parent has yet to retry or abandon


class ChildStopped(Addressed, tag="child_stopped"):
    """The answer to `Suspend` or `Abandon`: no handler of the child is executing any more."""


class Event(Input, tag="event_received"):
    event: str
    payload: Json
    key: str | None = None  # a second event with this key is a duplicate
    expect_state: str | None = None  # it is decided in this state at once, or refused
    sender: str | None = None  # the run that sent it
    sent_at: float | None = None  # which places it among the run's timers
    original: int | None = None  # for an event that a rewind kept, the entry where it first came


class Watch(Input, tag="watched"):
    """A step of another run asks to be told when this one ends."""

    watcher: Watcher


class Settled(Input, tag="settled"):
    """No handler of an ending or suspended run is executing any more."""


class Broke(Input, tag="broke"):
    """The engine itself raised. That fails this run, and spares the others in its turn."""

    error: JsonObject


class Command(Input):
    by: str | None = None  # the parent run; None for an operator


class Cancel(Command, tag="cancel_requested"):
    watcher: Watcher | None = None  # a parent that waits until this has taken effect
    unless_failed: bool = False  # a child that has failed meanwhile stays so
    force: bool = False  # end a run that is cleaning up, without waiting for that


class Retry(Command, tag="retried"):
    pass


class Pause(Command, tag="paused"):
    pass


class Resume(Command, tag="resumed"):
    pass


class Suspend(Command, tag="suspended"):
    """From a parent that has failed. Its `Resume` or `Cancel` ends the suspension."""

    watcher: Watcher | None = None  # a parent that waits until this has taken effect


class Abandon(Command, tag="abandoned"):
    """From a parent that goes on or cleans up without its failed child.

    The child stays failed, and cancels the children that it had suspended.
    """

    watcher: Watcher | None = None  # a parent that waits until this has taken effect


class Restored(Input, kw_only=True):
    """The run goes on from a restore point. The entries between that and this one are undone."""

    origin: Origin  # in place of the one in the restore point, which may be another run's
    point: int = 0  # the restore point's entry, where it is not the one that was asked for


class Rewound(Restored, tag="rewound"):
    to: int

    @property
    def last_kept(self) -> int:
        return self.point or self.to


class Forked(Restored, tag="forked"):
    """The entries before this one were copied from another run, by `fork` or `import`."""

    source: str

    @property
    def last_kept(self) -> int:
        return self.point or self.id - 1


Result: TypeAlias = Succeeded | Failed | Deferred | Lost | HandlerMissing | HandedBack
AnyInput: TypeAlias = (
    Started
    | Result
    | LateResult
    | Woke
    | RunEnded
    | ChildStopped
    | Event
    | Watch
    | Settled
    | Broke
    | Cancel
    | Retry
    | Pause
    | Resume
    | Suspend
    | Abandon
    | Rewound
    | Forked
)
