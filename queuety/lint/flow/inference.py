"""The shape of an expression's value."""

from functools import reduce

from jinja2 import nodes

from queuety.definitions.templates.values import DEFAULT_FILTERS
from queuety.lint import shapes
from queuety.lint.flow.context import Context
from queuety.lint.json_schemas import shape_of_constant
from queuety.lint.shapes import (
    ANY,
    DECIMAL,
    INTEGER,
    LIST,
    NULL,
    NUMBER,
    TEXT,
    Form,
    Shape,
    either,
    list_of,
)

_TEXT_FILTERS = (
    "capitalize center filesizeformat format indent join lower minus plus quote replace "
    "string striptags title trim upper urlencode wordwrap"
)
_FILTERS = {
    **dict.fromkeys(_TEXT_FILTERS.split(), TEXT),
    **dict.fromkeys(("count", "length", "wordcount"), INTEGER),
    **dict.fromkeys(("e", "escape", "forceescape", "safe"), shapes.MARKUP),
    **dict.fromkeys(("batch", "dictsort", "groupby", "items", "slice"), LIST),
    "decimal": DECIMAL,
    "tojson": shapes.JSON,
}
_SUM_OF_DECIMALS = either(DECIMAL, INTEGER)  # the sum of no decimals is the integer 0
_KEEP_MARKUP = ("capitalize", "center", "format", "indent", "lower", "string", "trim", "upper")
_KEEP_ITEMS = ("list", "reject", "rejectattr", "select", "selectattr", "sort", "unique")


def infer(node: nodes.Node | None, context: Context) -> Shape:
    match node:
        case None | nodes.Name(name="null"):
            return NULL
        case nodes.Template() | nodes.Concat():
            return TEXT
        case nodes.Const():
            return shape_of_constant(node.value)
        case nodes.Name():
            return context.named(node.name) or ANY
        case nodes.Getattr(attr=key) | nodes.Getitem(arg=nodes.Const(value=str() | int() as key)):
            return infer(node.node, context).at(key)
        case nodes.Compare() | nodes.Not() | nodes.Test():
            return shapes.BOOLEAN
        case nodes.CondExpr():
            return either(infer(node.expr1, context), infer(node.expr2, context))
        case nodes.List() | nodes.Tuple():
            return list_of(either(*(infer(item, context) for item in node.items)))
        case nodes.Dict():
            return _mapping(node, context)
        case nodes.BinExpr():
            return _binary(node, infer(node.left, context), infer(node.right, context))
        case nodes.Neg() | nodes.Pos() if infer(node.node, context).form is Form.DECIMAL:
            return DECIMAL
        case nodes.Neg(node=nodes.Const(value=int() | float() as number)):
            return shape_of_constant(-number)
        case nodes.Filter():
            return _filter(node, context)
        case nodes.Call(node=nodes.Name(name="range")):
            return list_of(INTEGER)
    return ANY


def _mapping(node: nodes.Dict, context: Context) -> Shape:
    fields = {}
    for pair in node.items:
        if not (isinstance(pair.key, nodes.Const) and isinstance(pair.key.value, str)):
            return shapes.MAPPING
        fields[pair.key.value] = infer(pair.value, context)
    return shapes.mapping(fields)


def _binary(node: nodes.BinExpr, left: Shape, right: Shape) -> Shape:
    both = either(left, right)
    if isinstance(node, nodes.And | nodes.Or):
        return both
    if Form.DECIMAL in (left.form, right.form):
        may_be_a_format = isinstance(node, nodes.Mod) and left.can_be("string") and not left.form
        return ANY if may_be_a_format else DECIMAL
    if both.only("integer", "number"):
        return INTEGER if both.only("integer") and node.operator not in ("/", "**") else NUMBER
    if isinstance(node, nodes.Add) and both.only("array"):
        return both
    return TEXT if isinstance(node, nodes.Add) and both.only("string") else ANY


def _filter(node: nodes.Filter, context: Context) -> Shape:
    if node.name in _KEEP_MARKUP and infer(node.node, context).form is Form.MARKUP:
        return shapes.MARKUP
    if node.name in _FILTERS:
        return _FILTERS[node.name]
    if node.name == "map":
        return _mapped(node, context)
    if node.name == "sum":
        return _SUM_OF_DECIMALS if picked_item(node, context).form is Form.DECIMAL else ANY
    if node.name in ("int", "float") and not (node.args or node.kwargs):
        return INTEGER if node.name == "int" else NUMBER
    subject = infer(node.node, context)
    if node.name in ("abs", "round"):
        if subject.form is Form.DECIMAL:
            return subject
        return ANY if subject.can_be("string") and uses_decimal(node) else NUMBER
    if node.name in DEFAULT_FILTERS and node.args:
        return either(subject, infer(node.args[0], context))
    item = subject.item if subject.only("array") else ANY
    if node.name in _KEEP_ITEMS:
        return list_of(item)
    if node.name in ("min", "max") and item.form:
        return item
    return item if node.name in ("first", "last") else ANY


def _mapped(node: nodes.Filter, context: Context) -> Shape:
    """The shape of a `map` filter's result. Its items are known only if they have a `Form`."""
    match node.args:
        case [nodes.Const(value=str(name)), *_]:
            item = _FILTERS.get(name, ANY)
        case _:
            item = picked_item(node, context) if len(node.kwargs) == 1 else ANY
    return list_of(item) if item.form else LIST


def picked_item(node: nodes.Filter, context: Context) -> Shape:
    """What `map` or `sum` takes from each item, by its `attribute` if it has one."""
    item = infer(node.node, context).item
    match [*node.args[:1], *(it.value for it in node.kwargs if it.key == "attribute")]:
        case []:
            return item
        case [nodes.Const(value=str(path))]:
            return reduce(Shape.at, path.split("."), item)
    return ANY


def uses_decimal(node: nodes.Expr) -> bool:
    """Whether the `decimal` filter is applied anywhere inside a node, also through `map`."""
    is_named = any(constant.value == "decimal" for constant in node.find_all(nodes.Const))
    return is_named or any(each.name == "decimal" for each in node.find_all(nodes.Filter))
