"""Diagrams of definitions: one neutral graph, and its text in Mermaid and DOT."""

from queuety.definitions.model import Definition, Machine, Workflow
from queuety.graph.formats import to_dot, to_mermaid
from queuety.graph.machines import machine_graph
from queuety.graph.model import Edge, Graph, Node
from queuety.graph.workflows import workflow_graph

__all__ = ["Edge", "Graph", "Node", "dot", "graph_of", "mermaid"]


def graph_of(definition: Definition) -> Graph:
    if isinstance(definition, Machine):
        return machine_graph(definition)
    assert isinstance(definition, Workflow)
    return workflow_graph(definition)


def mermaid(definition: Definition) -> str:
    return to_mermaid(graph_of(definition))


def dot(definition: Definition) -> str:
    return to_dot(graph_of(definition))
