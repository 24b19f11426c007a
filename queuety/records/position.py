"""Where a run stands.

A run is a tree of strands. A strand is one line of execution: the main steps, a branch or an item.
It has a stack of frames, one for each of its steps in progress, the innermost on top.

A ticket is the id of the timeline entry that began a step or set a timer. Results and timers find
their frames by it.
"""

from __future__ import annotations

from typing import Any, Generic, Literal, TypeAlias

from msgspec import UNSET, Struct
from typing_extensions import TypeVar

from queuety.records.frames import Frame
from queuety.records.paged_list import PagedList
from queuety.records.signals import Signal
from queuety.records.state import Layer
from queuety.values import Json, JsonObject

F = TypeVar("F", bound=Frame, default=Any)  # the engine's subclasses of the frames
Ending: TypeAlias = Literal["completed", "failed", "cancelled"]
# In `settling`, a run waits for its handlers and its children to stop, before it cleans up.
Phase: TypeAlias = Literal["settling", "compensating", "on_failure", "finally", "ended"]


class Strand(Struct, Generic[F], omit_defaults=True):
    id: str  # see `ids`
    frames: list[F] = []
    pending: str | None = None  # the stable id of the step that it enters next
    layer: Layer | None = None  # its own writes; without one it writes the run's state
    names: JsonObject | None = None  # what it adds to the scope
    base: list[Layer] | None = None  # for a compensation, the state that it sees
    lost: bool = False  # it has failed, in a race that goes on
    halted: bool = False  # a group on it has failed, and is frozen while the run goes on


class Origin(Struct, omit_defaults=True):
    """What was settled when the run was dispatched."""

    id: str
    created_at: float
    key: str | None = None  # its idempotency key
    parent_id: str | None = None  # the run that started it
    scheduled_at: float | None = None  # the time that its schedule set for it
    priority: int | None = None  # in place of that of its steps
    depth: int = 0  # how many `workflow` steps are above it
    rewound: int = 0  # how often; it is part of `ctx.key`
    pins: dict[str, str] | None = None  # revisions by name, for definitions that aren't applied
    awaited: bool = False  # a run above it cleans up, so it must not end while a handler executes


class Timer(Struct, omit_defaults=True):
    """A timer that belongs to no step. `continue` carries on work that didn't fit in one turn."""

    purpose: Literal["start", "deadline", "continue", "after"]
    due: float
    transition: str | None = None  # for `after`, its stable id


class Watcher(Struct, frozen=True):
    """A frame of another run that waits for this one."""

    run: str
    strand: str
    ticket: int


class Suspension(Struct, omit_defaults=True):
    """A child workflow is paused by its parent, which has failed and may yet be retried.

    A child that has ended has one too, for as long as its parent waits for work that it cancelled.
    """

    was_paused: bool = False  # by an operator, so it stays paused when the parent goes on
    watcher: Watcher | None = None  # the parent, until it is told that no handler executes


class Refusal(Struct):
    """An event that was refused after its sender had been told that it was held."""

    event: str
    reason: str
    at: float
    entry: int


class Compensation(Struct, omit_defaults=True):
    """All that is needed to undo one execution of a step."""

    step: str  # its stable id
    of: int  # its ticket
    base: list[Layer]  # the state right after the step
    names: JsonObject  # the scope that the step had
    # Only after the compensation has failed, for `retry` to go on from there:
    failed_at: int = 0  # the index of its step that failed
    kept: list[str] | None = None  # its strands as JSON; the last of `base` has its writes


class MachinePosition(Struct, omit_defaults=True):
    active: tuple[str, ...]  # the states that it is in, outermost first
    names: JsonObject = {}  # the event that led here, while the action may need it
    raised: Signal | None = None  # named by a step of the action, and decided when that ends
    urgent: list[Signal] = []  # decided before any held event
    deciding: Signal | None = None  # the one whose guard is running
    in_transition: Signal | None = None  # the one whose transition's steps are running
    choice: int = 0  # for either of those two, which of its transitions it is
    written_at: int = 0  # the latest entry at which the state changed while that guard ran
    all_deferred: bool = False  # every held event is deferred here, so none need be looked at
    redo_action: bool = False  # `retry` runs the action again
    redo_signal: Signal | None = None  # `retry` decides this again, in place of that

    @property
    def state(self) -> str:
        """The innermost active state."""
        return self.active[-1]


