"""Fills in a payload's defaults, and makes an `int` of each integer that was written as 3.0."""

import json
from collections.abc import Sequence
from decimal import Decimal
from functools import partial, reduce
from itertools import takewhile
from typing import TypeAlias

from queuety.definitions.payloads.budget import spend
from queuety.definitions.payloads.subschemas import Subschema, items_of, unconditional_of
from queuety.definitions.payloads.unions import best_options
from queuety.values import Json, copy, encode

Parts: TypeAlias = Sequence[Subschema]

_FILLABLE = (dict, list, float)


def fill(schema: Subschema, value: Json) -> Json:
    """A copy of the value with its defaults filled in."""
    return _Filler().fill(schema.unconditional, value)


class _Filler:
    def __init__(self, inside: tuple[Subschema, ...] = ()) -> None:
        # The subschemas whose own defaults are being filled in, to stop recursion.
        self.inside = inside
        # A cache for union options that tie, or the work would double at each level of recursion.
        self._ties: dict[tuple[tuple[Subschema, ...], bytes], Json] = {}

    def fill(self, parts: Parts, value: Json) -> Json:
        """Fills in the value from all these subschemas. The default of an earlier one wins."""
        if not parts or type(value) not in _FILLABLE:
            return value
        if type(value) is float:
            is_integer = value.is_integer() and _is_integer(parts, value)
            # `int(1e23)` would give 99999999999999991611392.
            return int(Decimal(repr(value))) if is_integer else value
        filled = value.copy()
        for key, item in items_of(value):
            if type(item) in _FILLABLE:
                filled[key] = self.fill(_for_item(parts, key), item)
        for part in parts:
            if part.referred:
                spend()
            if part.defaults:
                self._add_defaults(part, parts, filled)
        for part in parts:
            if part.is_conditional:
                filled = self._fill_conditionally(part, parts, filled, value)
        return filled

    def _add_defaults(self, part: Subschema, parts: Parts, value: Json) -> None:
        for key, field, owner in part.defaults:
            is_absent = key not in value if type(value) is dict else key == len(value)
            # A recursive schema's default would otherwise nest for ever.
            is_endless = owner in self.inside
            if not is_absent or isinstance(key, str) != isinstance(value, dict) or is_endless:
                continue
            default = owner.keywords["default"]
            if type(default) in _FILLABLE:
                default = _Filler((*self.inside, owner)).fill(_for_item(parts, key), copy(default))
            # A default behind a `$ref` is shared, so it need not suit each key that refers to it.
            # Null need not suit its key either: pydantic writes it for `note: str = None`.
            if (owner is field and default is not None) or field.accepts(default):
                if isinstance(value, dict):
                    value[key] = default
                else:
                    value.append(default)

    def _fill_conditionally(self, part: Subschema, parts: Parts, value: Json, given: Json) -> Json:
        """Adds the defaults of the branches that the value takes, unless they make it invalid."""
        filled = value
        for branch in part.conditional_branches(value):
            filled = self.fill(branch.unconditional, filled)
        for _, options in part.unions:
            filled = self._fill_union(tuple(best_options(options, value, given)), filled)
        if rest := part.unevaluated(filled):
            field, keys = rest
            filled = filled.copy()
            for key in keys:
                filled[key] = self.fill(field.unconditional, filled[key])
        is_spoilt = filled != value and not _accept(parts, filled) and _accept(parts, value)
        return value if is_spoilt else filled

    def _fill_union(self, options: tuple[Subschema, ...], value: Json) -> Json:
        """Adds the defaults that all of these options agree on."""
        if len(options) < 2:
            return self.fill(unconditional_of(options), value)
        tie = (options, encode(value))
        if tie not in self._ties:
            results = (self.fill(option.unconditional, value) for option in options)
            self._ties[tie] = reduce(partial(_agreed, value), results)
        return copy(self._ties[tie])


def _for_item(parts: Parts, key: str | int) -> Parts:
    if len(parts) > 1:
        return unconditional_of(field for part in parts for field in part.for_item(key))
    if known := parts[0].unconditional_by_key.get(key):
        return known
    fields = parts[0].for_item(key)
    return fields[0].unconditional if len(fields) == 1 else unconditional_of(fields)


def _agreed(value: Json, one: Json, other: Json) -> Json:
    """The value, with only the changes that two ways of filling it in have in common."""
    if isinstance(value, dict):
        kept = {key: _agreed(item, one[key], other[key]) for key, item in value.items()}
        added = (key for key in one if key not in value and key in other)
        return kept | {key: one[key] for key in added if _same(one[key], other[key])}
    if isinstance(value, list):
        pairs = zip(one[len(value) :], other[len(value) :], strict=False)
        tail = (item for item, _ in takewhile(lambda pair: _same(*pair), pairs))
        return [*map(_agreed, value, one, other), *tail]
    return one if _same(one, other) else value


def _same(one: Json, other: Json) -> bool:
    """Whether two values are the same JSON. Unlike `==`, it tells 1 from 1.0 and from true."""
    return one is other or json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def _accept(parts: Parts, value: Json) -> bool:
    return all(part.accepts(value) for part in parts)


def _is_integer(parts: Parts, value: float) -> bool:
    if len(parts) == 1 and parts[0].types and not parts[0].is_conditional:
        # A fast path for the commonest schema.
        return "number" not in parts[0].types and "integer" in parts[0].types
    return _number_types(parts, value) == {"integer"}


def _number_types(parts: Parts, value: float) -> set[str]:
    """Of `integer` and `number`, those that the schema takes a whole float for."""
    stated = []
    for part in parts:
        stated.append(part.types & {"integer", "number"})
        stated += (
            _number_types(branch.unconditional, value)
            for branch in part.conditional_branches(value)
        )
        for _, options in part.unions:
            fitting = [option for option in options if option.accepts(value)]
            stated.append(
                {name for it in fitting for name in _number_types(it.unconditional, value)}
            )
    if {"integer"} in stated:
        return {"integer"}
    if any(stated):
        return {"number"}
    listed = (part.keywords.get("enum", [part.keywords.get("const")]) for part in parts)
    is_listed = any(type(it) is int and it == value for choices in listed for it in choices)
    return {"integer"} if is_listed else set()
