"""Checks what the branches of `parallel` and the items of `for_each` write."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from queuety.definitions.expressions import texts
from queuety.definitions.steps import Append, Call, ForEach, Location, Parallel, Set, Start, Step
from queuety.lint.flow.context import Context
from queuety.lint.flow.effects import Effect
from queuety.lint.problems import Findings
from queuety.lint.shapes import ANY, Shape
from queuety.values import Json

Writers = Callable[[str], Sequence[Location]]  # finds the steps that write a key

_WHOLE_STATE = re.compile(r"\{\{.*\bstate\b(?![.\[])", re.DOTALL)


def check_branches(step: Parallel, effects: Mapping[int, Effect], findings: Findings) -> None:
    if step.need == 1:  # in a race with one winner, branches are meant to write the same keys
        return
    writers: dict[str, list[int]] = {}
    for index, effect in effects.items():
        branch = step.branches[index]
        for key in sorted(effect.writes.fields):
            rivals = (
                step.branches[it] for it in writers.get(key, ()) if it not in step.ancestors[index]
            )
            # Two branches that both have an `if` may exclude each other.
            if rival := next(
                (it for it in rivals if not (it.condition and branch.condition)), None
            ):
                line = findings.document.position(rival.location).line
                message = (
                    f"This branch and the one on line {line} both write {key!r}, and the last to "
                    f"finish wins. {_advice(key, branch, rival)}"
                )
                findings.add("parallel-write", branch.location, message)
                break
        for key in effect.writes.fields:
            writers.setdefault(key, []).append(index)


def _advice(key: str, *branches: Step) -> str:
    steps = (step for branch in branches for step in branch.walk())
    if any(isinstance(step, Append) and key in step.values.source for step in steps):
        return "Each appends to its own copy, so append after the group instead."
    return "Give each its own `save_as`."


def check_output(step: ForEach, output: Shape, context: Context, findings: Findings) -> None:
    last = step.body.steps[-1]
    handler = context.project.handlers.of(last) if isinstance(last, Call) else None
    # Run ids and the results of `shell` and `http` are often ignored on purpose.
    is_incidental = isinstance(last, Start) or (handler and handler.with_only)
    is_result = output.types != ANY.types and not output.only("null") and not is_incidental
    if is_result and not context.is_output_used:
        message = (
            "Nothing receives the items' outputs, and what an item writes stays its own. "
            "Add `save_as` to this step."
        )
        findings.add("unused-output", (*step.location, "for_each"), message, key=True)


def check_accumulation(
    step: ForEach, writers: Writers, context: Context, findings: Findings
) -> bool:
    """Reports items that add to a key of the state in vain, and says whether there were any.

    That is an `append`, or a `set` such as `total: "{{ state.total + item }}"`, whose key nothing
    else in the item reads.
    """
    steps, found = list(step.body.walk()), False
    for index, each in enumerate(steps):
        # In a `repeat`, what an `append` adds can also be read by the steps before it.
        readers = steps if isinstance(each, Append) else steps[index + 1 :]
        for key in _keys_added_to(each, step, writers):
            if not any(_uses(reader, key, context, findings) for reader in readers):
                message = (
                    f"Each item changes only its own copy of state.{key}, so nothing adds up. "
                    "Gather the outputs with `save_as`, and combine them in a later step."
                )
                findings.add("item-write", (*each.location, each.kind, key), message, key=True)
                found = True
    return found


def _keys_added_to(step: Step, loop: ForEach, writers: Writers) -> Iterator[str]:
    if isinstance(step, Append):
        yield from step.values.source
    elif isinstance(step, Set) and not step.save_as:
        for key, value in step.values.source.items():
            inside = {at for at in writers(key) if at[: len(loop.location)] == loop.location}
            if inside == {step.location} and _reads(value, key):
                yield key


def _reads(value: Json, key: str) -> bool:
    name = re.escape(key)
    read = re.compile(rf"""\bstate(\.{name}\b|(\[|\.get\()['"]{name}['"])""")
    return any(read.search(text) for _, text in texts(value))


def _uses(step: Step, key: str, context: Context, findings: Findings) -> bool:
    source = findings.document.node(step.location).value
    if _reads(source, key) or any(_WHOLE_STATE.search(text) for _, text in texts(source)):
        return True
    if not isinstance(step, Call):
        return False
    handler = context.project.handlers.of(step)
    return not handler or any(it.name in (key, "state") for it in handler.parameters)
