"""What a step does to the state, apart from any one state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from queuety.lint.shapes import EMPTY, MAPPING, NULL, Shape, either, mapping, overlay


@dataclass(frozen=True)
class Effect:
    writes: Shape = EMPTY
    drops: frozenset[str] = frozenset()
    output: Shape = NULL
    ends: bool = False  # it always stops or fails

    def on(self, state: Shape) -> Shape:
        return overlay(state.without(self.drops), self.writes)

    def then(self, other: Effect) -> Effect:
        drops, ends = self.drops | other.drops, self.ends or other.ends
        return Effect(other.on(self.writes), drops, other.output, ends)

    def maybe(self) -> Effect:
        return Effect(self.writes.optional(), output=either(self.output, NULL))

    def giving(self, output: Shape) -> Effect:
        return replace(self, output=output)


def merging(output: Shape) -> Effect:
    """An output that enters the state key by key, where it is a mapping."""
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
