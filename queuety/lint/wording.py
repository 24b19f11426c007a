"""Schema errors, in the words of someone who writes YAML."""

import json
from collections.abc import Sequence
from typing import Any

from jsonschema import ValidationError

from queuety.definitions.build_steps import STEP_TYPES
from queuety.definitions.steps import Location
from queuety.lint.problems import sentence
from queuety.lint.spelling import hint
from queuety.values import Json, JsonObject

_TYPES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "null": "null",
    "number": "a number",
    "object": "a mapping",
    "string": "text",
}
_BOUNDS = {
    "minimum": "must be at least {:,}",
    "exclusiveMinimum": "must be above {:,}",
    "maximum": "must be at most {:,}",
    "maxLength": "can have at most {:,} characters",
    "minLength": "can't be empty",
    "minItems": "can't be empty",
    "minProperties": "can't be empty",
    "uniqueItems": "names the same thing twice",
}
_EXPLAINED_BY_THE_SCHEMA = ("const", "dependentRequired", "enum", "not", "oneOf", "pattern")


def subject(at: Location) -> str:
    if not at:
        return "This"
    key = next((key for key in reversed(at) if isinstance(key, str)), "")
    return f"`{key}`" if isinstance(at[-1], str) else f"An item of `{key}`"


def explain(error: ValidationError, subject: str) -> str:
    keyword, value = str(error.validator), error.instance
    wanted: Any = error.validator_value
    schema: Any = error.schema
    if keyword in _EXPLAINED_BY_THE_SCHEMA and "errorMessage" in schema:
        return str(schema["errorMessage"]) + (hint(str(value), wanted) if keyword == "enum" else "")
    if keyword == "type":
        return _wrong_type(subject, value, [wanted] if isinstance(wanted, str) else wanted)
    if keyword == "enum":
        return f"{subject} is {sentence(wanted)}, not {_shown(value)}.{hint(str(value), wanted)}"
    if keyword in _BOUNDS:
        return f"{subject} {_BOUNDS[keyword].format(wanted)}."
    return f"{subject} is not valid: {error.message[:200]}."


def _wrong_type(subject: str, value: Json, types: Sequence[str]) -> str:
    message = f"{subject} must be {sentence(_TYPES[each] for each in types)}"
    if value is None:
        return f"{message}, but it is empty."
    message = f"{message}, not {_shown(value)}."
    if isinstance(value, str) and "{{" in value:
        return f"{message} It can't be a template."
    if "string" in types and not isinstance(value, dict | list):
        return f"{message} Put it in quotes."
    if "array" in types and isinstance(value, dict | str):
        return f"{message} Start each item with `- `."
    return message


def _shown(value: Json) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return f"the text {value[:60]!r}" if isinstance(value, str) else json.dumps(value)[:60]


def unknown_key(key: str, unused: Sequence[str], schema: JsonObject) -> str:
    message = f"{_title(schema)} has no key {key!r}."
    kind = schema.get("x-step")
    if "for_each" in (kind, key) and kind and key in STEP_TYPES:
        return f"{message} What runs for each item goes in a list under `steps`."
    if kind and key in STEP_TYPES:
        return f"{message} A step has one kind, so make `{key}` a step of its own."
    if key == "retries" and "max_attempts" in unused:
        return f"{message} Did you mean 'max_attempts'?"
    return message + hint(key, unused, "It can also take")


def missing_keys(keys: Sequence[str], schema: JsonObject) -> str:
    if "title" not in schema:
        return str(schema.get("errorMessage"))
    return f"{_title(schema)} needs {sentence((f'`{key}`' for key in keys), 'and')}."


def _title(schema: JsonObject) -> str:
    title: str = schema["title"]
    return title[0].upper() + title[1:]


def not_a_step(value: Json) -> str:
    fix = f" Write `call: {value[:100]}` to call a handler." if isinstance(value, str) else ""
    return f"A step is a mapping, not {_shown(value)}.{fix}"


def no_kind(step: JsonObject) -> str:
    unknown_keys = (key for key in step if key not in ("name", "description", "if", "catch"))
    guess = next(filter(None, (hint(key, STEP_TYPES) for key in unknown_keys)), "")
    return f"A step needs one of the keys {sentence(STEP_TYPES, most=len(STEP_TYPES))}.{guess}"
