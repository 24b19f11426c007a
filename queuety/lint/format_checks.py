"""Checks for the `format` keyword of our schemas: durations, cron lines, time zones, schemas."""

import json
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any
from zoneinfo import available_timezones

from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]

from queuety.definitions.build import parse_rate
from queuety.definitions.cron import check_cron
from queuety.definitions.expressions import is_template
from queuety.definitions.payloads import BadSchema
from queuety.definitions.payloads.checker import Checker
from queuety.definitions.payloads.drafts import JSON_TYPES
from queuety.definitions.payloads.subschemas import Subschema
from queuety.definitions.steps import Location
from queuety.errors import InvalidInput
from queuety.lint.spelling import lookalike
from queuety.times import due_time, parse_duration
from queuety.values import Json, JsonObject


def _period(value: Json) -> None:
    if not parse_duration(value):
        raise InvalidInput("This duration must be above zero.")


def _moment(value: Json) -> None:
    if not (isinstance(value, str) and is_template(value)):
        due_time(value, now=0)


_time_zones = cache(available_timezones)


def _time_zone(name: str) -> None:
    if name not in _time_zones():
        close = lookalike(name, (zone for zone in _time_zones() if zone[:2] == name[:2].title()))
        fix = f"Did you mean {close!r}?" if close else "Write an IANA name, such as Europe/Paris."
        raise InvalidInput(f"{name[:100]!r} is not a time zone. {fix}")


@lru_cache(maxsize=256)
def _json_schema(text: str) -> None:
    checker = Checker(json.loads(text))
    for part in checker.subschemas:
        _check_keywords(part.keywords, part.at)
        part.check_patterns()
    checker.check(None)  # checking any value compiles the schema, which can find more faults
    for part in checker.subschemas:
        _check_defaults(checker, part)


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
        elif value in JSON_TYPES and "properties" not in part:
            fix = "Put the payload's keys under `properties`."
        else:
            continue
        raise BadSchema(f"JSON Schema has no keyword {key!r}. {fix}", (*at, key), on_key=True)


def _check_defaults(checker: Checker, part: Subschema) -> None:
    """A default has to pass like any value, except null, which is filled in only if it passes."""
    for _, _, owner in part.defaults:
        default, faults = checker.check(owner.keywords["default"], owner)
        if faults and default is not None:
            raise BadSchema(faults[0].explain("The default"), (*owner.at, "default"))


_SCALARS = (str, int, float)

# For each format: its lint code, the Python types that it applies to, and its check.
FORMATS: dict[str, tuple[str, tuple[type, ...], Callable[[Any], object]]] = {
    "queuety-duration": ("bad-duration", _SCALARS, parse_duration),
    "queuety-period": ("bad-duration", _SCALARS, _period),
    "queuety-moment": ("bad-duration", _SCALARS, _moment),
    "queuety-rate": ("bad-duration", (str,), parse_rate),
    "queuety-cron": ("bad-cron", (str,), check_cron),
    "queuety-timezone": ("bad-timezone", (str,), _time_zone),
    "queuety-json-schema": ("bad-schema", (dict,), lambda it: _json_schema(json.dumps(it))),
}
