"""What is known at one point of a definition."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from queuety.definitions.model import Definition
from queuety.definitions.steps import Location
from queuety.definitions.templates.reads import Read
from queuety.lint.json_schemas import shape_of_payload
from queuety.lint.problems import Findings
from queuety.lint.project import Project
from queuety.lint.shapes import (
    ANY,
    EMPTY,
    MAPPING,
    NULL,
    TEXT,
    Shape,
    either,
    mapping,
    overlay,
)

_TEXT_OR_NULL = either(TEXT, NULL)
_RUN = mapping(
    dict.fromkeys(("id", "name", "status", "started_at"), TEXT)
    | dict.fromkeys(("version", "parent_id", "scheduled_at"), _TEXT_OR_NULL)
)
ERROR = mapping({"type": TEXT, "message": TEXT, "step": _TEXT_OR_NULL})
EVERYWHERE: Mapping[str, Shape] = {"now": TEXT, "run": _RUN}


@dataclass(frozen=True)
class Context:
    definition: Definition
    project: Project
    findings: Findings | None  # None while shapes are only computed, and nothing is reported
    why_missing: Callable[[str, Location], str]
    state: Shape
    names: Mapping[str, Shape] = field(default_factory=lambda: EVERYWHERE)
    # In a loop, `state` is the shape in the first pass, and this has the keys that passes add.
    later_passes: Shape = EMPTY
    # Reads that an enclosing `if` tests for presence, as with `is defined`.
    optional_reads: frozenset[Read] = frozenset()
    is_output_used: bool = False  # the current step's output reaches a `save_as`

    def named(self, name: str) -> Shape | None:
        return self.state if name == "state" else self.names.get(name)

    def with_names(self, **names: Shape) -> Context:
        return replace(self, names={**self.names, **names})

    def with_state(self, state: Shape) -> Context:
        return replace(self, state=state)

    def in_any_pass(self) -> Context:
        """Adds the keys that a loop's passes write, for a read that its first pass may skip."""
        if self.later_passes is EMPTY:
            return self
        return self.with_state(overlay(self.state, self.later_passes))

    def for_unknown_state(self) -> Context:
        """Assumes nothing and reports nothing, so the effects found in it hold for any state."""
        names = dict.fromkeys(self.names, ANY)
        return replace(self, findings=None, state=MAPPING, names=names, later_passes=EMPTY)

    def may_be_missing(self, read: Read) -> bool:
        sizes = range(len(read.keys) + 1)
        return any(Read(read.name, read.keys[:size], True) in self.optional_reads for size in sizes)

    def payload_of(self, event: str) -> Shape:
        schema = self.definition.events.get(event)
        return shape_of_payload(schema) if schema and _is_of_mapping(schema.schema) else ANY


def _is_of_mapping(schema: Mapping[str, object]) -> bool:
    return schema.get("type", "object" if "properties" in schema else None) == "object"
