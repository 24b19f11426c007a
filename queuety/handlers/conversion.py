"""The way back from `values.to_json`: JSON to the type that a parameter is annotated with.

msgspec converts each single value. Containers are walked here, because it refuses unions that
handlers often use, such as two dataclasses, or `Path | str`.
"""

import dataclasses
from collections import abc, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import cache, partial
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin
from uuid import UUID

import msgspec

from queuety.errors import BadArgument, NotJson
from queuety.handlers.hints import fault_of, field_types, optional, written_fields
from queuety.pydantic_models import as_input, input_key, is_model
from queuety.values import Json, encode, to_json

_PLAIN_LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
_PLAIN_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)
_PLAIN = (Union, str, int, float, bool, *_PLAIN_LISTS, *_PLAIN_MAPPINGS)
_COLLECTIONS = (list, tuple, set, frozenset, deque)
_SCALARS = (Enum, str, int, float, date, time, UUID, Decimal, PurePath)


def converter(annotation: Any, name: str) -> Callable[[Json], Any] | None:
    """A function that rebuilds the parameter `name` from JSON, or None if JSON is what it wants."""
    return partial(_rebuild, annotation=annotation, path=name) if _is_rich(annotation) else None


def field_fault(annotation: Any, seen: tuple[Any, ...] = ()) -> str | None:
    """Why a record inside the annotation has a field whose type can't be resolved, if it has."""
    if annotation in seen:
        return None
    kind, parts = _split(annotation)
    if _is_record(kind) or _is_typed_dict(kind) or _is_named_tuple(kind):
        for name, written in written_fields(kind).items():
            if fault := fault_of(*written):
                return f"{kind.__name__}.{name}: {fault}"
        parts = (*parts, *field_types(kind).values())
    return next(filter(None, (field_fault(part, (*seen, annotation)) for part in parts)), None)


def _is_rich(annotation: Any, seen: tuple[Any, ...] = ()) -> bool:
    if annotation in seen:
        return False
    kind, parts = _split(annotation)
    if kind is Literal:
        return any(isinstance(choice, Enum) for choice in parts)
    if _is_typed_dict(kind):
        parts = tuple(field_types(kind).values())
    elif kind not in _PLAIN:
        is_built_in = _is_subclass(kind, (*_SCALARS, *_COLLECTIONS, dict))
        return is_built_in or _is_record(kind) or is_model(kind)
    return any(_is_rich(part, (*seen, annotation)) for part in parts)


