"""Checks a payload that is written in a file against the schema that will receive it."""

from contextlib import suppress

from referencing.exceptions import Unresolvable

from queuety.definitions.expressions import Expression
from queuety.definitions.payloads import PayloadSchema, explain
from queuety.definitions.steps import Location
from queuety.lint.flow.json_schemas import shape_of_payload
from queuety.lint.problems import Findings
from queuety.lint.spelling import hint
from queuety.values import JsonObject

_NEED_NO_VALUES = ("required", "additionalProperties", "minItems", "maxItems")


def check_payload(
    payload: JsonObject,
    schema: PayloadSchema,
    receiver: str,
    at: Location,
    findings: Findings,
    *,
    templated: bool = False,
) -> None:
    """With `templated`, a value that holds a template may turn out to be anything."""
    refused = False
    with suppress(Unresolvable, RecursionError):  # the schema's own fault, not this payload's
        for error in schema.errors(schema.with_defaults(payload)):
            is_known = not templated or Expression(error.instance).is_constant
            is_sure = error.validator in _NEED_NO_VALUES and "if" not in schema.schema
            if is_known or is_sure:
                message = f"This doesn't fit {receiver}: {explain(error, 'payload')}"
                findings.add("bad-payload", (*at, *error.absolute_path), message)
                refused = True
    declared = shape_of_payload(schema)
    for key in () if refused else payload:
        if declared.lacks(key):
            message = f"{key!r} is not declared in {receiver}.{hint(key, declared.fields)}"
            findings.add("undeclared-key", (*at, key), message, key=True)
