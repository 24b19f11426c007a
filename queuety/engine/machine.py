"""Decides what each signal to a machine leads to. A guard and a transition's steps get a strand."""

from collections import ChainMap
from typing import Any

from queuety.definitions.model import Transition
from queuety.engine import inbox, lifecycle, limits
from queuety.engine.dry_run import can_fail_halfway, try_on_copy
from queuety.engine.frame import Failure, Strand, error_of
from queuety.engine.interpreter import FAULTS, walk
from queuety.engine.scope import evaluate, holds, state_of
from queuety.engine.signals import Signals
from queuety.engine.states import names_for
from queuety.engine.steps.groups import cancel_strands
from queuety.engine.writes import write
from queuety.errors import did_you_mean
from queuety.records import entries
from queuety.records.ids import GUARD, MAIN, TRANSITION
from queuety.records.position import StrandEnd
from queuety.records.signals import Signal
from queuety.records.state import Layer
from queuety.values import JsonObject


class Decider(Signals):
    def proceed(self) -> bool:
        """Decide the next signal, if there is one that can be decided now."""
        if self.machine.in_transition or self.run.timer_for("start"):
            return False
        if signal := self.take_next():
            self._decide(signal, 0)
        return signal is not None

    def retry(self) -> None:
        """An action is not repeated if all that failed was the transition that it named."""
        signal, self.machine.redo_signal = self.machine.redo_signal, None
        if signal and self.run.services.may_record(entries.DecisionRepeated):
            self.run.record(entries.DecisionRepeated(event=signal.event))
            self.machine.redo_action = False
            self.machine.urgent.insert(0, signal)
        elif self.machine.redo_action:
            self.start_action()

    def _decide(self, signal: Signal, first: int, reason: str | None = None) -> None:
        """Try the transitions from number `first` on. `reason` is why the last was not taken."""
        scope, choices = Strand("", names=names_for(signal)), self.choices(signal)
        try:
            for number in range(first, len(choices)):
                transition = choices[number]
                if transition.condition and not holds(self.run, scope, transition.condition):
                    reason = f"its condition does not hold: {transition.condition.source}"
                elif signal.source == "event" and self.acting and not transition.interrupt:
                    return self._hold(signal)
                elif transition.guard:
                    self.machine.deciding, self.machine.choice = signal, number
                    guard = Strand(GUARD, [], transition.guard.id, Layer(), scope.names)
                    return self.run.spawn(guard)
                else:
                    return self._take(signal, number)
        except FAULTS as fault:
            return self._break_off(signal, error_of(fault, self.machine.state), permanent=True)
        if signal.source == "event" and self.acting and not all(t.interrupt for t in choices):
            return self._hold(signal)
        return self._turn_down(signal, reason or "that state has no such event")

    def _hold(self, signal: Signal) -> None:
        if signal.at_once:
            self._turn_down(signal, "its action is still queued or running")
        else:
            self.put_in_inbox(signal)

    def _turn_down(self, signal: Signal, reason: str, may_pass: bool = False) -> None:
        """No transition is allowed. With `may_pass`, deciding it again later might succeed."""
        reason = f"{signal.event!r} is not allowed in state {self.machine.state!r}: {reason}"
        if signal.source == "event":
            inbox.refuse(self.run, signal, reason)
        elif signal.source == "action":
            valid = self.definition.available_events(self.machine.state)
            hint = "" if signal.event in valid else did_you_mean(signal.event or "", valid)
            failure = Failure(
                "EventRefused", f"{reason}.{hint} Its events: {', '.join(valid) or 'none'}."
            )
            self._action_failed(
                error_of(failure, self.machine.state), cause=signal if may_pass else None
            )
        elif signal.source == "error":
            self.machine.redo_action, self.machine.redo_signal = not self.acting, signal.cause
            permanent = signal.permanent and not self.choices(signal)
            lifecycle.end(self.run, "failed", signal.error, permanent=permanent)

    def _break_off(self, signal: Signal, error: JsonObject, permanent: bool) -> None:
        """Deciding raised an error. That refuses an event, and otherwise fails the run."""
        if signal.source in ("event", "action"):
            return self._turn_down(signal, f"{error['type']}: {error['message']}", not permanent)
        if signal.source == "error":
            self.machine.redo_action = not self.acting
        else:
            self.put_back(signal)
        # After an error, `retry` runs the action again, which may then need no `on_error`.
        permanent = permanent and signal.source != "error"
        return lifecycle.end(self.run, "failed", error, permanent=permanent)

    def _take(self, signal: Signal, number: int) -> None:
        run, transition = self.run, self.choices(signal)[number]
        scope = Strand(TRANSITION, names=names_for(signal))
        writes = self._writes(scope, transition)
        if error := self._dry_run(signal, transition, writes):
            if signal.source != "event":  # for an event, its refusal records the error
                run.record(entries.TransitionFailed(path=transition.path, error=error))
            return self._break_off(signal, error, permanent=False)
        try:
            limits.count_transition(run)
        except FAULTS as fault:
            self.put_back(signal)
            return lifecycle.end(run, "failed", error_of(fault, self.machine.state), permanent=True)
        if writes:
            write(run, None, writes)
        self._record(signal, transition, writes)
        if transition.to is not None or signal.source == "error":
            self._leave(transition.to is not None)
        if transition.steps is None:
            return self._land(signal, transition)
        self.machine.in_transition, self.machine.choice = signal, number
        run.position.strands[TRANSITION] = scope
        return walk(run, scope, transition.steps)

    def _dry_run(
        self, signal: Signal, transition: Transition, writes: JsonObject
    ) -> JsonObject | None:
        """The error that the transition's steps, or the timers that it sets, would end in."""
        timers = () if transition.to is None else self.definition.states[transition.to].after
        if not can_fail_halfway(transition, timers):
            return None
        run, names = self.run, names_for(signal)
        return run.services.dry_run(
            lambda dry: try_on_copy(run, dry, transition, timers, names, writes)
        )

    def _writes(self, scope: Strand, transition: Transition) -> JsonObject:
        """What the transition writes. Its `set` sees the payload that its `save_as` stores."""
        payload = (scope.names or {})["event_payload"]
        saved = {} if transition.save_as is None else {transition.save_as: payload}
        if transition.values is None:
            return saved
        state: Any = state_of(self.run)
        seen = ChainMap(saved, state) if saved else state
        return {**saved, **evaluate(self.run, scope, transition.values, state=seen)}

    def _record(self, signal: Signal, transition: Transition, writes: JsonObject) -> None:
        if signal.source == "event":
            self.run.record(entries.EventTaken(of=signal.entry, event=signal.event or ""))
        move = self.machine.state, transition.to, signal.event
        self.run.record(entries.TransitionTaken(signal.source, transition.path, *move, writes))

    def strand_ended(self, ended: StrandEnd) -> None:
        if ended.strand.id == MAIN:
            self._action_ended(ended)
        elif ended.strand.id == GUARD:
            self._guard_ended(ended)
        elif ended.error:
            # The transition's dry run went well, but a run that it sends to has ended since.
            lifecycle.end(self.run, "failed", ended.error)
        else:
            signal, self.machine.in_transition = self.machine.in_transition, None
            assert signal is not None
            self._land(signal, self.choices(signal)[self.machine.choice])

    def _guard_ended(self, ended: StrandEnd) -> None:
        run, signal, number = self.run, self.machine.deciding, self.machine.choice
        if ended.error:
            cancel_strands(run, GUARD)
        written_at, self.machine.deciding, self.machine.written_at = (
            self.machine.written_at,
            None,
            0,
        )
        if signal is None:
            return None
        if run.is_frozen(GUARD):  # the guard is asked again once the run goes on
            return self.put_back(signal)
        if ended.error:
            return self._break_off(signal, ended.error, ended.permanent)
        guard = self.choices(signal)[number].guard
        assert guard is not None
        if written_at and run.services.may_record(entries.GuardOutdated):
            run.record(entries.GuardOutdated(guard=guard.handler, event=signal.event))
            return self._decide(signal, 0)
        allowed = bool(ended.output)
        run.record(entries.GuardVerdict(guard=guard.handler, event=signal.event, allowed=allowed))
        if not allowed:
            return self._decide(signal, number + 1, f"the guard {guard.handler} said no")
        try:
            return self._take(signal, number)
        except FAULTS as fault:
            return self._break_off(signal, error_of(fault, self.machine.state), permanent=True)
