"""Checks what the operators and filters of a template are given."""

from collections import Counter
from collections.abc import Iterator

from jinja2 import nodes

from queuety.definitions.steps import Location
from queuety.definitions.templates.arithmetic import ADVICE
from queuety.definitions.templates.numerals import is_numeral, looks_like_a_sum
from queuety.definitions.templates.syntax import spell
from queuety.definitions.templates.values import is_zero_padding
from queuety.lint.flow.context import Context
from queuety.lint.flow.decimals import misused_decimals, tested_decimals
from queuety.lint.flow.inference import infer, picked_item, uses_decimal
from queuety.lint.problems import Findings
from queuety.lint.shapes import ANY, TEXT, Form, Shape

_VIEWS = ("keys", "items")


def check_operators(
    tree: nodes.Node, at: Location, context: Context, findings: Findings, *, is_condition: bool
) -> None:
    context = _with_local_names(tree, context)
    misuses = list(tested_decimals(tree, context)) if is_condition else []
    for node in (tree, *tree.find_all(nodes.Node)):
        misuses += misused_decimals(node, context)
        if numeral := next(_numeral_operands(node, context), None):
            misuses.append((numeral, ADVICE))
        if difference := _difference_from_jinja(node, context):
            findings.add("expression", at, difference)
    for name, advice in misuses:
        message = f"{name} is a decimal, which is stored as text. {advice}."
        findings.add("wrong-type", at, message, near=name, certain=False)


def _with_local_names(tree: nodes.Node, context: Context) -> Context:
    """Adds the names that `for` and `set` tags bind. A name bound twice may hold anything."""
    bound = Counter(name.name for name in tree.find_all(nodes.Name) if name.ctx == "store")
    single = {name for name, count in bound.items() if count == 1 and not context.named(name)}
    context = context.with_names(**dict.fromkeys(bound, ANY))
    for tag in tree.find_all((nodes.For, nodes.Assign, nodes.AssignBlock)):
        match tag:
            case nodes.For(target=nodes.Name(name=name)):
                shape = infer(tag.iter, context).item
            case nodes.Assign(target=nodes.Name(name=name)):
                shape = infer(tag.node, context)
            case nodes.AssignBlock(target=nodes.Name(name=name)):
                shape = infer(tag.filter, context) if tag.filter else TEXT
            case _:
                continue
        if name in single:
            context = context.with_names(**{name: shape})
    return context


def _numeral_operands(node: nodes.Node, context: Context) -> Iterator[str]:
    """The decimals, still text, that a node would calculate with."""
    match node:
        case nodes.And() | nodes.Or():
            pass
        case nodes.BinExpr():
            yield from map(_spell, _numerals_of_operator(node, context))
        case nodes.Neg() | nodes.Pos() | nodes.Filter(name="abs" | "round"):
            if _is_numeral(infer(node.node, context)):
                yield _spell(node.node)
        case nodes.Filter(name="sum") if not node.args[1:]:
            has_start = any(keyword.key == "start" for keyword in node.kwargs)
            if _is_numeral(picked_item(node, context)) and not has_start:
                yield f"What is summed from {_spell(node.node)}"


def _numerals_of_operator(node: nodes.BinExpr, context: Context) -> list[nodes.Expr]:
    left, right = infer(node.left, context), infer(node.right, context)
    is_exact = Form.DECIMAL in (left.form, right.form) or uses_decimal(node)
    if is_exact or is_zero_padding(node) or _works_on_text(node, left, right):
        return []
    return [it for it, shape in ((node.left, left), (node.right, right)) if _is_numeral(shape)]


def _works_on_text(node: nodes.BinExpr, left: Shape, right: Shape) -> bool:
    """Whether the operator may well be meant to join text, or to fill a format."""
    if not isinstance(node, nodes.Add):
        return isinstance(node, nodes.Mod) and not _is_amount(left)
    if left.choices and right.choices:
        return not looks_like_a_sum(min(left.choices), min(right.choices))
    return not (_is_amount(left) and _is_amount(right))


def _is_amount(shape: Shape) -> bool:
    return _is_numeral(shape) or shape.only("integer", "number")


def _is_numeral(shape: Shape) -> bool:
    is_constant = shape.only("string") and shape.choices and all(map(is_numeral, shape.choices))
    return shape.form is Form.NUMERAL or bool(is_constant)


def _spell(node: nodes.Node | None) -> str:
    return repr(node.value) if isinstance(node, nodes.Const) else spell(node)


def _difference_from_jinja(node: nodes.Node, context: Context) -> str | None:
    """Why a node is refused, where Jinja2 would give another value than queuety does."""
    match node:
        case nodes.Add():
            forms = {infer(operand, context).form for operand in (node.left, node.right)}
            if forms & {Form.MARKUP, Form.JSON}:
                return (
                    "In Jinja2, `+` escapes the text that it joins to a result of `e`, `safe` "
                    "or `tojson`. Join with `~`."
                )
        case nodes.Filter(name="e" | "escape") if infer(node.node, context).form is Form.JSON:
            return "In Jinja2, `e` leaves a result of `tojson` as it is. Write `forceescape`."
        case nodes.Sub() if _is_view(node.left) or _is_view(node.right):
            return "keys() and items() give lists, not sets. Write `a | reject('in', b)`."
        case nodes.Compare(ops=[link]) if link.op not in ("in", "notin"):
            if _is_view(node.expr) and _is_view(link.expr):
                return (
                    "keys() and items() give lists, not sets, so their order would count. "
                    "Compare them after `| sort`, or write `a | reject('in', b)`."
                )
    return None


def _is_view(node: nodes.Node) -> bool:
    return (
        isinstance(node, nodes.Call)
        and isinstance(node.node, nodes.Getattr)
        and node.node.attr in _VIEWS
    )
