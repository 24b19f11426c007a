"""Warns where a stored decimal, which is text, is compared or tested as if it were a number."""

from collections.abc import Iterator
from itertools import pairwise

from jinja2 import nodes

from queuety.definitions.templates.numerals import is_numeral
from queuety.definitions.templates.syntax import spell
from queuety.lint.flow.context import Context
from queuety.lint.flow.inference import infer, picked_item
from queuety.lint.shapes import Form, Shape

_EQUALITY = ("eq", "ne", "==", "!=", "equalto")
_MEMBERSHIP = ("in", "notin")
_COMPARED = "It never equals a number, and '0.00' is not '0'. Compare it after `| decimal`"
_TESTED = "It is true even when it is zero. Test it with `| decimal != 0`"


def misused_decimals(node: nodes.Node, context: Context) -> Iterator[tuple[str, str]]:
    """Each stored decimal that the node itself misuses: how it is spelt, and what goes wrong."""
    match node:
        case nodes.Compare():
            operands = pairwise([node.expr, *(link.expr for link in node.ops)])
            for link, (left, right) in zip(node.ops, operands, strict=True):
                yield from _compared(spell(left), infer(left, context), link.op, right, context)
        case nodes.Test(node=left, args=[right]):
            yield from _compared(spell(left), infer(left, context), node.name, right, context)
        case nodes.Filter(name="select" | "reject"):
            yield from _selected(node, infer(node.node, context).item, node.args, context)
        case nodes.Filter(name="selectattr" | "rejectattr"):
            yield from _selected(node, picked_item(node, context), node.args[1:], context)
        case nodes.Not(node=test) | nodes.And(left=test) | nodes.Or(left=test):
            yield from tested_decimals(test, context)
        case nodes.CondExpr(test=test) | nodes.If(test=test) | nodes.For(test=nodes.Expr() as test):
            yield from tested_decimals(test, context)


def tested_decimals(condition: nodes.Node, context: Context) -> Iterator[tuple[str, str]]:
    """The stored decimals whose truth value would decide the condition."""
    match condition:
        case nodes.And() | nodes.Or():
            yield from tested_decimals(condition.right, context)
        case nodes.CondExpr():
            for outcome in filter(None, (condition.expr1, condition.expr2)):
                yield from tested_decimals(outcome, context)
        case _:
            yield from _tested(spell(condition), infer(condition, context))


def _tested(name: str, shape: Shape) -> Iterator[tuple[str, str]]:
    # Testing a value that may also be null or false is a fair way to see if a decimal is there.
    if shape.form is Form.NUMERAL and shape.only("string", "integer", "number"):
        yield name, _TESTED


def _selected(
    node: nodes.Filter, item: Shape, test: list[nodes.Expr], context: Context
) -> Iterator[tuple[str, str]]:
    name = f"What is tested in {spell(node.node)}"
    match test:
        case []:
            yield from _tested(name, item)
        case [nodes.Const(value=str(operator)), right]:
            yield from _compared(name, item, operator, right, context)


def _compared(
    name: str, left: Shape, operator: str, right: nodes.Expr, context: Context
) -> Iterator[tuple[str, str]]:
    for other_name, other in _equated(operator, right, context):
        if left.form is Form.NUMERAL and _is_number(other):
            yield name, _COMPARED
        elif other.form is Form.NUMERAL and _is_number(left):
            yield other_name, _COMPARED


def _equated(operator: str, right: nodes.Expr, context: Context) -> list[tuple[str, Shape]]:
    """What an operator tests its left operand for equality with."""
    if operator in _EQUALITY:
        return [(spell(right), infer(right, context))]
    if operator not in _MEMBERSHIP:
        return []
    if isinstance(right, nodes.List | nodes.Tuple):
        return [(spell(item), infer(item, context)) for item in right.items]
    return [(f"An item of {spell(right)}", infer(right, context).item)]


def _is_number(shape: Shape) -> bool:
    """Whether the value is a number, or a literal numeral such as `'0'`."""
    if shape.choices:
        return any(map(is_numeral, shape.choices))
    return shape.can_be("integer", "number") and shape.only("integer", "number", "null")
