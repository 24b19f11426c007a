"""Rules for a machine's states and transitions."""

from collections.abc import Iterator, Sequence

from queuety.definitions.model import Machine, State, Transition
from queuety.definitions.steps import Append, Location, Send, Set, Start, Step, Unset
from queuety.lint.problems import Findings
from queuety.lint.spelling import hint
from queuety.times import is_timestamp, parse_duration

_NOT_IN_TERMINAL_STATES = ("action", "on", "on_done", "on_error", "after", "defer")


def check_machine(machine: Machine, findings: Findings) -> None:
    targets_exist = _check_targets(machine, findings)
    for transition in machine.transitions.values():
        if transition.steps:
            _check_committed(transition.steps.steps, findings)
    for choices in machine.on.values():
        _check_order(choices, findings)
    for state in machine.states.values():
        _check_state(machine, state, findings)
    if targets_exist:  # a misspelt target would also show as an unreachable state
        _check_reach(machine, findings)


def exits(machine: Machine, state: State) -> Iterator[tuple[str | None, Transition]]:
    """The transitions that can be taken from a state, each with its event if it has one."""
    if state.terminal:
        return
    for event, choices in {**machine.on, **state.on}.items():
        yield from ((event, transition) for transition in choices)
    for transition in (*state.on_done, *state.on_error, *state.after, *machine.after):
        yield None, transition


def reachable(machine: Machine) -> list[State]:
    """The states that can be reached from the initial one, nearest first."""
    names, seen = [machine.initial], {machine.initial}
    for state in (machine.states[name] for name in names if name in machine.states):
        for _, transition in exits(machine, state):
            if transition.to is not None and transition.to not in seen:
                seen.add(transition.to)
                names.append(transition.to)
    return [machine.states[name] for name in names if name in machine.states]


def _check_targets(machine: Machine, findings: Findings) -> bool:
    targets: dict[Location, str] = {("initial",): machine.initial}
    targets |= {
        (*it.location, "to"): it.to for it in machine.transitions.values() if it.to is not None
    }
    unknown = {at: name for at, name in targets.items() if name not in machine.states}
    for at, name in unknown.items():
        message = f"There is no state {name!r}.{hint(name, machine.states, 'The states are')}"
        findings.add("unknown-state", at, message)
    return not unknown


def _check_committed(steps: Sequence[Step], findings: Findings) -> None:
    for step in steps:
        if not isinstance(step, Set | Append | Unset | Start | Send):
            message = (
                "A transition's steps commit with it, so they are set, append, unset, start and "
                f"send. Move this `{step.kind}` to a state's `action`."
            )
            findings.add("transition-step", step.location, message)
        elif step.compensate:
            message = "A transition's steps can't be compensated. Move this to a state's `action`."
            findings.add("transition-step", step.compensate.location, message, key=True)
        elif step.catch:
            _check_committed(step.catch.steps, findings)


def _check_state(machine: Machine, state: State, findings: Findings) -> None:
    if state.terminal:
        written = findings.document.node(state.location).keys
        for key in (key for key in _NOT_IN_TERMINAL_STATES if key in written):
            message = f"The run ends in a terminal state, so it can't have `{key}`."
            findings.add("terminal-state", (*state.location, key), message, key=True)
        return
    for choices in (*state.on.values(), state.on_done, state.on_error):
        _check_order(choices, findings)
    _check_timers(state.after, findings)
    if state.on_error and not state.action:
        message = "This is never taken, as the state has no action that could fail."
        findings.add("hidden-transition", (*state.location, "on_error"), message, key=True)
    for event in sorted(state.defer):
        if event not in machine.known_events:
            message = f"No state takes the event {event!r}.{hint(event, machine.known_events)}"
            findings.add("unused-event", (*state.location, "defer"), message, near=event)
    if all(transition.to in (None, state.name) for _, transition in exits(machine, state)):
        message = f"Nothing leaves the state {state.name!r}. Add a transition, or `terminal`."
        findings.add("dead-end-state", state.location, message, key=True)


def _check_order(choices: Sequence[Transition], findings: Findings) -> None:
    sure: set[object] = set()  # the conditions of earlier transitions that have no guard
    for transition in choices:
        condition = transition.condition.source if transition.condition else True
        if True in sure or condition in sure:
            reason = "has no `if` or `guard`" if True in sure else "has the same `if`"
            message = f"This transition is never taken, as an earlier one {reason}."
            findings.add("hidden-transition", transition.location, message)
        if not transition.guard:
            sure.add(condition)


def _check_timers(timers: Sequence[Transition], findings: Findings) -> None:
    delays = {
        timer: parse_duration(timer.delay.source)
        for timer in timers
        if timer.delay and timer.delay.is_constant and not is_timestamp(timer.delay.source)
    }
    leaving = [delays[it] for it in delays if it.to and not (it.condition or it.guard)]
    soonest = min(leaving, default=float("inf"))
    for timer in (timer for timer, delay in delays.items() if delay > soonest):
        message = "This timer never fires, as a shorter one always leaves the state first."
        findings.add("hidden-transition", (*timer.location, "delay"), message)


def _check_reach(machine: Machine, findings: Findings) -> None:
    for name in machine.states.keys() - {state.name for state in reachable(machine)}:
        message = f"No transition leads from {machine.initial!r} to the state {name!r}."
        findings.add("unreachable-state", ("states", name), message, key=True)
