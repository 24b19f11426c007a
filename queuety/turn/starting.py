"""From a request to start a run to the input that starts it."""

from queuety.definitions.model import Definition
from queuety.definitions.steps import PRIORITIES
from queuety.errors import ExpressionError, InvalidInput, NotJson, did_you_mean
from queuety.values import Json, JsonObject, encode, to_json


def checked_json(value: object, name: str = "payload") -> Json:
    try:
        return to_json({} if value is None else value, name)
    except NotJson as error:
        raise InvalidInput(f"{error}.") from None


def check_size(definition: Definition, payload: Json, name: str = "payload") -> None:
    if (size := len(encode(payload))) > (limit := definition.limits.max_state_bytes):
        raise InvalidInput(f"{name} is {size:,} bytes, and max_state_bytes is {limit:,}.")


def admit(
    definition: Definition, payload: Json, key: object = None, name: str = "payload"
) -> tuple[JsonObject, str | None]:
    """The first state of a run, and its idempotency key."""
    if not isinstance(payload, dict):
        raise InvalidInput(
            f'{name} must be a JSON object, such as {{"id": 1}}, not {payload!r:.60}.'
        )
    if definition.input:
        payload = definition.input.check(payload, name)
    check_size(definition, payload, name)
    if key is None and definition.idempotency_key:
        try:
            key = definition.idempotency_key.evaluate({"state": payload})
        except ExpressionError as error:
            raise InvalidInput(f"{name} gives no idempotency_key: {error}") from None
        if key is None:
            raise InvalidInput(f"{name} gives no idempotency_key: its template gives null.")
    return payload, None if key is None else checked_key(key)


def checked_key(key: object) -> str:
    if not (text := str(checked_json(key, "the key"))):
        raise InvalidInput("A key can't be empty.")
    return text


def priority_number(priority: str | None) -> int | None:
    if priority is not None and priority not in PRIORITIES:
        hint = did_you_mean(str(priority), PRIORITIES) or f" Use {', '.join(PRIORITIES)}."
        raise InvalidInput(f"{priority!r} is not a priority.{hint}")
    return None if priority is None else PRIORITIES[priority]
