"""Checks a document against the JSON Schema of its kind."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator, ValidationError, validators

from queuety.definitions.build_steps import STEP_TYPES
from queuety.definitions.payloads import BadSchema
from queuety.definitions.schemas import load_schema
from queuety.definitions.steps import Location
from queuety.errors import InvalidInput
from queuety.lint import wording
from queuety.lint.format_checks import FORMATS
from queuety.lint.spelling import hint, lookalike
from queuety.values import Json, JsonObject

Errors = Iterator[ValidationError]


class Fault(NamedTuple):
    code: str
    at: Location
    message: str
    on_key: bool = False


class _ExplainedError(ValidationError):
    """An error from a keyword that we replaced, whose message is ready to show."""

    def __init__(self, code: str, message: str, *path: str | int, on_key: bool = False) -> None:
        super().__init__(message, path=path)
        self.code = code
        self.on_key = on_key


def faults(value: Json, kind: str, part: str = "") -> list[Fault]:
    """Where a value fails the schema of a kind, or with `part`, one of that schema's `$defs`."""
    checker = _checker(kind)
    errors = checker.validator.descend(value, checker.parts[part] if part else checker.schema)
    # A wrong type fails several keywords, so keep one fault for each place and code.
    first: dict[tuple[Location, str], Fault] = {}
    for fault in map(_fault, errors):
        first.setdefault((fault.at, fault.code), fault)
    return list(first.values())


def _fault(error: ValidationError) -> Fault:
    at = tuple(error.absolute_path)
    if isinstance(error, _ExplainedError):
        return Fault(error.code, at, error.message, error.on_key)
    if "propertyNames" in error.absolute_schema_path:
        return Fault("bad-value", (*at, str(error.instance)), wording.explain(error, "A key"), True)
    return Fault("bad-value", at, wording.explain(error, wording.subject(at)))


class _Checker:
    """jsonschema, with the keywords replaced whose own errors would not help an author."""

    def __init__(self, kind: str) -> None:
        self.schema = load_schema(kind)
        del self.schema["$schema"]  # with `$schema`, jsonschema would ignore our replaced keywords
        self.parts: JsonObject = self.schema["$defs"]
        keywords = {
            "$ref": self._reference,
            "additionalProperties": self._other_keys,
            "unevaluatedProperties": self._other_keys,
            "required": self._required,
            "format": _format,
        }
        extend: Any = validators.extend
        self.validator = extend(Draft202012Validator, keywords)({})

    def _reference(self, validator: Any, reference: str, value: Json, _: JsonObject) -> Errors:
        part = self._part(reference)
        if reference == "#/$defs/step":
            yield from self._step(validator, value)
        else:
            yield from validator.descend(value, part)

    def _part(self, reference: str) -> JsonObject:
        part: JsonObject = self.parts[reference.removeprefix("#/$defs/")]
        return part

    def _step(self, validator: Any, step: Json) -> Errors:
        """Checks a step only as the kind that its author meant."""
        if not isinstance(step, dict):
            yield _ExplainedError("bad-value", wording.not_a_step(step))
        elif kind := _meant_kind(step):
            own = self.parts[f"{kind}_step"]
            keys = self.parts["step"]["properties"] | own["properties"]
            schema = own | {"properties": keys, "additionalProperties": False, "x-step": kind}
            yield from validator.descend(step, schema)
        else:
            yield _ExplainedError("missing-key", wording.no_kind(step))

    def _keys(self, schema: JsonObject) -> list[str]:
        inherited = self._keys(self._part(schema["$ref"])) if "$ref" in schema else []
        return [*schema.get("properties", ()), *inherited]

    def _other_keys(self, validator: Any, others: Json, value: Json, schema: JsonObject) -> Errors:
        if not isinstance(value, dict):
            return
        known = self._keys(schema)
        for key in value:
            if key in known or (key.startswith("x-") and "patternProperties" in schema):
                continue
            if others:
                yield from validator.descend(value[key], others, path=key)
            else:
                message = wording.unknown_key(key, [k for k in known if k not in value], schema)
                yield _ExplainedError("unknown-key", message, key, on_key=True)

    def _required(self, _: Any, keys: list[str], value: Json, schema: JsonObject) -> Errors:
        if not isinstance(value, dict):
            return
        unknown_keys = value.keys() - self._keys(schema) if "title" in schema else set()
        # A misspelt key is reported once, as unknown.
        missing = [key for key in keys if key not in value and not hint(key, unknown_keys)]
        if missing:
            yield _ExplainedError("missing-key", wording.missing_keys(missing, schema))


def _meant_kind(step: JsonObject) -> str | None:
    kinds = [key for key in step if key in STEP_TYPES]
    if kinds in ([], ["steps"]):
        kinds += filter(None, (lookalike(key.casefold(), STEP_TYPES) for key in step))
        kinds += (key.casefold() for key in step if key.casefold() in STEP_TYPES)
    return min(kinds, key=lambda kind: kind == "steps", default=None)


def _format(_: Any, name: str, value: Json, schema: JsonObject) -> Errors:
    code, types, check = FORMATS[name]
    try:
        if isinstance(value, types) and not isinstance(value, bool):
            check(value)
    except BadSchema as error:
        yield _ExplainedError(code, str(error), *error.at, on_key=error.on_key)
    except InvalidInput as error:
        yield _ExplainedError(code, str(error))


_checker = cache(_Checker)
