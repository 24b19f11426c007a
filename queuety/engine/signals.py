"""The order in which a machine decides its events, its timers and the ends of its actions."""

from queuety.definitions.model import Transition
from queuety.engine import inbox
from queuety.engine.run import Run
from queuety.engine.states import States
from queuety.engine.steps.call import CallFrame
from queuety.engine.steps.groups import cancel_strands
from queuety.records import entries
from queuety.records.ids import GUARD
from queuety.records.signals import Signal
from queuety.values import JsonObject


def guard_call(run: Run) -> CallFrame | None:
    """The frame of the guard that a machine is waiting for."""
    guard = run.position.strands.get(GUARD)
    call = guard.frames[-1] if guard and guard.frames else None
    return call if isinstance(call, CallFrame) else None


def is_guard_at_work(run: Run) -> bool:
    """Whether a guard's verdict can be expected soon, and not only after a backoff."""
    call = guard_call(run)
    is_asked = GUARD in run.position.strands and run.status == "running"
    return is_asked and not (call and call.in_backoff)


def event_with_guard(run: Run) -> int | None:
    """The entry of the event whose guard is running."""
    machine = run.position.machine
    return machine.deciding.entry if machine and machine.deciding else None


class Signals(States):
    def take_next(self) -> Signal | None:
        """Remove the signal whose turn it is, if one can be decided now."""
        self._hold_former_interrupts()
        if self.machine.deciding:
            return self._interrupt_guard(self.machine.deciding)
        return self._next_urgent() or self._next_held()

    def put_back(self, signal: Signal) -> None:
        """Requeue a signal whose decision was broken off. It goes first when the run goes on."""
        if signal.source == "timer":
            signal.at = 0  # so that no older held event gets ahead of it
        signal.has_turn = not self.run.services.is_replay
        self.machine.urgent.insert(0, signal)

    def put_in_inbox(self, event: Signal) -> None:
        self.machine.all_deferred = event.has_turn = False
        event.is_ordinary = not self.run.services.is_replay
        inbox.hold(self.run, event)

    def interrupts(self, signal: Signal) -> bool:
        return any(transition.interrupt for transition in self.choices(signal))

    def _may_interrupt(self, signal: Signal) -> bool:
        return not signal.is_ordinary and self.interrupts(signal)

    def _interrupt_guard(self, deciding: Signal) -> Signal | None:
        """A guard that can't answer for now must not hold up an interrupt. It is asked later."""
        run, urgent, call = self.run, self.machine.urgent, guard_call(self.run)
        if not (call and (call.in_backoff or call.missing)):
            return None
        interrupts = [it for it in urgent if self._may_interrupt(it) and not self._is_early(it)]
        if self.interrupts(deciding):
            # An interrupt yields only to a later one, or two could displace each other for ever.
            interrupts = [each for each in interrupts if each.at > deciding.at]
        if not interrupts:
            return None
        if keeps_order := run.services.may_record(entries.GuardYielded):
            run.record(entries.GuardYielded(of=call.ticket))
        elif self.interrupts(deciding):
            return None
        cancel_strands(run, GUARD)
        self.machine.deciding = None
        urgent.remove(interrupts[0])
        # The signal that yielded is queued by time. An action's end has `at` 0, so it stays first.
        later = (index for index, each in enumerate(urgent) if each.at >= deciding.at)
        urgent.insert(next(later, len(urgent)) if keeps_order else len(urgent), deciding)
        return interrupts[0]

    def _hold_former_interrupts(self) -> None:
        """Move to the inbox the queued events that don't interrupt in the present state."""
        deferred = self.definition.states[self.machine.state].defer
        for signal in [it for it in self.machine.urgent if it.event and it.at and not it.at_once]:
            if signal.event in deferred or (self.acting and not self._may_interrupt(signal)):
                self.machine.urgent.remove(signal)
                self.put_in_inbox(signal)
                self.run.position.offer_again = True

    def _next_urgent(self) -> Signal | None:
        for index, signal in enumerate(self.machine.urgent):
            if not self._must_wait(signal):
                signal.has_turn = False
                return self.machine.urgent.pop(index)
        return None

    def _must_wait(self, signal: Signal) -> bool:
        """Events and timers go in order of time, and only an interrupt goes during an action."""
        if self._is_early(signal):
            return True
        if self.acting:
            return signal.source == "timer" and not self.interrupts(signal)
        waits_its_turn = signal.at and not (signal.at_once or signal.has_turn)
        oldest = self._oldest_held() if waits_its_turn else None
        if oldest is None or "at" not in oldest:
            return False
        is_timer = signal.source == "timer"
        return bool(oldest["at"] < signal.at if is_timer else oldest["entry"] < signal.entry)

    def _is_early(self, signal: Signal) -> bool:
        """Whether it is an event that has to wait for an older timer to fire."""
        return signal.source == "event" and signal.at > inbox.next_due(self.run)

    def _next_held(self) -> Signal | None:
        oldest = None if self.acting else self._oldest_held()
        if oldest is None or oldest.get("at", 0) > inbox.next_due(self.run):
            return None
        return inbox.take(self.run, lambda held: held["entry"] == oldest["entry"])

    def _oldest_held(self) -> JsonObject | None:
        if self.machine.all_deferred or not self.run.position.inbox:
            return None
        deferred = self.definition.states[self.machine.state].defer
        oldest = inbox.find(self.run, lambda held: held["event"] not in deferred)
        self.machine.all_deferred = oldest is None
        return oldest

    def choices(self, signal: Signal) -> tuple[Transition, ...]:
        state = self.definition.states[self.machine.state]
        if signal.transition is not None:
            return (self.definition.transitions_by_id[signal.transition],)
        if signal.event is not None:
            return self.definition.choices(state.name, signal.event)
        return state.on_done if signal.source == "done" else state.on_error
