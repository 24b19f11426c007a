"""The shapes of constants, and of the values that a JSON Schema describes."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from referencing.exceptions import Unresolvable

from queuety.definitions.payloads import PayloadSchema
from queuety.lint import shapes
from queuety.lint.shapes import ANY, MAPPING, ExtraKeys, Form, Shape, either
from queuety.values import Json, JsonObject

# With any of these keywords, a mapping may have keys that `properties` doesn't list.
_MORE_KEYS = ("patternProperties", "allOf", "anyOf", "oneOf", "if", "$ref", "dependentSchemas")
_MOST_PARTS = 2000


def shape_of_constant(value: Json) -> Shape:
    match value:
        case None:
            return shapes.NULL
        case bool():
            return shapes.BOOLEAN
        case int():
            return shapes.INTEGER
        case float():
            return shapes.NUMBER if value.is_integer() else shapes.of("number")
        case str():
            return shapes.text([value])
        case list():
            return shapes.list_of(either(*map(shape_of_constant, value[:100])))
    return shapes.mapping({key: shape_of_constant(item) for key, item in value.items()})


@lru_cache(maxsize=4096)
def shape_of_payload(schema: PayloadSchema | None) -> Shape:
    """The shape of a payload, whose declared properties are taken to be all its keys."""
    shape = shape_of_schema(schema) if schema else ANY
    if not shape.can_be("object"):
        return MAPPING
    others = ExtraKeys.NEVER if shape.others is ExtraKeys.UNDECLARED else shape.others
    return Shape(MAPPING.types, shape.fields, shape.required, others)


def shape_of_schema(schema: PayloadSchema, unstated: ExtraKeys = ExtraKeys.UNDECLARED) -> Shape:
    return _Reader(schema, unstated).read(schema.schema, ())


class _Reader:
    def __init__(self, root: PayloadSchema, unstated: ExtraKeys) -> None:
        self.root = root
        self.unstated = unstated
        self.budget = _MOST_PARTS

    def read(self, schema: Json, inside: tuple[str, ...]) -> Shape:
        self.budget -= 1
        if not isinstance(schema, dict) or self.budget < 0:
            return ANY
        if "const" in schema or "enum" in schema:
            return either(*map(shape_of_constant, schema.get("enum") or [schema.get("const")]))
        if not {"type", "properties", "required"} & schema.keys():
            return self._indirect(schema, inside)
        stated = schema.get("type", "object")
        types = {stated} if isinstance(stated, str) else set(stated)
        return replace(
            self._mapping(schema, inside),
            types=frozenset(types | {"integer"} if "number" in types else types) & ANY.types,
            items=None if "prefixItems" in schema else self.read(schema.get("items"), inside),
            form=Form.NUMERAL if "string" in types and schema.get("format") == "decimal" else None,
        )

    def _indirect(self, schema: JsonObject, inside: tuple[str, ...]) -> Shape:
        if "allOf" in schema:
            return ANY
        if (reference := schema.get("$ref")) and reference not in inside and len(inside) < 10:
            with suppress(Unresolvable):
                return self.read(self.root.resolve(reference), (*inside, reference))
        options = schema.get("anyOf") or schema.get("oneOf") or [True]
        return either(*(self.read(option, inside) for option in options))

    def _mapping(self, schema: JsonObject, inside: tuple[str, ...]) -> Shape:
        properties, required = schema.get("properties", {}), schema.get("required")
        fields = dict.fromkeys(required if isinstance(required, list) else (), ANY)
        surely = frozenset(fields)
        fields |= {key: self.read(part, inside) for key, part in properties.items()}
        return Shape(MAPPING.types, fields, surely, self._others(schema))

    def _others(self, schema: JsonObject) -> ExtraKeys:
        stated = schema.get("additionalProperties", schema.get("unevaluatedProperties"))
        if any(keyword in schema for keyword in _MORE_KEYS) or stated not in (None, False):
            return ExtraKeys.ANY
        if stated is False:
            return ExtraKeys.NEVER
        return self.unstated if "properties" in schema else ExtraKeys.ANY
