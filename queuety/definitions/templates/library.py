"""The filters, tests, functions and methods that an expression may use."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from functools import partial, wraps
from typing import Any

from jinja2 import StrictUndefined, Undefined, filters
from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedFormatter

from queuety.definitions.templates import bounds
from queuety.errors import ExpressionError, did_you_mean
from queuety.times import iso, parse_duration, parse_timestamp
from queuety.values import Json, loads, to_json

Function = Callable[..., Any]


class _Environment(ImmutableSandboxedEnvironment):
    """Filters such as `map(attribute=...)` read keys through this, and never Python attributes."""

    def getitem(self, obj: Any, argument: Any) -> Any:
        try:
            return obj[argument]
        except (TypeError, LookupError):
            return self.undefined(f"an item has no key {argument!r}")

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)


class _Formatter(SandboxedFormatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        for width in re.findall(r"\d+", format_spec):
            bounds.check_width(int(width))
        return super().format_field(value, format_spec)


def _plain(function: Function) -> Function:
    """Makes a filter give a list for a generator, and text for markup."""

    @wraps(function)
    def plain(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if isinstance(result, Iterator):
            return list(result)
        if isinstance(result, Undefined):
            result._fail_with_undefined_error()
        return str.__str__(result) if isinstance(result, str) else result

    return plain


def _join(items: Any, d: str = "", attribute: str | int | None = None) -> str:
    return bounds.join(str(d), map(filters.make_attrgetter(ENVIRONMENT, attribute), items))


def _indent(text: Any, width: int | str = 4, first: bool = False, blank: bool = False) -> str:
    text = str(text)  # Jinja2's own would append to a list in place
    bounds.check_size((text.count("\n") + 1) * (len(width) if isinstance(width, str) else width))
    return filters.do_indent(text, width, first, blank)


def _wordwrap(
    text: Any, width: int = 79, break_long_words: bool = True, wrapstring: str = "\n", **more: bool
) -> str:
    lines = filters.do_wordwrap(ENVIRONMENT, text, width, break_long_words, "\n", **more)
    return bounds.replace(lines, "\n", wrapstring)


def _text(filter: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{filter} needs text, not {describe(value)}")
    return value


def _from_json(text: str) -> Json:
    try:
        return to_json(loads(_text("fromjson", text)), "the JSON")
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{text[:60]!r} can't be read as JSON: {error}") from None


ENVIRONMENT = _Environment(undefined=StrictUndefined, keep_trailing_newline=True)
_CONTEXT = ENVIRONMENT.from_string("").new_context()
_FIRST_ARGUMENTS = {
    "context": _CONTEXT,
    "eval_context": _CONTEXT.eval_ctx,
    "environment": ENVIRONMENT,
}

_FILTERS: dict[str, Function] = {
    **filters.FILTERS,
    **{
        name: bounds.narrow(filters.FILTERS[name])
        for name in ("batch", "center", "round", "slice", "tojson")
    },
    "format": lambda text, *args, **kwargs: bounds.modulo(str(text), kwargs or args),
    "indent": _indent,
    "join": _join,
    "replace": bounds.replace,
    "wordwrap": _wordwrap,
    "plus": lambda time, duration: iso(parse_timestamp(time) + parse_duration(duration)),
    "minus": lambda time, duration: iso(parse_timestamp(time) - parse_duration(duration)),
    "quote": lambda text: shlex.quote(str(text)),
    "split": lambda text, *args, **kwargs: _text("split", text).split(*args, **kwargs),
    "fromjson": _from_json,
}
del _FILTERS["random"]  # a replayed run must compute the same values
del _FILTERS["attr"]
ENVIRONMENT.filters = {name: _plain(function) for name, function in _FILTERS.items()}

FUNCTIONS: dict[str, Function] = {"range": bounds.whole_numbers, "dict": dict}

_HARMLESS = (
    "capitalize casefold count endswith find index isalnum isalpha isdigit islower isupper lower "
    "lstrip partition removeprefix removesuffix rfind rpartition rsplit rstrip split splitlines "
    "startswith strip title upper"
)
_TEXT_METHODS: dict[str, Function] = {
    **{name: getattr(str, name) for name in _HARMLESS.split()},
    **{name: bounds.narrow(getattr(str, name)) for name in ("ljust", "rjust", "zfill")},
    "format": _Formatter(ENVIRONMENT).format,
    "join": bounds.join,
    "replace": bounds.replace,
}
_LIST_METHODS: dict[str, Function] = {"count": list.count, "index": list.index}
_MAPPING_METHODS: dict[str, Function] = {
    "get": lambda mapping, key, default=None: mapping.get(key, default),
    "items": lambda mapping: [list(pair) for pair in mapping.items()],
    "keys": list,
    "values": lambda mapping: list(mapping.values()),
}
METHODS = {str: _TEXT_METHODS, list: _LIST_METHODS, Mapping: _MAPPING_METHODS}
METHOD_NAMES = {name: name for methods in METHODS.values() for name in methods}


class UnknownFunction(ExpressionError):
    """No filter, test, function or method has that name."""


def find(what: str, name: str, table: Mapping[str, Any]) -> Any:
    if name not in table:
        is_method = what == "filter" and name in METHOD_NAMES
        fix = f" It is a method: write value.{name}()." if is_method else did_you_mean(name, table)
        raise UnknownFunction(f"There is no {what} named {name!r}.{fix}")
    found = table[name]
    wants = getattr(found, "jinja_pass_arg", None)
    return partial(found, _FIRST_ARGUMENTS[wants.name]) if wants else found


def call_method(name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    for kind, methods in METHODS.items():
        if isinstance(owner, kind) and name in methods:
            return methods[name](owner, *args, **kwargs)
    raise TypeError(f"{describe(owner)} has no method {name!r}")


def describe(value: object) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return "a boolean"
        case int() | float():
            return "a number"
        case str():
            return "text"
    return "a mapping" if isinstance(value, Mapping) else "a list"
