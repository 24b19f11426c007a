"""One check of a value: fill it in, ask for the verdict, and find the faults."""

import re
from itertools import islice

from queuety.definitions.payloads.budget import Budget
from queuety.definitions.payloads.document import Document
from queuety.definitions.payloads.faults import Fault, faults
from queuety.definitions.payloads.filling import fill
from queuety.definitions.payloads.subschemas import Subschema
from queuety.values import Json, JsonObject, encode

# These find floats such as 3.0 and 1e23 in JSON text. Two searches beat one for either.
_POINT_ZERO, _EXPONENT = re.compile(rb"\.0\b"), re.compile(rb"e\+?\d+(?:[,\]}]|$)")


class Checker:
    """Checks values against one schema. It raises BadSchema if the schema itself is broken."""

    def __init__(self, schema: JsonObject) -> None:
        document = Document(schema)
        self.root, self.subschemas = document.root, document.subschemas
        self._has_defaults = any("default" in part.keywords for part in self.subschemas)

    def check(
        self, value: Json, part: Subschema | None = None, most_faults: int = 1
    ) -> tuple[Json, list[Fault]]:
        """The value filled in, and its faults against the whole schema or one part of it."""
        part, text = part or self.root, encode(value)
        with Budget(len(text)):
            if self._has_defaults or _POINT_ZERO.search(text) or _EXPONENT.search(text):
                value = fill(part, value)
            if part.accepts(value):
                return value, []
            return value, list(islice(faults(part, value), most_faults))
