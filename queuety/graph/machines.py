"""A machine as a graph: a node for each state, and an edge for each transition."""

from collections.abc import Iterable, Mapping

from queuety.definitions.model import Machine, Transition
from queuety.graph.labels import outline, written
from queuety.graph.model import ANY_STATE, START, Graph


def machine_graph(machine: Machine) -> Graph:
    graph = Graph(machine.name)
    graph.link(graph.add(START, "start", "start"), machine.initial)
    for name, state in machine.states.items():
        detail = outline(state.action) if state.action else state.terminal or ""
        graph.add(name, "end" if state.terminal else "state", name, detail)
        _link_triggers(graph, name, state.on, state.after)
        _link(graph, name, "on done", state.on_done)
        _link(graph, name, "on error", state.on_error, dashed=True)
    if machine.on or machine.after:
        graph.add(ANY_STATE, "fork", "any state")
        _link_triggers(graph, ANY_STATE, machine.on, machine.after)
    return graph


def _link_triggers(
    graph: Graph, source: str, on: Mapping[str, Iterable[Transition]], timers: Iterable[Transition]
) -> None:
    for event, choices in on.items():
        _link(graph, source, event, choices)
    _link(graph, source, "after", timers, dashed=True)


def _link(
    graph: Graph, source: str, trigger: str, choices: Iterable[Transition], dashed: bool = False
) -> None:
    for choice in choices:
        words = [
            trigger,
            written(choice.delay) if choice.delay else "",
            f"if {written(choice.condition)}" if choice.condition else "",
            f"[{choice.guard.handler}]" if choice.guard else "",
            f"/ {outline(choice.steps)}" if choice.steps else "",
            "" if choice.to else "(stays)",
        ]
        graph.link(source, choice.to or source, " ".join(filter(None, words)), dashed)
