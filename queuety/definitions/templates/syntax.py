"""From the text of a template to its Jinja2 tree."""

import re
from functools import lru_cache

from jinja2 import TemplateSyntaxError, nodes
from jinja2.parser import Parser

from queuety.definitions.templates.library import ENVIRONMENT
from queuety.errors import ExpressionError

MAX_NESTING = 60

_RUN_REFERENCE = re.compile(r"[\w.-]+:[\w.:@/-]+")  # NAME:KEY
_FIXES = {
    "'='": "Compare with ==.",
    "'&'": "Write `and`.",
    "'|'": "Write `or`.",
    "'!'": "Write `not`.",
    "comment tag": "To keep {# as text, put it between {% raw %} and {% endraw %}.",
}


@lru_cache(maxsize=4096)
def parse(text: str, bare: bool) -> nodes.Expr | nodes.Template:
    """An `Expr` where the text is one expression and so keeps its type, else a `Template`."""
    try:
        tree = _parse_bare(text.strip()) if bare else _parse_template(text)
    except (TemplateSyntaxError, ValueError) as error:
        reason = str(getattr(error, "message", error)).rstrip(".")
        reason = reason.replace("end of print statement", "}}")
        fix = next((f" {fix}" for sign, fix in _FIXES.items() if sign in reason), "")
        if bare and _RUN_REFERENCE.fullmatch(text):
            fix = f""" To give it as text, quote it twice: "'{text}'"."""
        raise ExpressionError(f"This expression can't be parsed: {reason}.{fix}") from None
    except RecursionError:
        raise _too_deep() from None
    _check_nesting(tree, MAX_NESTING)
    return tree


def _parse_template(text: str) -> nodes.Expr | nodes.Template:
    # A block scalar ends with a line break that its author didn't mean as text.
    trimmed = text.rstrip("\n")
    if trimmed.startswith("{{") and trimmed.endswith("}}"):
        match ENVIRONMENT.parse(trimmed).body:
            case [nodes.Output(nodes=[only])] if not isinstance(only, nodes.TemplateData):
                return only
    return ENVIRONMENT.parse(text)


def _parse_bare(text: str) -> nodes.Expr:
    if text.startswith(("{{", "{%")) or -1 < text.find("{{") < text.rfind("}}"):
        tree = _parse_template(text)
        if isinstance(tree, nodes.Template):
            raise ExpressionError(
                "This takes one expression, but there is text around the braces. "
                "Put all of it inside one pair, or leave the braces out."
            )
        return tree
    parser = Parser(ENVIRONMENT, text, state="variable")
    expression = parser.parse_expression()
    if not parser.stream.eos:
        parser.fail(f"unexpected {parser.stream.current.value!r}")
    return expression


def _check_nesting(node: nodes.Node, room: int) -> None:
    if not room:
        raise _too_deep()
    for child in node.iter_child_nodes():
        _check_nesting(child, room - 1)


def _too_deep() -> ExpressionError:
    return ExpressionError(
        f"This expression is nested over {MAX_NESTING} levels deep. Split it over several steps."
    )


def accessor(key: object) -> str:
    """How a key is written after the value that holds it."""
    return f".{key}" if isinstance(key, str) and re.fullmatch(r"[^\W\d]\w*", key) else f"[{key!r}]"


def spell(node: nodes.Node | None) -> str:
    """The path that a node reads, for messages."""
    match node:
        case nodes.Name():
            return node.name
        case nodes.Getattr():
            return f"{spell(node.node)}.{node.attr}"
        case nodes.Getitem(arg=nodes.Const(value=key)):
            return spell(node.node) + accessor(key)
        case nodes.Getitem():
            return f"{spell(node.node)}[{spell(node.arg)}]"
        case nodes.Filter():
            return f"({spell(node.node)} | {node.name})"
    return "(...)"
