"""Checks an `append` step, and works out the lists that it leaves in the state."""

from queuety.definitions.steps import Append, Unset
from queuety.lint.flow.context import Context
from queuety.lint.flow.effects import Effect
from queuety.lint.flow.templates import check
from queuety.lint.problems import Findings
from queuety.lint.shapes import NOTHING, Shape, either, list_of, mapping
from queuety.values import path_text


def follow_append(step: Append, context: Context) -> Effect:
    items = check(step.values, (*step.location, "append"), context).fields
    if context.findings:
        for key in items:
            _check_is_list(step, key, context, context.findings)
    state = context.in_any_pass().state
    lists = {key: list_of(either(_items_under(key, state), item)) for key, item in items.items()}
    return Effect(mapping(lists))


def _items_under(key: str, state: Shape) -> Shape:
    old = state.at(key)
    if state.lacks(key) or not old.can_be("array"):
        return NOTHING
    return old.items or old.item  # unlike `item`, `items` can say that the list is empty


def _check_is_list(step: Append, key: str, context: Context, findings: Findings) -> None:
    old = context.state.at(key)
    if old.can_be("array") or not old.types:
        return
    # The state's shape keeps a key that an `unset` drops on only some paths.
    steps = context.definition.steps.values()
    if not any(isinstance(other, Unset) and key in other.keys for other in steps):
        message = f"`append` needs a list, but state{path_text([key])} is {old}."
        at, is_present = (*step.location, "append", key), key in context.state.required
        findings.add("wrong-type", at, message, key=True, certain=is_present)
