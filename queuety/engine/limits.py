"""A definition's `limits`. Steps that clean up after a run are free of them."""

from collections.abc import Callable, Iterable

from queuety.definitions.steps import Call, Child, Parallel, Start, Step, Steps
from queuety.engine.run import Run
from queuety.errors import LimitExceeded


def count_transition(run: Run) -> None:
    total = run.position.transitions + 1
    _check(run, "max_transitions", run.definition.limits.max_transitions, total)
    run.position.transitions = total


def count_cost(run: Run, cost: float) -> None:
    if (limit := run.definition.limits.max_cost_units) is not None:
        _check(run, "max_cost_units", limit, run.position.cost + cost)
        run.position.cost += cost


def count_starts(run: Run, count: int) -> None:
    total = run.position.runs_started + count
    _check(run, "max_started_workflows", run.definition.limits.max_started_workflows, total)
    run.position.runs_started = total


def check_ahead(run: Run, steps: Iterable[Step], times: int = 1) -> None:
    """Refuse a group before it starts, if the work that it is sure to do can't fit."""
    limits, position = run.definition.limits, run.position
    if limits.max_cost_units is not None:
        cost = times * _least(steps, lambda s: s.policy.cost_units if isinstance(s, Call) else 0)
        _check(run, "max_cost_units", limits.max_cost_units, position.cost + cost)
    if limits.max_started_workflows is not None:
        starts = times * _least(steps, lambda step: isinstance(step, Child | Start))
        total = position.runs_started + starts
        _check(run, "max_started_workflows", limits.max_started_workflows, total)


def _least(steps: Iterable[Step], weight: Callable[[Step], float]) -> float:
    return sum(
        _least(step.children(), weight) if isinstance(step, Steps | Parallel) else weight(step)
        for step in steps
        if step.condition is None
    )


def _check(run: Run, name: str, limit: float | None, total: float) -> None:
    if limit is not None and round(total, 9) > limit and run.position.ending is None:
        raise LimitExceeded(f"the run would reach {total:,.10g}, and {name} is {limit:,.10g}")
