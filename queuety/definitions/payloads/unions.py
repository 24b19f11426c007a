"""Which option of an `anyOf` or a `oneOf` a value was meant for."""

from typing import NamedTuple

from queuety.definitions.payloads.subschemas import Subschema, items_of
from queuety.values import Json


class _Distance(NamedTuple):
    wrong_type: bool
    wrong_tags: int  # how many keys fail their `const` or `enum`
    failed_assertions: int
    undeclared_keys: int


def best_options(options: list[Subschema], value: Json, given: Json) -> list[Subschema]:
    """Of the options that fit, those that declare most keys of `given`, the unfilled value."""
    fitting = [option for option in options if _fits(option, value)]
    if len(fitting) < 2:
        return fitting or closest_options(options, value)
    counts = [_declared_keys([option], given) for option in fitting]
    return [option for option, count in zip(fitting, counts, strict=True) if count == max(counts)]


def _fits(option: Subschema, value: Json) -> bool:
    """Whether the value fits an option, once its required keys have their defaults."""
    if isinstance(value, dict):
        required = [
            key for part in option.unconditional for key in part.keywords.get("required", ())
        ]
        defaults = (it for part in reversed(option.unconditional) for it in part.defaults)
        value = {key: it.keywords["default"] for key, _, it in defaults if key in required} | value
    return option.accepts(value)


def _declared_keys(schemas: list[Subschema], value: Json) -> int:
    """How many keys of the value the schemas declare, at any depth, as pydantic counts them."""
    if not schemas or not isinstance(value, dict | list):
        return 0
    parts = {part for schema in schemas for part in schema.applied(value)}
    count = 0
    for key, item in items_of(value):
        count += isinstance(key, str) and any(part.declares(key) for part in parts)
        count += _declared_keys([field for part in parts for field in part.for_item(key)], item)
    return count


def closest_options(options: list[Subschema], value: Json) -> list[Subschema]:
    """The options that a value misses by least, or none if each wants another type."""
    distances = [_distance(option, value) for option in options]
    least = min(distances)
    pairs = zip(options, distances, strict=True)
    return [] if least.wrong_type else [option for option, it in pairs if it == least]


def _distance(option: Subschema, value: Json) -> _Distance:
    parts = option.unconditional
    failed = [error.kind.name for part in parts for error in part.failed_assertions(value)]
    items = list(items_of(value)) if isinstance(value, dict) else []
    fields = [([it for part in parts for it in part.for_item(key)], item) for key, item in items]
    return _Distance(
        "type" in failed or any(part.source is False for part in parts),
        sum(_is_tag(field) and not field.accepts(item) for own, item in fields for field in own),
        len(failed),
        sum(not own for own, _ in fields),
    )


def _is_tag(field: Subschema) -> bool:
    return any("const" in part.keywords or "enum" in part.keywords for part in field.unconditional)
