"""Checks the templates in a value, and gives the value's shape."""

import re
from dataclasses import replace

from jinja2 import nodes

from queuety.definitions.expressions import Expression, is_template
from queuety.definitions.steps import Location
from queuety.definitions.templates.evaluate import evaluator
from queuety.definitions.templates.library import UnknownFunction
from queuety.definitions.templates.reads import reads
from queuety.definitions.templates.syntax import parse, spell
from queuety.errors import StepError
from queuety.lint import shapes
from queuety.lint.flow.context import Context
from queuety.lint.flow.inference import infer
from queuety.lint.flow.names import check_reads
from queuety.lint.flow.operators import check_operators
from queuety.lint.json_schemas import shape_of_constant
from queuety.lint.problems import Findings
from queuety.lint.shapes import ANY, Shape, either, mismatch
from queuety.lint.spelling import hint
from queuety.values import Json

_MAY_SKIP_A_PART = (nodes.And, nodes.Or, nodes.CondExpr, nodes.If, nodes.For, nodes.Filter)
_LOOKS_LIKE_A_READ = re.compile(r"(state|event_payload|item|error|run|env)(\.\w+)+")
# A template in the curly quotes that a word processor writes.
_IN_CURLY_QUOTES = re.compile(r"[“„‘]\{\{[^{}]*\}\}[”“’]")
_LARGEST_SHAPE = 2000


def check(
    expression: Expression | None, at: Location, context: Context, *, is_condition: bool = False
) -> Shape:
    if expression is None:
        return ANY
    if expression.bare:
        return _template(expression.source, True, at, context, is_condition=is_condition)
    return _value(expression.source, at, context)


def check_as(wanted: Shape, expression: Expression | None, at: Location, context: Context) -> Shape:
    shape = check(expression, at, context)
    if context.findings and (reason := mismatch(shape, wanted)):
        context.findings.add("wrong-type", at, f"`{at[-1]}` can't take this: {reason}.")
    return shape


def check_condition(condition: Expression | None, at: Location, context: Context) -> Context:
    """Checks an `if`, and gives the context of what it guards."""
    if condition is None:
        return context
    check(condition, at, context, is_condition=True)
    try:
        found = reads(condition.source, True) if condition.bare else ()
    except StepError:
        found = ()
    optional_reads = context.optional_reads.union(read for read in found if read.optional)
    return replace(context.in_any_pass(), optional_reads=optional_reads)


def _value(source: Json, at: Location, context: Context) -> Shape:
    if isinstance(source, dict):
        for key in filter(is_template, source):
            _not_evaluated("A key is never evaluated, so this stays as it is.", (*at, key), context)
        return shapes.mapping({key: _value(it, (*at, key), context) for key, it in source.items()})
    if isinstance(source, list):
        items = [_value(item, (*at, index), context) for index, item in enumerate(source)]
        return shapes.list_of(either(*items) if len(items) <= 100 else ANY)
    if isinstance(source, str) and is_template(source):
        if _IN_CURLY_QUOTES.fullmatch(source):
            message = "These curly quotes become part of the text. Write straight ones."
            _not_evaluated(message, at, context, on_key=False)
        return _template(source, False, at, context)
    if isinstance(source, str) and _is_meant_as_a_read(source, context):
        message = f'This is plain text. To read the value, write "{{{{ {source} }}}}".'
        _not_evaluated(message, at, context, on_key=False)
    return shape_of_constant(source)


def _is_meant_as_a_read(text: str, context: Context) -> bool:
    """Whether plain text such as `state.total` names a known key. `state.json` may be a file."""
    if not _LOOKS_LIKE_A_READ.fullmatch(text):
        return False
    name, key, *_ = text.split(".")
    return key in (context.named(name) or ANY).fields


def _not_evaluated(message: str, at: Location, context: Context, on_key: bool = True) -> None:
    if context.findings:
        context.findings.add("not-evaluated", at, message, key=on_key)


def _template(
    text: str, bare: bool, at: Location, context: Context, *, is_condition: bool = False
) -> Shape:
    try:
        evaluator(text, bare)
    except StepError as error:
        if context.findings:
            code = "unknown-filter" if isinstance(error, UnknownFunction) else "expression"
            context.findings.add(code, at, str(error))
        return ANY
    tree = parse(text, bare)
    if isinstance(tree, _MAY_SKIP_A_PART) or tree.find(_MAY_SKIP_A_PART):  # type: ignore[arg-type]
        context = context.in_any_pass()
    if context.findings:
        check_reads(text, reads(text, bare), at, context, context.findings)
        check_operators(
            tree, at, context.in_any_pass(), context.findings, is_condition=is_condition
        )
        if isinstance(tree, nodes.Expr):
            _check_comparisons(tree, at, context.in_any_pass(), context.findings)
    shape = infer(tree, context).stored()
    return shape if shape.size < _LARGEST_SHAPE and _depth(shape) < 20 else Shape(shape.types)


def _depth(shape: Shape) -> int:
    return 1 + max((_depth(it) for it in (*shape.fields.values(), shape.items) if it), default=0)


def _check_comparisons(
    tree: nodes.Expr, at: Location, context: Context, findings: Findings
) -> None:
    for node in (tree, *tree.find_all(nodes.Compare)):
        match node:
            case nodes.Compare(
                ops=[nodes.Operand(op="eq" | "ne", expr=nodes.Const(value=str(text)))]
            ):
                choices = infer(node.expr, context).choices or frozenset()
                # A value with one choice is a constant, which its author may edit to switch
                # behaviour.
                if len(choices) > 1 and text not in choices:
                    message = f"{spell(node.expr)} is never {text!r}."
                    message += hint(text, choices, "Its values are")
                    findings.add("impossible-comparison", at, message, near=text)
