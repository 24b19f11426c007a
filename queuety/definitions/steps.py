"""The model of steps: one immutable class for each kind."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from typing import ClassVar, Literal, TypeAlias, TypeVar, dataclass_transform

from queuety.definitions.expressions import Expression

T = TypeVar("T")
Location: TypeAlias = tuple[str | int, ...]
Need: TypeAlias = int | Literal["all"]  # `any` is 1

PRIORITIES = {"urgent": 0, "high": 1, "normal": 2, "low": 3}


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
def model(cls: type[T]) -> type[T]:
    """Models are immutable, and compare by identity so that they are cheap keys."""
    return dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)


@model
class Policy:
    """How a handler's task is run: the step's keys over `config()` over `defaults`."""

    queue: str = "default"
    priority: int = PRIORITIES["normal"]
    max_attempts: int = 3
    backoff: float | tuple[float, ...] = 2.0  # a base to double, or exact delays
    timeout: float | None = None
    concurrency_group: Expression | None = None
    concurrency_limit: int | None = None
    cost_units: float = 1


@model
class Step:
    kind: ClassVar[str]  # the key that makes a step this kind in YAML

    location: Location  # in the document, such as ("steps", 1, "parallel", 0)
    path: str  # the location as text, such as `steps[1].parallel[0]`
    id: str  # unique in the definition, and survives edits of other steps; see ids.py
    name: str
    condition: Expression | None = None
    save_as: str | None = None
    catch: Steps | None = None
    compensate: Steps | None = None
    depends_on: tuple[int, ...] = ()  # in a parallel group, the positions of siblings

    def children(self) -> tuple[Step, ...]:
        """The steps that this kind holds, without `catch` and `compensate`."""
        return ()

    @cached_property
    def rethrows(self) -> bool:
        """Whether its `catch` can end in `fail`, after which `retry` goes back into the step."""
        return self.catch is not None and any(isinstance(it, Fail) for it in self.catch.walk())

    @cached_property
    def always_fails(self) -> bool:
        if self.condition or self.catch:
            return False
        runs_all = isinstance(self, Steps) or (isinstance(self, Parallel) and self.need == "all")
        return isinstance(self, Fail) or (
            runs_all and any(it.always_fails for it in self.children())
        )

    @cached_property
    def reads_clock(self) -> bool:
        own = (value for value in vars(self).values() if isinstance(value, Expression))
        return any("now" in expression.names for expression in own)

    def walk(self) -> Iterator[Step]:
        yield self
        for step in (*self.children(), self.catch, self.compensate):
            if step is not None:
                yield from step.walk()


@model
class Call(Step):
    kind = "call"
    handler: str  # the handler's name, as it is written
    method: Literal["handle", "allows"] = "handle"  # `allows` makes it a guard
    arguments: Mapping[str, Expression] = field(default_factory=dict)  # the step's `with`
    policy: Policy

    @cached_property
    def reads_clock(self) -> bool:
        """Whether it reads `now` anew. Its `with` doesn't: that has one `now` for all attempts."""
        own = (self.condition, self.policy.concurrency_group)
        return any(expression and "now" in expression.names for expression in own)

    def reads_name(self, name: str) -> bool:
        return any(name in argument.names for argument in self.arguments.values())


@model
class Set(Step):
    kind = "set"
    values: Expression


@model
class Append(Step):
    kind = "append"
    values: Expression  # gives the one item to add under each key


@model
class Unset(Step):
    kind = "unset"
    keys: tuple[str, ...]


@model
class Steps(Step):
    """A `steps` step, or any bare list of steps: a body, a `catch` or an action."""

    kind = "steps"
    steps: tuple[Step, ...]

    @cached_property
    def is_bare_list(self) -> bool:
        keys = (self.condition, self.save_as, self.catch, self.compensate)
        return isinstance(self.location[-1], str) and all(key is None for key in keys)

    def children(self) -> tuple[Step, ...]:
        return self.steps


@model
class Switch(Step):
    kind = "switch"
    cases: tuple[Step, ...]

    def children(self) -> tuple[Step, ...]:
        return self.cases


@model
class Parallel(Step):
    kind = "parallel"
    branches: tuple[Step, ...]
    need: Need = "all"

    def children(self) -> tuple[Step, ...]:
        return self.branches

    @cached_property
    def ancestors(self) -> dict[int, frozenset[int]]:
        """For each branch, all the siblings that it depends on, directly or not."""
        graph = {index: branch.depends_on for index, branch in enumerate(self.branches)}
        found: dict[int, frozenset[int]] = {}
        for index in TopologicalSorter(graph).static_order():
            found[index] = frozenset(graph[index]).union(*(found[each] for each in graph[index]))
        return found

    @cached_property
    def depended_on(self) -> frozenset[int]:
        return frozenset(index for branch in self.branches for index in branch.depends_on)


@model
class ForEach(Step):
    kind = "for_each"
    items: Expression
    body: Steps
    item_name: str = "item"
    concurrency: int | None = None
    need: Need = "all"

    def children(self) -> tuple[Step, ...]:
        return (self.body,)


@model
class Repeat(Step):
    kind = "repeat"
    body: Steps
    until: Expression | None = None
    while_: Expression | None = None
    max_iterations: int = 1000

    def children(self) -> tuple[Step, ...]:
        return (self.body,)


@model
class Delay(Step):
    kind = "delay"
    until: Expression  # gives a duration or a timestamp


@model
class WaitFor(Step):
    kind = "wait_for"
    events: tuple[str, ...]
    listed: bool  # written as a list, so the output is {event: payload}
    need: Need = "all"
    match: Expression | None = None
    timeout: Expression | None = None  # gives a duration or a timestamp


@model
class Child(Step):
    kind = "workflow"
    workflow: str
    payload: Expression


@model
class Start(Step):
    kind = "start"
    definition: str
    payload: Expression
    key: Expression | None = None


@model
class WaitForRuns(Step):
    kind = "wait_for_runs"
    runs: Expression
    need: Need = "all"
    timeout: Expression | None = None


@model
class Send(Step):
    kind = "send"
    event: Expression
    target: Expression
    payload: Expression


@model
class Stop(Step):
    kind = "stop"


@model
class Fail(Step):
    kind = "fail"
    error: Expression  # gives a message, or a mapping with `type` and `message`
