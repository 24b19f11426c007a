"""Shapes: lint's static types, which say what is known about a JSON value before a run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum, auto
from functools import cached_property, reduce

from queuety.lint.problems import sentence

_WORDS = {
    "string": "text",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "a boolean",
    "array": "a list",
    "object": "a mapping",
    "null": "null",
}


class ExtraKeys(IntEnum):
    """Whether a mapping has keys beyond its known fields."""

    NEVER = 0
    UNDECLARED = 1  # its schema declares no other keys, but doesn't forbid them
    ANY = 2


class Form(Enum):
    """A kind of text that operators treat in their own way."""

    NUMERAL = auto()  # a decimal, as it is stored
    # The forms below are transient: they exist only while an expression is evaluated.
    DECIMAL = auto()  # a result of the `decimal` filter, or of arithmetic with one
    MARKUP = auto()  # a result of `e` or `safe`
    JSON = auto()  # a result of `tojson`


@dataclass(frozen=True)
class Shape:
    # The JSON Schema types that the value may have. Here `number` excludes integers.
    types: frozenset[str] = frozenset(_WORDS)
    fields: Mapping[str, Shape] = field(default_factory=dict)  # keys that a mapping may have
    required: frozenset[str] = frozenset()  # the keys that a mapping surely has
    others: ExtraKeys = ExtraKeys.ANY
    items: Shape | None = None  # the shape of a list's items; None if unknown
    choices: frozenset[str] | None = None  # the values that text may have; None if unknown
    run_of: str | None = None  # if the text is a run's id, the name of that run's definition
    form: Form | None = None  # set if the text is a decimal, markup or JSON

    @cached_property
    def size(self) -> int:
        return 1 + sum(part.size for part in (*self.fields.values(), self.items) if part)

    @cached_property
    def has_transient_form(self) -> bool:
        parts = filter(None, (*self.fields.values(), self.items))
        return self.form not in (None, Form.NUMERAL) or any(it.has_transient_form for it in parts)

    @property
    def item(self) -> Shape:
        return self.items if self.items and self.items.types else ANY

    def at(self, key: str | int) -> Shape:
        return self.item if isinstance(key, int) else self.fields.get(key, ANY)

    def lacks(self, key: str) -> bool:
        return self.others is not ExtraKeys.ANY and key not in self.fields

    def can_be(self, *types: str) -> bool:
        return not self.types.isdisjoint(types)

    def only(self, *types: str) -> bool:
        return self.types.issubset(types)

    def stored(self) -> Shape:
        """The shape once its expression has ended, when transient forms become plain text."""
        if not self.has_transient_form:
            return self
        return replace(
            self,
            form=Form.NUMERAL if self.form in (Form.NUMERAL, Form.DECIMAL) else None,
            fields={key: shape.stored() for key, shape in self.fields.items()},
            items=self.items and self.items.stored(),
        )

    def optional(self) -> Shape:
        return replace(self, required=frozenset())

    def without(self, keys: frozenset[str]) -> Shape:
        if not keys:
            return self
        fields = {key: shape for key, shape in self.fields.items() if key not in keys}
        return replace(self, fields=fields, required=self.required - keys)

    def __str__(self) -> str:
        types = self.types - {"integer"} if "number" in self.types else self.types
        return sentence(word for name, word in _WORDS.items() if name in types)


def of(*types: str) -> Shape:
    return Shape(frozenset(types))


def text(choices: Iterable[str]) -> Shape:
    return replace(TEXT, choices=frozenset(choices))


def list_of(items: Shape) -> Shape:
    return replace(LIST, items=items)


def mapping(fields: Mapping[str, Shape], required: Iterable[str] | None = None) -> Shape:
    """A mapping with these keys and no others. All are required, unless `required` is given."""
    surely = frozenset(fields if required is None else required)
    return Shape(MAPPING.types, fields, surely, ExtraKeys.NEVER)


ANY, NOTHING = Shape(), of()
NULL, BOOLEAN, TEXT, LIST, MAPPING = map(of, ("null", "boolean", "string", "array", "object"))
INTEGER, NUMBER = of("integer"), of("integer", "number")
NUMERAL, DECIMAL, MARKUP, JSON = (replace(TEXT, form=form) for form in Form)
EMPTY = mapping({})


def either(*shapes: Shape) -> Shape:
    return reduce(_union, shapes, NOTHING)


def _union(a: Shape, b: Shape) -> Shape:
    if a is b or not (a.types and b.types) or a == b:
        return a if a.types else b
    mappings, lists, texts = (
        [shape for shape in (a, b) if name in shape.types] for name in ("object", "array", "string")
    )
    items, choices = [it.items for it in lists], [it.choices for it in texts]
    return replace(
        _union_of_mappings(a, b) if len(mappings) == 2 else (*mappings, ANY)[0],
        types=a.types | b.types,
        items=either(*filter(None, items)) if items and None not in items else None,
        choices=frozenset().union(*filter(None, choices)) if texts and all(choices) else None,
        run_of=texts[0].run_of if texts and texts[0].run_of == texts[-1].run_of else None,
        form=texts[0].form if texts and texts[0].form is texts[-1].form else None,
    )


def _union_of_mappings(a: Shape, b: Shape) -> Shape:
    fields = {**b.fields, **a.fields}
    for key in [key for key, shape in b.fields.items() if fields[key] is not shape]:
        fields[key] = _union(fields[key], b.fields[key])
    for open_one in (shape for shape in (a, b) if shape.others is ExtraKeys.ANY):
        # The union with ANY keeps the field's known keys. Plain ANY would lose them, and the fixed-
        # point iteration over a machine might then never end.
        for key in fields.keys() - open_one.fields.keys():
            fields[key] = _union(fields[key], ANY)
    return Shape(MAPPING.types, fields, a.required & b.required, max(a.others, b.others))


def _maybe_at(shape: Shape, key: str) -> Shape:
    return NOTHING if shape.lacks(key) else shape.at(key)


def overlay(below: Shape, above: Shape) -> Shape:
    """One mapping merged into another, key by key."""
    if above is EMPTY:
        return below
    fields = (
        dict.fromkeys(below.fields, ANY) if above.others is ExtraKeys.ANY else dict(below.fields)
    )
    for key, shape in above.fields.items():
        fields[key] = shape if key in above.required else _union(_maybe_at(below, key), shape)
    required, others = below.required | above.required, max(below.others, above.others)
    return Shape(MAPPING.types, fields, required, others)


def mismatch(value: Shape, wanted: Shape, path: str = "it") -> str | None:
    """Why no value of one shape can have the other, or None if some value can."""
    common = value.types & wanted.types
    if not common:
        return f"{path} is {value}, not {wanted}" if value.types and wanted.types else None
    reasons = [_mismatch_as(name, value, wanted, path) for name in sorted(common)]
    return reasons[0] if all(reasons) else None


def _mismatch_as(name: str, value: Shape, wanted: Shape, path: str) -> str | None:
    if name == "array" and value.items and wanted.items:
        return mismatch(value.item, wanted.item, f"an item of {path}")
    if name == "string" and value.choices and wanted.choices and not value.choices & wanted.choices:
        given, taken = (sentence(map(repr, sorted(it))) for it in (value.choices, wanted.choices))
        return f"{path} is {given}, not {taken}"
    if name != "object":
        return None
    if absent := sorted(filter(value.lacks, wanted.required)):
        return f"{path} has no key {absent[0]!r}"
    shared = sorted(value.required & wanted.fields.keys())
    reasons = (mismatch(value.at(key), wanted.at(key), f"the key {key!r}") for key in shared)
    return next(filter(None, reasons), None)
