"""Nodes and edges, with no layout and no markup."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Shape: TypeAlias = Literal["start", "end", "task", "wait", "choice", "fork", "join", "state"]

START, END, ANY_STATE = "{{#start}}", "{{#end}}", "{{#any}}"  # no state can have such a name


@dataclass(frozen=True)
class Node:
    id: str  # a step's path or a state's name; the id of any other node holds a `#`
    shape: Shape
    label: str
    detail: str = ""  # the second line of the label


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    label: str = ""
    dashed: bool = False  # for errors, compensations and timers


@dataclass(frozen=True)
class Graph:
    name: str
    nodes: list[Node] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)

    def add(self, id: str, shape: Shape, label: str, detail: str = "") -> str:
        self.nodes.append(Node(id, shape, _line(label), "" if detail == label else _line(detail)))
        return id

    def link(self, source: str, target: str, label: str = "", dashed: bool = False) -> None:
        self.edges.append(Edge(source, target, _line(label), dashed))


def _line(text: str, width: int = 80) -> str:
    """One short line, with nothing in it that a terminal would act on."""
    line = "".join(each if each.isprintable() else "�" for each in " ".join(text.split()))
    return line if len(line) <= width else line[: width - 1] + "…"
