"""Annotations, resolved one by one, so that a name which is missing spoils only its own."""

import inspect
import sys
from collections.abc import Mapping
from functools import cache
from types import SimpleNamespace
from typing import Any, Optional, get_type_hints

from queuety.handlers.typing_imports import with_typing_imports

# From 3.14, reading annotations evaluates them, unless they are asked for as forward references.
if sys.version_info >= (3, 14):
    from functools import partial

    from annotationlib import Format, get_annotations

    signature = partial(inspect.signature, annotation_format=Format.FORWARDREF)
    _own_annotations = partial(get_annotations, format=Format.FORWARDREF)
else:
    signature = inspect.signature
    _own_annotations = inspect.get_annotations


def resolve(annotation: object, namespace: dict[str, Any]) -> Any:
    """The type that an annotation names, or Any where there is none to be had."""
    try:
        return _evaluate(annotation, namespace)
    except Exception:
        return Any


def fault_of(annotation: object, namespace: dict[str, Any]) -> str | None:
    """Why an annotation can't be resolved, or None if it can."""
    try:
        _evaluate(annotation, namespace)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def _evaluate(annotation: object, namespace: dict[str, Any]) -> Any:
    if annotation is inspect.Parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"it": annotation})
    # Separate locals stop `typing` from reusing what the same text meant in another module.
    return with_typing_imports(lambda names: get_type_hints(holder, names, {})["it"], namespace)


def optional(annotation: Any) -> Any:
    """Allows None as well, which is what a parameter such as `when: date = None` means."""
    return Optional[annotation]  # noqa: UP045 - not every annotation supports `|`


@cache
def field_types(record: type) -> Mapping[str, Any]:
    """The annotations of a class and its bases."""
    return {name: resolve(*written) for name, written in written_fields(record).items()}


def written_fields(record: type) -> dict[str, tuple[object, dict[str, Any]]]:
    """Each field's annotation as it is written, with the names that it can see."""
    return {
        name: (annotation, namespace)
        for base in reversed(record.__mro__)
        for namespace in [_namespace(base)]
        for name, annotation in _own_annotations(base).items()
    }


def _namespace(record: type) -> dict[str, Any]:
    module = getattr(sys.modules.get(record.__module__), "__dict__", {})
    inner = {name: value for name, value in vars(record).items() if isinstance(value, type)}
    return {**module, **inner, record.__name__: record}
