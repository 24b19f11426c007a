"""A machine's states: entering and leaving them, with their timers and their actions.

An action runs on the main strand, so retries, waits and children work as they do in a workflow.
"""

from queuety.definitions.model import Machine, Transition
from queuety.definitions.steps import Call, Steps
from queuety.engine import lifecycle
from queuety.engine.frame import Failure, Strand, error_of
from queuety.engine.interpreter import FAULTS, halt_group
from queuety.engine.run import Run
from queuety.engine.scope import evaluate
from queuety.engine.steps.groups import cancel_strands
from queuety.errors import InvalidInput
from queuety.records import entries
from queuety.records.ids import MAIN
from queuety.records.position import MachinePosition, StrandEnd, Timer
from queuety.records.signals import Signal
from queuety.times import due_time, iso
from queuety.values import JsonObject


class States:
    def __init__(self, run: Run) -> None:
        assert isinstance(run.definition, Machine)
        assert run.position.machine is not None
        self.run = run
        self.definition: Machine = run.definition
        self.machine: MachinePosition = run.position.machine

    @property
    def acting(self) -> bool:
        return MAIN in self.run.position.strands

    def begin(self) -> None:
        self.run.record(entries.StateEntered(state=self.machine.state))
        self.start()

    def start(self) -> None:
        """The initial state has been entered. Set the machine's own timers, and go on in it."""
        if self.definition.after:
            self.run.add_point_before_timers("run")
        if self._set_timers(self.definition.after):
            self.arrive()

    def _leave(self, for_good: bool) -> None:
        """End the action and, if the state is left, its timers."""
        if self.acting:
            cancel_strands(self.run, MAIN)
        own = {timer.id for timer in self.definition.states[self.machine.state].after if for_good}
        if own:
            self.run.drop_timers(lambda timer: timer.transition in own)
        self.machine.raised = None
        self.machine.urgent = [
            signal
            for signal in self.machine.urgent
            if signal.source == "event"
            or (signal.source == "timer" and signal.transition not in own)
        ]

    def _land(self, signal: Signal, transition: Transition) -> None:
        if transition.to is not None:
            states = self.definition.states
            self.machine.all_deferred &= (
                states[self.machine.state].defer <= states[transition.to].defer
            )
            self.machine.active, self.machine.names = (transition.to,), names_for(signal)
            self.run.record(entries.StateEntered(state=transition.to))
            self.arrive()

    def arrive(self) -> None:
        """The state has been entered. Set its timers and start its action, or end the run."""
        run, state = self.run, self.definition.states[self.machine.state]
        if state.after:
            run.add_point_before_timers("state")
        run.position.terminal = state.terminal is not None
        if state.terminal == "completed":
            lifecycle.complete(run)
        elif state.terminal == "cancelled":
            lifecycle.end(run, "cancelled")
        elif state.terminal == "failed":
            failure = Failure("TerminalState", f"the machine reached the state {state.name!r}")
            error = self.machine.names.get("error") or error_of(failure, state.name)
            lifecycle.end(run, "failed", error)
        elif self._set_timers(state.after):
            self.start_action()

    def _set_timers(self, transitions: tuple[Transition, ...]) -> bool:
        run = self.run
        try:
            for transition in transitions:
                due = due_of(run, transition)
                ticket = run.record(entries.TimerSet(path=transition.path, until=iso(due)))
                run.add_timer(ticket, Timer("after", due, transition.id))
        except FAULTS as fault:
            run.position.terminal = True  # no `retry`: the delay would fail in the same way
            lifecycle.end(run, "failed", error_of(fault, self.machine.state))
            return False
        return True

    def start_action(self) -> None:
        state = self.definition.states[self.machine.state]
        self.machine.redo_action = False
        if state.action:
            self.run.spawn(Strand(MAIN, pending=state.action.id))
            return
        self.machine.names = {}
        if state.on_done:
            self.machine.urgent.insert(0, Signal("done"))

    def _action_ended(self, ended: StrandEnd) -> None:
        if ended.error and ended.strand.halted:  # a further branch failed; the first error stands
            return None
        if ended.error:
            if not ended.strand.frames[-1].buried and self.run.services.may_record(
                entries.ActionHalted
            ):
                self.run.record(entries.ActionHalted())
                halt_group(self.run, ended.strand)
            return self._action_failed(ended.error, ended.permanent)
        action = self.definition.states[self.machine.state].action
        if isinstance(action, Steps) and action.is_bare_list and len(action.steps) == 1:
            action = action.steps[0]
        signal, self.machine.raised = self.machine.raised or Signal("done"), None
        if isinstance(action, Call) and action.save_as is None and isinstance(ended.output, str):
            signal = Signal("action", 0, ended.output, {})
        if signal.event is not None and (schema := self.definition.events.get(signal.event)):
            try:
                signal.payload = schema.check(signal.payload, "_event_payload")
            except InvalidInput as fault:
                return self._action_failed(error_of(fault, self.machine.state))
        return self._queue_end_of_action(signal)

    def _queue_end_of_action(self, end: Signal) -> None:
        """The end of an action is decided first, unless another decision had already begun."""
        urgent = self.machine.urgent
        urgent.insert(1 if urgent and urgent[0].has_turn else 0, end)

    def _action_failed(
        self, error: JsonObject, permanent: bool = False, cause: Signal | None = None
    ) -> None:
        if self.run.position.ending is None:
            failure = Signal("error", error=error, permanent=permanent, cause=cause)
            self._queue_end_of_action(failure)
        else:
            self.machine.redo_action = not self.acting


def due_of(run: Run, timer: Transition) -> float:
    assert timer.delay is not None
    return due_time(evaluate(run, Strand(""), timer.delay), run.now)


def names_for(signal: Signal) -> JsonObject:
    names = {
        "event": signal.event,
        "event_payload": {} if signal.payload is None else signal.payload,
    }
    return {**names, "error": signal.error} if signal.error else names
