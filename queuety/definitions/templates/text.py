"""Turns the tree of a text template, with its `if`, `for` and `set` tags, into a function."""

from collections.abc import Callable, Iterable
from functools import singledispatch
from typing import Any, TypeAlias

from jinja2 import StrictUndefined, nodes
from jinja2.runtime import LoopContext

from queuety.definitions.templates import Evaluator, Scope, bounds
from queuety.definitions.templates.values import BLOCK_TEXT, text_of, value_of
from queuety.errors import ExpressionError


class _Output:
    """The text rendered so far, and its size and loop passes, which are limited."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.size = 0
        self.passes = 0

    def write(self, text: str) -> None:
        self.size += len(text)
        bounds.check_size(self.size)
        self.parts.append(text)

    def take_since(self, start: int) -> str:
        """Removes and returns the parts from index `start` on. Their size still counts."""
        text = "".join(self.parts[start:])
        del self.parts[start:]
        return text

    def count_passes(self, passes: int) -> None:
        self.passes += passes
        if self.passes > bounds.MAX_ITEMS:
            raise OverflowError(f"a template's loops make at most {bounds.MAX_ITEMS:,} passes")


Names: TypeAlias = dict[str, Any]
Writer: TypeAlias = Callable[[Names, _Output], None]


def renderer(template: nodes.Template) -> Evaluator:
    write = _block(template.body)

    def render(scope: Scope) -> str:
        output = _Output()
        write(dict(scope), output)
        return "".join(output.parts)

    return render


def _block(body: Iterable[nodes.Node]) -> Writer:
    writers = [_writer(node) for node in body]

    def write(names: Names, output: _Output) -> None:
        for writer in writers:
            writer(names, output)

    return write


@singledispatch
def _writer(node: nodes.Node) -> Writer:
    raise ExpressionError("The only tags that a template can use are if, for, set and raw.")


@_writer.register
def _output(node: nodes.Output) -> Writer:
    parts = [text_of(part) for part in node.nodes]
    return lambda names, output: output.write("".join([part(names) for part in parts]))


@_writer.register
def _if(node: nodes.If) -> Writer:
    cases = [(value_of(case.test), _block(case.body)) for case in (node, *node.elif_)]
    otherwise = _block(node.else_)
    return lambda names, output: next((body for test, body in cases if test(names)), otherwise)(
        names, output
    )


@_writer.register
def _set(node: nodes.Assign) -> Writer:
    bind, value = _binder(node.target), value_of(node.node)
    return lambda names, output: names.update(bind(value(names)))


@_writer.register
def _set_block(node: nodes.AssignBlock) -> Writer:
    bind, body = _binder(node.target), _block(node.body)
    value = value_of(node.filter or nodes.Name(BLOCK_TEXT, "load"))

    def write(names: Names, output: _Output) -> None:
        inner, start = dict(names), len(output.parts)
        body(inner, output)
        names.update(bind(value(inner | {BLOCK_TEXT: output.take_since(start)})))

    return write


@_writer.register
def _for(node: nodes.For) -> Writer:
    if node.recursive:
        raise ExpressionError("A loop in a template can't be recursive.")
    if any(name.name == "loop" and name.ctx == "store" for name in node.find_all(nodes.Name)):
        raise ExpressionError("`loop` can't be set in a loop. Choose another name.")
    bind, items_of = _binder(node.target), value_of(node.iter)
    wanted = value_of(node.test or nodes.Const(True))
    body, otherwise = _block(node.body), _block(node.else_)

    def write(names: Names, output: _Output) -> None:
        candidates = items_of(names)
        output.count_passes(len(candidates))
        items = [item for item in candidates if wanted(names | bind(item))]
        for item, loop in LoopContext(items, StrictUndefined):
            body(names | bind(item) | {"loop": loop}, output)
        if not items:
            otherwise(dict(names), output)

    return write


def _binder(target: nodes.Node) -> Callable[[Any], Names]:
    if isinstance(target, nodes.Name):
        if target.name == "null":
            raise ExpressionError("`null` can't be set. Choose another name.")
        return lambda value: {target.name: value}
    if not isinstance(target, nodes.Tuple):
        raise ExpressionError("A template can only set plain names.")
    binders = [_binder(item) for item in target.items]
    return lambda values: {
        name: value
        for bind, item in zip(binders, values, strict=True)
        for name, value in bind(item).items()
    }
