"""Events that a run has accepted and not yet taken."""

from collections.abc import Callable
from hashlib import sha256

from msgspec import convert, to_builtins

from queuety.engine.piles import Pile
from queuety.engine.position import Signal
from queuety.engine.run import Run
from queuety.values import JsonObject

MAX_HELD_EVENTS = 100_000


def hold(run: Run, signal: Signal) -> None:
    """In the order of arrival, also for an event that was first tried as an interrupt."""
    held = run.position.inbox = run.position.inbox or Pile("inbox")
    later = []
    while signal.entry < run.seq and (newest := held.take(run.parts, newest=True)):
        later.append(newest)
        if newest["entry"] < signal.entry:
            break
    for each in sorted([*later, to_builtins(signal)], key=lambda each: each["entry"]):
        held.append(run.parts, each)


def take(run: Run, wanted: Callable[[JsonObject], bool] | None = None) -> Signal | None:
    """Remove the oldest event that is wanted."""
    if not run.position.inbox:
        return None
    held = run.position.inbox.take(run.parts, wanted)
    return convert(held, Signal) if held else None


def refuse(run: Run, signal: Signal, reason: str) -> None:
    if signal.key is not None:
        run.parts.drop(key_part(signal.key))  # so that it can be sent again
    run.record("event_refused", of=signal.entry, event=signal.event, reason=reason)


def key_part(key: str) -> str:
    return "event-key:" + sha256(key.encode()).hexdigest()[:32]
