"""Keeps the text of a huge run short. JSON is always whole."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")

LONGEST = 300
_FIRST = _LAST = 25
_FAILURES = 40
_MAIN = 100


def excerpt(
    items: Iterable[T],
    whole: bool,
    is_failure: Callable[[T], object] = lambda _: False,
    is_main: Callable[[T], object] = lambda _: True,
) -> Iterator[T | int]:
    """The items to show, in order. A number stands for so many that are left out.

    A long list keeps both its ends, its first failures and the last of its main items.
    """
    remaining = iter(items)
    start = [] if whole else list(islice(remaining, LONGEST + 1))
    if len(start) <= LONGEST:
        yield from chain(start, remaining)
        return
    failures: list[tuple[int, T]] = []
    main, last = deque[tuple[int, T]](maxlen=_MAIN), deque[tuple[int, T]](maxlen=_LAST)
    for place, item in enumerate(chain(start, remaining)):
        last.append((place, item))
        if len(failures) < _FAILURES and is_failure(item):
            failures.append((place, item))
        if is_main(item):
            main.append((place, item))
    kept, expected = dict(chain(enumerate(start[:_FIRST]), failures, main, last)), 0
    for place in sorted(kept):
        if place > expected:
            yield place - expected
        yield kept[place]
        expected = place + 1


def left_out(number: int) -> str:
    return f"... {number:,} more; --all shows them"
