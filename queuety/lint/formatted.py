"""The values whose `format` the schemas name: durations, cron lines, time zones and schemas."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError
from jsonschema import FormatChecker
from jsonschema.exceptions import best_match
from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from queuety.definitions.build import parse_rate
from queuety.definitions.expressions import is_template
from queuety.definitions.payloads import PayloadSchema, dialect, explain
from queuety.definitions.steps import Location
from queuety.errors import InvalidInput
from queuety.lint.spelling import hint, lookalike
from queuety.times import due_time, parse_duration
from queuety.values import Json, JsonObject

_JSON_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")


class BadSchema(InvalidInput):
    def __init__(self, message: str, at: Location, on_key: bool = False) -> None:
        super().__init__(message)
        self.at = at
        self.on_key = on_key


def _period(value: Json) -> None:
    if not parse_duration(value):
        raise InvalidInput("This duration must be above zero.")


def _moment(value: Json) -> None:
    if not (isinstance(value, str) and is_template(value)):
        due_time(value, now=0)


def _cron(line: str) -> None:
    try:
        next(CronSim(line, datetime(2000, 1, 1, tzinfo=UTC)))
    except (CronSimError, StopIteration, ValueError) as error:
        raise InvalidInput(
            f"{line[:100]!r} is not a cron line: {str(error).lower() or 'it is never due'}. "
            "Write minute, hour, day, month and weekday, as in '30 2 * * *'."
        ) from None


_time_zones = cache(available_timezones)


def _time_zone(name: str) -> None:
    if name not in _time_zones():
        close = lookalike(name, (zone for zone in _time_zones() if zone[:2] == name[:2].title()))
        fix = f"Did you mean {close!r}?" if close else "Write an IANA name, such as Europe/Paris."
        raise InvalidInput(f"{name[:100]!r} is not a time zone. {fix}")


@lru_cache(maxsize=256)
def _json_schema(text: str) -> None:
    schema = json.loads(text)
    if not isinstance(schema.get("$schema", ""), str):
        raise BadSchema("`$schema` must be text.", ("$schema",))
    draft = dialect(schema)
    meta = draft(draft.META_SCHEMA, registry=REGISTRY, format_checker=FormatChecker(["regex"]))
    if error := best_match(meta.iter_errors(schema)):
        at = tuple(error.absolute_path)
        reason = f"{error.message[:200]}."
        if at[-1:] == ("type",) and isinstance(error.instance, str):
            listing = hint(error.instance, _JSON_TYPES, "The types are")
            reason = f"there is no type {error.instance[:60]!r}.{listing}"
        raise BadSchema(f"This is not valid JSON Schema: {reason}", at)
    payloads = PayloadSchema(schema)
    for at, part in _subschemas(schema):
        _check_keywords(part, at)
        _check_reference(payloads, part, at)
    for at, part in _subschemas(schema):
        _check_default(payloads, part, at)


def _subschemas(schema: JsonObject) -> Iterator[tuple[Location, JsonObject]]:
    places = dict(_mappings(schema, ()))
    pending = [schema]
    while pending:
        part = pending.pop()
        if isinstance(part, dict):
            yield places[id(part)], part
            if not isinstance(part.get("items"), list):  # the older drafts' way to write a tuple
                pending.extend(DRAFT202012.subresources_of(part))


def _mappings(value: Json, at: Location) -> Iterator[tuple[int, Location]]:
    if isinstance(value, dict | list):
        yield id(value), at
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _mappings(item, (*at, key))


@cache
def _keywords() -> frozenset[str]:
    drafts = (REGISTRY.contents(uri) for uri in REGISTRY)
    return frozenset(key for draft in drafts for key in draft.get("properties", ()))


def _check_keywords(part: JsonObject, at: Location) -> None:
    """JSON Schema ignores a keyword that it doesn't know, so a misspelt one would check nothing."""
    for key in sorted(part.keys() - _keywords() - {"example"}):
        if key.startswith("x-"):
            continue
        value = part[key].get("type") if isinstance(part[key], dict) else part[key]
        if close := lookalike(key, sorted(_keywords())):
            fix = f"Did you mean {close!r}? Start a key of your own with x-."
        elif value in _JSON_TYPES and "properties" not in part:
            fix = "Put the payload's keys under `properties`."
        else:
            continue
        raise BadSchema(f"JSON Schema has no keyword {key!r}. {fix}", (*at, key), on_key=True)


def _check_reference(schema: PayloadSchema, part: JsonObject, at: Location) -> None:
    try:
        if "$ref" in part:
            schema.resolve(part["$ref"])
    except (Unresolvable, ValueError):
        message = f"{part['$ref']!r} is not a part of this schema. Put that part under its $defs."
        raise BadSchema(message, (*at, "$ref")) from None


def _check_default(schema: PayloadSchema, part: JsonObject, at: Location) -> None:
    """A default is filled in before the payload is checked, so it has to pass like any value."""
    if "default" in part and at[-2:-1] == ("properties",):
        with suppress(Unresolvable, RecursionError):
            if error := best_match(schema.errors_in(part["default"], part)):
                raise BadSchema(explain(error, "The default"), (*at, "default"))


_SCALARS = (str, int, float)

# By format: the code of its check, the types that it applies to, and the check.
FORMATS: dict[str, tuple[str, tuple[type, ...], Callable[[Any], object]]] = {
    "queuety-duration": ("bad-duration", _SCALARS, parse_duration),
    "queuety-period": ("bad-duration", _SCALARS, _period),
    "queuety-moment": ("bad-duration", _SCALARS, _moment),
    "queuety-rate": ("bad-duration", (str,), parse_rate),
    "queuety-cron": ("bad-cron", (str,), _cron),
    "queuety-timezone": ("bad-timezone", (str,), _time_zone),
    "queuety-json-schema": ("bad-schema", (dict,), lambda it: _json_schema(json.dumps(it))),
}
