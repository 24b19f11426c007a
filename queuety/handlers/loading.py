"""From a handler's name to something that can be called, with its parameters."""

import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial, partialmethod
from pathlib import Path
from typing import Any, Literal

from queuety.errors import QueuetyError, did_you_mean
from queuety.handlers import hints
from queuety.handlers.conversion import converter, field_fault
from queuety.values import Json

Function = Callable[..., Any]


class HandlerNotFound(QueuetyError):
    """A handler's name leads to nothing that queuety can call."""


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    annotation: Any
    required: bool
    convert: Callable[[Json], Any] | None  # None where JSON passes as it is
    # Only `with` fills it: it is a built-in handler's option, or a keyword bound by `partial`.
    with_only: bool
    unresolved: Callable[[], str | None]  # says why its annotation can't be resolved, if so


@dataclass(frozen=True, slots=True, eq=False)
class Handler:
    name: str
    call: Function  # takes its arguments by name
    is_async: bool
    parameters: tuple[Parameter, ...]
    other_keywords: Parameter | None  # its `**kwargs`
    with_only: bool  # only `with` fills its parameters, as for `shell`
    returns: Any
    config: Callable[[], Mapping[str, Any]]


def use_app_dir(path: str | os.PathLike[str]) -> None:
    """Look for handlers in this folder before any other."""
    folder = str(Path(path).resolve())
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]


@cache
def load(name: str, method: Literal["handle", "allows"] = "handle") -> Handler:
    try:
        return _describe(name, _find(name), method)
    except HandlerNotFound as cause:
        importlib.invalidate_caches()  # the module's file may exist by the next attempt
        raise HandlerNotFound(f"Can't load the handler {name}: {cause}") from cause.__cause__


def _find(name: str) -> Any:
    owner, _, attributes = name.rpartition(":" if ":" in name else ".")
    if not all(part.isidentifier() for part in f"{owner}.{attributes}".split(".")):
        raise HandlerNotFound("write its name as package.module:name.")
    found = _import(owner)
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            hint = did_you_mean(attribute, (it for it in dir(found) if not it.startswith("__")))
            raise HandlerNotFound(f"{owner} has no {attribute!r}.{hint}")
        found, owner = getattr(found, attribute), f"{owner}.{attribute}"
    return found


def _import(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise HandlerNotFound(_no_module(str(error.name))) from None
        raise HandlerNotFound(f"importing {module} raised {_summary(error)}") from error


def _no_module(module: str) -> str:
    from pkgutil import iter_modules

    package, _, last = module.rpartition(".")
    folders = getattr(sys.modules.get(package), "__path__", []) if package else sys.path[:1]
    hint = did_you_mean(last, (found.name for found in iter_modules(folders)))
    fix = " Run from the folder that holds it, or name that folder with --app-dir."
    return f"there is no module {module!r}.{hint or fix}"


def _summary(error: BaseException) -> str:
    text = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):  # its message has the file and the line
        return text
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{text} ({place.filename}, line {place.lineno})"


def _describe(name: str, target: Any, method: str) -> Handler:
    is_class = isinstance(target, type)
    function = _method(target, method) if is_class else target
    signature = _signature(function)
    layers = _layers(function)
    outermost = next(layer for layer in layers if inspect.isroutine(layer))
    if inspect.isgeneratorfunction(outermost) or inspect.isasyncgenfunction(outermost):
        raise HandlerNotFound("it is a generator. Return the result, or stream with ctx.emit().")

    call = _by_name(_on_new_instance(target, method) if is_class else function, signature)
    is_async = any(map(inspect.iscoroutinefunction, layers))
    if is_async and not inspect.iscoroutinefunction(outermost):
        call = _through_plain_decorator(call)
    if isinstance(written := inspect.getattr_static(target, method, None), partialmethod):
        layers += [written, *_layers(written.func)]
    namespace, bound = getattr(layers[-1], "__globals__", {}), _bound_keywords(layers)
    takes_options = any(getattr(layer, "queuety_with_only", False) for layer in layers)
    parameters, other_keywords = [], None
    for each in signature.parameters.values():
        parameter = _parameter(each, namespace, each.name in bound, takes_options)
        if each.kind is each.VAR_KEYWORD:
            other_keywords = parameter
        elif each.kind is not each.VAR_POSITIONAL:
            parameters.append(parameter)
    return Handler(
        name=name,
        call=call,
        is_async=is_async,
        parameters=tuple(parameters),
        other_keywords=other_keywords,
        with_only=takes_options,
        returns=hints.resolve(signature.return_annotation, namespace),
        config=partial(_config, target) if is_class else dict,
    )


