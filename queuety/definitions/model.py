"""The model of documents: workflows, machines and resources."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import ClassVar, Literal

from queuety.definitions.expressions import Expression
from queuety.definitions.outputs import unread_outputs
from queuety.definitions.payloads import PayloadSchema
from queuety.definitions.steps import (
    Call,
    Child,
    ForEach,
    Location,
    Start,
    Step,
    Steps,
    WaitFor,
    model,
)
from queuety.values import JsonObject


@model
class Limits:
    max_transitions: int | None = None
    max_for_each_items: int = 100_000
    max_state_bytes: int = 32 * 1024 * 1024
    max_cost_units: float | None = None
    max_started_workflows: int | None = None


@model
class Schedule:
    location: Location
    cron: str | None = None
    every: float | None = None
    timezone: str = "UTC"
    payload: JsonObject
    overlap: Literal["skip", "allow", "buffer"] = "skip"
    catch_up: Literal["latest", "all", "none"] = "latest"


@model
class Definition:
    """What workflows and machines share."""

    kind: ClassVar[str]

    name: str
    version: str | None
    hash: str
    input: PayloadSchema | None
    output: Expression | None
    events: Mapping[str, PayloadSchema]
    idempotency_key: Expression | None
    limits: Limits

    def roots(self) -> Iterator[Step]:
        """The steps that no other step holds."""
        raise NotImplementedError

    @cached_property
    def steps(self) -> dict[str, Step]:
        """Every step, by its path."""
        return {step.path: step for root in self.roots() for step in root.walk()}

    @cached_property
    def steps_by_id(self) -> dict[str, Step]:
        return {step.id: step for step in self.steps.values()}

    @cached_property
    def unread_outputs(self) -> frozenset[Step]:
        """The steps whose output reaches neither the state, the history nor a machine."""
        return frozenset(step for root in self.roots() for step in unread_outputs(root))

    @property
    def ids(self) -> dict[str, str]:
        """All stable ids, by path."""
        return {path: step.id for path, step in self.steps.items()}

    @cached_property
    def calls_without_expressions(self) -> frozenset[Step]:
        """The calls whose start evaluates nothing and counts against no limit."""
        if self.limits.max_transitions or self.limits.max_cost_units is not None:
            return frozenset()
        calls = (step for step in self.steps.values() if isinstance(step, Call))
        return frozenset(it for it in calls if not (it.condition or it.policy.concurrency_group))

    @cached_property
    def known_events(self) -> frozenset[str]:
        """The events that a run could take at some point."""
        waits = (step for step in self.steps.values() if isinstance(step, WaitFor))
        return frozenset(event for wait in waits for event in wait.events)

    @cached_property
    def compensates(self) -> bool:
        return any(step.compensate for step in self.steps.values())

    @cached_property
    def cleans_up(self) -> bool:
        """Whether steps may run after the run has failed or was cancelled."""
        return self.compensates or "on_failure" in self.steps or "finally" in self.steps

    @cached_property
    def rethrows(self) -> bool:
        return any(step.rethrows for step in self.steps.values())

    @cached_property
    def callees(self) -> frozenset[str]:
        """The names of the definitions that it starts."""
        steps = self.steps.values()
        children = (step.workflow for step in steps if isinstance(step, Child))
        return frozenset((*children, *(s.definition for s in steps if isinstance(s, Start))))

    @cached_property
    def has_items(self) -> bool:
        return any(isinstance(step, ForEach) for step in self.steps.values())

    @cached_property
    def has_children(self) -> bool:
        return any(isinstance(step, Child) for step in self.steps.values())

    @cached_property
    def items_wait_for_events(self) -> bool:
        loops = (step for step in self.steps.values() if isinstance(step, ForEach))
        return any(isinstance(step, WaitFor) for loop in loops for step in loop.body.walk())


@model
class Workflow(Definition):
    kind = "workflow"
    body: Steps
    deadline: float | None = None
    on_failure: Steps | None = None
    finally_: Steps | None = None
    compensate_on_failure: bool = True
    schedules: tuple[Schedule, ...] = ()

    def roots(self) -> Iterator[Step]:
        return (block for block in (self.body, self.on_failure, self.finally_) if block)


@model
class Transition:
    location: Location
    path: str
    id: str  # unique in the definition, and made of the state, the event and the target
    to: str | None = None
    condition: Expression | None = None
    guard: Call | None = None  # its arguments are the transition's `with`
    save_as: str | None = None
    values: Expression | None = None  # the transition's `set`
    steps: Steps | None = None
    interrupt: bool = False  # with the language's defaults filled in
    delay: Expression | None = None  # for a timer; gives a duration or a timestamp


@model
class State:
    location: Location
    name: str
    action: Step | None = None
    # This state's own, without the machine's top-level `on`.
    on: Mapping[str, tuple[Transition, ...]]
    on_done: tuple[Transition, ...] = ()
    on_error: tuple[Transition, ...] = ()
    after: tuple[Transition, ...] = ()
    defer: frozenset[str] = frozenset()
    terminal: Literal["completed", "failed", "cancelled"] | None = None

    def transitions(self) -> Iterator[Transition]:
        for choices in (*self.on.values(), self.on_done, self.on_error, self.after):
            yield from choices


@model
class Machine(Definition):
    kind = "machine"
    initial: str
    states: Mapping[str, State]
    on: Mapping[str, tuple[Transition, ...]]
    after: tuple[Transition, ...] = ()

    @cached_property
    def transitions(self) -> dict[str, Transition]:
        """Every transition, by its path."""
        own = (state.transitions() for state in self.states.values())
        return {each.path: each for some in (*own, *self.on.values(), self.after) for each in some}

    @cached_property
    def transitions_by_id(self) -> dict[str, Transition]:
        return {transition.id: transition for transition in self.transitions.values()}

    @property
    def ids(self) -> dict[str, str]:
        return super().ids | {path: each.id for path, each in self.transitions.items()}

    def roots(self) -> Iterator[Step]:
        yield from (state.action for state in self.states.values() if state.action)
        for transition in self.transitions.values():
            yield from (step for step in (transition.guard, transition.steps) if step)

    @cached_property
    def known_events(self) -> frozenset[str]:
        named = (event for state in self.states.values() for event in state.on)
        waits = (step for step in self.steps.values() if isinstance(step, WaitFor))
        return frozenset((*named, *self.on, *(event for wait in waits for event in wait.events)))

    def choices(self, state: str, event: str) -> tuple[Transition, ...]:
        return self.states[state].on.get(event) or self.on.get(event, ())

    def available_events(self, state: str) -> list[str]:
        current = self.states[state]
        return [] if current.terminal else sorted({*current.on, *self.on} - current.defer)


@model
class ResourceLimits:
    """The limits of one queue or group."""

    concurrency_limit: int | None = None
    cost_budget: float | None = None
    rate_limit: tuple[int, float] | None = None  # the most attempts, and the period in seconds


@model
class Resources:
    kind: ClassVar[str] = "resources"

    name: str
    version: str | None
    hash: str
    queues: Mapping[str, ResourceLimits]
    groups: Mapping[str, ResourceLimits]
