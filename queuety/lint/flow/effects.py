"""Effects: what a step writes, drops and outputs, which can be applied to any state's shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from queuety.lint.shapes import EMPTY, MAPPING, NULL, Shape, either, mapping, overlay


@dataclass(frozen=True)
class Effect:
    writes: Shape = EMPTY
    drops: frozenset[str] = frozenset()
    output: Shape = NULL
    ends: bool = False  # the step always stops or fails the run

    def on(self, state: Shape) -> Shape:
        """The state's shape after this effect."""
        return overlay(state.without(self.drops), self.writes)

    def then(self, other: Effect) -> Effect:
        """This effect, followed by another."""
        drops, ends = self.drops | other.drops, self.ends or other.ends
        return Effect(other.on(self.writes), drops, other.output, ends)

    def maybe(self) -> Effect:
        """The effect of a step that may not run, or not finish."""
        return Effect(self.writes.optional(), output=either(self.output, NULL))

    def with_output(self, output: Shape) -> Effect:
        return replace(self, output=output)


def merging(output: Shape) -> Effect:
    """The effect of an output with no `save_as`: a mapping is merged into the state key by key."""
    if not output.can_be("object"):
        return Effect(output=output)
    writes = Shape(MAPPING.types, output.fields, output.required, output.others)
    return Effect(writes if output.only("object") else writes.optional(), output=output)


def saving(key: str, output: Shape) -> Effect:
    return Effect(mapping({key: output}), output=output)


def one_of(effects: Sequence[Effect]) -> Effect:
    return Effect(
        either(*(effect.writes for effect in effects)),
        frozenset.intersection(*(effect.drops for effect in effects)),
        either(*(effect.output for effect in effects)),
        all(effect.ends for effect in effects),
    )
