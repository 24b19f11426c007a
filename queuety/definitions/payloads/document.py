"""A whole schema: its subschemas, and where its references lead."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from queuety.definitions.payloads import BadSchema, Path
from queuety.definitions.payloads.drafts import Draft, draft_of
from queuety.definitions.payloads.nesting import check_nesting
from queuety.definitions.payloads.subschemas import Subschema, items_of
from queuety.definitions.payloads.validators import Validators, pointer
from queuety.values import Json, JsonObject, copy

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_BY_KEY = (
    *("$defs", "definitions", "properties", "patternProperties"),
    *("dependentSchemas", "dependencies"),
)
_ONE_OR_LIST = (
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "propertyNames", "contains"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems"),
    *("additionalProperties", "unevaluatedProperties"),
)


class Document:
    def __init__(self, schema: JsonObject) -> None:
        """Raises BadSchema for a schema that can't be used."""
        # Subschemas are known by `id()`, so none may be shared through a YAML alias.
        self._source = copy(schema)
        self._by_id: dict[int, Subschema] = {}
        self.subschemas: list[Subschema] = []  # all but the schemas `true` and `false`
        draft = draft_of(self._source)
        draft.check(self._source)
        self._validators = Validators(self._source, self._by_id)
        self.root = self._read(self._source, (), draft)
        for part in self.subschemas:
            # This list grows when a reference leads under an unknown key, such as `x-parts`.
            for keyword in _REFERENCES:
                if keyword in part.keywords:
                    part.referred[keyword] = self._follow(part, keyword)
        check_nesting(self.subschemas)

    def _read(self, source: Json, at: Path, draft: Draft) -> Subschema:
        if not isinstance(source, dict):
            return Subschema(source is not False, at, draft, self._validators.of)
        if known := self._by_id.get(id(source)):
            return known
        if "$id" in source and draft_of(source, draft) is not draft:
            draft = draft_of(source)
            draft.check(source, at)
        part = self._by_id[id(source)] = Subschema(source, at, draft, self._validators.of)
        self.subschemas.append(part)
        for keyword, value in part.keywords.items():
            self._read_under(part, keyword, value)
        return part

    def _read_under(self, part: Subschema, keyword: str, value: Json) -> None:
        def read(item: Json, *key: str | int) -> Subschema:
            return self._read(item, (*part.at, keyword, *key), part.draft)

        if keyword in _BY_KEY and isinstance(value, dict):
            part.keyed[keyword] = {key: read(item, key) for key, item in value.items()}
        elif keyword in _ONE_OR_LIST and isinstance(value, list):
            part.listed[keyword] = [read(item, index) for index, item in enumerate(value)]
        elif keyword in _ONE_OR_LIST:
            part.single[keyword] = read(value)

    def _follow(self, part: Subschema, keyword: str) -> Subschema:
        reference = part.keywords[keyword]
        target = self._look_up(reference, part.at)
        if not isinstance(target, dict | bool):
            message = f"{reference!r} is not a part of this schema. Put that part under its $defs."
            raise BadSchema(message, (*part.at, keyword))
        at = self._places.get(id(target), ())
        if isinstance(target, dict) and id(target) not in self._by_id:
            part.draft.check(target, at)
        return self._read(target, at, part.draft)

    def _look_up(self, reference: str, at: Path) -> Json:
        """Resolves a reference from where it stands, as an enclosing `$id` changes its meaning."""
        from referencing.exceptions import Unresolvable

        try:
            return self._resolver.lookup(pointer(at)).resolver.lookup(reference).contents
        except (Unresolvable, AttributeError, TypeError, ValueError):
            return None

    @cached_property
    def _resolver(self) -> Any:
        return self.root.draft.resolver(self._source)

    @cached_property
    def _places(self) -> dict[int, Path]:
        return dict(_mappings(self._source, ()))


def _mappings(value: Json, at: Path) -> Iterator[tuple[int, Path]]:
    if isinstance(value, dict):
        yield id(value), at
    for key, item in items_of(value):
        yield from _mappings(item, (*at, key))
