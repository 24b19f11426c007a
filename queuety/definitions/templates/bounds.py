"""Operations that could turn a small expression into a huge value, with their limits."""

import re
from collections.abc import Callable
from functools import wraps
from math import log10
from typing import Any

from markupsafe import soft_str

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


def check_percent_widths(template: str) -> None:
    if _PERCENT_WIDTH.search(template.replace("%%", "")):
        raise OverflowError(f"a width in a format is a number below {MAX_WIDTH:,}")


def with_width_limit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a filter that takes a value and a width, so that it refuses a huge width."""

    @wraps(function)
    def bounded(*args: Any, **kwargs: Any) -> Any:
        named = (value for name, value in kwargs.items() if name != "fill_with")
        for width in (*args[1:2], *named):
            check_width(width)
        return function(*args, **kwargs)

    return bounded


def repeat(sequence: Any, count: Any) -> Any:
    if isinstance(count, int):
        size = len(sequence) if isinstance(sequence, str) else 8 * len(repr(sequence))
        check_size(size * count)
    return sequence * count


def power(base: Any, exponent: Any) -> Any:
    whole = isinstance(base, int) and isinstance(exponent, int)
    if whole and abs(base) > 1 and exponent > MAX_DIGITS / log10(abs(base)):
        raise OverflowError(f"the result would have over {MAX_DIGITS:,} digits")
    return base**exponent


def whole_numbers(*arguments: int) -> list[int]:
    numbers = range(*arguments)
    if numbers[MAX_ITEMS:]:
        raise OverflowError(f"a range holds at most {MAX_ITEMS:,} numbers")
    return list(numbers)


def replace(text: str, old: Any, new: Any, count: int | None = None) -> str:
    old, new, count = soft_str(old), soft_str(new), -1 if count is None else count
    found = text.count(old) if count < 0 else min(count, text.count(old))
    check_size(len(text) + found * (len(new) - len(old)))
    return text.replace(old, new, count)


def join(separator: str, items: Any) -> str:
    parts = [item if isinstance(item, str) else str(item) for item in items]
    check_size(len(separator) * len(parts) + sum(map(len, parts)))
    return separator.join(parts)
