"""Checks a payload that is written in a file against the schema that will receive it."""

from contextlib import suppress

from queuety.definitions.expressions import Expression
from queuety.definitions.payloads import BadSchema, PayloadSchema
from queuety.definitions.steps import Location
from queuety.lint.json_schemas import shape_of_payload
from queuety.lint.problems import Findings
from queuety.lint.spelling import hint
from queuety.values import JsonObject

_MOST_FAULTS = 100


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
    with suppress(BadSchema):  # a broken schema is reported where it is declared
        _, faults = schema.checker.check(payload, most_faults=_MOST_FAULTS)
        for fault in faults:
            if not templated or Expression(fault.judged_value).is_constant:
                message = f"This doesn't fit {receiver}: {fault.explain('payload')}"
                findings.add("bad-payload", (*at, *fault.at), message)
                refused = True
    declared = shape_of_payload(schema)
    for key in () if refused else payload:
        if declared.lacks(key):
            message = f"{key!r} is not declared in {receiver}.{hint(key, declared.fields)}"
            findings.add("undeclared-key", (*at, key), message, key=True)
