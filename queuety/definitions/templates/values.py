"""Turns the tree of one expression into a function of the scope."""

import operator
from collections.abc import Callable, Mapping
from functools import partial, singledispatch
from itertools import islice
from typing import Any

from jinja2 import StrictUndefined, Undefined, UndefinedError, nodes

from queuety.definitions.templates import Evaluator, Scope, arithmetic, bounds, library, ordering
from queuety.definitions.templates.library import ENVIRONMENT, FIELDS, NOTHING, find, present
from queuety.definitions.templates.syntax import accessor, spell
from queuety.definitions.templates.wording import describe
from queuety.errors import ExpressionError, did_you_mean
from queuety.values import to_json

DEFAULT_FILTERS = ("default", "d")
PRESENCE_TESTS = ("defined", "undefined")
BLOCK_TEXT = "the block"  # the name by which the filters of a block `set` get its text

_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": arithmetic.add,
    "-": operator.sub,
    "*": arithmetic.multiply,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": arithmetic.modulo,
    "**": bounds.power,
    "eq": operator.eq,
    "ne": operator.ne,
    "gt": ordering.gt,
    "gteq": ordering.ge,
    "lt": ordering.lt,
    "lteq": ordering.le,
    "in": lambda item, items: item in items,
    "notin": lambda item, items: item not in items,
}
_UNARY: dict[str, Callable[..., Any]] = {
    "not": operator.not_,
    "-": arithmetic.on_numbers(operator.neg),
    "+": arithmetic.on_numbers(operator.pos),
}

_PICK_AN_ITEM = ("first", "last", "min", "max")
_NAMES_A_FUNCTION = {
    "map": ("filter", 0),
    "select": ("test", 0),
    "reject": ("test", 0),
    "selectattr": ("test", 1),
    "rejectattr": ("test", 1),
}


class Missing(Exception):
    """A key that isn't there. `default` often swallows it, so the message is made late."""

    def __init__(self, path: str, owner: object, key: object, names: frozenset[str]) -> None:
        super().__init__(path, owner, key)
        self.names = names  # the scope's names that the owner and the key were read from

    def __str__(self) -> str:
        path, owner, key = self.args
        if path == "env":
            return f"env{accessor(key)} is not set in the worker's environment."
        whole = f"{path}{accessor(key)}" if path else key
        if isinstance(owner, Mapping):
            return f"{whole} is not defined.{did_you_mean(str(key), map(str, islice(owner, 1000)))}"
        size = f" of {len(owner)}" if isinstance(owner, list) else ""
        return f"{whole} is not defined: {path} is {describe(owner)}{size}."


@singledispatch
def value_of(node: nodes.Node) -> Evaluator:
    raise ExpressionError("This kind of expression is not supported.")


def text_of(node: nodes.Node) -> Callable[[Scope], str]:
    value = value_of(node)
    return lambda scope: str(value(scope))


def _uncopied(node: nodes.Node) -> Evaluator:
    """Like `value_of`, for a value that is only looked into: any kind of mapping will do."""
    if not isinstance(node, nodes.Name) or node.name == "null":
        return value_of(node)
    name = node.name

    def read(scope: Scope) -> Any:
        try:
            return scope[name]
        except KeyError:
            raise Missing("", scope, name, frozenset([name])) from None

    return read


@value_of.register
def _name(node: nodes.Name) -> Evaluator:
    if node.name == "null":
        return lambda scope: None
    read = _uncopied(node)

    def whole(scope: Scope) -> Any:
        value = read(scope)
        return dict(value) if type(value) is not dict and isinstance(value, Mapping) else value

    return whole


@value_of.register
def _constant(node: nodes.Const) -> Evaluator:
    value = to_json(node.value, "A constant")
    return lambda scope: value


@value_of.register
def _template_data(node: nodes.TemplateData) -> Evaluator:
    return lambda scope: node.data


@value_of.register
def _lookup(node: nodes.Getattr | nodes.Getitem) -> Evaluator:
    owner_of, path = _uncopied(node.node), spell(node.node)
    key_of = value_of(nodes.Const(node.attr) if isinstance(node, nodes.Getattr) else node.arg)
    names = frozenset(name.name for name in node.find_all(nodes.Name))

    def lookup(scope: Scope) -> Any:
        owner, key = owner_of(scope), key_of(scope)
        try:
            return owner[key]
        except (LookupError, TypeError):
            if key in FIELDS.get(type(owner), ()):
                return _found(getattr(owner, key))
            raise Missing(path, owner, key, names) from None

    return lookup


def _found(value: Any) -> Any:
    """Raises for the placeholder that Jinja2 gives for no such item, as in `[] | first`."""
    return present(value) if type(value) is StrictUndefined else value


@value_of.register
def _slice(node: nodes.Slice) -> Evaluator:
    parts = [value_of(part or nodes.Const(None)) for part in (node.start, node.stop, node.step)]
    return lambda scope: slice(*(part(scope) for part in parts))


@value_of.register
def _sequence(node: nodes.List | nodes.Tuple) -> Evaluator:
    items = [value_of(item) for item in node.items]
    kind = list if isinstance(node, nodes.List) else tuple
    return lambda scope: kind([item(scope) for item in items])


@value_of.register
def _mapping(node: nodes.Dict) -> Evaluator:
    pairs = [(value_of(pair.key), value_of(pair.value)) for pair in node.items]
    return lambda scope: {key(scope): value(scope) for key, value in pairs}


