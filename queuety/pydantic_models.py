"""pydantic's models, known by their attributes so that pydantic is no dependency.

A model is stored as it serializes itself. That is not always what it validates: keys may have other
aliases, computed fields are added, and secrets and excluded fields are left out.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from math import isfinite
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

Path = tuple[str | int, ...]


def is_model(kind: Any) -> bool:
    return hasattr(kind, "model_validate_json")


def losses(value: Any, written: set[str], path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Where and why serializing a model lost a value, given the keys that were `written`."""
    if hasattr(value, "get_secret_value"):
        yield path, "is a secret, and would be stored as asterisks. Read it from `env` instead"
    elif isinstance(value, float) and not isfinite(value):
        yield path, f"is {value}, which JSON cannot hold"
    elif isinstance(value, Mapping) and len(set(map(str, value))) < len(value):
        yield path, "has two keys that are the same as text"
    elif is_model(type(value)):
        yield from (((*path, name), reason) for name, reason in _lost_fields(value, written))
    for key, item in _parts(value):
        if type(item) not in (str, int, bool, type(None)):
            yield from losses(item, written, (*path, key))


def keys_in(value: Any) -> set[str]:
    """The keys of JSON, at any depth."""
    if isinstance(value, dict):
        return set(value).union(*map(keys_in, value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


def as_input(value: Any, annotation: Any) -> Any:
    """Serialized JSON, with the keys of each model inside it as that model validates them."""
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if not isinstance(value, dict | list):
        return value
    if kind is Annotated:
        return as_input(value, parts[0])
    if kind in (Union, UnionType):
        writers = (as_input(value, part) for part in parts if _writes_these_keys(part, value))
        others = (each for part in parts if (each := as_input(value, part)) != value)
        return next(chain(writers, others), value)
    if getattr(kind, "__pydantic_root_model__", False):
        return as_input(value, kind.model_fields["root"].annotation)
    if isinstance(value, list):
        types = parts if kind is tuple and ... not in parts else parts[:1] * len(value)
        return list(map(as_input, value, types)) if len(types) == len(value) else value
    if fields := _fields(kind):
        return _model_input(value, kind, fields)
    return {key: as_input(item, parts[-1]) for key, item in value.items()} if parts else value


def input_key(kind: Any, name: str) -> str:
    """The keyword that fills a field of a dataclass, which may be one of pydantic's."""
    field = _fields(kind).get(name)
    return name if field is None else str(_input_path(kind, name, field)[0])


def _model_input(value: dict[str, Any], kind: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
    keys = _output_keys(fields)
    is_dump = value.keys() >= set(keys.values())
    dropped = _computed_keys(kind)
    moved: dict[Path, Any] = {}
    for name, key in keys.items():
        path = _input_path(kind, name, fields[name])
        if key not in value and name not in keys.values():
            key = name  # as `model_dump()` writes it
        # A payload may have the keys that the model validates, and these stay as they are.
        if key in value and (is_dump or path[0] == key or path[0] not in value):
            dropped.add(key)
            moved[path] = as_input(value[key], fields[name].annotation)
    result = {key: item for key, item in value.items() if key not in dropped}
    for path, item in moved.items():
        result = _placed(result, path, item)
    return result


def _writes_these_keys(kind: Any, value: Any) -> bool:
    keys = {*_output_keys(_fields(kind)).values(), *_computed_keys(kind)}
    return bool(keys) and isinstance(value, dict) and keys == value.keys()


def _computed_keys(kind: Any) -> set[str]:
    return {it.alias or name for name, it in getattr(kind, "model_computed_fields", {}).items()}


def _output_keys(fields: Mapping[str, Any]) -> dict[str, str]:
    kept = ((name, field) for name, field in fields.items() if not field.exclude)
    return {name: field.serialization_alias or name for name, field in kept}


def _input_path(kind: Any, name: str, field: Any) -> Path:
    alias = field.validation_alias
    if alias is None or not getattr(kind, "model_config", {}).get("validate_by_alias", True):
        return (name,)
    alias = getattr(alias, "choices", [alias])[0]
    return tuple(getattr(alias, "path", [alias]))


def _placed(owner: Any, path: Path, item: Any) -> Any:
    """A copy of a mapping or a list, with the item at that path."""
    if not path:
        return item
    key, rest = path[0], path[1:]
    if isinstance(key, str):
        owner = owner if isinstance(owner, dict) else {}
        return {**owner, key: _placed(owner.get(key), rest, item)}
    items = list(owner) if isinstance(owner, list) else []
    items += [None] * (max(key + 1, -key) - len(items))
    items[key] = _placed(items[key], rest, item)
    return items


def _fields(kind: Any) -> Mapping[str, Any]:
    fields: Mapping[str, Any] = getattr(
        kind, "model_fields" if is_model(kind) else "__pydantic_fields__", {}
    )
    return fields


def _lost_fields(model: Any, written: set[str]) -> Iterator[tuple[str, str]]:
    """The fields for which the next step would find a default in place of their value."""
    fields = type(model).model_fields
    for name in (name for name in fields if name in model.model_fields_set):
        field, value = fields[name], getattr(model, name)
        if not (field.default_factory or value != field.default):
            continue
        if field.exclude or (getattr(field, "exclude_if", None) and field.exclude_if(value)):
            if not field.is_required():
                yield name, "is excluded from the JSON. Return `model_dump(by_alias=True)`"
        elif (field.serialization_alias or name) not in written and _as_base(model, written):
            yield name, "is left out, as its field has a base class's type. Use `SerializeAsAny`"


def _as_base(model: Any, written: set[str]) -> bool:
    """Whether a model was serialized as one of its base classes, and not by a custom serializer."""
    bases = (set(_output_keys(_fields(base)).values()) for base in type(model).__mro__[1:])
    return any(keys and keys <= written for keys in bases)


def _parts(value: Any) -> Iterable[tuple[Any, Any]]:
    if is_model(type(value)):
        fields = type(value).model_fields
        return (
            (name, item) for name, item in value if not (name in fields and fields[name].exclude)
        )
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, list | tuple | set | frozenset):
        return enumerate(value)
    if dataclasses.is_dataclass(value):
        return ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))
    return ()
