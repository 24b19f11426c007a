"""What a strand sees: its state, and the names in its scope."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any

from queuety.definitions.expressions import Expression
from queuety.definitions.model import Definition
from queuety.engine.frame import Strand
from queuety.engine.run import Run
from queuety.records import ids
from queuety.records.position import Origin
from queuety.records.state import Delta, Layer, StateView
from queuety.times import iso
from queuety.values import Json, JsonObject, check_depth

EVENT_KEYS = ("_event", "_event_payload")


def own_layer(run: Run, strand: Strand | None) -> Layer:
    return run.position.state if strand is None or strand.layer is None else strand.layer


def layers_of(run: Run, strand: Strand | None) -> list[Layer]:
    """Lowest first. A child sees its parent's writes as they were when their group began."""
    layers = [own_layer(run, strand)]
    while strand is not None and (parent := run.parent_of(strand)):
        group: Any = parent.frames[-1]
        layers[:0] = group.layers_for(run, strand)
        strand = parent
    if strand is None or strand.layer is None:
        return layers
    # A compensation writes over the state that its step left, and a guard over the run's.
    return [*(strand.base or [run.position.state]), *layers]


def deltas_of(run: Run, strand: Strand | None) -> list[Delta]:
    layers = (
        each for each in layers_of(run, strand) if each.writes or each.segments or each.dropped
    )
    return [delta for layer in layers for delta in layer.deltas(run.parts)]


def state_of(run: Run, strand: Strand | None = None) -> Mapping[str, Json]:
    state = run.position.state
    if (strand is None or strand.layer is None) and not (state.segments or state.large):
        return state.writes
    deltas = deltas_of(run, strand)
    if len(deltas) == 1 and not deltas[0].large:
        return deltas[0].writes
    return StateView(deltas, run.load_value)


def names_of(run: Run, strand: Strand) -> JsonObject:
    """The names that enclosing steps put in scope. The innermost wins."""
    if not ids.is_root(strand.id) and (parent := run.parent_of(strand)):
        names = names_of(run, parent)
    elif (machine := run.position.machine) and not strand.base:  # not for a compensation
        names = {"event": None, "event_payload": {}, **machine.names}
    else:
        names = {}
    if strand.names:
        names.update(strand.names)
    for frame in strand.frames:
        if frame.names:
            names.update(frame.names)
    return names


def add_run_and_now(
    scope: JsonObject,
    wanted: Container[str],
    definition: Definition,
    origin: Origin,
    status: str,
    now: float,
) -> None:
    """`run` and `now` are slow to make, so they are added only if they are wanted."""
    if "now" in wanted:
        scope["now"] = iso(now)
    if "run" in wanted:
        scope["run"] = {
            "id": origin.id,
            "name": definition.name,
            "version": definition.version,
            "status": status,
            "parent_id": origin.parent_id,
            "started_at": iso(origin.created_at),
            "scheduled_at": None if origin.scheduled_at is None else iso(origin.scheduled_at),
        }


def scope_for(run: Run, strand: Strand, expression: Expression, **more: Json) -> JsonObject:
    if not (wanted := expression.names):
        return {}
    scope = names_of(run, strand)
    scope["state"] = state_of(run, strand)
    position = run.position
    status = position.ending or "running"
    add_run_and_now(scope, wanted, run.definition, position.origin, status, run.now)
    scope.update(more)
    return scope


def evaluate(run: Run, strand: Strand, expression: Expression, **more: Json) -> Json:
    value = expression.evaluate(scope_for(run, strand, expression, **more))
    if isinstance(value, dict | list) and not expression.is_constant:
        check_depth(value)  # a loop could otherwise wrap a value until it can't be stored
    return value


def holds(run: Run, strand: Strand, expression: Expression, **more: Json) -> bool:
    return expression.holds(scope_for(run, strand, expression, **more))


def without_event(output: JsonObject) -> JsonObject:
    return {key: value for key, value in output.items() if key not in EVENT_KEYS}
