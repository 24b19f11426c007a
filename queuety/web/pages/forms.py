"""Forms made from a payload's JSON Schema, and the payloads that they give back."""

from dataclasses import dataclass
from typing import Literal

from queuety.definitions.payloads import PayloadSchema
from queuety.errors import InvalidInput
from queuety.values import Json, JsonObject, dumps
from queuety.web.bodies import parse

_PREFIX = "payload."


@dataclass
class Field:
    key: str
    control: Literal["text", "number", "checkbox", "choice", "json"]
    required: bool
    schema: JsonObject

    @property
    def name(self) -> str:
        return _PREFIX + self.key

    @property
    def default(self) -> str:
        if "default" not in self.schema:
            return ""
        value = self.schema["default"]
        return str(value) if self.control == "text" else dumps(value)

    @property
    def options(self) -> list[tuple[str, str]]:
        """The choices of a drop-down list, each as its JSON and its label."""
        values = self.schema.get("enum", (True, False))
        return [(dumps(each), each if isinstance(each, str) else dumps(each)) for each in values]


def fields_of(payload: PayloadSchema | None) -> list[Field]:
    """A field for each property, required ones first. Other keys can be given as JSON."""
    schema = payload.schema if payload and isinstance(payload.schema, dict) else {}
    required, fields = schema.get("required", ()), []
    for key, own in (dict.fromkeys(required, True) | schema.get("properties", {})).items():
        fields.append(_field(key, own if isinstance(own, dict) else {}, key in required))
    return fields


def _field(key: str, schema: JsonObject, required: bool) -> Field:
    match schema:
        case {"enum": _}:
            return Field(key, "choice", required, schema)
        case {"type": "boolean"}:
            is_always_sent = required or "default" in schema
            return Field(key, "checkbox" if is_always_sent else "choice", required, schema)
        case {"type": "string"}:
            return Field(key, "text", required, schema)
        case {"type": "integer" | "number"}:
            return Field(key, "number", required, schema)
    return Field(key, "json", required, schema)


def payload_from(form: dict[str, str], schema: PayloadSchema | None) -> Json:
    """The fields that were filled in, and over them whatever was given as JSON."""
    values: JsonObject = {}
    for field in fields_of(schema):
        text = form.get(field.name, "")
        if field.control == "checkbox":
            values[field.key] = bool(text)
        elif field.control == "text" and text:
            values[field.key] = text.replace("\r\n", "\n")
        elif field.control == "number" and text.strip():
            values[field.key] = _number(field.key, text)
        elif text.strip():
            values[field.key] = parse(text, field.key)
    given = parse(form.get("payload", ""), "The payload")
    return values | given if isinstance(given, dict) else given


def _number(key: str, text: str) -> float:
    """Browsers allow `007` and `.5`, which JSON doesn't."""
    try:
        return int(text) if text.strip().lstrip("-").isdecimal() else float(text)
    except ValueError:
        raise InvalidInput(f"{key} must be a number, not {text[:60]!r}.") from None
