"""The drafts of JSON Schema, and how jsonschema-rs is set up to read them."""

import re
from typing import TYPE_CHECKING, Any, NamedTuple

from queuety.definitions.payloads import BadSchema, Path
from queuety.definitions.payloads.patterns import respelt
from queuety.errors import did_you_mean
from queuety.values import Json, JsonObject

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

_FORMATS = ("date", "email", "ipv4", "ipv6", "uuid")
JSON_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_PATTERN_BYTES = 64 * 2**20  # the default is too small for `\p{L}{1,255}`
BAD_PATTERN = "is not a regular expression of ECMA-262, or is too big."


class Draft(NamedTuple):
    uri: str
    validator_class: str
    lacks: frozenset[str]  # the keywords of other drafts, which this one ignores
    ignores_beside_ref: bool = False
    id_keyword: str = "$id"

    def check(self, schema: JsonObject, at: Path = ()) -> None:
        """Checks a schema against the draft's metaschema."""
        from jsonschema_rs import ValidationError, meta

        try:
            meta.validate(schema | {"$schema": self.uri})
        except ValidationError as error:
            raise _malformed(error, schema, at) from None

    def keywords(self, schema: JsonObject) -> JsonObject:
        """The keywords of a subschema that have an effect in this draft."""
        if self.ignores_beside_ref and "$ref" in schema:
            return {key: schema[key] for key in ("$ref", "default", "definitions") if key in schema}
        return {key: value for key, value in schema.items() if key not in self.lacks}

    def resolver(self, schema: JsonObject) -> Any:
        """A resolver of references that looks only inside this schema."""
        from referencing import Registry
        from referencing.jsonschema import specification_with

        return Registry().resolver_with_root(specification_with(self.uri).create_resource(schema))

    def compile(self, schema: JsonObject, **options: Any) -> "Validator":
        import jsonschema_rs

        try:
            validator: Validator = getattr(jsonschema_rs, self.validator_class)(
                schema,
                offline=True,
                validate_formats=True,
                # Older drafts lack the `uuid` format.
                formats={"uuid": lambda text: bool(_UUID.fullmatch(text))},
                email_options=jsonschema_rs.EmailOptions(allow_display_text=False),
                pattern_options=jsonschema_rs.FancyRegexOptions(size_limit=_PATTERN_BYTES),
                **options,
            )
        except jsonschema_rs.ValidationError as error:
            raise _malformed(error, schema) from None
        return validator


_SINCE_2020 = frozenset({"prefixItems", "$dynamicRef"})
_SINCE_2019 = _SINCE_2020 | {
    *("$defs", "$recursiveRef", "dependentRequired", "dependentSchemas"),
    *("minContains", "maxContains", "unevaluatedItems", "unevaluatedProperties"),
}
_SINCE_7 = _SINCE_2019 | {"if", "then", "else"}
_SINCE_6 = _SINCE_7 | {"const", "contains", "propertyNames"}

LATEST = Draft(
    "https://json-schema.org/draft/2020-12/schema",
    "Draft202012Validator",
    frozenset({"dependencies", "additionalItems", "$recursiveRef"}),
)
_OLDER = {
    "draft/2019-09": Draft(
        "https://json-schema.org/draft/2019-09/schema",
        "Draft201909Validator",
        _SINCE_2020 | {"dependencies"},
    ),
    "draft-07": Draft(
        "http://json-schema.org/draft-07/schema#", "Draft7Validator", _SINCE_2019, True
    ),
    "draft-06": Draft("http://json-schema.org/draft-06/schema#", "Draft6Validator", _SINCE_7, True),
    "draft-04": Draft(
        "http://json-schema.org/draft-04/schema#", "Draft4Validator", _SINCE_6, True, "id"
    ),
}


def draft_of(schema: JsonObject, default: Draft = LATEST) -> Draft:
    """The draft that a schema's `$schema` names, or `default` if it names no known one."""
    uri = schema.get("$schema", "")
    if not isinstance(uri, str):
        raise BadSchema("`$schema` must be text.", ("$schema",))
    name = uri.partition("//json-schema.org/")[2].rstrip("#").removesuffix("/schema")
    if name == "draft-03":
        raise BadSchema("Draft 3 is not supported. Use draft 4 or a later one.", ("$schema",))
    return LATEST if name == "draft/2020-12" else _OLDER.get(name, default)


def for_validator(keywords: JsonObject) -> JsonObject:
    """One subschema, without the annotations that jsonschema-rs would take for assertions."""
    kept = {k: v for k, v in keywords.items() if k not in ("contentEncoding", "contentMediaType")}
    if kept.get("format") not in _FORMATS:
        kept.pop("format", None)
    if isinstance(kept.get("pattern"), str):
        kept["pattern"] = respelt(kept["pattern"])
    if isinstance(kept.get("patternProperties"), dict):
        kept["patternProperties"] = {respelt(k): v for k, v in kept["patternProperties"].items()}
    return kept


def _malformed(error: "ValidationError", schema: Json, start: Path = ()) -> BadSchema:
    while options := getattr(error.kind, "context", None):
        causes = (cause for option in options for cause in option)
        error = max(causes, key=lambda cause: (len(cause.instance_path), cause.kind.name != "type"))
    at = (*start, *_keys(schema, error.instance_path))
    reason = f"{error.message[:200]}."
    if "type" in at[-2:] and error.kind.name == "enum" and isinstance(error.instance, str):
        name = error.instance[:60]
        listing = did_you_mean(name, JSON_TYPES) or f" The types are {', '.join(JSON_TYPES)}."
        reason = f"there is no type {name!r}.{listing}"
    elif error.kind.as_dict().get("format") == "regex":
        reason = f"{error.instance!r:.200} {BAD_PATTERN}"
    return BadSchema(f"This is not valid JSON Schema: {reason}", at)


def _keys(value: Json, path: list[str | int]) -> Path:
    """The keys that an error's path stands for, as far as they exist in the value.

    jsonschema-rs gives a key of digits as a number.
    """
    keys: list[str | int] = []
    for step in path:
        key = str(step) if isinstance(value, dict) else step
        try:
            value = value[key]
        except (LookupError, TypeError):
            break
        keys.append(key)
    return tuple(keys)
