"""Compiles subschemas with jsonschema-rs, rewritten so that each `$ref` spends from the budget."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NoReturn
from urllib.parse import quote

from queuety.definitions.payloads import BadSchema, Path
from queuety.definitions.payloads.budget import CountingKeyword
from queuety.definitions.payloads.drafts import for_validator
from queuety.definitions.payloads.patterns import respelt
from queuety.definitions.payloads.subschemas import UNEVALUATED, Subschema
from queuety.values import Json, JsonObject

if TYPE_CHECKING:
    from jsonschema_rs import Registry, Validator

_CALLER_URI = "urn:queuety:caller"
_STEP, _COUNTED_REF = "x-queuety-step", "x-queuety-detour"


class Validators:
    def __init__(self, source: JsonObject, by_id: Mapping[int, Subschema]) -> None:
        """`by_id` has each subschema of `source`, by the `id()` of its mapping."""
        self._source, self._by_id = source, by_id

    def of(self, part: Subschema) -> "Validator":
        return part.draft.compile(
            {"$ref": self._uri + pointer(_respelt_path(part.at))},
            base_uri=_CALLER_URI,
            registry=self._registry,
            keywords={_STEP: CountingKeyword},
        )

    @cached_property
    def _root(self) -> Subschema:
        return self._by_id[id(self._source)]

    @cached_property
    def _uri(self) -> str:
        """The schema's own URI, made absolute."""
        own = _own_uri(self._root) or "queuety"
        return own if ":" in own else f"json-schema:///{own.lstrip('/')}"

    @cached_property
    def _registry(self) -> "Registry":
        from jsonschema_rs import Registry

        schema = self._rewritten(self._source, ()) | {"$schema": self._root.draft.uri}
        if _own_uri(self._root):
            schema[self._root.draft.id_keyword] = self._uri
        try:
            return Registry([(self._uri, schema)], retriever=_never_fetch)
        except ValueError as error:
            raise BadSchema(f"This is not valid JSON Schema: {error!s:.200}.") from None

    def _rewritten(self, value: Json, at: Path) -> Json:
        """A copy with its references counted. `at` starts at the nearest enclosing `$id`."""
        if isinstance(value, list):
            return [self._rewritten(item, (*at, index)) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        part = self._by_id.get(id(value))
        if part and _own_uri(part):
            at = ()
        keywords = {key: self._rewritten(item, (*at, key)) for key, item in value.items()}
        return _adapted(part, keywords, at) if part else keywords


def _adapted(part: Subschema, keywords: JsonObject, at: Path) -> JsonObject:
    if "dependencies" in part.draft.lacks:
        # Jsonschema-rs checks `dependencies` even in drafts that lack it.
        keywords.pop("dependencies", None)
    if "$schema" in keywords:
        keywords["$schema"] = part.draft.uri
    if own_id := part.keywords.get(part.draft.id_keyword):
        keywords[part.draft.id_keyword] = _quoted(own_id)
    if part.keywords.keys() & UNEVALUATED:  # these keywords make the validator repeat its work
        keywords[_STEP] = True
    if references := [{name: _quoted(keywords.pop(name))} for name in part.referred]:
        keywords[_COUNTED_REF] = {"allOf": [{_STEP: True}, *references]}
        keywords["$ref"] = pointer((*_respelt_path(at), _COUNTED_REF))
    return for_validator(keywords)


def pointer(at: Iterable[str | int]) -> str:
    return "#" + "".join("/" + quote(str(key).replace("~", "~0").replace("/", "~1")) for key in at)


def _respelt_path(at: Path) -> Path:
    pairs = pairwise(("", *at))
    return tuple(respelt(str(key)) if above == "patternProperties" else key for above, key in pairs)


def _own_uri(part: Subschema) -> str:
    return _quoted(part.keywords.get(part.draft.id_keyword, "")).partition("#")[0]


def _quoted(uri: str) -> str:
    """Percent-encodes a reference, as authors write `#/$defs/Page[Order]`, which is no URI."""
    return quote(uri, safe="%/:#?&=@+$")


def _never_fetch(uri: str) -> NoReturn:
    raise LookupError(f"{uri} is not a part of this schema")
