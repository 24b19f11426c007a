"""Arithmetic. It refuses numerals, which Python would repeat, join or take for a format."""

from collections.abc import Callable, Iterable
from functools import wraps
from operator import index
from typing import Any

from jinja2 import Environment, filters, pass_environment

from queuety.definitions.templates import bounds
from queuety.definitions.templates.decimals import Exact, percent_format, to_decimal
from queuety.definitions.templates.numerals import PLAIN_TEXT, is_numeral, looks_like_a_sum
from queuety.values import to_json

ADVICE = "Calculate with `| decimal`, or join text with `~`"


def refuse_numerals(operands: Iterable[object]) -> None:
    for operand in () if PLAIN_TEXT.get() else filter(is_numeral, operands):
        raise TypeError(f"{operand!r:.60} is text, not a number. {ADVICE}") from None


def on_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function's error say what to do, where it was given a numeral."""

    @wraps(function)
    def explained(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except TypeError:
            refuse_numerals(args)
            raise

    return explained


def add(left: Any, right: Any) -> Any:
    if type(left) is int and type(right) is int:
        return to_json(left + right, "the sum")
    if isinstance(left, str) and isinstance(right, str):
        if looks_like_a_sum(left, right):
            refuse_numerals([left])
        bounds.check_size(len(left) + len(right))
        return str.__add__(left, right)  # the `+` of markup would escape the other text
    result = left + right
    if isinstance(result, list | tuple):
        bounds.check_size(8 * len(result))
        return result
    return result if type(result) is Exact else to_json(result, "the sum")


def multiply(left: Any, right: Any) -> Any:
    for sequence, count in ((left, right), (right, left)):
        if isinstance(sequence, str | list | tuple) and isinstance(count, int):
            refuse_numerals([sequence])
            return bounds.repeat(sequence, count)
    result = left * right
    return result if type(result) is Exact else to_json(result, "the product")


def modulo(left: Any, right: Any) -> Any:
    if not isinstance(left, str):
        return left % right
    if isinstance(right, Exact) and is_numeral(left):
        return to_decimal(left) % right
    refuse_numerals([left])
    return interpolate(left, right)


def interpolate(template: str, values: Any) -> Any:
    bounds.check_percent_widths(template)
    return percent_format(template, values)


def round_number(value: Any, precision: int = 0, method: Any = "common") -> Any:
    bounds.check_width(precision)
    if isinstance(value, Exact):
        return value.rounded(index(precision), method)
    refuse_numerals([value])
    if isinstance(value, str | list | tuple):
        # Jinja2 would repeat the sequence 10 ** precision times.
        raise TypeError("round needs a number")
    return filters.do_round(value, precision, method)


@pass_environment
def total(environment: Environment, items: Any, attribute: Any = None, start: Any = 0) -> Any:
    if attribute is not None:
        items = list(map(filters.make_attrgetter(environment, attribute), items))
    try:
        return sum(items, start)
    except TypeError:
        refuse_numerals([start, *items])
        raise
