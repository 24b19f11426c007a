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
from queuety.lint.flow.templates import check, check_as, under
from queuety.lint.problems import Findings
from queuety.lint.rules.machines import exits, reachable
from queuety.lint.shapes import ANY, EMPTY, MAPPING, NULL, NUMBER, TEXT, Shape, either
from queuety.lint.spelling import hint

_EVENT = either(TEXT, NULL)


class _Entry(NamedTuple):
    """What a machine may bring along when it enters a state."""

    state: Shape
    payload: Shape

    def union(self, other: "_Entry") -> "_Entry":
        return _Entry(either(self.state, other.state), either(self.payload, other.payload))


_UNKNOWN = _Entry(MAPPING, ANY)


class MachineFlow:
    def __init__(self, machine: Machine, steps: StepFlow, start: Context) -> None:
        self.machine = machine
        self.steps = steps
        self.start = start.with_names(event=_EVENT, event_payload=ANY)
        self.on_error = {it for state in machine.states.values() for it in state.on_error}
        self.recovering = {transition.to for transition in self.on_error}

    def follow(self) -> Context:
        """Gives the context in which a run ends."""
        entries = self._entries()
        sources: dict[Transition, _Entry] = {}  # a top-level one is taken from many states
        for state in self.machine.states.values():
            waiting = self._follow_state(state, entries.get(state.name, _UNKNOWN))
            for event, transition in exits(self.machine, state) if state.name in entries else ():
                source = _Entry(waiting, self._payload(event))
                sources[transition] = source.union(sources.get(transition, source))
        for transition in self.machine.transitions.values():
            self._take(transition, self._context(sources.get(transition, _UNKNOWN)))
        for timer in self.machine.after:
            self._check_delay(timer, self.start)
        return self.start.with_state(
            either(*(it.state for it in entries.values()), self.start.state)
        )

    def _entries(self) -> dict[str, _Entry]:
        """Grows what each state may be entered with, sweep by sweep, until nothing changes."""
        entries = {self.machine.initial: _Entry(self.start.state, EMPTY)}
        order, changed = reachable(self.machine), {self.machine.initial}
        while any(state.name in changed for state in order):
            for state in order:
                if state.name in changed:
                    changed.remove(state.name)
                    changed.update(self._spread(state, entries))
        return entries

    def _spread(self, state: State, entries: dict[str, _Entry]) -> Iterator[str]:
        """Carries what a state may hold to those that it leads to, and names those that grew."""
        entry, blind = entries[state.name], self.start.blind()
        action = self.steps.blind(state.action, blind) if state.action else Effect()
        waiting = action.maybe().on(entry.state)
        for event, transition in exits(self.machine, state):
            target, payload = transition.to or state.name, self._payload(event)
            effect = self._take(transition, blind.with_names(event_payload=payload))
            arrival = _Entry(effect.on(waiting), payload if transition.to else entry.payload)
            grown = entries[target].union(arrival) if target in entries else arrival
            if grown != entries.get(target):
                entries[target] = grown
                yield target

    def _payload(self, event: str | None) -> Shape:
        return self.start.payload_of(event) if event else EMPTY

    def _context(self, entry: _Entry) -> Context:
        return self.start.with_state(entry.state).with_names(event_payload=entry.payload)

    def _follow_state(self, state: State, entry: _Entry) -> Shape:
        """Gives what the state may hold while the machine is there."""
        context = self._context(entry)
        if state.name in self.recovering:
            context = context.with_names(error=ERROR)
        for timer in state.after:
            self._check_delay(timer, context)
        if state.action is None:
            return entry.state
        effect = self.steps.follow(state.action, context)
        if context.findings:
            self._check_events(state, effect.output, context.findings)
        return effect.maybe().on(entry.state)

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
        context = under(transition.condition, (*at, "if"), context)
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
