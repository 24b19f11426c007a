"""Follows the data through whole definitions."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import cached_property, reduce
from typing import NamedTuple

from queuety.definitions.model import Definition, Machine, Workflow
from queuety.definitions.steps import ForEach, Location, Stop, Unset
from queuety.lint.flow.context import ERROR, Context
from queuety.lint.flow.machines import MachineFlow
from queuety.lint.flow.steps import StepFlow
from queuety.lint.flow.templates import check
from queuety.lint.json_schemas import shape_of_payload
from queuety.lint.problems import Findings
from queuety.lint.project import Project
from queuety.lint.shapes import MAPPING, NULL, Shape, either, overlay

_CHILD_DEPTH = 3  # how many levels of child workflows are analysed; this also ends recursion


class Summary(NamedTuple):
    output: Shape
    any_state: Shape  # all that the state may hold at some point


class Analyses:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._summaries: dict[tuple[Definition, int], Summary] = {}

    def check(self, definition: Definition, findings: Findings) -> None:
        _Analysis(definition, self, _CHILD_DEPTH, findings).run()

    def summary(self, definition: Definition, child_depth: int = _CHILD_DEPTH) -> Summary:
        key = definition, child_depth
        if key not in self._summaries:
            analysis = _Analysis(definition, self, child_depth, findings=None)
            self._summaries[key] = Summary(analysis.run(), analysis.any_state)
        return self._summaries[key]


class _Analysis:
    def __init__(
        self, definition: Definition, others: Analyses, child_depth: int, findings: Findings | None
    ) -> None:
        self.definition = definition
        self.others = others
        self.child_depth = child_depth
        payload = shape_of_payload(definition.input)
        self.start = Context(definition, others.project, findings, self._why_missing, payload)

    def run(self) -> Shape:
        """Gives the shape of a run's output."""
        definition = self.definition
        before_the_run = replace(self.start, names={})
        check(definition.idempotency_key, ("idempotency_key",), before_the_run)
        end = self._follow(self._step_flow(), self.start)
        return check(definition.output, ("output",), end) if definition.output else end.state

    def _step_flow(self) -> StepFlow:
        return StepFlow(self._output_of, lambda key: self._writers.get(key, ()))

    def _follow(self, steps: StepFlow, start: Context) -> Context:
        definition = self.definition
        if isinstance(definition, Machine):
            return MachineFlow(definition, steps, start).follow()
        assert isinstance(definition, Workflow)
        end = steps.follow(definition.body, start).on(start.state)
        if definition.on_failure:
            failed = start.with_state(self.any_state).with_names(error=ERROR)
            steps.follow(definition.on_failure, failed)
        if definition.finally_:
            ended = start.with_state(self.any_state).with_names(error=either(ERROR, NULL))
            end = steps.follow(definition.finally_, ended).maybe().on(end)
        can_stop = any(isinstance(step, Stop) for step in definition.steps.values())
        return start.with_state(self.any_state if can_stop else end)

    def _output_of(self, name: str) -> Shape:
        child = self.others.project.definition(name) if self.child_depth else None
        return self.others.summary(child, self.child_depth - 1).output if child else MAPPING

    @cached_property
    def _written(self) -> dict[Location, Shape]:
        """What each step or transition may write, whatever the state holds."""
        steps, unknown = self._step_flow(), self.start.for_unknown_state()
        if isinstance(self.definition, Machine):
            MachineFlow(self.definition, steps, unknown).follow()
        else:
            for root in self.definition.roots():
                steps.follow(root, unknown)
        return steps.written

    @cached_property
    def any_state(self) -> Shape:
        writes = (shape.optional() for shape in self._written.values())
        return reduce(overlay, writes, self.start.state)

    @cached_property
    def _writers(self) -> dict[str, list[Location]]:
        writers = defaultdict(list)
        for at, shape in self._written.items():
            for key in shape.fields:
                writers[key].append(at)
        return writers

    def _why_missing(self, key: str, reader: Location) -> str:
        assert self.start.findings is not None
        document = self.start.findings.document
        for step in self.definition.steps.values():
            if isinstance(step, Unset) and key in step.keys:
                line = document.position(step.location).line
                if line < document.position(reader).line:
                    return f" It is dropped on line {line}."
        if key not in self._writers:
            return ""
        writer = self._writers[key][0]
        line = document.position(writer).line
        if any(_holds(body, writer) and not _holds(body, reader) for body in self._item_bodies):
            return (
                f" An item of a `for_each` writes it on line {line}, and what an item writes "
                "stays its own. Gather the outputs with `save_as`."
            )
        return _relation(writer, reader).format(line=line)

    @cached_property
    def _item_bodies(self) -> list[Location]:
        return [
            it.body.location for it in self.definition.steps.values() if isinstance(it, ForEach)
        ]


def _holds(outer: Location, inner: Location) -> bool:
    return inner[: len(outer)] == outer


def _relation(writer: Location, reader: Location) -> str:
    shared = next((i for i, (a, b) in enumerate(zip(writer, reader, strict=False)) if a != b), None)
    if shared is None:
        return " The step on line {line} writes it, but only once this has been read."
    if shared and writer[shared - 1] == "parallel":
        return " A parallel branch writes it on line {line}. Add that branch to `depends_on`."
    return " It is written on line {line}, but that doesn't come before this."
