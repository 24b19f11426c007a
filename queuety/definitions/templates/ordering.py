"""The order of values: numerals by value, timestamps by instant, and the rest as in Python.

Each value is mapped to a sort key, which Python's own comparison then puts in that order.
"""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from queuety.definitions.templates.decimals import Exact
from queuety.definitions.templates.numerals import NUMERAL, PLAIN_TEXT, number_in
from queuety.definitions.templates.timestamps import TIMESTAMP, instant_in

_NUMBERS = frozenset({int, float})
_NUMERAL_OR_TIMESTAMP = re.compile(f"{NUMERAL.pattern}|{TIMESTAMP.pattern}")
_AFTER_DIGITS = ":"  # text that sorts from here on is neither a numeral nor a timestamp
_READERS = (number_in, instant_in)


def _comparison(holds: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def compare(left: Any, right: Any, /) -> bool:
        if type(left) in _NUMBERS and type(right) in _NUMBERS:
            return holds(left, right)
        if type(left) is str and left >= _AFTER_DIGITS:
            return holds(left, right)
        return holds(*_comparison_keys(left, right))

    return compare


lt, le, gt, ge = map(_comparison, (operator.lt, operator.le, operator.gt, operator.ge))


def _comparison_keys(left: Any, right: Any) -> tuple[Any, Any]:
    if _are_rows({type(left), type(right)}):
        differing = (pair for pair in map(_comparison_keys, left, right) if pair[0] != pair[1])
        return next(differing, (len(left), len(right)))
    if (type(left) in _NUMBERS and type(right) in _NUMBERS) or PLAIN_TEXT.get():
        return left, right
    for read in _READERS:
        if (first := read(left)) is not None and (second := read(right)) is not None:
            return first, second
    return left, right


def _are_rows(kinds: set[type]) -> bool:
    return kinds == {list} or all(issubclass(kind, tuple) for kind in kinds)


def sort_keys(values: Sequence[Any], case_sensitive: bool) -> Sequence[Any]:
    """A sort key for each value. Their order is total, also where the kinds of text are mixed."""
    kinds = set(map(type, values))
    if kinds <= _NUMBERS:
        return values
    if _are_rows(kinds):
        return _row_keys(values)
    is_text = kinds == {str}
    if is_text and (PLAIN_TEXT.get() or not any(map(_NUMERAL_OR_TIMESTAMP.fullmatch, values))):
        return values if case_sensitive else list(map(str.lower, values))
    for read in _READERS:
        keys = list(takewhile(lambda key: key is not None, map(read, values)))
        if len(keys) == len(values):
            return keys
    has_numbers = not kinds.isdisjoint({*_NUMBERS, Exact})
    return [_mixed_key(value, has_numbers, case_sensitive) for value in values]


def _row_keys(rows: Sequence[Sequence[Any]]) -> list[list[Any]]:
    columns = defaultdict(list)
    for row in rows:
        for position, value in enumerate(row):
            columns[position].append(value)
    keys = [iter(sort_keys(column, case_sensitive=True)) for column in columns.values()]
    return [list(map(next, keys[: len(row)])) for row in rows]


def _mixed_key(value: Any, has_numbers: bool, case_sensitive: bool) -> Any:
    """The sort key among mixed text: numerals and then timestamps sort at the digit 0."""
    if (number := number_in(value)) is not None:
        # Comparing this key with a word's key fails, just as comparing a number with a word does.
        return number if has_numbers else ("0", 0, number)
    if (instant := instant_in(value)) is not None:
        return "0", 1, instant
    if isinstance(value, str):
        return (value if case_sensitive else value.lower(),)
    return value
