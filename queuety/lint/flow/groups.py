"""Checks what the branches of `parallel` and the items of `for_each` write."""

import re
from collections.abc import Callable, Mapping, Sequence

from queuety.definitions.expressions import texts
from queuety.definitions.steps import Call, ForEach, Location, Parallel, Set, Start, Step
from queuety.lint.flow.context import Context
from queuety.lint.flow.effects import Effect
from queuety.lint.flow.shapes import ANY, Shape
from queuety.lint.problems import Findings
from queuety.values import Json

Writers = Callable[[str], Sequence[Location]]  # the steps that write a key


def check_branches(step: Parallel, effects: Mapping[int, Effect], findings: Findings) -> None:
    if step.need == 1:  # the one winner is meant to write what the others would have
        return
    writers: dict[str, list[int]] = {}
    for index, effect in effects.items():
        branch = step.branches[index]
        for key in sorted(effect.writes.fields):
            rivals = (
                step.branches[it] for it in writers.get(key, ()) if it not in step.ancestors[index]
            )
            # Two that both have an `if` may exclude each other.
            if rival := next(
                (it for it in rivals if not (it.condition and branch.condition)), None
            ):
                line = findings.document.position(rival.location).line
                message = (
                    f"This branch and the one on line {line} both write {key!r}, and the last to "
                    "finish wins. Give each its own `save_as`."
                )
                findings.add("parallel-write", branch.location, message)
                break
        for key in effect.writes.fields:
            writers.setdefault(key, []).append(index)


def check_output(step: ForEach, output: Shape, context: Context, findings: Findings) -> None:
    last = step.body.steps[-1]
    handler = context.project.handlers.of(last) if isinstance(last, Call) else None
    # Run ids, and what the ready-made handlers return, are by-products that nobody asked for.
    is_incidental = isinstance(last, Start) or (handler and handler.with_only)
    is_result = output.types != ANY.types and not output.only("null") and not is_incidental
    if is_result and not context.received:
        message = (
            "Nothing receives the items' outputs, and what an item writes stays its own. "
            "Add `save_as` to this step."
        )
        findings.add("unused-output", (*step.location, "for_each"), message, key=True)


def check_accumulation(
    step: ForEach, writers: Writers, context: Context, findings: Findings
) -> bool:
    """Finds `total: "{{ state.total + item }}"`, where `total` is from outside and goes nowhere."""
    steps, found = list(step.body.walk()), False
    for index, each in enumerate(steps):
        values = each.values.source if isinstance(each, Set) and not each.save_as else {}
        for key in (key for key, value in values.items() if _reads(value, key)):
            inside = (at for at in writers(key) if at[: len(step.location)] == step.location)
            if set(inside) == {each.location} and not any(
                _uses(later, key, context, findings) for later in steps[index + 1 :]
            ):
                message = (
                    f"Each item changes only its own copy of state.{key}, so nothing adds up. "
                    "Gather the outputs with `save_as`, and combine them in a later step."
                )
                findings.add("item-write", (*each.location, "set", key), message, key=True)
                found = True
    return found


def _reads(value: Json, key: str) -> bool:
    name = re.escape(key)
    read = re.compile(rf"""\bstate(\.{name}\b|(\[|\.get\()['"]{name}['"])""")
    return any(read.search(text) for _, text in texts(value))


def _uses(step: Step, key: str, context: Context, findings: Findings) -> bool:
    if _reads(findings.document.node(step.location).value, key):
        return True
    if not isinstance(step, Call):
        return False
    handler = context.project.handlers.of(step)
    return not handler or any(it.name in (key, "state") for it in handler.parameters)
