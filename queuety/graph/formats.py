"""A graph as Mermaid or DOT. Nodes are numbered, so that no name can be taken for syntax."""

import re
from collections.abc import Callable

from queuety.graph.model import Graph, Node, Shape

_MERMAID_SHAPES: dict[Shape, tuple[str, str]] = {
    "start": ("((", "))"),
    "end": ("([", "])"),
    "task": ("[", "]"),
    "wait": ("[/", "/]"),
    "choice": ("{{", "}}"),
    "fork": ("[/", "\\]"),
    "join": ("[\\", "/]"),
    "state": ("(", ")"),
}
_DOT_SHAPES: dict[Shape, str] = {
    "start": "shape=circle",
    "end": "shape=box, style=rounded, peripheries=2",
    "task": "shape=box",
    "wait": "shape=parallelogram",
    "choice": "shape=hexagon",
    "fork": "shape=trapezium",
    "join": "shape=invtrapezium",
    "state": "shape=box, style=rounded",
}
_MERMAID_MARKUP = re.compile(
    r"""
      [^\w .,:()/='-]                  # quotes, HTML, and most of Markdown
    | (?<![^\W_])_ | _(?![^\W_])       # emphasis, but not snake_case
    | ^- | (?<=\d)[.)](?=\ |$)         # lists
    | :(?![\w.]+$)                     # icons and styles, but not module:name
    """,
    re.VERBOSE,
)


def to_mermaid(graph: Graph) -> str:
    ids = _numbered(graph)
    lines = ["flowchart TD"]
    for node in graph.nodes:
        left, right = _MERMAID_SHAPES[node.shape]
        lines.append(f'  {ids[node.id]}{left}"{_label(node, _mermaid_text, "<br>")}"{right}')
    for edge in graph.edges:
        arrow = "-.->" if edge.dashed else "-->"
        label = f'|"{_mermaid_text(edge.label)}"|' if edge.label else ""
        lines.append(f"  {ids[edge.source]} {arrow}{label} {ids[edge.target]}")
    return "\n".join(lines)


def to_dot(graph: Graph) -> str:
    ids = _numbered(graph)
    lines = [f'digraph "{_dot_text(graph.name)}" {{']
    for node in graph.nodes:
        label = _label(node, _dot_text, r"\n")
        lines.append(f'  {ids[node.id]} [label="{label}", {_DOT_SHAPES[node.shape]}];')
    for edge in graph.edges:
        look = f'label="{_dot_text(edge.label)}"' + (", style=dashed" if edge.dashed else "")
        lines.append(f"  {ids[edge.source]} -> {ids[edge.target]} [{look}];")
    return "\n".join([*lines, "}"])


def _numbered(graph: Graph) -> dict[str, str]:
    return {node.id: f"n{number}" for number, node in enumerate(graph.nodes)}


def _label(node: Node, escape: Callable[[str], str], line_break: str) -> str:
    return line_break.join(escape(line) for line in (node.label, node.detail) if line) or " "


def _mermaid_text(text: str) -> str:
    return _MERMAID_MARKUP.sub(lambda found: f"#{ord(found[0])};", text)


def _dot_text(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
