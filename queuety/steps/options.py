"""What the built-in handlers share: how they take their options."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import msgspec

from queuety.errors import BadArgument
from queuety.masking import Mask
from queuety.values import dumps

F = TypeVar("F", bound=Callable[..., Any])
Scalar: TypeAlias = str | int | float | bool
Fields: TypeAlias = dict[str, Scalar | list[Scalar]]


def with_only(handler: F) -> F:
    """Marks a handler as filled only by `with`, so a state key such as `env` is no option."""
    vars(handler)["queuety_with_only"] = True
    return handler


def mask_of(ctx: Any) -> Mask:
    """The mask for the step's messages. It is empty outside a run, where there is no `ctx`."""
    return Mask() if ctx is None else ctx._message_mask


def checked(name: str, value: object, annotation: object) -> Any:
    try:
        return msgspec.convert(value, annotation)
    except msgspec.ValidationError as error:
        raise BadArgument(f"`{name}` is of the wrong type: {error}") from None


def text(value: Scalar) -> str:
    """An option as text, since YAML reads the `5` of `[sleep, 5]` as a number."""
    return value if isinstance(value, str) else dumps(value)


def text_mapping(name: str, mapping: object) -> dict[str, str]:
    values = checked(name, mapping, dict[str, Scalar] | None) or {}
    return {key: text(value) for key, value in values.items()}
