"""The numbers that the `decimal` filter gives, and their exact arithmetic."""

from __future__ import annotations

import decimal
import re
from collections.abc import Callable
from decimal import Context, Decimal
from typing import Any

from queuety.definitions.templates.bounds import MAX_DIGITS
from queuety.definitions.templates.numerals import number_in
from queuety.definitions.templates.wording import describe

QUOTIENT_PLACES = 28

_Operation = Callable[[Decimal, Decimal], Decimal]

_FAULTS = [decimal.InvalidOperation, decimal.Overflow, decimal.DivisionByZero]
_EXACT = Context(MAX_DIGITS, decimal.ROUND_HALF_EVEN, traps=[*_FAULTS, decimal.Inexact])
_ROUNDED = Context(MAX_DIGITS, decimal.ROUND_HALF_EVEN, traps=_FAULTS)
_ROUNDINGS = {
    "common": decimal.ROUND_HALF_EVEN,
    "ceil": decimal.ROUND_CEILING,
    "floor": decimal.ROUND_FLOOR,
}
_PERCENT_FIELD = re.compile(
    r"%(?:\((?P<key>[^()]*)\))?(?P<flags>[-#+ 0]*)(?P<width>\d*)"
    r"(?:\.(?P<places>\d*))?[hlL]?(?P<type>.)"
)


def _divide(dividend: Decimal, divisor: Decimal) -> Decimal:
    _check_divisor(divisor)
    try:
        return _EXACT.divide(dividend, divisor)
    except decimal.Inexact:
        whole_digits = max(0, _ROUNDED.divide(dividend, divisor).adjusted() + 1)
        with decimal.localcontext(_ROUNDED, prec=whole_digits + QUOTIENT_PLACES) as context:
            return context.divide(dividend, divisor)


def _floor_divmod(dividend: Decimal, divisor: Decimal) -> tuple[Decimal, Decimal]:
    """Rounds down as integers do, where `Decimal` would round toward zero."""
    _check_divisor(divisor)
    quotient, rest = _EXACT.divmod(dividend, divisor)
    if rest and rest.is_signed() != divisor.is_signed():
        return _EXACT.subtract(quotient, 1), _EXACT.add(rest, divisor)
    return quotient, rest


def _power(base: Decimal, exponent: Decimal) -> Decimal:
    if exponent != exponent.to_integral_value():
        raise ValueError("a decimal's power is exact only for a whole exponent. Use `| float`")
    result = _EXACT.power(base, exponent.copy_abs()) if exponent else Decimal(1)
    return _divide(Decimal(1), result) if exponent < 0 else result


def _check_divisor(divisor: Decimal) -> None:
    if not divisor:
        raise ZeroDivisionError("division by zero")


def _too_long() -> OverflowError:
    return OverflowError(f"a decimal has at most {MAX_DIGITS:,} digits")


def _operators(operation: _Operation) -> tuple[Any, Any]:
    """The methods for a decimal on the left of an operator, and on its right."""

    def apply(left: object, right: object) -> Exact:
        try:
            return _exact(operation(to_decimal(left), to_decimal(right)))
        except decimal.DecimalException:
            raise _too_long() from None

    return apply, lambda right, left: apply(left, right)


class Exact(Decimal):
    """A decimal that mixes with numbers and numerals, never rounds unasked, and has no exponent."""

    __add__, __radd__ = _operators(_EXACT.add)
    __sub__, __rsub__ = _operators(_EXACT.subtract)
    __mul__, __rmul__ = _operators(_EXACT.multiply)
    __truediv__, __rtruediv__ = _operators(_divide)
    __floordiv__, __rfloordiv__ = _operators(lambda a, b: _floor_divmod(a, b)[0])
    __mod__, __rmod__ = _operators(lambda a, b: _floor_divmod(a, b)[1])
    __pow__, __rpow__ = _operators(_power)

    def __neg__(self) -> Exact:
        return _exact(self.copy_negate())

    def __pos__(self) -> Exact:
        return self

    def __abs__(self) -> Exact:
        return _exact(self.copy_abs())

    def __eq__(self, other: object) -> bool:
        return Decimal(self) == number_in(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        """The hash of the integer or the float that it equals."""
        return hash(int(self) if self == int(self) else float(self))

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        return repr(str(self))

    def __format__(self, spec: str, /) -> str:  # type: ignore[override]
        has_notation = spec.endswith(tuple("eEfFgGn%")) or re.search(r"\.\d+$", spec)
        with decimal.localcontext(_ROUNDED):
            return super().__format__(spec if has_notation else f"{spec}f")

    def rounded(self, places: int, method: str) -> Exact:
        if method not in _ROUNDINGS:
            raise ValueError("method must be common, ceil or floor")
        try:
            return _exact(self.quantize(_EXACT.scaleb(1, -places), _ROUNDINGS[method], _ROUNDED))
        except decimal.DecimalException:
            raise _too_long() from None


def to_decimal(value: object) -> Exact:
    if isinstance(value, Exact):
        return value
    number = number_in(value.strip() if isinstance(value, str) else value)
    if number is None or not number.is_finite():
        shown = f"{value!r:.60}" if isinstance(value, str | float) else describe(value)
        raise ValueError(f"a decimal needs a number or a numeral such as '9.50', not {shown}")
    return _exact(number)


def _exact(number: Decimal) -> Exact:
    places = max(0, -int(number.as_tuple().exponent))
    if max(0, number.adjusted() + 1) + places > MAX_DIGITS:
        raise _too_long()
    return Exact(number if number else number.copy_abs())


def percent_format(template: str, values: Any) -> Any:
    """`template % values`, but `%f` prints a decimal's own digits and not those of a float."""
    in_order = values if isinstance(values, tuple) else (values,)
    candidates = values.values() if isinstance(values, dict) else in_order
    text = template % values  # raises where the template doesn't fit its values
    if Exact not in map(type, candidates):
        return text
    remaining, kind = iter(in_order), type(template)  # markup escapes what it is filled with

    def fill(field: re.Match[str]) -> str:
        if field["type"] == "%":
            return "%"
        value = next(remaining) if field["key"] is None else values[field["key"]]
        if isinstance(value, Exact) and field["type"] in "fF":
            return format(value, _format_spec(field))
        return str(kind(field[0]) % ((value,) if field["key"] is None else values))

    return kind(_PERCENT_FIELD.sub(fill, template))


def _format_spec(field: re.Match[str]) -> str:
    flags = field["flags"]
    align = "<" if "-" in flags else "0=" if "0" in flags else ">"
    sign = "+" if "+" in flags else " " if " " in flags else ""
    places = 6 if field["places"] is None else int(field["places"] or 0)
    return f"{align}{sign}{field['width']}.{places}f"
