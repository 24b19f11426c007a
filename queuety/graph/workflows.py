"""A workflow as a graph: each step becomes a subgraph with one entry and any number of exits."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from queuety.definitions import steps
from queuety.definitions.model import Workflow
from queuety.graph.labels import summary, written
from queuety.graph.model import END, START, Graph, Shape

_SHAPES: dict[str, Shape] = {
    "switch": "choice",
    "repeat": "choice",
    "parallel": "fork",
    "for_each": "fork",
    "delay": "wait",
    "wait_for": "wait",
    "wait_for_runs": "wait",
    "stop": "end",
    "fail": "end",
}


class _Exit(NamedTuple):
    node: str
    label: str = ""


class _Subgraph(NamedTuple):
    entry: str
    exits: list[_Exit]


def workflow_graph(workflow: Workflow) -> Graph:
    graph = Graph(workflow.name)
    exits = _follow(graph, [_Exit(graph.add(START, "start", "start"))], workflow.body)
    if workflow.on_failure:
        exits += _side_path(graph, START, "on failure", workflow.on_failure)
    if workflow.finally_:
        last = graph.add(f"{workflow.finally_.path}#finally", "join", "finally")
        _connect(graph, exits, last)
        exits = _follow(graph, [_Exit(last)], workflow.finally_)
    if exits:
        _connect(graph, exits, graph.add(END, "end", "end"))
    return graph


def _connect(graph: Graph, exits: Iterable[_Exit], target: str) -> None:
    for node, label in exits:
        graph.link(node, target, label)


def _follow(graph: Graph, exits: list[_Exit], step: steps.Step) -> list[_Exit]:
    subgraph = _conditional(graph, step)
    _connect(graph, exits, subgraph.entry)
    return subgraph.exits


def _side_path(graph: Graph, source: str, label: str, block: steps.Steps) -> list[_Exit]:
    subgraph = _subgraph(graph, block)
    graph.link(source, subgraph.entry, label, dashed=True)
    return subgraph.exits


def _conditional(graph: Graph, step: steps.Step) -> _Subgraph:
    if step.condition is None:
        return _subgraph(graph, step)
    choice = graph.add(f"{step.path}#if", "choice", f"if {written(step.condition)}")
    subgraph = _subgraph(graph, step)
    graph.link(choice, subgraph.entry, "yes")
    return _Subgraph(choice, [*subgraph.exits, _Exit(choice, "no")])


def _subgraph(graph: Graph, step: steps.Step) -> _Subgraph:
    """A step with its `catch` and `compensate`, but without its `if`."""
    if isinstance(step, steps.Steps) and step.steps and not (step.catch or step.compensate):
        return _sequence(graph, step)
    words = summary(step) if step.children() or step.kind != "steps" else "go on"
    label = words if step.name == step.kind or words == "go on" else step.name
    graph.add(step.path, _SHAPES.get(step.kind, "task"), label, words)
    exits = _inside(graph, step)
    if step.catch:
        exits += _side_path(graph, step.path, "catch", step.catch)
    if step.compensate:
        _side_path(graph, step.path, "compensate", step.compensate)
    return _Subgraph(step.path, exits)


def _inside(graph: Graph, step: steps.Step) -> list[_Exit]:
    """Adds what a step holds, and gives the ways out of it."""
    match step:
        case steps.Steps(steps=[_, *_]):
            body = _sequence(graph, step)
            graph.link(step.path, body.entry)
            return body.exits
        case steps.Switch():
            return _cases(graph, step)
        case steps.Parallel():
            return _join(graph, step, _branches(graph, step))
        case steps.ForEach():
            return _join(graph, step, _follow(graph, [_Exit(step.path)], step.body))
        case steps.Repeat():
            _connect(graph, _follow(graph, [_Exit(step.path, "pass")], step.body), step.path)
            return [_Exit(step.path, "done")]
        case steps.Stop() | steps.Fail():
            return []
    return [_Exit(step.path)]


def _sequence(graph: Graph, block: steps.Steps) -> _Subgraph:
    subgraphs = [_conditional(graph, step) for step in block.steps]
    for before, after in pairwise(subgraphs):
        _connect(graph, before.exits, after.entry)
    return _Subgraph(subgraphs[0].entry, subgraphs[-1].exits)


def _cases(graph: Graph, switch: steps.Switch) -> list[_Exit]:
    exits = []
    for case in switch.cases:
        subgraph = _subgraph(graph, case)
        graph.link(
            switch.path, subgraph.entry, written(case.condition) if case.condition else "else"
        )
        exits += subgraph.exits
    if all(case.condition for case in switch.cases):
        exits.append(_Exit(switch.path, "else"))
    return exits


def _branches(graph: Graph, group: steps.Parallel) -> list[_Exit]:
    subgraphs = [_conditional(graph, branch) for branch in group.branches]
    for branch, subgraph in zip(group.branches, subgraphs, strict=True):
        before = [way for sibling in branch.depends_on for way in subgraphs[sibling].exits]
        _connect(graph, before if branch.depends_on else [_Exit(group.path)], subgraph.entry)
    # In a race any branch may be the one that ends the group, whatever depends on it.
    awaited = {at for branch in group.branches for at in branch.depends_on if group.need == "all"}
    return [
        way for at, subgraph in enumerate(subgraphs) if at not in awaited for way in subgraph.exits
    ]


def _join(graph: Graph, group: steps.Parallel | steps.ForEach, exits: list[_Exit]) -> list[_Exit]:
    join = graph.add(f"{group.path}#join", "join", f"need {group.need}")
    _connect(graph, exits, join)
    return [_Exit(join)]