def _split(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """`list[int]` as `list` and `(int,)`, seen through a NewType, a TypeVar or an alias."""
    if isinstance(annotation, TypeVar):
        return _split(annotation.__bound__ or Any)
    if hasattr(annotation, "__supertype__"):
        return _split(annotation.__supertype__)
    if type(annotation).__name__ == "TypeAliasType":
        return _split(annotation.__value__)
    kind = get_origin(annotation) or annotation
    return Union if kind is UnionType else kind, get_args(annotation)


def _is_subclass(kind: Any, bases: type | tuple[type, ...]) -> bool:
    return isinstance(kind, type) and issubclass(kind, bases)


def _is_record(kind: Any) -> bool:
    return dataclasses.is_dataclass(kind) or _is_subclass(kind, msgspec.Struct)


def _is_named_tuple(kind: Any) -> bool:
    return _is_subclass(kind, tuple) and hasattr(kind, "_fields")


def _is_typed_dict(kind: Any) -> bool:
    return hasattr(kind, "__required_keys__")


def _rebuild(value: Json, annotation: Any, path: str) -> Any:
    kind, parts = _split(annotation)
    if kind is Union:
        return _rebuild_union(value, parts, path)
    if is_model(kind):
        return _rebuild_model(value, kind, path)
    if _is_record(kind):
        return _rebuild_record(value, kind, parts, path)
    if _is_typed_dict(kind):
        return _rebuild_fields(_convert(value, dict, path), field_types(kind), path)
    if _is_named_tuple(kind):
        types = [field_types(kind).get(name, Any) for name in kind._fields]
        return kind(*_rebuild_each(value, types, path))
    if kind is tuple and parts and parts[-1] is not ...:
        return tuple(_rebuild_each(value, parts, path))
    if kind in _PLAIN_LISTS or _is_subclass(kind, _COLLECTIONS):
        return _rebuild_collection(value, kind, parts, path)
    if kind in _PLAIN_MAPPINGS or _is_subclass(kind, dict):
        return _rebuild_mapping(value, kind, parts, path)
    if kind is Literal:
        return _choose(value, parts, path)
    if _is_subclass(kind, Enum) and not issubclass(kind, str):
        # The choices may be tuples, decimals or dates, so compare them in their JSON form.
        return _construct(kind, path, next((it for it in kind if _has_json(it, value)), value))
    return _convert(value, kind if _is_subclass(kind, _SCALARS) else annotation, path)


def _rebuild_collection(value: Json, kind: Any, parts: tuple[Any, ...], path: str) -> Any:
    items = _rebuild_each(
        value, [parts[0] if parts else Any] * len(_convert(value, list, path)), path
    )
    return items if kind in _PLAIN_LISTS else _construct(kind, path, items)


def _rebuild_mapping(value: Json, kind: Any, parts: tuple[Any, ...], path: str) -> Any:
    keys, values = (*parts, Any, Any)[:2]
    built = {
        _rebuild(key, keys, f"a key of {path}"): _rebuild(item, values, _at(path, key))
        for key, item in _convert(value, dict, path).items()
    }
    if issubclass(kind, defaultdict):  # the type of its values is the best guess at its factory
        return _construct(kind, path, _factory(values), built)
    return built if kind in _PLAIN_MAPPINGS else _construct(kind, path, built)


def _factory(annotation: Any) -> Any:
    kind, _ = _split(annotation)
    return kind if kind in (list, dict, set, int, float, str, Decimal) else None


def _construct(kind: Any, path: str, *values: Any, **fields: Any) -> Any:
    try:
        return kind(*values, **fields)
    except (TypeError, ValueError) as error:
        raise _mismatch(path, error) from None


def _convert(value: Any, annotation: Any, path: str) -> Any:
    try:
        return msgspec.convert(value, annotation, dec_hook=_subclass_of_scalar)
    except (msgspec.ValidationError, TypeError) as error:
        raise _mismatch(path, error) from None


def _subclass_of_scalar(kind: Any, value: Json) -> Any:
    """Converts paths and subclasses of scalar types, which msgspec leaves to its caller."""
    if _is_subclass(kind, (date, time)):
        return kind.fromisoformat(value)
    for base in (str, int, float, Decimal):
        if _is_subclass(kind, base):
            return kind(msgspec.convert(value, base))
    return kind(value) if _is_subclass(kind, (PurePath, UUID)) else value


def _choose(value: Json, choices: tuple[Any, ...], path: str) -> Any:
    for choice in choices:
        if _has_json(choice, value):
            return choice
    raise _mismatch(path, f"Expected {' or '.join(map(repr, choices))}")


def _rebuild_each(value: Json, types: abc.Sequence[Any], path: str) -> list[Any]:
    items = _convert(value, list, path)
    if len(items) != len(types):
        raise _mismatch(path, f"Expected {len(types)} items, got {len(items)}")
    return [_rebuild(item, types[i], f"{path}[{i}]") for i, item in enumerate(items)]


def _rebuild_fields(given: Mapping[str, Json], types: Mapping[str, Any], path: str) -> Any:
    # Scalar fields go first, so that a wrong tag rules out a union's member before any deep work.
    order = sorted(given, key=lambda key: isinstance(given[key], dict | list))
    built = {key: _rebuild(given[key], types.get(key, Any), _at(path, key)) for key in order}
    return {key: built[key] for key in given}


def _rebuild_record(value: Json, kind: Any, parts: tuple[Any, ...], path: str) -> Any:
    given, types = _convert(value, dict, path), _record_types(kind, parts)
    fields = _rebuild_fields({key: given[key] for key in types if key in given}, types, path)
    derived = {name: fields.pop(name) for name in _derived_fields(kind) if name in fields}
    record = _construct(kind, path, **{input_key(kind, name): it for name, it in fields.items()})
    for name, item in derived.items():
        object.__setattr__(record, name, item)
    return record


@cache
def _record_types(kind: Any, parts: tuple[Any, ...]) -> Mapping[str, Any]:
    """Each field's type, with a generic record's arguments filled in."""
    filled = dict(zip(getattr(kind, "__parameters__", ()), parts, strict=False))
    names = getattr(kind, "__struct_fields__", None) or [field.name for field in _fields(kind)]
    types = {name: _fill(field_types(kind)[name], filled) for name in names}
    return types | {f.name: optional(types[f.name]) for f in _fields(kind) if f.default is None}


def _fill(annotation: Any, filled: Mapping[Any, Any]) -> Any:
    if isinstance(annotation, TypeVar):
        return filled.get(annotation, annotation)
    if get_origin(annotation) and (variables := getattr(annotation, "__parameters__", ())):
        return annotation[tuple(filled.get(variable, variable) for variable in variables)]
    return annotation


def _fields(kind: Any) -> Iterable[dataclasses.Field[Any]]:
    return dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()


def _derived_fields(kind: Any) -> list[str]:
    return [field.name for field in _fields(kind) if not field.init]


def _rebuild_model(value: Json, kind: Any, path: str) -> Any:
    try:
        # It is validated as JSON text, because strict models refuse the same values from Python.
        return kind.model_validate_json(encode(as_input(value, kind)))
    except ValueError as error:
        first = error.errors()[0]  # type: ignore[attr-defined]
        for key in first["loc"]:
            path = _at(path, key)
        raise _mismatch(path, first["msg"]) from None


def _rebuild_union(value: Json, members: tuple[Any, ...], path: str) -> Any:
    """Where several members fit, the first that loses nothing of the value wins."""
    if value is None and NoneType in members:
        return None
    fits, misfits = [], []
    for member in (member for member in members if member is not NoneType):
        try:
            fits.append(_rebuild(value, member, path))
        except BadArgument as misfit:
            misfits.append(misfit)
    if not fits:
        raise BadArgument("; or ".join(dict.fromkeys(map(str, misfits)))[:1000])
    exact = (fit for fit in fits if len(fits) == 1 or _has_json(fit, value))
    return next(exact, fits[0])


def _has_json(built: object, value: Json) -> bool:
    try:
        return bool(to_json(built) == value)
    except NotJson:
        return False


def _at(path: str, key: str | int) -> str:
    return f"{path}.{key}" if str(key).isidentifier() else f"{path}[{key!r}]"


def _mismatch(path: str, reason: object) -> BadArgument:
    return BadArgument(f"{path} doesn't fit its annotation: {reason}")
