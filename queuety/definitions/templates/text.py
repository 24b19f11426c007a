"""Turns the tree of a text template, with its `if`, `for` and `set` tags, into a function."""

from collections.abc import Callable, Iterable
from functools import singledispatch
from typing import Any, TypeAlias

from jinja2 import nodes

from queuety.definitions.expressions import Evaluator, Scope
from queuety.definitions.templates import bounds
from queuety.definitions.templates.values import text_of, value_of
from queuety.errors import ExpressionError


class _Page:
    """The text so far, and what it has cost."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.size = 0
        self.passes = 0

    def write(self, text: str) -> None:
        self.size += len(text)
        bounds.check_size(self.size)
        self.parts.append(text)

    def count_passes(self, passes: int) -> None:
        self.passes += passes
        if self.passes > bounds.MAX_ITEMS:
            raise OverflowError(f"a template's loops make at most {bounds.MAX_ITEMS:,} passes")


Names: TypeAlias = dict[str, Any]
Writer: TypeAlias = Callable[[Names, _Page], None]


def renderer(template: nodes.Template) -> Evaluator:
    write = _block(template.body)

    def render(scope: Scope) -> str:
        page = _Page()
        write(dict(scope), page)
        return "".join(page.parts)

    return render


def _block(body: Iterable[nodes.Node]) -> Writer:
    writers = [_writer(node) for node in body]

    def write(names: Names, page: _Page) -> None:
        for writer in writers:
            writer(names, page)

    return write


@singledispatch
def _writer(node: nodes.Node) -> Writer:
    raise ExpressionError("The only tags that a template can use are if, for, set and raw.")


@_writer.register
def _output(node: nodes.Output) -> Writer:
    parts = [text_of(part) for part in node.nodes]
    return lambda names, page: page.write("".join([part(names) for part in parts]))


@_writer.register
def _if(node: nodes.If) -> Writer:
    cases = [(value_of(case.test), _block(case.body)) for case in (node, *node.elif_)]
    otherwise = _block(node.else_)
    return lambda names, page: next((body for test, body in cases if test(names)), otherwise)(
        names, page
    )


@_writer.register
def _set(node: nodes.Assign) -> Writer:
    bind, value = _binder(node.target), value_of(node.node)
    return lambda names, page: names.update(bind(value(names)))


@_writer.register
def _for(node: nodes.For) -> Writer:
    if node.recursive:
        raise ExpressionError("A loop in a template can't be recursive.")
    bind, items_of = _binder(node.target), value_of(node.iter)
    wanted = value_of(node.test or nodes.Const(True))
    body, otherwise = _block(node.body), _block(node.else_)

    def write(names: Names, page: _Page) -> None:
        candidates = items_of(names)
        page.count_passes(len(candidates))
        items = [item for item in candidates if wanted(names | bind(item))]
        for index, item in enumerate(items):
            body(names | bind(item) | {"loop": _loop(index, len(items))}, page)
        if not items:
            otherwise(names, page)

    return write


def _loop(index: int, length: int) -> Names:
    return {
        "index": index + 1,
        "index0": index,
        "revindex": length - index,
        "revindex0": length - index - 1,
        "first": index == 0,
        "last": index == length - 1,
        "length": length,
    }


def _binder(target: nodes.Node) -> Callable[[Any], Names]:
    if isinstance(target, nodes.Name):
        return lambda value: {target.name: value}
    if not isinstance(target, nodes.Tuple):
        raise ExpressionError("A template can only set plain names.")
    binders = [_binder(item) for item in target.items]
    return lambda values: {
        name: value
        for bind, item in zip(binders, values, strict=True)
        for name, value in bind(item).items()
    }
