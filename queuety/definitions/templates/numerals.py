"""Decimal numerals: text such as `9.50`, which is how a `Decimal` is stored."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Context, Decimal, InvalidOperation
from math import isnan

NUMERAL = re.compile(r"[-+]?[0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?")

_DIGITS = re.compile(r"\+?[0-9]+")  # a leading plus is allowed, for telephone numbers
_STRICT = Context(traps=[InvalidOperation])

# Set while a history of format 0001 is read. Numerals and timestamps were text like any other then.
PLAIN_TEXT = ContextVar("plain_text", default=False)


@contextmanager
def as_in_format_0001() -> Iterator[None]:
    token = PLAIN_TEXT.set(True)
    try:
        yield
    finally:
        PLAIN_TEXT.reset(token)


def is_numeral(value: object) -> bool:
    return isinstance(value, str) and NUMERAL.fullmatch(value) is not None


def looks_like_a_sum(left: str, right: str) -> bool:
    """Whether `+` between two texts is more likely meant to add them than to join them."""
    are_numerals = NUMERAL.fullmatch(left) and NUMERAL.fullmatch(right)
    return bool(are_numerals) and not _DIGITS.fullmatch(left + right)


def number_in(value: object) -> Decimal | None:
    """The value of a number or a numeral. A float counts as the digits that it prints as."""
    if isinstance(value, Decimal):
        return Decimal(value)
    if type(value) is int or is_numeral(value) or (type(value) is float and not isnan(value)):
        try:
            return Decimal(str(value), _STRICT)
        except InvalidOperation:  # the exponent has more digits than a Decimal can hold
            return None
    return None
