"""The shape of the JSON that a Python annotation stands for."""

import dataclasses
from collections import abc
from dataclasses import replace
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Any, Literal, Union, cast, get_args, get_origin
from uuid import UUID

from queuety.definitions.payloads import PayloadSchema
from queuety.errors import NotJson
from queuety.handlers.hints import field_types
from queuety.lint import shapes
from queuety.lint.json_schemas import shape_of_constant, shape_of_schema
from queuety.lint.shapes import ANY, ExtraKeys, Form, Shape, either
from queuety.values import to_json

_PLAIN: tuple[tuple[type | tuple[type, ...], Shape], ...] = (
    (NoneType, shapes.NULL),
    (bool, shapes.BOOLEAN),
    (int, shapes.INTEGER),
    (float, shapes.NUMBER),
    ((str, date, time, UUID, PurePath), shapes.TEXT),
    (Decimal, either(shapes.NUMERAL, shapes.NUMBER)),
    (abc.Mapping, shapes.MAPPING),
    (tuple, shapes.LIST),
)
_DEEPEST = 4


def shape_of_annotation(annotation: Any, *, wanted: bool = False, depth: int = 0) -> Shape:
    """The shape that a handler returns, or with `wanted`, the shape that a parameter accepts."""

    def inner(part: Any, deeper: int = 1) -> Shape:
        return shape_of_annotation(part, wanted=wanted, depth=depth + deeper)

    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if depth > _DEEPEST:
        return ANY
    if kind in (Union, UnionType):
        return either(*(inner(part, deeper=0) for part in parts))
    if kind is Literal:
        return _constants(parts)
    if not isinstance(kind, type):
        return inner(kind.__supertype__) if hasattr(kind, "__supertype__") else ANY
    if issubclass(kind, Enum):
        return _constants(tuple(kind)) if len(kind) and not wanted else _enum_wanted(kind)
    if hasattr(kind, "model_json_schema"):
        return _model(kind, wanted)
    if (keys := _record_keys(kind)) is not None:
        types = field_types(cast(Any, kind))
        fields = {key: inner(types.get(key, Any)) for key in keys}
        return shapes.mapping(fields, _required_keys(kind) if wanted else _written_keys(kind, keys))
    if kind in (list, set, frozenset, abc.Sequence):
        items = shapes.list_of(inner(parts[0]) if parts else ANY)
        return either(items, shapes.TEXT) if kind is abc.Sequence else items
    return next((shape for types, shape in _PLAIN if issubclass(kind, types)), ANY)


def _constants(values: tuple[Any, ...]) -> Shape:
    try:
        return either(*map(shape_of_constant, to_json(values)))
    except NotJson:
        return ANY


def _enum_wanted(kind: type[Enum]) -> Shape:
    """An enum with its own `_missing_` may take other values than its members'."""
    return ANY if "_missing_" in vars(kind) or not len(kind) else _constants(tuple(kind))


def _model(kind: Any, wanted: bool) -> Shape:
    try:
        schema = kind.model_json_schema(mode="validation" if wanted else "serialization")
    except Exception:  # pydantic can't describe every field
        return ANY
    shape = shape_of_schema(PayloadSchema(schema), unstated=ExtraKeys.NEVER)
    # Pydantic converts the values that it is given, so only a missing key is sure to fail.
    return replace(shape, fields={}, items=None) if wanted else _with_decimals(shape, kind)


def _with_decimals(shape: Shape, annotation: Any) -> Shape:
    """Marks the decimals of a pydantic model, which its schema shows as plain text."""
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind is Decimal and shape.can_be("string"):
        return replace(shape, form=Form.NUMERAL)
    if kind in (Union, UnionType) and len(parts) == 2 and NoneType in parts:
        return _with_decimals(shape, next(part for part in parts if part is not NoneType))
    if kind is list and parts and shape.items:
        return replace(shape, items=_with_decimals(shape.items, parts[0]))
    declared = getattr(kind, "model_fields", {}).items()
    types = {field.serialization_alias or name: field.annotation for name, field in declared}
    fields = {key: _with_decimals(it, types.get(key)) for key, it in shape.fields.items()}
    return replace(shape, fields=fields)


def _record_keys(kind: Any) -> list[str] | None:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if hasattr(kind, "__required_keys__"):
        return sorted(kind.__required_keys__ | kind.__optional_keys__)
    return list(kind.__struct_fields__) if hasattr(kind, "__struct_fields__") else None


def _written_keys(kind: Any, keys: list[str]) -> list[str]:
    return _required_keys(kind) if hasattr(kind, "__required_keys__") else keys


def _required_keys(kind: Any) -> list[str]:
    if dataclasses.is_dataclass(kind):
        unset = dataclasses.MISSING
        fields = dataclasses.fields(kind)
        return [it.name for it in fields if it.init and it.default is it.default_factory is unset]
    # Where annotations are postponed, a TypedDict takes its NotRequired keys for required ones.
    written = getattr(kind, "__annotations__", {})
    required = getattr(kind, "__required_keys__", ())
    return [key for key in required if "NotRequired" not in str(written[key])]
