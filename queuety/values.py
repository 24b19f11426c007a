"""JSON values: their text, and the check that turns a Python object into one."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from math import isfinite
from pathlib import PurePath
from typing import Any, TypeAlias
from uuid import UUID

import msgspec

from queuety.errors import NotJson
from queuety.pydantic_models import keys_in, losses

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

MAX_DEPTH = 100
MAX_INTEGER = 10**4000  # Python refuses to print an integer of over 4,300 digits
_AS_SQUARE_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NO_BRACKET_OR_QUOTE = bytes(set(range(256)) - set(b'[]{}"'))

encode = msgspec.json.Encoder().encode
loads = msgspec.json.Decoder().decode


def dumps(value: object) -> str:
    """The text of a value that is known to be JSON; `to_json` makes it so."""
    return encode(value).decode()


def copy(value: Json) -> Json:
    return loads(encode(value)) if isinstance(value, dict | list) else value


def printable(text: str) -> str:
    """Text that can be stored, even where it came with lone surrogates."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def path_text(keys: Iterable[str | int]) -> str:
    """Keys as they are written after a name: `.user.tags[0]`."""
    return "".join(
        f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]" for key in keys
    )


class _Unfit(Exception):
    def __init__(self, reason: str, *path: str | int) -> None:
        self.reason = reason
        self.path = list(path)  # the innermost key first


def to_json(value: object, name: str = "value") -> Json:
    """A fresh copy of `value` in its JSON form. Errors give the path, starting with `name`."""
    try:
        return _convert(value, MAX_DEPTH)
    except _Unfit as unfit:
        path = path_text(unfit.path[::-1][:12])
        raise NotJson(printable(f"{name}{path} {unfit.reason}")) from None


def check_depth(value: Json) -> None:
    """It works on the text, since walking a long list in Python is many times slower."""
    text = encode(value)
    if len(text) <= 2 * MAX_DEPTH:
        return
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = text.translate(_AS_SQUARE_BRACKETS, _NO_BRACKET_OR_QUOTE).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])  # those outside quotes
    for _ in range(MAX_DEPTH):
        if not (brackets := brackets.replace(b"[]", b"")):
            return
    to_json(value)  # which raises, with the path


def _convert(value: Any, depth: int) -> Json:
    kind = type(value)
    if kind is str:
        if value.isascii() or printable(value) == value:
            return value
        raise _Unfit("holds a lone surrogate, which is not text")
    if kind is int:
        if -MAX_INTEGER < value < MAX_INTEGER:
            return value
        raise _Unfit("is an integer of over 4,000 digits")
    if kind is float:
        if isfinite(value):
            return value
        raise _Unfit(f"is {value}, which JSON cannot hold")
    if value is None or kind is bool:
        return value
    if not depth:
        raise _Unfit(f"is nested over {MAX_DEPTH} levels deep, or holds itself")
    if kind is dict:
        return _convert_mapping(value, depth - 1)
    if kind is list:
        return _convert_list(value, depth - 1)
    return _convert(_simplify(value), depth - 1)


def _convert_mapping(mapping: dict[Any, Any], depth: int) -> JsonObject:
    result = {}
    for key, item in mapping.items():
        if type(key) is not str or not key.isascii():
            text = _convert(key, depth)
            if type(text) is not str:
                raise _Unfit(f"has the key {key!r}, but JSON keys are text")
            key = text
        try:
            result[key] = _convert(item, depth)
        except _Unfit as unfit:
            unfit.path.append(key)
            raise
    if len(result) < len(mapping):
        raise _Unfit("has two keys that are the same as text")
    return result


def _convert_list(items: list[Any], depth: int) -> list[Json]:
    result: list[Json] = []
    try:
        for item in items:
            result.append(_convert(item, depth))
    except _Unfit as unfit:
        unfit.path.append(len(result))
        raise
    return result


def _simplify(value: Any) -> object:
    """One step from a richer type toward plain JSON."""
    match value:
        case Enum():
            return value.value
        case str():
            return str.__str__(value)
        case int():
            return int(value)
        case float():
            return float(value)
        case Mapping():
            return dict(value)
        case list() | tuple() | deque():
            return list(value)
        case Decimal() if not value.is_finite():
            raise _Unfit(f"is {value}, which JSON cannot hold")
        case time() if value.tzinfo and value.utcoffset() is None:
            raise _Unfit("is a time in a zone, whose offset depends on the day. Return a datetime")
        case date() | time():
            return value.isoformat()
        case UUID() | Decimal() | PurePath():
            return str(value)
        case msgspec.Struct():
            return msgspec.structs.asdict(value)
        case type():
            pass
        case _ if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        case _ if hasattr(type(value), "model_dump"):
            return _dump_model(value)
    raise _Unfit(f"is of type {type(value).__name__}, which JSON cannot hold")


def _dump_model(model: Any) -> Json:
    # Pydantic raises for a model that holds itself.
    dumped = model.model_dump(mode="json", by_alias=True)
    for path, reason in losses(model, keys_in(dumped)):
        raise _Unfit(reason, *reversed(path))
    return dumped