class Position(Struct, Generic[F], omit_defaults=True):
    origin: Origin
    state: Layer
    strands: dict[str, Strand[F]] = {}  # by id; those of items are parts instead
    runnable: list[str] = []  # strands that have a step to enter or to retry; the last goes first
    timers: dict[int, Timer] = {}  # by ticket
    busy: int = 0  # frames that have work for a worker; with none, the run is `waiting`
    frozen_busy: int = 0  # how many of those are frozen while the run cleans up
    segments: int = 0  # how many have been made, to give each a new key
    machine: MachinePosition | None = None
    has_halted_strands: bool = False  # if not, no strand's ancestors need be looked at
    body_done: bool = False  # a workflow's steps are through
    terminal: bool = False  # a machine is in a state that it can't leave

    # Events and other runs
    inbox: PagedList | None = None  # held events, oldest first, as `Signal`s
    offer_again: bool = False  # a step that is waiting may want one of the held events after all
    refused_events: int = 0  # after they had been held
    last_refusal: Refusal | None = None
    watchers: PagedList | None = None  # to be told of its end, as `Watcher`s

    # Pausing
    paused: bool = False
    suspension: Suspension | None = None
    must_watch_again: bool = False  # it was restored while paused, so no run reports to it yet

    # What is counted against `limits`
    transitions: int = 0
    cost: float = 0
    runs_started: int = 0

    # Ending
    ending: Ending | None = None  # how it will end, or has ended
    phase: Phase | None = None  # how far it is with that
    next_phase: Phase | None = None  # what follows, while it settles between two cleanup blocks
    finished_at: float | None = None
    error: JsonObject | None = None  # type, message and step
    permanent: bool = False  # `retry` would only repeat that error
    output: PagedList | None = None  # of one value, so that a large one is stored apart
    children_stopping: int = 0  # were cancelled or suspended, and have yet to answer
    stopped_by_parent: bool = False  # so the parent's `retry` goes on in it, or starts it anew
    abandoned: bool = False  # it has failed, and its parent has gone on or cleaned up without it
    has_cancelled_calls: bool = False  # since it last settled; kept only where that has to wait
    undo: PagedList | None = None  # the `Compensation`s that it owes, oldest first
    undoing: Compensation | None = None  # the one in progress
    undo_failed: PagedList | None = None  # those that have failed
    undo_error: JsonObject | None = None  # of the last of those, to report to a parent
    compensated: bool = False  # it has begun to compensate, so its own steps can't be retried
    cleaned_up: bool = False  # `on_failure` and `finally` have run for this ending
    cleanup_error: JsonObject | None = None

    # History
    checkpoint: int = 0  # the latest checkpoint is the page after this entry
    next_checkpoint: int = 0  # the first page that begins after this entry will be one
    undone: list[tuple[int, int]] = []  # the first and last entry of what each rewind undid


class StrandEnd(Struct, Generic[F], omit_defaults=True):
    """A strand with no parent has finished, or has failed."""

    strand: Strand[F]
    output: Json = None
    error: JsonObject | None = None
    stops_run: bool = False  # it ended in a `stop` step
    permanent: bool = False  # `retry` would only repeat the error


class Unfinished(Struct, Generic[F], omit_defaults=True):
    """What the engine had yet to do at a restore point, beyond what the position says."""

    strand: str | None = None  # its top step has its output; or it has no step left, and is to join
    output: Json = UNSET  # that output; absent if the strand's step was skipped
    ends: list[StrandEnd[F]] = []
    retrying: bool = False  # not all failed steps had been revived yet
    timers_of: Literal["run", "state"] | None = None  # it was about to set these, and then to start
