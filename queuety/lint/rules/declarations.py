"""Rules for what a definition declares at its top: `input`, `events` and `schedule`."""

from queuety.definitions.model import Definition, Workflow
from queuety.definitions.payloads import PayloadSchema
from queuety.definitions.steps import Location
from queuety.lint.problems import Findings
from queuety.lint.rules.payloads import check_payload
from queuety.lint.spelling import hint, lookalike


def check_declarations(definition: Definition, findings: Findings) -> None:
    if definition.input:
        _check_required(definition.input, ("input",), findings)
    for event, schema in definition.events.items():
        _check_required(schema, ("events", event), findings)
        if event not in definition.known_events:
            known = hint(event, definition.known_events)
            message = f"Nothing in this {definition.kind} takes the event {event!r}.{known}"
            findings.add("unused-event", ("events", event), message, key=True)
    if isinstance(definition, Workflow) and definition.input:
        for schedule in definition.schedules:
            at = (*schedule.location, "payload")
            check_payload(schedule.payload, definition.input, "`input`", at, findings)


def _check_required(schema: PayloadSchema, at: Location, findings: Findings) -> None:
    properties, required = schema.schema.get("properties", {}), schema.schema.get("required")
    for index, key in enumerate(required if isinstance(required, list) else ()):
        if key not in properties and (close := lookalike(key, properties)):
            message = f"{key!r} is required, but is not among the properties. Is it {close!r}?"
            findings.add("similar-name", (*at, "required", index), message)
