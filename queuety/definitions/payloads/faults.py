"""Finds where a value fails its schema, and says why.

jsonschema-rs lists errors too, but all at once, which takes memory without bound under a recursive
`anyOf`. Its paths also lose an empty key, and turn a key of digits into a number.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from queuety.definitions.payloads import Path
from queuety.definitions.payloads.subschemas import Subschema, items_of
from queuety.definitions.payloads.unions import closest_options
from queuety.errors import did_you_mean
from queuety.values import Json, path_text

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError

_CAUSES = {
    "const": "is not the expected {}",
    "enum": "is not one of {}",
    "format": "is not a valid {}",
    "pattern": "does not match {}",
    "multipleOf": "is not a multiple of {}",
    "minimum": "is less than the minimum of {}",
    "maximum": "is greater than the maximum of {}",
    "exclusiveMinimum": "is less than or equal to the minimum of {}",
    "exclusiveMaximum": "is greater than or equal to the maximum of {}",
    "minLength": "is too short: the least length is {}",
    "maxLength": "is too long: the greatest length is {}",
    "minItems": "has too few items: the least is {}",
    "maxItems": "has too many items: the most is {}",
    "minProperties": "has too few keys: the least is {}",
    "maxProperties": "has too many keys: the most is {}",
    "uniqueItems": "has the same item twice",
}
_ABOUT_SIZE = ("minItems", "maxItems", "minProperties", "maxProperties")


class Fault(NamedTuple):
    at: Path
    cause: str
    # The value that was found wrong, so that lint can excuse one that holds a template. It is None
    # for a fault that only depends on keys or on a size.
    judged_value: Json = None
    missing_key: str | None = None

    def explain(self, name: str) -> str:
        if self.missing_key is None:
            return f"{name}{path_text(self.at)} is not valid: {self.cause}"
        return f"{name}{path_text((*self.at, self.missing_key))} {self.cause}"


def faults(schema: Subschema, value: Json, at: Path = ()) -> Iterator[Fault]:
    """The faults of a value, outermost first. An invalid value has at least one."""
    if schema.accepts(value):
        return
    found = chain(
        (fault for part in schema.unconditional for fault in _own_faults(part, schema, value, at)),
        (fault for part in schema.unconditional for fault in _item_faults(part, value, at)),
        (
            fault._replace(judged_value=value)
            for part in schema.unconditional
            for fault in _conditional_faults(part, value, at)
        ),
    )
    yield next(found, None) or _invalid(value, "does not fit its schema", at)
    yield from found


def _own_faults(part: Subschema, whole: Subschema, value: Json, at: Path) -> Iterator[Fault]:
    if part.source is False:
        yield Fault(at, "nothing is allowed here.")
    for error in part.failed_assertions(value):
        yield _failed_assertion(error, part, whole, value, at)
    if not isinstance(value, dict):
        return
    if (others := part.single.get("additionalProperties")) and others.source is False:
        strays = [key for key in value if part.for_item(key) == [others]]
        yield from _unexpected(strays, part, value, at)
    if names := part.single.get("propertyNames"):
        for fault in (fault for key in value for fault in faults(names, key, at)):
            yield Fault(at, f"the key {fault.cause}" if names.source else "it can have no keys.")


def _failed_assertion(
    error: ValidationError, part: Subschema, whole: Subschema, value: Json, at: Path
) -> Fault:
    keyword = str(error.schema_path[0])
    if error.kind.name == "required":
        return _missing(error.kind.value, keyword, whole, value, at)
    if keyword == "type":
        return _wrong_type(value, part.types, at)
    wanted = part.keywords[keyword]
    if keyword == "pattern" and not hasattr(error.kind, "pattern"):
        return _invalid(value, f"takes too many steps to match against {wanted!r:.300}", at)
    if isinstance(wanted, bool) and keyword.startswith("exclusive"):  # as draft 4 writes it
        wanted = error.kind.value
    cause = _CAUSES.get(keyword, "does not fit its schema").format(f"{wanted!r:.300}")
    fault = _invalid(value, cause, at)
    return fault._replace(judged_value=None) if keyword in _ABOUT_SIZE else fault


def _missing(key: str, keyword: str, schema: Subschema, value: Json, at: Path) -> Fault:
    strays = sorted(value.keys() - _declared(schema))[:100]
    typo = next((stray for stray in strays if did_you_mean(stray[:200], [key])), None)
    hint = f" Is {typo!r} a misspelling of it?" if typo else ""
    reason = "" if keyword == "required" else f" with {_needed_by(key, keyword, schema, value)!r}"
    return Fault(at, f"is required{reason}, but missing.{hint}", missing_key=key)


def _needed_by(key: str, keyword: str, schema: Subschema, value: Json) -> str:
    needs = (
        each for part in schema.unconditional for each in part.keywords.get(keyword, {}).items()
    )
    return next(str(k) for k, keys in needs if k in value and type(keys) is list and key in keys)


def _unexpected(keys: list[str], schema: Subschema, value: Json, at: Path) -> Iterator[Fault]:
    if keys:
        listed = ", ".join(map(_shown, keys[:5])) + (", ..." if keys[5:] else "")
        subject = f"the keys {listed} are" if keys[1:] else f"the key {listed} is"
        hint = did_you_mean(keys[0][:200], sorted(_declared(schema) - value.keys()))
        yield Fault(at, f"{subject} not allowed.{hint}")


def _declared(schema: Subschema) -> set[str]:
    return {key for part in schema.unconditional for key in part.properties}


def _item_faults(part: Subschema, value: Json, at: Path) -> Iterator[Fault]:
    others = part.single.get("additionalProperties")
    for key, item in items_of(value):
        for field in part.for_item(key):
            if field is not others or field.source is not False:
                # `_own_faults` reports the keys that `additionalProperties: false` forbids.
                yield from faults(field, item, (*at, key))


def _conditional_faults(part: Subschema, value: Json, at: Path) -> Iterator[Fault]:
    for branch in part.conditional_branches(value):
        yield from faults(branch, value, at)
    for keyword, options in part.unions:
        fitting = sum(option.accepts(value) for option in options)
        if not fitting:
            yield from _union_faults(keyword, options, value, at)
        elif fitting > 1 and keyword == "oneOf":
            yield _invalid(value, f"fits {fitting} options of `oneOf`, and must fit only one", at)
    if (forbidden := part.single.get("not")) and forbidden.accepts(value):
        yield _invalid(value, f"must not fit {forbidden.source!r:.300}", at)
    if (wanted := part.single.get("contains")) and isinstance(value, list):
        yield from _count_faults(part, wanted, value, at)
    if rest := part.unevaluated(value):
        field, keys = rest
        if field.source is False and isinstance(value, dict):
            yield from _unexpected([str(key) for key in keys], part, value, at)
        else:
            yield from (fault for key in keys for fault in faults(field, value[key], (*at, key)))


def _union_faults(keyword: str, options: list[Subschema], value: Json, at: Path) -> Iterator[Fault]:
    meant = closest_options(options, value)
    types = {name for option in options for part in option.unconditional for name in part.types}
    if len(meant) == 1:
        yield from faults(meant[0], value, at)
    elif not meant and types:
        yield _wrong_type(value, types, at)
    else:
        first = next(faults((meant or options)[0], value, at))
        depth = len(first.at) - len(at) + isinstance(first.judged_value, dict | list)
        if depth > 1:  # a fault this deep shows that the right option was found, so report it alone
            yield first
        else:
            why = first._replace(at=first.at[len(at) :]).explain("it")
            yield Fault(at, f"{_shown(value)} fits no option of `{keyword}`. For one, {why}")


def _count_faults(part: Subschema, wanted: Subschema, items: Json, at: Path) -> Iterator[Fault]:
    count = sum(map(wanted.accepts, items))
    least, most = part.keywords.get("minContains", 1), part.keywords.get("maxContains", count)
    if not least <= count <= most:
        bound = f"at least {least}" if count < least else f"at most {most}"
        yield _invalid(items, f"needs {bound} of its items to fit {wanted.source!r:.300}", at)


def _wrong_type(value: Json, types: set[str], at: Path) -> Fault:
    return _invalid(value, f"is not of type {' or '.join(map(repr, sorted(types)))}", at)


def _invalid(value: Json, cause: str, at: Path) -> Fault:
    return Fault(at, f"{_shown(value)} {cause}.", judged_value=value)


def _shown(value: Json) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:60]}..."