def _method(owner: type, method: str) -> Any:
    """A class's method with the signature that its instances have, found without making one."""
    function = getattr(owner, method, None)
    if not callable(function):
        raise HandlerNotFound(f"the class has no method {method!r}. Add it, or name a function.")
    try:
        hints.signature(owner).bind()
    except TypeError as error:
        raise HandlerNotFound(f"its constructor must work with no arguments ({error}).") from None
    except ValueError:
        pass  # a constructor inherited from a built-in type has no signature
    is_bound = isinstance(inspect.getattr_static(owner, method), staticmethod | classmethod)
    return function if is_bound else partial(function, None)


def _signature(function: Any) -> inspect.Signature:
    if not callable(function):
        raise HandlerNotFound(f"it is of type {type(function).__name__}, not a function or class.")
    try:
        return hints.signature(function)
    except ValueError:
        raise HandlerNotFound(
            "its parameters can't be read. Give a method its `self`, and wrap a built-in in a def."
        ) from None


def _layers(function: Any) -> list[Any]:
    """A callable and all that it wraps, outermost first."""
    if isinstance(function, partial):
        return [function, *_layers(function.func)]
    if hasattr(function, "__wrapped__"):
        return [function, *_layers(function.__wrapped__)]
    return [function] if inspect.isroutine(function) else [function, function.__call__]


def _bound_keywords(layers: list[Any]) -> set[str]:
    partials = (layer for layer in layers if isinstance(layer, partial | partialmethod))
    return {name for layer in partials for name in layer.keywords}


def _parameter(
    declared: inspect.Parameter, namespace: dict[str, Any], is_bound: bool, is_option: bool
) -> Parameter:
    name, annotation = declared.name, hints.resolve(declared.annotation, namespace)
    accepted = hints.optional(annotation) if declared.default is None else annotation
    return Parameter(
        name=name,
        annotation=annotation,
        required=declared.default is declared.empty and not is_bound,
        convert=converter(accepted, name),
        with_only=is_bound or (is_option and name != "ctx"),
        unresolved=lambda: (
            hints.fault_of(declared.annotation, namespace) or field_fault(annotation)
        ),
    )


def _on_new_instance(owner: type, method: str) -> Function:
    return lambda *values, **named: getattr(owner(), method)(*values, **named)


def _by_name(function: Function, signature: inspect.Signature) -> Function:
    positional = [it for it in signature.parameters.values() if it.kind is it.POSITIONAL_ONLY]
    if not positional:
        return function

    def call(**arguments: Any) -> Any:
        values = [arguments.pop(each.name, each.default) for each in positional]
        return function(*values, **arguments)

    return call


def _through_plain_decorator(function: Function) -> Function:
    """Calls an `async def` behind a sync decorator in a thread, as the decorator may block.

    If the decorator returns the coroutine instead, that is awaited.
    """

    async def call(**arguments: Any) -> Any:
        import asyncio

        result = await asyncio.to_thread(function, **arguments)
        return await result if inspect.isawaitable(result) else result

    return call


def _config(owner: type) -> Mapping[str, Any]:
    if not callable(getattr(owner, "config", None)):
        return {}
    config: Mapping[str, Any] = owner().config()
    return config
