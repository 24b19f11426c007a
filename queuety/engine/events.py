"""Receiving an event: refuse it, hand it to whoever waits for it, or hold it."""

from collections.abc import Iterable, Iterator
from itertools import chain

from queuety.definitions.model import Definition
from queuety.definitions.steps import WaitFor
from queuety.engine import inbox
from queuety.engine.frame import Move, Strand
from queuety.engine.interpreter import call_top
from queuety.engine.machine import Decider
from queuety.engine.run import Run
from queuety.engine.steps.waits import WaitForFrame
from queuety.errors import EventRefused, InvalidInput, did_you_mean
from queuety.records import entries
from queuety.records.entries import Entry, Verdict
from queuety.records.inputs import Event
from queuety.records.signals import Signal
from queuety.values import Json


def check_event(definition: Definition, event: str, payload: Json) -> Json:
    """What can be checked without the run. Returns the payload, with its defaults."""
    if event not in (known := definition.known_events):
        raise EventRefused(f"{definition.name} has no event {event!r}.{did_you_mean(event, known)}")
    schema = definition.events.get(event)
    return schema.check(payload, "payload") if schema else payload


def receive(run: Run, event: Event) -> None:
    run.record(event)
    if event.original:
        run.parts.put(inbox.kept_part(event.original), event.id)
    if event.key is not None and run.parts.find(inbox.key_part(event.key)):
        run.record(entries.EventDuplicate(of=event.id, event=event.event))
        return
    at_once = event.expect_state is not None
    signal = Signal("event", event.id, event.event, event.payload, event.key, at_once=at_once)
    signal.at = event.sent_at or 0
    try:
        _check_run(run, event)
        signal.payload = check_event(run.definition, event.event, event.payload)
    except (EventRefused, InvalidInput) as refusal:
        inbox.record_refusal(run, signal, str(refusal), invalid=isinstance(refusal, InvalidInput))
        return
    if event.key is not None:
        run.parts.put(inbox.key_part(event.key), event.id)
    is_behind_timer = signal.at > inbox.next_due(run)
    run.position.offer_again |= is_behind_timer
    if run.position.machine:
        _route(Decider(run), signal, is_behind_timer)
    elif is_behind_timer or not _offer(run, signal):
        inbox.hold(run, signal)


def _check_run(run: Run, event: Event) -> None:
    position, expected = run.position, event.expect_state
    if position.phase == "ended":
        raise EventRefused(f"the run has ended as {position.ending}")
    if inbox.count_held(run) >= inbox.MAX_HELD_EVENTS:
        raise EventRefused(f"the run already holds {inbox.MAX_HELD_EVENTS:,} events, the limit")
    if expected is None:
        return
    if position.machine is None:
        raise EventRefused("a workflow has no states to expect")
    if expected not in position.machine.active:
        raise EventRefused(f"the machine is in state {position.machine.state!r}, not {expected!r}")


def _route(decider: Decider, signal: Signal, is_behind_timer: bool) -> None:
    run, machine = decider.run, decider.machine
    deferred = signal.event in decider.definition.states[machine.state].defer
    interrupts = not deferred and decider.interrupts(signal)
    signal.is_ordinary = not (interrupts or run.services.is_replay)
    if not (interrupts or is_behind_timer) and _offer(run, signal):
        return
    is_busy = machine.deciding or is_behind_timer
    stalled = bool(is_busy or run.is_frozen("") or run.timer_for("start"))
    if machine.urgent and not stalled:
        stalled = not (signal.at_once and interrupts and _overtakes_timers(decider))
    if signal.at_once and (deferred or stalled):
        why = "defers it" if deferred else "can't decide it at once"
        inbox.refuse(run, signal, f"the machine is in state {machine.state!r}, and {why}")
    elif signal.at_once or (interrupts and (decider.acting or stalled)):
        machine.urgent.append(signal)
    elif deferred or stalled or decider.acting or (run.position.inbox and not machine.all_deferred):
        machine.all_deferred &= deferred
        inbox.hold(run, signal)
    else:
        machine.urgent.append(signal)


def _overtakes_timers(decider: Decider) -> bool:
    """Timers that only wait for the action to end don't keep an interrupt from being decided."""
    urgent = decider.machine.urgent
    only_waiting = all(each.source == "timer" and not decider.interrupts(each) for each in urgent)
    return decider.acting and only_waiting and not decider.run.services.is_replay


def _offer(run: Run, signal: Signal) -> bool:
    """Give the event to the first `wait_for` that wants it."""
    taken = False

    def offer(run: Run, strand: Strand, step: WaitFor, frame: WaitForFrame) -> Move:
        nonlocal taken
        assert signal.event is not None
        taken = frame.wants(run, strand, step, signal.event, signal.payload, signal.at)
        if not taken:
            return None
        run.mark_dirty(strand)
        return frame.take(run, step, signal.entry, signal.event, signal.payload)

    for strand, frame in _waits(run):
        call_top(run, strand, offer, frame, changes=False)
        if taken:
            return True
    return False


def offer_held(run: Run) -> None:
    """Offer the held events again, since the timer that they were behind may have fired."""
    run.position.offer_again = False
    for strand, frame in _waits(run):
        if not run.position.inbox:
            return
        call_top(run, strand, frame.take_held)


def _waits(run: Run) -> Iterator[tuple[Strand, WaitForFrame]]:
    """The steps that wait for events: the oldest first, and then those of items in list order."""
    strands = [strand for strand in run.position.strands.values() if strand.frames]
    strands.sort(key=lambda strand: strand.frames[-1].ticket)
    for strand in chain(strands, run.items() if run.definition.items_wait_for_events else ()):
        frame = strand.frames[-1] if strand.frames else None
        if isinstance(frame, WaitForFrame) and not run.is_frozen(strand.id):
            yield strand, frame


def note_if_held(run: Run, event: Event) -> None:
    """Say so in the timeline if the event has been neither decided nor put to a guard."""
    machine = run.position.machine
    if machine and machine.deciding and machine.deciding.entry == event.id:
        return
    if verdict(run.entries[event.id - run.seq - 1 :], event.id) is None:
        run.add_restore_point()
        run.record(entries.EventHeld(of=event.id, event=event.event))


def verdict(timeline: Iterable[Entry], event_id: int) -> Verdict | None:
    """The entry that says what became of an event."""
    verdicts = (entry for entry in timeline if isinstance(entry, Verdict))
    return next((entry for entry in verdicts if entry.of == event_id), None)
