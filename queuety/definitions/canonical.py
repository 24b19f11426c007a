"""The canonical form of a document: all that decides its behaviour, and nothing else."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import TypeAlias

from queuety.values import Json, JsonObject, copy

KINDS = ("workflow", "machine", "resources")

Normalizer: TypeAlias = Callable[[Json], Json]


def kind_of(document: JsonObject) -> str:
    return next(kind for kind in KINDS if kind in document)


def canonical(document: JsonObject) -> JsonObject:
    """Normalizes a valid document. The language's keys are sorted, and data keeps its order."""
    content = {key: value for key, value in document.items() if not key.startswith("x-")}
    if "states" in content:
        content.setdefault("initial", next(iter(content["states"])))
    result: JsonObject = copy(_without_descriptions(content, _TOP_LEVEL))
    return result


def digest(content: JsonObject) -> str:
    return hashlib.sha256(_text(content).encode()).hexdigest()


def key_order(content: JsonObject) -> JsonObject:
    """What a revision's id adds to the hash: the order of keys, unless they are all sorted."""
    written = _text(content, sort_keys=False)
    return {} if written == _text(content) else {"written": written}


def _text(content: JsonObject, sort_keys: bool = True) -> str:
    return json.dumps(content, sort_keys=sort_keys, separators=(",", ":"), ensure_ascii=False)


def _without_descriptions(value: Json, parts: Mapping[str, Normalizer]) -> Json:
    """Drops `description`. It descends only into the keys in `parts`, so data keeps its own."""
    if isinstance(value, list):
        return [_without_descriptions(item, parts) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: parts[key](item) if key in parts else item
        for key, item in sorted(value.items())
        if key != "description"
    }


def _each(normalize: Normalizer) -> Normalizer:
    return lambda mapping: {key: normalize(value) for key, value in mapping.items()}


def _part(value: Json) -> Json:
    """Normalizes a step, a state, a transition, a schedule or a budget, or a list of them."""
    return _without_descriptions(value, _PARTS)


def _schema(value: Json) -> Json:
    return _without_descriptions(value, _SUBSCHEMAS)


_PARTS: dict[str, Normalizer] = {
    **dict.fromkeys(("steps", "switch", "parallel", "repeat", "catch", "compensate"), _part),
    **dict.fromkeys(("action", "after", "on_done", "on_error"), _part),
    "on": _each(_part),
}
_TOP_LEVEL: dict[str, Normalizer] = {
    **_PARTS,
    **dict.fromkeys(("on_failure", "finally", "schedule"), _part),
    **dict.fromkeys(("states", "queues", "groups"), _each(_part)),
    "input": _schema,
    "events": _each(_schema),
}
_SUBSCHEMAS: dict[str, Normalizer] = {
    **dict.fromkeys(("allOf", "anyOf", "oneOf", "not", "if", "then", "else"), _schema),
    **dict.fromkeys(("items", "prefixItems", "additionalItems", "unevaluatedItems"), _schema),
    **dict.fromkeys(("additionalProperties", "unevaluatedProperties", "propertyNames"), _schema),
    **dict.fromkeys(("contains", "contentSchema"), _schema),
    **dict.fromkeys(("properties", "patternProperties", "dependentSchemas"), _each(_schema)),
    **dict.fromkeys(("$defs", "definitions"), _each(_schema)),
}
