"""Checks the steps that reach other runs: `workflow`, `start` and `send`."""

from queuety.definitions.expressions import is_template
from queuety.definitions.model import Definition
from queuety.definitions.payloads import PayloadSchema
from queuety.definitions.steps import Child, Send, Start
from queuety.lint.flow import templates
from queuety.lint.flow.context import Context
from queuety.lint.json_schemas import shape_of_payload
from queuety.lint.problems import Findings
from queuety.lint.rules.payloads import check_payload
from queuety.lint.rules.references import check_reference
from queuety.lint.shapes import MAPPING, TEXT, Shape, mapping, mismatch
from queuety.lint.spelling import hint


def check_start(step: Child | Start, name: str, context: Context, findings: Findings) -> None:
    payload = templates.check_as(MAPPING, step.payload, (*step.location, "with"), context)
    at, as_child = (*step.location, step.kind), isinstance(step, Child)
    callee = check_reference(name, at, findings, context.project, as_child=as_child)
    if callee and callee.input:
        _check_payload(step, payload, callee.input, f"the input of {name}", findings)
    if isinstance(step, Start):
        templates.check(step.key, (*step.location, "key"), context)


def check_send(step: Send, context: Context, findings: Findings) -> None:
    at = (*step.location, "send")
    templates.check_as(TEXT, step.event, at, context)
    payload = templates.check(step.payload, (*step.location, "with"), context)
    receiver, event = _receiver(step, context, findings), step.event.source
    if not step.event.is_constant:
        return
    if receiver is None:
        if event not in context.project.events and not context.project.invalid_names:
            message = (
                f"No definition takes the event {event!r}.{hint(event, context.project.events)}"
            )
            findings.add("unknown-event", at, message, certain=False)
    elif event not in receiver.known_events:
        events = hint(event, receiver.known_events, "It takes")
        findings.add(
            "unknown-event", at, f"{receiver.name} never takes the event {event!r}.{events}"
        )
    elif schema := receiver.events.get(event):
        _check_payload(step, payload, schema, f"the event {event!r} of {receiver.name}", findings)


def _receiver(step: Send, context: Context, findings: Findings) -> Definition | None:
    """The target's definition, where it is `NAME:KEY`, this run, or an id that `start` gave."""
    at = (*step.location, "target")
    target = templates.check_as(TEXT, step.target, at, context)
    name, colon, _ = step.target.source.partition(":")
    if colon and "{" not in name:
        return check_reference(name, at, findings, context.project)
    if step.target.source.replace(" ", "") == "{{run.id}}":
        return context.definition
    return context.project.definition(target.run_of) if target.run_of else None


def _check_payload(
    step: Child | Start | Send,
    given: Shape,
    schema: PayloadSchema,
    receiver: str,
    findings: Findings,
) -> None:
    at, source, wanted = (*step.location, "with"), step.payload.source, shape_of_payload(schema)
    if isinstance(source, dict):
        check_payload(source, schema, receiver, at, findings, templated=True)
        computed = (key for key, it in source.items() if isinstance(it, str) and is_template(it))
        parts = {(*at, key): (given.at(key), wanted.at(key)) for key in computed}
    else:
        defaults = schema.with_defaults({})
        parts = {at: (given, mapping(wanted.fields, wanted.required - defaults.keys()))}
    for place, (shape, expected) in parts.items():
        if reason := mismatch(shape, expected):
            findings.add("bad-payload", place, f"This doesn't fit {receiver}: {reason}.")
