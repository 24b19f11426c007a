"""Rules for a scenario against the definition that it tests."""

from collections.abc import Collection

from queuety.definitions.model import Definition, Machine
from queuety.definitions.steps import Location
from queuety.lint.flow.analysis import Analyses
from queuety.lint.handlers import calls
from queuety.lint.problems import Findings
from queuety.lint.rules.payloads import check_payload
from queuety.lint.rules.references import check_reference, with_callees
from queuety.lint.shapes import Shape
from queuety.lint.spelling import hint
from queuety.values import JsonObject


def check_scenario(findings: Findings, analyses: Analyses) -> None:
    scenario, project = findings.document.content, analyses.project
    if definition := check_reference(scenario["definition"], ("definition",), findings, project):
        _Scenario(definition, findings, analyses).check(scenario)


class _Scenario:
    def __init__(self, definition: Definition, findings: Findings, analyses: Analyses) -> None:
        self.definition = definition
        self.findings = findings
        self.analyses = analyses
        relatives = with_callees([definition.name], analyses.project)
        self.handlers = {call.handler for each in relatives for call in calls(each)}

    def check(self, scenario: JsonObject) -> None:
        if self.definition.input:
            payload, receiver = scenario.get("payload", {}), f"the input of {self.definition.name}"
            check_payload(payload, self.definition.input, receiver, ("payload",), self.findings)
        self._check_handlers(scenario.get("mocks", {}), ("mocks",))
        for index, step in enumerate(scenario["steps"]):
            if "send" in step and not step.get("refused"):
                self._check_send(step, ("steps", index))
            elif "expect" in step:
                self._check_expectation(step["expect"], ("steps", index, "expect"))

    def _check_handlers(self, names: Collection[str], at: Location) -> None:
        dotted = {name.replace(":", ".") for name in self.handlers}
        for name in names:
            if name.replace(":", ".") not in dotted and not self.analyses.project.invalid_names:
                message = f"{self.definition.name} never calls {name}.{hint(name, self.handlers)}"
                self.findings.add("scenario-mismatch", (*at, name), message, key=True)

    def _check_send(self, step: JsonObject, at: Location) -> None:
        event, known = step["send"], self.definition.known_events
        if event not in known:
            events = hint(event, known, "It takes")
            message = f"{self.definition.name} never takes the event {event!r}.{events}"
            self.findings.add("unknown-event", (*at, "send"), message)
        elif schema := self.definition.events.get(event):
            payload, receiver = step.get("payload", {}), f"the schema of the event {event!r}"
            check_payload(payload, schema, receiver, (*at, "payload"), self.findings)

    def _check_expectation(self, expected: JsonObject, at: Location) -> None:
        self._check_handlers(expected.get("calls", {}), (*at, "calls"))
        states = self.definition.states if isinstance(self.definition, Machine) else {}
        if (state := expected.get("current_state")) and state not in states:
            message = f"{self.definition.name} has no state {state!r}.{hint(state, states)}"
            self.findings.add("unknown-state", (*at, "current_state"), message)
        summary = self.analyses.summary(self.definition)
        for field, shape in (("state", summary.any_state), ("output", summary.output)):
            if isinstance(expected.get(field), dict):
                self._check_keys(expected[field], shape, (*at, field))

    def _check_keys(self, expected: JsonObject, shape: Shape, at: Location) -> None:
        for key in filter(shape.lacks, expected):
            message = (
                f"The {at[-1]} of {self.definition.name} never holds {key!r}."
                f"{hint(key, shape.fields)}"
            )
            self.findings.add("scenario-mismatch", (*at, key), message, key=True)
