"""One subschema, and which others it applies to a value and to the value's items."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from queuety.definitions.payloads import BadSchema, Path
from queuety.definitions.payloads.drafts import BAD_PATTERN, Draft, for_validator
from queuety.values import Json, JsonObject

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

# The keywords that judge a value without any other subschema.
_ASSERTIONS = (
    *("type", "const", "enum", "format", "pattern", "minLength", "maxLength", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"),
    *("required", "dependentRequired"),
)
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_BY_KEY_IN_PLACE = ("dependentSchemas", "dependencies")
UNEVALUATED = ("unevaluatedProperties", "unevaluatedItems")
_CONDITIONAL = ("anyOf", "oneOf", "if", *_BY_KEY_IN_PLACE, *UNEVALUATED)


class Subschema:
    def __init__(
        self,
        source: JsonObject | bool,
        at: Path,
        draft: Draft,
        compile: Callable[[Subschema], Validator],
    ) -> None:
        self.source, self.at, self.draft, self._compile = source, at, draft, compile
        self.keywords: JsonObject = draft.keywords(source) if isinstance(source, dict) else {}
        # What stands under each keyword: one subschema, a list of them, or one for each key.
        self.single: dict[str, Subschema] = {}
        self.listed: dict[str, list[Subschema]] = {}
        self.keyed: dict[str, dict[str, Subschema]] = {}
        self.referred: dict[str, Subschema] = {}

    def accepts(self, value: Json) -> bool:
        return self.source if isinstance(self.source, bool) else self._validator.is_valid(value)

    def failed_assertions(self, value: Json) -> list[ValidationError]:
        return list(self._assertions.iter_errors(value))

    def check_patterns(self) -> None:
        """Raises BadSchema for an invalid pattern, even if no payload would reach it."""
        places: dict[Path, str] = {
            ("patternProperties", key): key for key in self.keyed.get("patternProperties", ())
        }
        if "pattern" in self.keywords:
            places["pattern",] = self.keywords["pattern"]
        for at, pattern in places.items():
            try:
                self._matcher(pattern)
            except BadSchema:
                raise BadSchema(f"{pattern!r:.200} {BAD_PATTERN}", (*self.at, *at)) from None

    @cached_property
    def unconditional(self) -> list[Subschema]:
        """This subschema and those that `$ref` and `allOf` always apply with it, nearest first."""
        others = (*self.referred.values(), *self.listed.get("allOf", ()))
        return [self, *unconditional_of(others)]

    @cached_property
    def unions(self) -> list[tuple[str, list[Subschema]]]:
        return [(name, self.listed[name]) for name in ("anyOf", "oneOf") if name in self.listed]

    @cached_property
    def properties(self) -> dict[str, Subschema]:
        return self.keyed.get("properties", {})

    @cached_property
    def types(self) -> set[str]:
        stated = self.keywords.get("type", ())
        return {stated} if isinstance(stated, str) else set(stated)

    @cached_property
    def defaults(self) -> list[tuple[str | int, Subschema, Subschema]]:
        """For each key or index with a default: the key, its subschema, and the default's owner."""
        fields: list[tuple[str | int, Subschema]]
        fields = [*self.properties.items(), *enumerate(self._tuple[0])]
        return [(key, field, owner) for key, field in fields if (owner := field._default_owner)]

    @cached_property
    def is_conditional(self) -> bool:
        """Whether the value decides which other subschemas apply."""
        return any(keyword in self.keywords for keyword in _CONDITIONAL)

    def in_place(self) -> Iterator[Subschema]:
        """The subschemas that may apply to the same value, and not to one of its items."""
        yield from self.referred.values()
        for keyword in _IN_PLACE:
            yield from [self.single[keyword]] if keyword in self.single else ()
            yield from self.listed.get(keyword, ())
        for keyword in _BY_KEY_IN_PLACE:
            yield from self.keyed.get(keyword, {}).values()

    def conditional_branches(self, value: Json) -> Iterator[Subschema]:
        """The subschemas that `if` and `dependentSchemas` apply to this value."""
        if condition := self.single.get("if"):
            branch = self.single.get("then" if condition.accepts(value) else "else")
            yield from [branch] if branch else ()
        for keyword in _BY_KEY_IN_PLACE if isinstance(value, dict) else ():
            yield from (part for key, part in self.keyed.get(keyword, {}).items() if key in value)

    def for_item(self, key: str | int) -> list[Subschema]:
        """The subschemas that apply to the item under a mapping's key, or at a list's index."""
        if isinstance(key, int):
            first, rest = self._tuple
            return [first[key]] if key < len(first) else rest
        parts = [self.properties[key]] if key in self.properties else []
        if self._patterns:
            parts += (part for pattern, part in self._patterns if pattern.is_valid(key))
        return parts or self._single_as_list("additionalProperties")

    def declares(self, key: str) -> bool:
        """Whether it declares a key. `additionalProperties` does so only without `properties`."""
        extra = (
            self._single_as_list("additionalProperties") if "properties" in self.keywords else []
        )
        return self.for_item(key) not in ([], extra)

    @cached_property
    def unconditional_by_key(self) -> dict[str | int, list[Subschema]]:
        """The subschemas that always apply to each property, cached to spare a search per value."""
        return {key: unconditional_of(self.for_item(key)) for key in self.properties}

    def unevaluated(self, value: Json) -> tuple[Subschema, list[str | int]] | None:
        """Its `unevaluatedProperties` or `unevaluatedItems`, and the keys that are left for it."""
        keyword = "unevaluatedProperties" if isinstance(value, dict) else "unevaluatedItems"
        if keyword not in self.single:
            return None
        parts = list(self.applied(value))
        if any(keyword in part.single for part in parts[1:]):
            return None
        left = [key for key, it in items_of(value) if not any(p._covers(key, it) for p in parts)]
        return self.single[keyword], left

    def applied(self, value: Json) -> Iterator[Subschema]:
        """All the subschemas that apply to this value, with each union option that it fits."""
        for part in self.unconditional:
            yield part
            optional = [
                *part._single_as_list("if"),
                *(each for _, union in part.unions for each in union),
            ]
            for other in (
                *part.conditional_branches(value),
                *(it for it in optional if it.accepts(value)),
            ):
                yield from other.applied(value)

    def _covers(self, key: str | int, item: Json) -> bool:
        contains = self._single_as_list("contains") if isinstance(key, int) else ()
        return bool(self.for_item(key)) or any(part.accepts(item) for part in contains)

    def _single_as_list(self, keyword: str) -> list[Subschema]:
        return [self.single[keyword]] if keyword in self.single else []

    @cached_property
    def _default_owner(self) -> Subschema | None:
        """The nearest subschema with a default, or else the only union option that has one."""
        if owner := next((part for part in self.unconditional if "default" in part.keywords), None):
            return owner
        options = (it for part in self.unconditional for _, union in part.unions for it in union)
        owners = [option._default_owner for option in options if option._default_owner]
        return owners[0] if len(owners) == 1 else None

    @cached_property
    def _tuple(self) -> tuple[list[Subschema], list[Subschema]]:
        if "items" in self.listed:  # older drafts write a tuple as a list under `items`
            return self.listed["items"], self._single_as_list("additionalItems")
        return self.listed.get("prefixItems", []), self._single_as_list("items")

    @cached_property
    def _patterns(self) -> list[tuple[Validator, Subschema]]:
        patterns = self.keyed.get("patternProperties", {}).items()
        return [(self._matcher(pattern), part) for pattern, part in patterns]

    def _matcher(self, pattern: str) -> Validator:
        return self.draft.compile(for_validator({"pattern": pattern}))

    @cached_property
    def _validator(self) -> Validator:
        return self._compile(self)

    @cached_property
    def _assertions(self) -> Validator:
        own = {name: self.keywords[name] for name in _ASSERTIONS if name in self.keywords}
        needs = self.keywords.get("dependencies", {}).items()
        own["dependencies"] = {key: keys for key, keys in needs if isinstance(keys, list)}
        return self.draft.compile(for_validator(own))


def unconditional_of(parts: Iterable[Subschema]) -> list[Subschema]:
    return list(dict.fromkeys(each for part in parts for each in part.unconditional))


def items_of(value: Json) -> Iterator[tuple[str | int, Json]]:
    if isinstance(value, dict):
        return iter(value.items())
    return enumerate(value if isinstance(value, list) else ())
