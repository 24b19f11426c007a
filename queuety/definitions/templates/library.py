"""The filters, tests, functions and methods that an expression may use."""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from functools import partial, wraps
from typing import Any

from jinja2 import StrictUndefined, Undefined, filters, tests
from jinja2.runtime import LoopContext
from jinja2.sandbox import (
    ImmutableSandboxedEnvironment,
    SandboxedEscapeFormatter,
    SandboxedFormatter,
)
from markupsafe import Markup, escape, soft_str

from queuety.definitions.templates import arithmetic, bounds, ordering, sorting, timestamps
from queuety.definitions.templates.decimals import Exact, to_decimal
from queuety.definitions.templates.wording import describe
from queuety.errors import ExpressionError, did_you_mean
from queuety.values import Json, loads, to_json

Function = Callable[..., Any]

# What an `if` with no `else` gives when it is false: empty in text, and null in JSON.
NOTHING = Undefined("an `if` was false and has no `else`")

_LOOP_FIELDS = "index index0 revindex revindex0 first last length previtem nextitem depth depth0"
# The only Python attributes that an expression can read.
FIELDS: dict[type, tuple[str, ...]] = {
    sorting.Group: sorting.Group._fields,
    LoopContext: tuple(_LOOP_FIELDS.split()),
}


class _Environment(ImmutableSandboxedEnvironment):
    """Filters such as `map(attribute=...)` read keys through this, and never Python attributes."""

    def getitem(self, obj: Any, argument: Any) -> Any:
        try:
            return obj[argument]
        except (TypeError, LookupError):
            if argument in FIELDS.get(type(obj), ()):
                return getattr(obj, argument)
            return self.undefined(f"an item has no key {argument!r}")

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)