@value_of.register
def _binary(node: nodes.BinExpr) -> Evaluator:
    left, right = value_of(node.left), value_of(node.right)
    if isinstance(node, nodes.And):
        return lambda scope: left(scope) and right(scope)
    if isinstance(node, nodes.Or):
        return lambda scope: left(scope) or right(scope)
    operate = bounds.repeat if is_zero_padding(node) else _OPERATORS[node.operator]

    def calculate(scope: Scope) -> Any:
        first, second = left(scope), right(scope)
        try:
            return operate(first, second)
        except TypeError:
            if not (node.operator == "%" and isinstance(first, str)):
                # `%` on text is formatting, whose arguments may be numerals.
                arithmetic.refuse_numerals([first, second])
            raise

    return calculate


def is_zero_padding(node: nodes.BinExpr) -> bool:
    """`'0' * n` repeats a numeral, but nobody writes it to multiply."""
    return isinstance(node, nodes.Mul) and node.left == nodes.Const("0")


@value_of.register
def _unary(node: nodes.UnaryExpr) -> Evaluator:
    operate, operand = _UNARY[node.operator], value_of(node.node)
    return lambda scope: operate(operand(scope))


@value_of.register
def _comparison(node: nodes.Compare) -> Evaluator:
    first = value_of(node.expr)
    links = [
        (_OPERATORS[link.op], (_uncopied if link.op.endswith("in") else value_of)(link.expr))
        for link in node.ops
    ]
    if len(links) == 1:
        [(holds, second)] = links
        return lambda scope: holds(first(scope), second(scope))

    def compare(scope: Scope) -> bool:
        left = first(scope)
        for holds, operand in links:
            right = operand(scope)
            if not holds(left, right):
                return False
            left = right
        return True

    return compare


@value_of.register
def _concatenation(node: nodes.Concat) -> Evaluator:
    parts = [text_of(part) for part in node.nodes]
    return lambda scope: bounds.join("", [part(scope) for part in parts])


@value_of.register
def _choice(node: nodes.CondExpr) -> Evaluator:
    test, then = value_of(node.test), value_of(node.expr1)
    other = value_of(node.expr2) if node.expr2 else lambda scope: NOTHING
    return lambda scope: then(scope) if test(scope) else other(scope)


@value_of.register
def _filter(node: nodes.Filter) -> Evaluator:
    subject = value_of(node.node or nodes.Name(BLOCK_TEXT, "load"))
    if node.name in DEFAULT_FILTERS:
        return _default(node, subject)
    _check_named_function(node)
    apply = _apply(find("filter", node.name, ENVIRONMENT.filters), node, subject)
    return (lambda scope: _found(apply(scope))) if node.name in _PICK_AN_ITEM else apply


def _check_named_function(node: nodes.Filter) -> None:
    """Checks the name in `map('upper')` now, as Jinja2 would only once the list has an item."""
    what, position = _NAMES_A_FUNCTION.get(node.name, ("", len(node.args)))
    for argument in node.args[position : position + 1]:
        if isinstance(argument, nodes.Const) and isinstance(argument.value, str):
            find(what, argument.value, ENVIRONMENT.tests if what == "test" else ENVIRONMENT.filters)


def _default(node: nodes.Filter, subject: Evaluator) -> Evaluator:
    given: dict[str, nodes.Expr] = dict(zip(("default_value", "boolean"), node.args, strict=False))
    given.update((str(keyword.key), keyword.value) for keyword in node.kwargs)
    written, read = len(node.args) + len(node.kwargs), len(given)
    fallback = value_of(given.pop("default_value", nodes.Const("")))
    also_if_false = value_of(given.pop("boolean", nodes.Const(False)))
    if given or node.dyn_args or node.dyn_kwargs or written > read:
        raise ExpressionError("`default` takes a value, and `true` to replace empty values too.")

    def default(scope: Scope) -> Any:
        try:
            value = subject(scope)
        except (Missing, UndefinedError):
            return fallback(scope)
        if isinstance(value, Undefined) or (not value and also_if_false(scope)):
            return fallback(scope)
        return value

    return default


@value_of.register
def _test(node: nodes.Test) -> Evaluator:
    subject = value_of(node.node)
    if node.name not in PRESENCE_TESTS:
        return _apply(find("test", node.name, ENVIRONMENT.tests), node, subject)
    if node.args or node.kwargs or node.dyn_args or node.dyn_kwargs:
        raise ExpressionError(f"`is {node.name}` takes no value.")

    def is_present(scope: Scope) -> bool:
        try:
            present(subject(scope))
        except (Missing, UndefinedError):
            return node.name == "undefined"
        return node.name == "defined"

    return is_present


@value_of.register
def _call(node: nodes.Call) -> Evaluator:
    match node.node:
        case nodes.Name(name=name):
            return _apply(find("function", name, library.FUNCTIONS), node)
        case nodes.Getattr(node=owner, attr=name):
            method = partial(library.call_method, find("method", name, library.METHOD_NAMES))
            return _apply(method, node, _uncopied(owner))
    raise ExpressionError(f"{spell(node.node)} is not a function.")


def _apply(
    function: Callable[..., Any], node: nodes.Call | nodes.Filter | nodes.Test, *subject: Evaluator
) -> Evaluator:
    args = [*subject, *map(value_of, node.args)]
    kwargs = [(str(keyword.key), value_of(keyword.value)) for keyword in node.kwargs]
    if len(dict(kwargs)) < len(kwargs):
        raise ExpressionError("An argument is given twice.")
    more_args = value_of(node.dyn_args or nodes.Const([]))
    more_kwargs = value_of(node.dyn_kwargs or nodes.Const({}))
    if not (kwargs or node.dyn_args or node.dyn_kwargs):
        return lambda scope: function(*[argument(scope) for argument in args])
    return lambda scope: function(
        *[argument(scope) for argument in args],
        *more_args(scope),
        **{key: value(scope) for key, value in kwargs},
        **more_kwargs(scope),
    )
