"""The entries of a timeline that the engine writes. Those that it is given are in `inputs`."""

from typing import Literal

from msgspec import UNSET, Struct, field

from queuety.records.ids import MAIN
from queuety.values import Json, JsonObject


class Entry(Struct, tag_field="kind", omit_defaults=True, kw_only=True, gc=False):
    id: int = 0  # counts from 1 in each run
    at: float = 0  # seconds since the epoch

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class FollowUp(Entry):
    of: int  # the entry that began its step, or that received its event


# Steps


class StepReached(Entry):
    step: str  # its name
    path: str  # its place in the definition
    strand: str


class StepStarted(StepReached, tag="step_started"):
    """Its id is the ticket of this execution of the step."""


class StepSkipped(StepReached, tag="step_skipped"):
    """Its `if` did not hold."""


class StepCompleted(FollowUp, tag="step_completed"):
    """Of any step but a call, which `inputs.Succeeded` completes."""

    strand: str = MAIN
    output: Json = UNSET  # absent for a step that holds others, unless it has `save_as`
    save_as: str | None = None  # the key that the output was stored under
    merged: bool = False  # the output's keys were written to the state
    raised: bool = False  # its `_event` keys went to the machine, and not to the state
    appended: JsonObject | None = None  # by key, the item that an `append` step added


class StepFailed(FollowUp, tag="step_failed"):
    strand: str
    error: JsonObject  # type, message and step


class StepCancelled(FollowUp, tag="step_cancelled"):
    pass


class StepRevived(FollowUp, tag="step_revived"):
    """It had failed or was cancelled, and goes on after `retry`."""


class KeysUnset(FollowUp, tag="keys_unset"):
    strand: str
    keys: tuple[str, ...]


class BranchMerged(Entry, tag="branch_merged"):
    """What this branch had written has reached the strand of its `parallel`."""

    strand: str


class ErrorCaught(FollowUp, tag="error_caught"):
    """The step's `catch` runs in its place."""

    error: JsonObject


class CatchUndone(FollowUp, tag="catch_undone"):
    """`retry` has dropped the step's `catch`, to go on from the failure inside the step."""


# Other runs


class RunStarted(FollowUp, tag="run_started"):
    run: str
    name: str  # of its definition


class RunsAwaited(FollowUp, tag="runs_awaited"):
    run: list[str]


class EventSent(FollowUp, tag="event_sent"):
    run: str
    event: str


class ChildFollowed(FollowUp, tag="child_followed"):
    """After a retry, a pause or a rewind, a `workflow` step waits for its child again."""

    run: str | None  # null if that child can't go on, so that a new one is started


class ChildTookEffect(FollowUp, tag="child_took_effect"):
    """The child didn't complete, but all its steps succeeded, so its step has to be compensated."""


class ChildrenCancelled(Entry, tag="children_cancelled"):
    """A failed run had suspended its children, and now has to compensate after all."""


class CleanupWaits(Entry, tag="cleanup_waits"):
    """A compensation, `on_failure` or `finally` has ended, but not all that it had cancelled."""


# Events


class EventNews(FollowUp):
    event: str


class EventHeld(EventNews, tag="event_held"):
    pass


class EventTaken(EventNews, tag="event_taken"):
    step: str | None = None  # the name of the `wait_for` that took it; null for a transition


class EventRejected(EventNews, tag="event_refused"):
    reason: str
    held: bool = False  # its sender had been told that it was held
    invalid: bool = False  # its payload fails the event's schema


class EventDuplicate(EventNews, tag="event_duplicate"):
    """Its key had been used."""


class MatchFailed(EventNews, tag="match_failed"):
    """The `match` of the step `of` could not read an event's payload. The event stays held."""

    reason: str


class EventsKept(FollowUp, tag="events_kept"):
    """A retried `wait_for` keeps the events that it had taken before it timed out."""

    events: list[str]


Verdict = EventTaken | EventRejected | EventDuplicate


# Machines


class StateEntered(Entry, tag="state_entered"):
    state: str


class TransitionTaken(Entry, tag="transition"):
    cause: Literal["event", "action", "done", "error", "timer"]
    path: str  # its place in the definition
    source: str = field(name="from")
    to: str | None  # null if the machine stays where it is
    event: str | None
    writes: JsonObject = {}  # by its `save_as` and `set`


class TransitionFailed(Entry, tag="transition_failed"):
    """Its steps or the timers of its target would have failed, so none of it happened."""

    path: str
    error: JsonObject


class TimerSet(Entry, tag="timer_set"):
    path: str  # of its transition
    until: str


class GuardVerdict(Entry, tag="guard_verdict"):
    guard: str  # its handler
    event: str | None
    allowed: bool


class GuardOutdated(Entry, tag="guard_outdated"):
    """The state changed while the guard ran, so the event is decided afresh."""

    guard: str
    event: str | None


class GuardYielded(FollowUp, tag="guard_yielded"):
    """A guard was waiting to run again, and has let an interrupt pass."""


class DecisionRepeated(Entry, tag="decision_repeated"):
    """`retry` decides again the event that an action named, without running the action."""

    event: str | None


class ActionHalted(Entry, tag="action_halted"):
    """A branch of the action has failed, so its other branches start nothing more."""


# Ending


class DeadlineSet(Entry, tag="deadline_set"):
    until: str


class CleanupPaused(Entry, tag="cleanup_paused"):
    """The run failed while it was paused, and cleans up once it is resumed."""


class CompensationStarted(FollowUp, tag="compensation_started"):
    step: str  # the name of the step that it undoes


class CompensationResumed(FollowUp, tag="compensation_resumed"):
    """It goes on from its step that had failed."""


class CompensationCompleted(FollowUp, tag="compensation_completed"):
    pass


class CompensationFailed(FollowUp, tag="compensation_failed"):
    error: JsonObject


class Ended(Entry):
    error: JsonObject | None = None


class RunCompleted(Ended, tag="completed"):
    pass


class RunFailed(Ended, tag="failed"):
    pass


class RunCancelled(Ended, tag="cancelled"):
    pass
