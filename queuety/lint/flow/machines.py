"""Follows the state through a machine's transitions."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from queuety.definitions.model import Machine, State, Transition
from queuety.definitions.steps import Call
from queuety.lint.flow.calls import check_call
from queuety.lint.flow.context import ERROR, Context
from queuety.lint.flow.effects import Effect, merging, saving
from queuety.lint.flow.steps import StepFlow
from queuety.lint.flow.templates import check, check_as, check_condition
from queuety.lint.problems import Findings
from queuety.lint.rules.machines import exits, reachable
from queuety.lint.shapes import ANY, EMPTY, MAPPING, NULL, NUMBER, TEXT, Shape, either
from queuety.lint.spelling import hint

_EVENT = either(TEXT, NULL)


class _Arrival(NamedTuple):
    """The shapes of the run's state and of the event's payload on entering a machine state."""

    state: Shape
    payload: Shape

    def union(self, other: "_Arrival") -> "_Arrival":
        return _Arrival(either(self.state, other.state), either(self.payload, other.payload))


_UNKNOWN = _Arrival(MAPPING, ANY)


class MachineFlow:
    def __init__(self, machine: Machine, steps: StepFlow, start: Context) -> None:
        self.machine = machine
        self.steps = steps
        self.start = start.with_names(event=_EVENT, event_payload=ANY)
        self.on_error = {it for state in machine.states.values() for it in state.on_error}
        self.recovering = {transition.to for transition in self.on_error}

    def follow(self) -> Context:
        """Gives the context in which a run ends."""
        arrivals = self._arrivals()
        # The shapes before each transition. A top-level transition is taken from many states.
        sources: dict[Transition, _Arrival] = {}
        for state in self.machine.states.values():
            waiting = self._follow_state(state, arrivals.get(state.name, _UNKNOWN))
            for event, transition in exits(self.machine, state) if state.name in arrivals else ():
                source = _Arrival(waiting, self._payload(event))
                sources[transition] = source.union(sources.get(transition, source))
        for transition in self.machine.transitions.values():
            self._take(transition, self._context(sources.get(transition, _UNKNOWN)))
        for timer in self.machine.after:
            self._check_delay(timer, self.start)
        return self.start.with_state(
            either(*(it.state for it in arrivals.values()), self.start.state)
        )

    def _arrivals(self) -> dict[str, _Arrival]:
        """The shapes on entering each machine state, found by iterating to a fixed point."""
        arrivals = {self.machine.initial: _Arrival(self.start.state, EMPTY)}
        order, changed = reachable(self.machine), {self.machine.initial}
        while any(state.name in changed for state in order):
            for state in order:
                if state.name in changed:
                    changed.remove(state.name)
                    changed.update(self._propagate(state, arrivals))
        return arrivals

    def _propagate(self, state: State, arrivals: dict[str, _Arrival]) -> Iterator[str]:
        """Widens the arrivals of the states that this one leads to, and yields the changed ones."""
        entered, unknown = arrivals[state.name], self.start.for_unknown_state()
        action = self.steps.in_any_state(state.action, unknown) if state.action else Effect()
        waiting = action.maybe().on(entered.state)
        for event, transition in exits(self.machine, state):
            target, payload = transition.to or state.name, self._payload(event)
            effect = self._take(transition, unknown.with_names(event_payload=payload))
            arrival = _Arrival(effect.on(waiting), payload if transition.to else entered.payload)
            grown = arrivals[target].union(arrival) if target in arrivals else arrival
            if grown != arrivals.get(target):
                arrivals[target] = grown
                yield target

    def _payload(self, event: str | None) -> Shape:
        return self.start.payload_of(event) if event else EMPTY

    def _context(self, entered: _Arrival) -> Context:
        return self.start.with_state(entered.state).with_names(event_payload=entered.payload)

    def _follow_state(self, state: State, entered: _Arrival) -> Shape:
        """Checks a machine state, and gives the shape of the run's state while it is active."""
        context = self._context(entered)
        if state.name in self.recovering:
            context = context.with_names(error=ERROR)
        for timer in state.after:
            self._check_delay(timer, context)
        if state.action is None:
            return entered.state
        effect = self.steps.follow(state.action, context)
        if context.findings:
            self._check_events(state, effect.output, context.findings)
        return effect.maybe().on(entered.state)

    def _check_delay(self, timer: Transition, context: Context) -> None:
        check_as(either(TEXT, NUMBER), timer.delay, (*timer.location, "delay"), context)

    def _check_events(self, state: State, output: Shape, findings: Findings) -> None:
        action = state.action
        assert action is not None
        named = set(output.at("_event").choices or ()) if not action.save_as else set()
        if isinstance(action, Call) and not action.save_as:
            named.update(output.choices or ())
        taken = {*state.on, *self.machine.on}
        for event in sorted(named - taken):
            message = (
                f"This action can name the event {event!r}, which {state.name!r} doesn't take."
            )
            message += hint(event, taken - named, "It takes")
            findings.add("unknown-event", action.location, message, certain=not state.on_error)

    def _take(self, transition: Transition, context: Context) -> Effect:
        at = transition.location
        if transition in self.on_error:
            context = context.with_names(error=ERROR)
        context = check_condition(transition.condition, (*at, "if"), context)
        if transition.guard:
            check_call(transition.guard, context)
        effect = Effect()
        if transition.save_as:
            effect = saving(transition.save_as, context.names["event_payload"])
        if transition.values:
            saved = context.with_state(effect.on(context.state))
            effect = effect.then(merging(check(transition.values, (*at, "set"), saved)))
        self.steps.written[at] = effect.writes
        if transition.steps:
            written = replace(context, state=effect.on(context.state))
            effect = effect.then(self.steps.follow(transition.steps, written))
        return effect
