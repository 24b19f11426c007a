"""Rules for task policies against the limits of queues and groups."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from glob import escape

from queuety.definitions.expressions import Expression
from queuety.definitions.model import Definition, ResourceLimits
from queuety.definitions.steps import Call, Location
from queuety.lint.handlers import calls, handler_location
from queuety.lint.problems import Findings
from queuety.lint.project import Project
from queuety.lint.spelling import hint, lookalike

_TEMPLATE = re.compile(r"\{[{%].*[%}]\}", re.DOTALL)


def check_budgets(definition: Definition, findings: Findings, project: Project) -> None:
    for call in calls(definition):
        _check_cost(call, definition, findings, project)
        _check_queue(call, findings, project)
        if project.handlers.of(call):
            # The `config()` of a handler that wasn't imported may set the missing keys.
            _check_group(call, findings, project)


def policy_location(call: Call, key: str, findings: Findings) -> Location:
    """Where a key of a call's policy is written: on the step, in `defaults`, or in its handler."""
    document = findings.document
    for at in (call.location, ("defaults",)):
        if at[0] in document.root.keys and key in document.node(at).keys:
            return (*at, key)
    return handler_location(call, document)


def _check_cost(call: Call, definition: Definition, findings: Findings, project: Project) -> None:
    caps = list(_cost_caps(call, project)) if call.policy.cost_units else []
    for what, cap in (*caps, ("max_cost_units", definition.limits.max_cost_units)):
        if cap is not None and call.policy.cost_units > cap:
            message = f"A cost of {call.policy.cost_units:g} never fits {what}, which is {cap:g}."
            findings.add("over-limit", policy_location(call, "cost_units", findings), message)


def _cost_caps(call: Call, project: Project) -> Iterator[tuple[str, float | None]]:
    queue, group = call.policy.queue, call.policy.concurrency_group
    for resources in project.resources:
        if queue in resources.queues:
            yield f"the cost_budget of the queue {queue!r}", resources.queues[queue].cost_budget
        for key, budget in resources.groups.items():
            if group and _surely_matches(group.source, key):
                yield f"the cost_budget of the group {key!r}", budget.cost_budget


def _check_queue(call: Call, findings: Findings, project: Project) -> None:
    queue = call.policy.queue
    declared = {name for resources in project.resources for name in resources.queues}
    if queue not in declared and (close := lookalike(queue, sorted(declared))):
        message = f"The queue {queue!r} has no limits, but {close!r} has. Is it a misspelling?"
        findings.add("similar-name", policy_location(call, "queue", findings), message)


def _check_group(call: Call, findings: Findings, project: Project) -> None:
    group, limit = call.policy.concurrency_group, call.policy.concurrency_limit
    if limit and not group:
        message = "`concurrency_limit` counts the tasks of a group. Add a `concurrency_group`."
        findings.add(
            "limit-without-group", policy_location(call, "concurrency_limit", findings), message
        )
    if group and not limit and not _has_own_budget(group.source, project):
        limited = [*project.limited_groups, *_budgeted_groups(project)]
        if not any(_may_match(group, key) for key in limited):
            fix = " Add `concurrency_limit`, or name it under `groups` in a resources document."
            message = (
                f"The group {group.source!r} has no limit.{hint(group.source, limited) or fix}"
            )
            findings.add(
                "unlimited-group", policy_location(call, "concurrency_group", findings), message
            )


def _has_own_budget(group: str, project: Project) -> bool:
    """Whether resources name exactly this group, which spares a search through patterns."""
    return any(group in it.groups and _limits(it.groups[group]) for it in project.resources)


def _budgeted_groups(project: Project) -> Iterator[str]:
    for resources in project.resources:
        yield from (key for key, budget in resources.groups.items() if _limits(budget))


def _limits(budget: ResourceLimits) -> bool:
    return bool(budget.concurrency_limit or budget.cost_budget or budget.rate_limit)


def _surely_matches(group: str, key: str) -> bool:
    return group == key or fnmatchcase(_TEMPLATE.sub("\0", group), key)


def _may_match(group: Expression, key: str) -> bool:
    pattern = _TEMPLATE.sub("*", key)
    own_pattern = "*".join(map(escape, _TEMPLATE.split(group.source)))
    return _surely_matches(group.source, pattern) or fnmatchcase(pattern, own_pattern)
