"""Refuses a schema whose check of a single value would never end, or take too long."""

from typing import NamedTuple

from queuety.definitions.payloads import BadSchema
from queuety.definitions.payloads.subschemas import UNEVALUATED, Subschema

_MOST_NESTED = 50
_MOST_APPLIED = 100_000
# `unevaluated*` keywords make the validator check everything inside their subschema again.
_UNEVALUATED_WEIGHT = 4


class _Size(NamedTuple):
    depth: int = 1
    applied: int = 1


def check_nesting(parts: list[Subschema]) -> None:
    sizes: dict[Subschema, _Size] = {}
    for part in parts:
        _measure(part, [], sizes)


def _measure(part: Subschema, around: list[Subschema], sizes: dict[Subschema, _Size]) -> _Size:
    if part in around:
        raise BadSchema("This schema refers to itself without end.", around[-1].at)
    if part not in sizes and len(around) <= _MOST_NESTED:
        inner = [_measure(each, [*around, part], sizes) for each in part.in_place()]
        weight = _UNEVALUATED_WEIGHT if part.keywords.keys() & UNEVALUATED else 1
        deepest = max((each.depth for each in inner), default=0)
        sizes[part] = _Size(1 + deepest, 1 + weight * sum(each.applied for each in inner))
    size = sizes.get(part, _Size())
    if len(around) + size.depth > _MOST_NESTED or size.applied > _MOST_APPLIED:
        message = (
            f"This schema is too complex. One value can be checked against {_MOST_APPLIED:,} "
            f"subschemas, nested {_MOST_NESTED} deep."
        )
        raise BadSchema(message, part.at)
    return size
