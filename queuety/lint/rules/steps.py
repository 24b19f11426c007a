"""Rules for single steps and their siblings."""

from collections import Counter
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from queuety.definitions.model import Definition
from queuety.definitions.steps import (
    Fail,
    ForEach,
    Parallel,
    Repeat,
    Step,
    Stop,
    Switch,
    WaitFor,
    WaitForRuns,
)
from queuety.lint.problems import Findings
from queuety.lint.spelling import hint

_RESERVED = ("state", "now", "run", "env", "ctx", "index", "iteration", "error", "null")


def check_steps(definition: Definition, findings: Findings) -> None:
    for step in definition.steps.values():
        _check_placement(step, findings)
        match step:
            case Parallel():
                _check_need(step, len(step.branches), "branches", findings)
                _check_dependencies(step.branches, findings)
            case ForEach():
                _check_for_each(step, definition, findings)
            case WaitFor():
                _check_need(step, len(step.events), "events", findings)
            case WaitForRuns() if isinstance(step.runs.source, list):
                _check_need(step, len(step.runs.source), "runs", findings)
            case Switch():
                _check_cases(step, findings)
            case Repeat() if definition.kind == "workflow":
                _check_loop(step, findings)


def _check_placement(step: Step, findings: Findings) -> None:
    written = findings.document.node(step.location)
    if "depends_on" in written.keys and step.location[-2:-1] != ("parallel",):
        message = "Only a branch of `parallel` takes `depends_on`. Other steps run in their order."
        findings.add("bad-dependency", (*step.location, "depends_on"), message, key=True)
    if step.condition and step.condition.source is False:
        message = "This step never runs, as its `if` is false."
        findings.add("unreachable-step", (*step.location, "if"), message)


def _check_need(
    step: Parallel | ForEach | WaitFor | WaitForRuns, count: int, what: str, findings: Findings
) -> None:
    if step.need != "all" and step.need > count:
        message = f"This needs {step.need} of its {what}, but it has only {count}."
        findings.add("bad-need", (*step.location, "need"), message)


def _check_for_each(step: ForEach, definition: Definition, findings: Findings) -> None:
    if step.item_name in _RESERVED:
        message = f"{step.item_name!r} already has a meaning. Choose another name for the item."
        findings.add("bad-value", (*step.location, "as"), message)
    if isinstance(items := step.items.source, list):
        _check_need(step, len(items), "items", findings)
        if len(items) > (most := definition.limits.max_for_each_items):
            message = f"This list has {len(items):,} items, but max_for_each_items is {most:,}."
            findings.add("over-limit", (*step.location, "for_each"), message, key=True)


def _check_dependencies(branches: Sequence[Step], findings: Findings) -> None:
    names = Counter(branch.name for branch in branches)
    for branch in branches:
        at = (*branch.location, "depends_on")
        written = findings.document.node(branch.location).children.get("depends_on")
        for index, name in enumerate(written.value if written and not findings.is_partial else ()):
            if name not in names:
                others = hint(name, names.keys() - {branch.name}, "The others are")
                message = f"No branch of this group is named {name!r}.{others}"
                findings.add("bad-dependency", (*at, index), message)
            elif names[name] > 1:
                message = f"{names[name]} branches are named {name!r}. Give each its own `name`."
                findings.add("bad-dependency", (*at, index), message)
    try:
        TopologicalSorter(dict(enumerate(branch.depends_on for branch in branches))).prepare()
    except CycleError as error:
        cycle = [branches[index] for index in reversed(error.args[1])]
        message = f"These wait for each other: {' -> '.join(each.name for each in cycle[:20])}."
        findings.add("dependency-cycle", (*cycle[0].location, "depends_on"), message)


def _check_cases(step: Switch, findings: Findings) -> None:
    taken: set[object] = set()
    for case in step.cases:
        condition = case.condition.source if case.condition else True
        if True in taken or condition in taken:
            reason = "has no `if`" if True in taken else "has the same `if`"
            message = f"This case never runs, as an earlier one {reason}."
            findings.add("unreachable-step", case.location, message)
        taken.add(condition)


def _check_loop(step: Repeat, findings: Findings) -> None:
    can_leave = any(isinstance(each, Stop | Fail) for each in step.body.walk())
    if not (step.until or step.while_ or can_leave or step.catch):
        message = (
            f"Nothing ends this loop, so it fails after {step.max_iterations:,} passes. "
            "Give it `until` or `while`."
        )
        findings.add("endless-loop", (*step.location, "repeat"), message, key=True)
