"""Builds the model from a canonical document, which is taken to be valid."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from queuety.definitions.build_steps import Place, StepBuilder, expression, fields
from queuety.definitions.canonical import digest, kind_of
from queuety.definitions.ids import transition_ids
from queuety.definitions.model import (
    Limits,
    Machine,
    ResourceLimits,
    Resources,
    Schedule,
    State,
    Transition,
    Workflow,
)
from queuety.definitions.payloads import PayloadSchema
from queuety.definitions.steps import Location
from queuety.errors import InvalidInput
from queuety.times import parse_duration
from queuety.values import Json, JsonObject


def build(
    document: JsonObject, configs: Mapping[str, JsonObject] = {}
) -> Workflow | Machine | Resources:
    """The model of a document. `configs` has what each handler's `config()` returned, by name."""
    kind = kind_of(document)
    identity = {
        "name": document[kind],
        "version": document.get("version"),
        "hash": digest(document),
    }
    if kind == "resources":
        queues, groups = _budgets(document, "queues"), _budgets(document, "groups")
        return Resources(**identity, queues=queues, groups=groups)
    builder = StepBuilder(document.get("defaults", {}), configs)
    if kind == "workflow":
        return Workflow(**identity, **_shared(document), **_workflow(document, builder))
    return Machine(**identity, **_shared(document), **_MachineBuilder(document, builder).fields())


def parse_rate(rate: str) -> tuple[int, float]:
    """A number of attempts and a period in seconds, from `60/1m` or `60/m`."""
    count, _, period = (part.strip() for part in rate.partition("/"))
    try:
        attempts, seconds = int(count), parse_duration(f"1{period}" if period.isalpha() else period)
    except (ValueError, InvalidInput):
        attempts, seconds = 0, 0
    if attempts < 1 or not seconds:
        raise InvalidInput(f"{rate!r} is not a rate. Write attempts and a duration, as in 60/1m.")
    return attempts, seconds


def _budgets(document: JsonObject, key: str) -> dict[str, ResourceLimits]:
    return {
        name: ResourceLimits(
            **fields(limits, "cost_budget", concurrency_limit=int, rate_limit=parse_rate)
        )
        for name, limits in document.get(key, {}).items()
    }


def _shared(document: JsonObject) -> dict[str, Any]:
    limits = document.get("limits", {})
    counts = {key: int(value) for key, value in limits.items() if key != "max_cost_units"}
    return {
        "input": PayloadSchema(document["input"]) if "input" in document else None,
        "output": expression(document, "output"),
        "events": {name: PayloadSchema(each) for name, each in document.get("events", {}).items()},
        "idempotency_key": expression(document, "idempotency_key"),
        "limits": Limits(**limits | counts),
    }


def _workflow(document: JsonObject, builder: StepBuilder) -> dict[str, Any]:
    schedules = _one_or_many(document.get("schedule", []), ("schedule",))
    return {
        "body": builder.block(document, "steps", Place()),
        "on_failure": builder.block(document, "on_failure", Place()),
        "finally_": builder.block(document, "finally", Place()),
        "schedules": tuple(_schedule(source, at) for source, at in schedules),
        **fields(document, "compensate_on_failure", deadline=parse_duration),
    }


def _schedule(source: JsonObject, at: Location) -> Schedule:
    return Schedule(
        location=at,
        payload=source.get("payload", {}),
        **fields(source, "cron", "timezone", "overlap", "catch_up", every=parse_duration),
    )


def _one_or_many(value: Json, at: Location) -> Iterator[tuple[Json, Location]]:
    if isinstance(value, list):
        yield from ((item, (*at, index)) for index, item in enumerate(value))
    else:
        yield value, at


@dataclass(frozen=True)
class _MachineBuilder:
    document: JsonObject
    steps: StepBuilder

    def fields(self) -> dict[str, Any]:
        states = self.document["states"]
        return {
            "initial": self.document["initial"],
            "states": {name: self._state(name, source) for name, source in states.items()},
            "on": self._on(self.document, Place()),
            "after": self._under(self.document, "after", Place()),
        }

    def _state(self, name: str, source: JsonObject) -> State:
        at = Place().under("states").named(name)
        return State(
            location=at.location,
            name=name,
            action=self.steps.action(source, at),
            on=self._on(source, at),
            on_done=self._under(source, "on_done", at),
            on_error=self._under(source, "on_error", at),
            after=self._under(source, "after", at),
            **fields(source, "terminal", defer=frozenset),
        )

    def _on(self, owner: JsonObject, at: Place) -> dict[str, tuple[Transition, ...]]:
        events, at = owner.get("on", {}), at.under("on")
        return {event: self._choices(value, at.named(event)) for event, value in events.items()}

    def _under(self, owner: JsonObject, key: str, at: Place) -> tuple[Transition, ...]:
        return self._choices(owner.get(key, []), at.under(key))

    def _choices(self, value: Json, at: Place) -> tuple[Transition, ...]:
        written = list(_one_or_many(value, at.location))
        sources = [{"to": each} if isinstance(each, str) else each for each, _ in written]
        return tuple(
            self._transition(sources[index], Place(written[index][1], id))
            for index, id in enumerate(transition_ids(at.id, sources))
        )

    def _transition(self, source: JsonObject, at: Place) -> Transition:
        is_top_level = at.location[0] == "on"
        ends_run = "terminal" in self.document["states"].get(source.get("to"), {})
        return Transition(
            **at.fields(),
            **fields(source, "to", "save_as"),
            condition=expression(source, "if", bare=True),
            guard=self.steps.guard(source, at),
            values=expression(source, "set"),
            steps=self.steps.block(source, "steps", at),
            delay=expression(source, "delay"),
            interrupt=source.get("interrupt", "delay" in source or (is_top_level and ends_run)),
        )
