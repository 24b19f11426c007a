"""Keeps the text of a huge run short. JSON is always whole."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

LONGEST = 300
_FIRST = _LAST = 25
_FAILURES = 40
_MAIN = 100


def excerpt(
    items: Sequence[T],
    whole: bool,
    is_failure: Callable[[T], object] = lambda _: False,
    is_main: Callable[[T], object] = lambda _: True,
) -> Iterator[T | int]:
    """The items to show, in order. A number stands for so many that are left out.

    A long list keeps both its ends, its first failures and the last of its main items.
    """
    if whole or len(items) <= LONGEST:
        yield from items
        return
    places, expected = range(len(items)), 0
    failures = islice((at for at in places if is_failure(items[at])), _FAILURES)
    main = islice((at for at in reversed(places) if is_main(items[at])), _MAIN)
    for at in sorted({*places[:_FIRST], *failures, *main, *places[-_LAST:]}):
        if at > expected:
            yield at - expected
        yield items[at]
        expected = at + 1


def left_out(number: int) -> str:
    return f"... {number:,} more; --all shows them"
