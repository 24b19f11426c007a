"""From a document to its model: the schema first, then the handlers and their `config()`."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeAlias

from queuety.definitions.build import build
from queuety.definitions.canonical import canonical
from queuety.definitions.documents import Document
from queuety.definitions.model import Definition, Machine, Resources, Workflow
from queuety.definitions.steps import Location
from queuety.handlers.loading import Handler, HandlerNotFound
from queuety.lint.error_recovery import without_invalid_parts
from queuety.lint.handlers import Handlers, calls, handler_location
from queuety.lint.problems import Findings
from queuety.lint.structure import Fault, faults
from queuety.values import Json, JsonObject, to_json

Model: TypeAlias = Workflow | Machine | Resources


@dataclass(frozen=True, eq=False)
class PreparedDocument:
    """A document's model, with its findings and what its handlers' `config()` returned."""

    findings: Findings
    model: Model
    configs: Mapping[str, JsonObject]

    @property
    def document(self) -> Document:
        return self.findings.document


def check_structure(findings: Findings) -> list[Fault]:
    found = faults(findings.document.written, findings.document.kind)
    for fault in found:
        findings.add(fault.code, fault.at, fault.message, key=fault.on_key)
    return found


def prepare(findings: Findings, handlers: Handlers) -> PreparedDocument | None:
    """Validate a document and build its model. None if too little of it is valid."""
    content = _valid_part(findings.document, check_structure(findings))
    if content is None:
        return None
    findings.is_partial = findings.has_errors
    model = build(content)
    if not (handlers.enabled and isinstance(model, Definition)):
        return PreparedDocument(findings, model, {})
    configs = _configs(model, findings, handlers)
    return PreparedDocument(findings, build(content, configs) if configs else model, configs)


def _valid_part(document: Document, found: list[Fault]) -> JsonObject | None:
    if not found:
        return document.content
    rest = without_invalid_parts(document.written, document.kind, found)
    return rest and canonical(rest)


def _configs(model: Definition, findings: Findings, handlers: Handlers) -> dict[str, JsonObject]:
    configs = {}
    for call in calls(model):
        at = handler_location(call, findings.document)
        handler = handlers.attempt(call.handler, call.method)
        if isinstance(handler, HandlerNotFound):
            findings.add("unknown-handler", at, str(handler))
        elif call.handler not in configs:
            configs[call.handler] = _config(handler, findings, at)
    return {name: config for name, config in configs.items() if config}


def _config(handler: Handler, findings: Findings, at: Location) -> JsonObject:
    try:
        with redirect_stdout(sys.stderr):
            config = _as_json(handler.config())
    except (Exception, SystemExit) as error:
        reasons = [f"It raised {type(error).__name__}: {error}"]
    else:
        reasons = [fault.message for fault in faults(config, "workflow", "defaults")]
    for reason in reasons:
        findings.add("bad-config", at, f"config() of {handler.name} is not valid. {reason}")
    return {} if reasons else config


def _as_json(value: object) -> Json:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    return to_json(value, "a value")
