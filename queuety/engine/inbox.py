"""Events that a run has accepted and not yet taken."""

from collections.abc import Callable
from hashlib import sha256
from math import inf

from msgspec import convert, to_builtins

from queuety.engine.run import Run
from queuety.records import entries
from queuety.records.paged_list import PagedList
from queuety.records.position import Refusal
from queuety.records.signals import Signal
from queuety.values import JsonObject

MAX_HELD_EVENTS = 100_000


def hold(run: Run, signal: Signal) -> None:
    """Put an event in the inbox, in order of arrival, even if later ones are already there."""
    held = run.position.inbox = run.position.inbox or PagedList("inbox")
    later = []
    while signal.entry < run.seq and (newest := held.take(run.parts, newest=True)):
        later.append(newest)
        if newest["entry"] < signal.entry:
            break
    for each in sorted([*later, to_builtins(signal)], key=lambda each: each["entry"]):
        held.append(run.parts, each)


def find(run: Run, wanted: Callable[[JsonObject], bool]) -> JsonObject | None:
    held = run.position.inbox.read(run.parts) if run.position.inbox else ()
    return next(filter(wanted, held), None)


def take(run: Run, wanted: Callable[[JsonObject], bool] | None = None) -> Signal | None:
    """Remove the oldest event that is wanted."""
    if not run.position.inbox:
        return None
    held = run.position.inbox.take(run.parts, wanted)
    return convert(held, Signal) if held else None


def next_due(run: Run) -> float:
    """When the earliest timer outside items is due. An event sent later waits for it to fire."""
    position = run.position
    dues = [timer.due for timer in position.timers.values() if timer.purpose != "continue"]
    if position.ending:
        dues.clear()  # the timers of a run that is ending don't fire
    for strand in position.strands.values():
        due = strand.frames[-1].wakes_at() if strand.frames else None
        if due is not None and not run.is_frozen(strand.id):
            dues.append(due)
    return min(dues, default=inf)


def undecided(run: Run) -> list[Signal]:
    """A machine's held events outside its inbox: interrupts, and the one whose guard runs."""
    machine = run.position.machine
    signals = (machine.deciding, *machine.urgent) if machine else ()
    return [signal for signal in signals if signal and signal.source == "event"]


def count_held(run: Run) -> int:
    return len(run.position.inbox or ()) + len(undecided(run))


def held_entries(run: Run) -> list[int]:
    """The entries of all events that are neither taken nor refused, oldest first."""
    queued = run.position.inbox.read(run.parts) if run.position.inbox else ()
    return sorted([*(each["entry"] for each in queued), *(it.entry for it in undecided(run))])


def refuse(run: Run, signal: Signal, reason: str) -> None:
    """Refuse an event that the run had accepted."""
    if signal.key is not None:
        run.parts.drop(key_part(signal.key))  # so that it can be sent again
    record_refusal(run, signal, reason)


def record_refusal(run: Run, signal: Signal, reason: str, invalid: bool = False) -> None:
    """If the sender is no longer waiting for the answer, the run's status keeps the refusal."""
    held, position = not run.services.is_sender_waiting(run, signal), run.position
    event = signal.event or ""
    run.record(entries.EventRejected(signal.entry, event, reason, held, invalid))
    if held:
        position.refused_events += 1
        position.last_refusal = Refusal(event, reason, run.now, run.seq)
        run.refusals.append(position.last_refusal)


def kept_part(original: int) -> str:
    return f"kept:{original}"


def key_part(key: str) -> str:
    return "event-key:" + sha256(key.encode()).hexdigest()[:32]
