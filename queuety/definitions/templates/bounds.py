"""Operations that could turn a small expression into a huge value, with their limits."""

import re
from collections.abc import Callable
from functools import wraps
from math import log10
from typing import Any

from queuety.values import encode, to_json

MAX_BYTES = 64 * 1024 * 1024
MAX_ITEMS = 1_000_000
MAX_DIGITS = 4000
MAX_WIDTH = 10_000

_PERCENT_WIDTH = re.compile(r"%(?:\([^()%]*\))?[-#+ 0-9.]{0,20}?(?:\*|[1-9]\d{4})")


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise OverflowError(f"the result would be over {MAX_BYTES >> 20} MiB")


def check_width(width: object) -> None:
    if isinstance(width, int) and abs(width) > MAX_WIDTH:
        raise OverflowError(f"a width or a precision is at most {MAX_WIDTH:,}")


def narrow(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function of a value whose other arguments are widths."""

    @wraps(function)
    def bounded(value: Any, *args: Any, **kwargs: Any) -> Any:
        for argument in (*args, *kwargs.values()):
            check_width(argument)
        return function(value, *args, **kwargs)

    return bounded


def add(left: Any, right: Any) -> Any:
    result = left + right
    if type(result) is str:
        check_size(len(result))
    elif type(result) is list:
        check_size(8 * len(result))
    elif type(result) is not tuple:
        return to_json(result, "the sum")
    return result


def multiply(left: Any, right: Any) -> Any:
    for sequence, count in ((left, right), (right, left)):
        if isinstance(sequence, str | list | tuple) and isinstance(count, int):
            size = len(sequence) if isinstance(sequence, str) else 8 * len(encode(sequence))
            check_size(size * count)
            return sequence * count
    return to_json(left * right, "the product")


def power(base: Any, exponent: Any) -> Any:
    whole = isinstance(base, int) and isinstance(exponent, int)
    if whole and abs(base) > 1 and exponent > MAX_DIGITS / log10(abs(base)):
        raise OverflowError(f"the result would have over {MAX_DIGITS:,} digits")
    return base**exponent


def modulo(left: Any, right: Any) -> Any:
    if isinstance(left, str) and _PERCENT_WIDTH.search(left.replace("%%", "")):
        raise OverflowError(f"a width in a format is a number below {MAX_WIDTH:,}")
    return left % right


def whole_numbers(*arguments: int) -> list[int]:
    numbers = range(*arguments)
    if numbers[MAX_ITEMS:]:
        raise OverflowError(f"a range holds at most {MAX_ITEMS:,} numbers")
    return list(numbers)


def replace(text: Any, old: Any, new: Any, count: int | None = None) -> str:
    text, old, new = str(text), str(old), str(new)
    check_size(len(text) + text.count(old) * (len(new) - len(old)))
    return str.replace(text, old, new, -1 if count is None else count)


def join(separator: str, items: Any) -> str:
    parts = [str(item) for item in items]
    check_size(len(separator) * len(parts) + sum(map(len, parts)))
    return separator.join(parts)
