"""The function that stands for a template: it gives JSON, or an error that says why not."""

from functools import lru_cache
from textwrap import shorten
from typing import TypeGuard

from jinja2 import nodes

from queuety.definitions.templates import Evaluator, Scope
from queuety.definitions.templates.library import NOTHING, present
from queuety.definitions.templates.syntax import parse
from queuety.definitions.templates.text import renderer
from queuety.definitions.templates.values import DEFAULT_FILTERS, Missing, value_of
from queuety.errors import ExpressionError, NotJson, ValueUnreadable
from queuety.values import Json, printable, to_json


@lru_cache(maxsize=4096)
def evaluator(text: str, bare: bool, as_condition: bool = False) -> Evaluator:
    tree = parse(text, bare)
    compute = renderer(tree) if isinstance(tree, nodes.Template) else value_of(tree)
    finish = _truth if as_condition else _checked
    needs_check = not _gives_json(tree.expr1 if _lacks_else(tree) else tree)

    def evaluate(scope: Scope) -> Json:
        try:
            value = compute(scope)
            if value is NOTHING:
                return None
            return finish(value) if needs_check else value
        except NotJson as error:
            raise NotJson(f"In {_quoted(text)}, {error}.") from None
        except Missing as error:
            raise ExpressionError(printable(str(error)), error.names) from None
        except ValueUnreadable:
            raise
        except Exception as error:  # a filter may raise anything on a value of the wrong kind
            reason = printable(str(error)[:300].rstrip(".") or type(error).__name__)
            raise ExpressionError(f"{_quoted(text)} failed: {reason}.") from None

    return evaluate


def _quoted(text: str) -> str:
    return f"`{shorten(text, 120, placeholder=' ...')}`"


def _lacks_else(node: nodes.Node) -> TypeGuard[nodes.CondExpr]:
    return isinstance(node, nodes.CondExpr) and node.expr2 is None


def _gives_json(node: nodes.Node | None) -> bool:
    """Whether a node only passes on parts of the scope, which need no walk to check them."""
    match node:
        case nodes.Name() | nodes.Const() | nodes.Compare() | nodes.Not():
            return True
        case nodes.Getattr() | nodes.Getitem():
            return _gives_json(node.node)
        case nodes.Pair():
            is_text = isinstance(node.key, nodes.Const) and isinstance(node.key.value, str)
            return is_text and _gives_json(node.value)
        case nodes.CondExpr():
            return _gives_json(node.expr1) and _gives_json(node.expr2)
        case nodes.Filter() if node.name not in (*DEFAULT_FILTERS, "first", "last"):
            return False
        case nodes.List() | nodes.Dict() | nodes.Add() | nodes.And() | nodes.Or() | nodes.Filter():
            return all(map(_gives_json, node.iter_child_nodes()))
    return False


def _checked(value: object) -> Json:
    try:
        return to_json(value, "the result")
    except NotJson:
        return to_json(_without_placeholders(value), "the result")


def _truth(value: object) -> bool:
    """Decided before the value becomes JSON, where a decimal zero would be text and so true."""
    _checked(value)
    return bool(value)


def _without_placeholders(value: object) -> object:
    """An `if` with no `else` becomes null. A key that `map(attribute=...)` missed is an error."""
    if isinstance(value, dict):
        return {key: _without_placeholders(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_placeholders(item) for item in value]
    return None if value is NOTHING else present(value)
