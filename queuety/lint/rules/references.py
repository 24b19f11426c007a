"""Names that lead from one document to another."""

from collections.abc import Iterable

from queuety.definitions.model import Definition
from queuety.definitions.steps import Child, Location, Start
from queuety.lint.problems import Findings
from queuety.lint.project import Project
from queuety.lint.spelling import hint


def check_reference(
    name: str, at: Location, findings: Findings, project: Project, *, as_child: bool = False
) -> Definition | None:
    found = project.find(name)
    if isinstance(found, Definition) and not (as_child and found.kind == "machine"):
        return found
    neighbour = None if found else project.neighbours.by_name.get(name)
    if name in project.invalid_names or (neighbour and not project.is_applying):
        return None  # the definition exists, but has errors of its own
    if isinstance(found, Definition):
        message = f"{name!r} is a machine, and `workflow` runs only workflows. Use `start`."
    elif found:
        message = f"{name!r} names resources, which can't be run."
    elif neighbour:
        message = f"{name!r} has not been applied. Apply {neighbour.document.file} too."
    else:
        message = f"There is no definition named {name!r}.{hint(name, project.definitions)}"
    findings.add("unknown-definition", at, message)
    return None


def with_callees(names: Iterable[str], project: Project) -> list[Definition]:
    """The definitions with these names, and all that they run or start, directly or not."""
    found: dict[str, Definition] = {}
    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in found and (definition := project.definition(name)):
            found[name] = definition
            steps = definition.steps.values()
            pending += (step.workflow for step in steps if isinstance(step, Child))
            pending += (step.definition for step in steps if isinstance(step, Start))
    return list(found.values())
