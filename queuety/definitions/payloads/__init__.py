"""The JSON Schemas that a definition gives for its payload and its events.

jsonschema-rs gives every verdict. The modules here fill in defaults, and find and word a fault,
by asking it about one subschema at a time. They are imported only once a schema is used.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from queuety.errors import InvalidInput
from queuety.values import Json, JsonObject

if TYPE_CHECKING:
    from queuety.definitions.payloads.checker import Checker

Path = tuple[str | int, ...]


class BadSchema(InvalidInput):
    def __init__(self, message: str, at: Path = (), on_key: bool = False) -> None:
        super().__init__(message)
        self.at = at
        self.on_key = on_key


class PayloadSchema:
    def __init__(self, schema: JsonObject) -> None:
        self.schema = schema

    def check(self, payload: Json, name: str = "payload") -> Json:
        """The payload as a run gets it: with its defaults, and 3 for an integer's 3.0."""
        try:
            filled, faults = self.checker.check(payload)
        except BadSchema as error:
            raise InvalidInput(f"The schema of {name} can't be used. {error}") from None
        if faults:
            raise InvalidInput(faults[0].explain(name))
        return filled

    def with_defaults(self, payload: Json) -> Json:
        """The payload with its defaults, or unchanged if the schema is broken. Never raises."""
        try:
            return self.checker.check(payload)[0]
        except BadSchema:
            return payload

    def resolve(self, reference: str) -> Json:
        return self._resolver.lookup(reference).contents

    @cached_property
    def checker(self) -> "Checker":
        from queuety.definitions.payloads.checker import Checker

        return Checker(self.schema)

    @cached_property
    def _resolver(self) -> Any:
        from queuety.definitions.payloads.drafts import LATEST

        return LATEST.resolver(self.schema)