class _Formatter(SandboxedFormatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        for width in re.findall(r"\d+", format_spec):
            bounds.check_width(int(width))
        return super().format_field(value, format_spec)


class _MarkupFormatter(_Formatter, SandboxedEscapeFormatter):
    pass


def _eager(function: Function) -> Function:
    """Makes a filter give a list in place of a generator."""

    @wraps(function)
    def eager(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return list(result) if isinstance(result, Iterator) else result

    return eager


def _join(items: Any, d: str = "", attribute: str | int | None = None) -> str:
    return bounds.join(str(d), map(filters.make_attrgetter(ENVIRONMENT, attribute), items))


def _replace(text: Any, old: Any, new: Any, count: int | None = None) -> str:
    return bounds.replace(str(text), old, new, count)


def _format(template: Any, /, *args: Any, **kwargs: Any) -> Any:
    if args and kwargs:
        raise TypeError("format takes its values in order or by name, but not both")
    return arithmetic.interpolate(soft_str(template), kwargs or args)


def _format_method(template: str, /, *args: Any, **kwargs: Any) -> str:
    if isinstance(template, Markup):
        return Markup(_MarkupFormatter(ENVIRONMENT, escape=escape).vformat(template, args, kwargs))
    return _Formatter(ENVIRONMENT).vformat(template, args, kwargs)


def _indent(text: Any, width: int | str = 4, first: bool = False, blank: bool = False) -> str:
    text = soft_str(text)  # Jinja2's `indent` would change a list in place
    bounds.check_size((text.count("\n") + 1) * (len(width) if isinstance(width, str) else width))
    return filters.do_indent(text, width, first, blank)


def _wordwrap(
    text: Any,
    width: int = 79,
    break_long_words: bool = True,
    wrapstring: str | None = None,
    break_on_hyphens: bool = True,
) -> str:
    lines = filters.do_wordwrap(ENVIRONMENT, text, width, break_long_words, "\n", break_on_hyphens)
    if wrapstring is None:
        return lines
    return bounds.join(_text("wordwrap", wrapstring), lines.split("\n"))


def _to_json(value: Any, indent: Any = None) -> str:
    return str(filters.do_tojson(_CONTEXT.eval_ctx, value, indent))


def _json_form(value: object) -> Json:
    """The JSON form of a value that the `json` module can't encode."""
    if value is NOTHING:
        return None
    if isinstance(value, Exact | Undefined):
        return str(value)  # for a missing value, this raises the error that names it
    raise TypeError(f"{describe(value)} has no JSON form")


def _own_method(name: str) -> Function:
    """Calls a method through the value's own class, since markup overrides the methods of text."""
    return lambda owner, /, *args, **kwargs: getattr(owner, name)(*args, **kwargs)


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
ENVIRONMENT.policies["json.dumps_function"] = partial(json.dumps, default=_json_form)
_CONTEXT = ENVIRONMENT.from_string("").new_context()
_FIRST_ARGUMENTS = {
    "context": _CONTEXT,
    "eval_context": _CONTEXT.eval_ctx,
    "environment": ENVIRONMENT,
}

_FILTERS: dict[str, Function] = {
    **filters.FILTERS,
    **{
        name: bounds.with_width_limit(filters.FILTERS[name])
        for name in ("batch", "center", "slice")
    },
    "format": _format,
    "indent": _indent,
    "join": _join,
    "replace": _replace,
    "tojson": bounds.with_width_limit(_to_json),
    "wordwrap": _wordwrap,
    "abs": arithmetic.on_numbers(abs),
    "round": arithmetic.round_number,
    "sum": arithmetic.total,
    "dictsort": sorting.dictsort,
    "groupby": sorting.group_by,
    "max": sorting.extreme(max),
    "min": sorting.extreme(min),
    "sort": sorting.sort,
    "decimal": to_decimal,
    "plus": timestamps.plus,
    "minus": timestamps.minus,
    "quote": lambda text: shlex.quote(str(text)),
    "split": lambda text, *args, **kwargs: _text("split", text).split(*args, **kwargs),
    "fromjson": _from_json,
}
del _FILTERS["random"]  # each attempt of a step, and its trace, must see the same value
del _FILTERS["attr"]
ENVIRONMENT.filters = {name: _eager(function) for name, function in _FILTERS.items()}
ENVIRONMENT.tests |= {
    **dict.fromkeys(("<", "lt", "lessthan"), ordering.lt),
    **dict.fromkeys(("<=", "le"), ordering.le),
    **dict.fromkeys((">", "gt", "greaterthan"), ordering.gt),
    **dict.fromkeys((">=", "ge"), ordering.ge),
    "divisibleby": arithmetic.on_numbers(tests.test_divisibleby),
    "even": arithmetic.on_numbers(tests.test_even),
    "odd": arithmetic.on_numbers(tests.test_odd),
}

FUNCTIONS: dict[str, Function] = {"range": bounds.whole_numbers, "dict": dict}

_HARMLESS = (
    "capitalize casefold count endswith find index isalnum isalpha isdigit islower isupper lower "
    "lstrip partition removeprefix removesuffix rfind rpartition rsplit rstrip split splitlines "
    "startswith strip title upper"
)
_TEXT_METHODS: dict[str, Function] = {
    **{name: _own_method(name) for name in _HARMLESS.split()},
    **{name: bounds.with_width_limit(_own_method(name)) for name in ("ljust", "rjust", "zfill")},
    "format": _format_method,
    "join": bounds.join,
    "replace": bounds.replace,
}
_LIST_METHODS: dict[str, Function] = {name: _own_method(name) for name in ("count", "index")}
_MAPPING_METHODS: dict[str, Function] = {
    "get": lambda mapping, key, default=None: mapping.get(key, default),
    "items": lambda mapping: list(mapping.items()),
    "keys": list,
    "values": lambda mapping: list(mapping.values()),
}
METHODS: dict[type, dict[str, Function]] = {
    str: _TEXT_METHODS,
    list: _LIST_METHODS,
    tuple: _LIST_METHODS,
    Mapping: _MAPPING_METHODS,
    LoopContext: {"changed": LoopContext.changed, "cycle": LoopContext.cycle},
}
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
    raise TypeError(f"{describe(present(owner))} has no method {name!r}")


def present(value: Any) -> Any:
    """The value, unless it is the placeholder that Jinja2 gives for a missing one, which raises."""
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    return value
