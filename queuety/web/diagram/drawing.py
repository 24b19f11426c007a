"""The geometry of a definition's diagram. A template turns it into SVG."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from queuety.definitions.model import Definition
from queuety.graph import Edge, Node, graph_of
from queuety.text import shorten, width
from queuety.web.diagram.layout import Box, TooLarge, lay_out

# The text is monospaced, so its width is known without a browser. These go with debugger.css.
_LABEL_CELL, _SMALL_CELL = 7.6, 6.4
_MOST_CELLS = 34
_MODULE = re.compile(r"\b[a-zA-Z_][\w.]*:(?=[a-zA-Z_])")
_LOOP_REACH, _LOOP_LINE = 26, 15


@dataclass
class Figure:
    node: Node
    box: Box
    label: str
    detail: str


@dataclass
class Arrow:
    edge: Edge
    box: Box  # of its label
    label: str
    path: str = ""


@dataclass
class Drawing:
    width: float
    height: float
    figures: list[Figure]
    arrows: list[Arrow]


@lru_cache(maxsize=64)
def draw(definition: Definition) -> Drawing | None:
    """None if the definition is too large to draw."""
    graph = graph_of(definition)
    figures = [_figure(node) for node in graph.nodes]
    boxes = {figure.node.id: figure.box for figure in figures}
    arrows, loops = [], defaultdict(list)
    for edge in graph.edges:
        if edge.source == edge.target:
            loops[boxes[edge.source]].append(_arrow(edge))
        else:
            arrows.append(_arrow(edge))
    for box, own in loops.items():
        box.right_margin = _LOOP_REACH + max(loop.box.width for loop in own)
        box.height = max(box.height, _LOOP_LINE * len(own))
    links = [(boxes[each.edge.source], boxes[each.edge.target], each.box) for each in arrows]
    try:
        routes, width, height = lay_out(list(boxes.values()), links)
    except TooLarge:
        return None
    for arrow, route in zip(arrows, routes, strict=True):
        arrow.path = _path(route)
    for box, own in loops.items():
        arrows += _place_loops(box, own)
    return Drawing(width, height, figures, arrows)


def _figure(node: Node) -> Figure:
    label, detail = _shortened(node.label), _shortened(node.detail.removesuffix(f":{node.label}"))
    if node.shape == "start":
        return Figure(node, Box(14, 14), "", "")
    across = max(width(label) * _LABEL_CELL, width(detail) * _SMALL_CELL) + 28
    return Figure(node, Box(across, 44 if detail else 30), label, detail)


def _arrow(edge: Edge) -> Arrow:
    label = _shortened(edge.label)
    return Arrow(edge, Box(width(label) * _SMALL_CELL + 8, 16) if label else Box(), label)


def _shortened(text: str) -> str:
    """Fit a label, first by dropping a handler's module. A tooltip has the whole text."""
    if width(text) > _MOST_CELLS:
        text = _MODULE.sub("", text)
    return shorten(text, _MOST_CELLS, "…")


def _path(route: list[Box]) -> str:
    """Straight through each box on the way, with a curve from one row to the next."""
    way = 1 if route[0].y < route[-1].y else -1
    parts: list[str] = []
    for start, end in pairwise(route):
        x1 = _port(start, end) if start is route[0] else start.x
        x2 = _port(end, start) if end is route[-1] else end.x
        y1, y2 = start.y + way * start.height / 2, end.y - way * end.height / 2
        if end is route[-1]:
            y2 -= way * 6  # the arrow's head
        bend = (y1 + y2) / 2
        parts.append(f"{'L' if parts else 'M'}{x1:.1f} {y1:.1f}")
        parts.append(f"C{x1:.1f} {bend:.1f} {x2:.1f} {bend:.1f} {x2:.1f} {y2:.1f}")
    return "".join(parts)


def _port(node: Box, toward: Box) -> float:
    """Where an edge meets a node: as nearly in line with the rest of it as the node allows."""
    reach = max(node.width / 2 - 16, 0)
    return node.x + max(-reach, min(reach, toward.x - node.x))


def _place_loops(node: Box, loops: list[Arrow]) -> list[Arrow]:
    side = node.x + node.width / 2
    for number, loop in enumerate(loops):
        y = node.y + (number - (len(loops) - 1) / 2) * _LOOP_LINE
        loop.box.x, loop.box.y = side + _LOOP_REACH + loop.box.width / 2, y
        loop.path = f"M{side:.1f} {y - 5:.1f}h16a5 5 0 0 1 0 10h-10"
    return loops
