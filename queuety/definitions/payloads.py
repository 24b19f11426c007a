"""The JSON Schemas that a definition gives for its payload and its events."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from queuety.errors import InvalidInput, did_you_mean
from queuety.values import MAX_DEPTH, Json, JsonObject, copy

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

# Those that jsonschema checks with no optional package, so that every machine agrees.
_FORMATS = ("date", "email", "ipv4", "ipv6", "uuid")
# Keywords that two validators may read differently, or that could make one fetch a document.
_NEEDS_JSONSCHEMA = re.compile(r"'(format|pattern\w*|multipleOf|\$\w+)':")


class PayloadSchema:
    def __init__(self, schema: JsonObject) -> None:
        self.schema = schema

    def check(self, payload: Json, name: str = "payload") -> Json:
        """The payload with its defaults filled in. The one given is left as it is."""
        with suppress(Exception):  # whatever is wrong, the check below puts it into words
            if self._quick and self._quick.is_valid(filled := self.with_defaults(payload)):
                return filled
        from jsonschema.exceptions import best_match
        from referencing.exceptions import Unresolvable

        try:
            filled = self.with_defaults(payload)
            error = best_match(self.errors(filled))
        except Unresolvable as unresolvable:
            raise InvalidInput(
                f"The schema of {name} refers to {unresolvable.ref!r}, which is not part of it."
            ) from None
        except RecursionError:
            raise InvalidInput(f"The schema of {name} refers to itself without end.") from None
        if error:
            raise InvalidInput(explain(error, name))
        return filled

    def errors(self, payload: Json) -> Iterator[ValidationError]:
        return iter(self._validator.iter_errors(payload))

    def errors_in(self, value: Json, part: JsonObject) -> Iterator[ValidationError]:
        """Those of a value against one part of the schema, once the part's defaults are filled."""
        filled = self._fill(value, part, MAX_DEPTH)
        return iter(self._validator.evolve(schema=part).iter_errors(filled))

    def with_defaults(self, payload: Json) -> Json:
        return self._fill(payload, self.schema, MAX_DEPTH) if self._has_defaults else payload

    def resolve(self, reference: str) -> Json:
        return self._resolver.lookup(reference).contents

    def _fill(self, value: Json, schema: Json, room: int) -> Json:
        if not (room and isinstance(schema, dict) and isinstance(value, dict | list)):
            return value
        referred = [self.resolve(schema["$ref"])] if "$ref" in schema else []
        for part in (*referred, *schema.get("allOf", ())):
            value = self._fill(value, part, room - 1)
        if isinstance(value, list):
            return [self._fill(item, schema.get("items"), room - 1) for item in value]
        filled = dict(value)
        for key, field in schema.get("properties", {}).items():
            if key not in filled and isinstance(field, dict) and "default" in field:
                filled[key] = copy(field["default"])
            if key in filled:
                filled[key] = self._fill(filled[key], field, room - 1)
        return filled

    @cached_property
    def _has_defaults(self) -> bool:
        return "'default':" in repr(self.schema)

    @cached_property
    def _resolver(self) -> Any:
        from referencing import Registry
        from referencing.jsonschema import DRAFT202012

        return Registry().resolver_with_root(DRAFT202012.create_resource(self.schema))

    @cached_property
    def _quick(self) -> Any:
        """Passes a valid payload a hundred times as fast as jsonschema, and loads faster."""
        from jsonschema_rs import validator_for

        if _NEEDS_JSONSCHEMA.search(repr(self.schema)):
            return None
        return validator_for(self.schema, validate_formats=False)

    @cached_property
    def _validator(self) -> Validator:
        from jsonschema import FormatChecker
        from referencing import Registry

        # An empty registry of our own, because the default one fetches a remote `$ref`.
        return dialect(self.schema)(
            self.schema, registry=Registry(), format_checker=FormatChecker(_FORMATS)
        )


def dialect(schema: JsonObject) -> type[Validator]:
    from jsonschema.validators import Draft202012Validator, validator_for

    return validator_for(schema, default=Draft202012Validator)


def path_text(keys: Iterable[str | int]) -> str:
    """Keys as they are written after a name: `.user.tags[0]`."""
    return "".join(
        f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]" for key in keys
    )


def explain(error: ValidationError, name: str) -> str:
    where, value = name + path_text(error.absolute_path), error.instance
    if error.validator == "required" and isinstance(value, dict):
        schema: Any = error.schema
        key = next(key for key in schema["required"] if key not in value)
        strays = value.keys() - schema.get("properties", {}).keys()
        typo = next((stray for stray in sorted(strays)[:100] if did_you_mean(stray, [key])), None)
        hint = f" Is {typo!r} a misspelling of it?" if typo else ""
        return f"{where}{path_text([key])} is required, but missing.{hint}"
    shown = repr(value)
    message = error.message.replace(shown, f"{shown[:60]}...") if len(shown) > 60 else error.message
    return f"{where} is not valid: {message[:400]}."
