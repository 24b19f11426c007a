"""What a template reads from its scope, found without evaluating it."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from jinja2 import nodes

from queuety.definitions.templates.syntax import parse
from queuety.definitions.templates.values import DEFAULT_FILTERS, PRESENCE_TESTS


class Read(NamedTuple):
    name: str
    keys: tuple[str | int, ...] = ()  # the keys after the name, up to the first computed one
    optional: bool = False  # under `default`, `is defined`, `in` or `get`, so it may be missing


@lru_cache(maxsize=4096)
def reads(text: str, bare: bool) -> tuple[Read, ...]:
    return tuple(dict.fromkeys(_reads(parse(text, bare), {"null"}, optional=False)))


def as_read(node: nodes.Node) -> Read | None:
    """The node as a `Read`, if it is nothing but a name and fixed keys."""
    match node:
        case nodes.Name():
            return Read(node.name)
        case nodes.Getattr(attr=key) | nodes.Getitem(arg=nodes.Const(value=str() | int() as key)):
            owner = as_read(node.node)
            return owner and Read(owner.name, (*owner.keys, key))
    return None


def _reads(node: nodes.Node, local: set[str], optional: bool) -> Iterator[Read]:
    if read := as_read(node):
        if read.name not in local:
            yield read._replace(optional=optional)
    elif isinstance(node, nodes.For):
        yield from _reads(node.iter, local, optional)
        yield from _block_reads(node, ("else_",), local)
        yield from _block_reads(node, ("test",), local | _targets(node.target))
        yield from _block_reads(node, ("body",), local | {"loop"} | _targets(node.target))
    elif isinstance(node, nodes.AssignBlock):
        yield from _block_reads(node, ("body", "filter"), local)
        local |= _targets(node.target)
    elif isinstance(node, nodes.Assign):
        yield from _reads(node.node, local, optional)
        local |= _targets(node.target)
    else:
        probed, others = _split(node)
        if probed:
            yield from _reads(probed, local, optional=True)
        for other in others:
            yield from _reads(other, local, optional)


def _block_reads(node: nodes.Node, fields: tuple[str, ...], local: set[str]) -> Iterator[Read]:
    """The reads inside a tag's blocks. A name that `set` binds there is local to them."""
    inner = set(local)
    for field in fields:
        for child in node.iter_child_nodes(only=(field,)):
            yield from _reads(child, inner, optional=False)


def _split(node: nodes.Node) -> tuple[nodes.Node | None, list[nodes.Node]]:
    """The operand whose absence a node tolerates, and its other operands."""
    others = list(node.iter_child_nodes(exclude=("node",)))
    match node:
        case nodes.Filter() | nodes.Test() if node.name in (*DEFAULT_FILTERS, *PRESENCE_TESTS):
            return node.node, others
        case nodes.Compare(expr=nodes.Const(), ops=[nodes.Operand(op="in" | "notin") as link]):
            if as_read(link.expr):
                return nodes.Getitem(link.expr, node.expr, "load"), []
        case nodes.Call(node=nodes.Getattr(node=owner, attr="get"), args=[key, *_]):
            return nodes.Getitem(owner, key, "load"), others
        case nodes.Call(node=nodes.Getattr(node=owner)):
            return None, [owner, *others]
        case nodes.Call():
            return None, others
    return None, list(node.iter_child_nodes())


def _targets(target: nodes.Node) -> set[str]:
    names = (target, *target.find_all(nodes.Name))
    return {name.name for name in names if isinstance(name, nodes.Name)}
