"""Builds the model of steps from their canonical JSON."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from queuety.definitions import steps
from queuety.definitions.expressions import Expression
from queuety.definitions.ids import escape, step_ids
from queuety.definitions.steps import PRIORITIES, Call, Location, Need, Policy, Step, Steps
from queuety.times import parse_duration
from queuety.values import Json, JsonObject, path_text

# `steps` is last, because a `for_each` has that key too.
STEP_TYPES: dict[str, type[Step]] = {
    step.kind: step
    for step in (
        *(steps.Call, steps.Set, steps.Append, steps.Unset, steps.Switch, steps.Parallel),
        *(steps.ForEach, steps.Repeat, steps.Delay, steps.WaitFor, steps.Child, steps.Start),
        *(steps.WaitForRuns, steps.Send, steps.Stop, steps.Fail, steps.Steps),
    )
}


def step_kind(step: JsonObject) -> str | None:
    return next((kind for kind in STEP_TYPES if kind in step), None)


def step_name(step: JsonObject) -> str:
    default = step["call"].replace(":", ".").split(".")[-1] if "call" in step else step_kind(step)
    return str(step.get("name", default))


@dataclass(frozen=True)
class Place:
    """Where a part of a document stands: by position, and by stable id. The default is the top."""

    location: Location = ()
    id: str = ""

    def under(self, key: str) -> "Place":
        """The place of a key of the language."""
        return Place((*self.location, key), f"{self.id}/{key}" if self.id else key)

    def named(self, name: str) -> "Place":
        """The place of a key that the author chose: a state or an event."""
        return Place((*self.location, name), f"{self.id}/{escape(name)}")

    def fields(self) -> dict[str, Any]:
        path = path_text(self.location).removeprefix(".")
        return {"location": self.location, "path": path, "id": self.id}


def fields(source: JsonObject, *same: str, **readers: Callable[[Json], Any]) -> dict[str, Any]:
    """The model's fields for the keys that are written; the others keep the model's defaults."""
    kept = {key: source[key] for key in same if key in source}
    return kept | {key: read(source[key]) for key, read in readers.items() if key in source}


def expression(source: JsonObject, key: str, *, bare: bool = False) -> Expression | None:
    return Expression(source[key], bare=bare) if key in source else None


def _listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [value]


def _need(need: Json) -> Need:
    return "all" if need == "all" else 1 if need == "any" else int(need)


def _backoff(backoff: Json) -> float | tuple[float, ...]:
    if isinstance(backoff, list):
        return tuple(map(parse_duration, backoff))
    return parse_duration(backoff)


@dataclass(frozen=True)
class StepBuilder:
    defaults: JsonObject
    configs: Mapping[str, JsonObject]

    def block(self, owner: JsonObject, key: str, at: Place) -> Steps | None:
        """The bare list of steps under a key, as one step."""
        if key not in owner:
            return None
        at = at.under(key)
        return Steps(**at.fields(), name=key, steps=self._steps(owner[key], at))

    def action(self, state: JsonObject, at: Place) -> Step | None:
        action = state.get("action")
        if not isinstance(action, str | dict):
            return self.block(state, "action", at)
        source = {"call": action} if isinstance(action, str) else action
        at = at.under("action")
        # A lone step has the id that it would have in a list, so steps can be added around it.
        [id] = step_ids(at.id, [source], [step_name(source)])
        return self.step(source, Place(at.location, id))

    def guard(self, transition: JsonObject, at: Place) -> Call | None:
        if "guard" not in transition:
            return None
        call = {"call": transition["guard"], "with": transition.get("with", {})}
        return Call(
            **at.under("guard").fields(), name=step_name(call), **self._call(call, "allows")
        )

    def step(self, source: JsonObject, at: Place, siblings: Mapping[str, int] = {}) -> Step:
        kind = step_kind(source) or ""
        needed = (name for name in source.get("depends_on", ()) if name in siblings)
        return STEP_TYPES[kind](
            **at.fields(),
            name=step_name(source),
            condition=expression(source, "if", bare=True),
            catch=self.block(source, "catch", at),
            compensate=self.block(source, "compensate", at),
            depends_on=tuple(siblings[name] for name in needed),
            **fields(source, "save_as", need=_need),
            **self._own_fields(kind, source, at),
        )

    def _steps(self, sources: Sequence[JsonObject], at: Place) -> tuple[Step, ...]:
        names = [step_name(source) for source in sources]
        are_branches = at.location[-1] == "parallel"
        siblings = {name: index for index, name in enumerate(names)} if are_branches else {}
        return tuple(
            self.step(sources[index], Place((*at.location, index), id), siblings)
            for index, id in enumerate(step_ids(at.id, sources, names))
        )

    def _own_fields(self, kind: str, source: JsonObject, at: Place) -> dict[str, Any]:
        value = source[kind]
        match kind:
            case "call":
                return self._call(source, "handle")
            case "steps" | "switch" | "parallel":
                field = {"steps": "steps", "switch": "cases", "parallel": "branches"}[kind]
                return {field: self._steps(value, Place((*at.location, kind), at.id))}
            case "for_each":
                return {
                    "items": Expression(value, bare=True),
                    "body": self.block(source, "steps", at),
                    "item_name": source.get("as", "item"),
                    **fields(source, concurrency=int),
                }
            case "repeat":
                return {
                    "body": self.block(source, "repeat", at),
                    "until": expression(source, "until", bare=True),
                    "while_": expression(source, "while", bare=True),
                    **fields(source, max_iterations=int),
                }
        return _leaf_fields(kind, source)

    def _call(self, source: JsonObject, method: Literal["handle", "allows"]) -> dict[str, Any]:
        policy = fields(
            {**self.defaults, **self.configs.get(source["call"], {}), **source},
            "queue",
            "cost_units",
            priority=PRIORITIES.__getitem__,
            max_attempts=int,
            backoff=_backoff,
            timeout=parse_duration,
            concurrency_group=Expression,
            concurrency_limit=int,
        )
        return {
            "handler": source["call"],
            "method": method,
            "arguments": {key: Expression(value) for key, value in source.get("with", {}).items()},
            "policy": Policy(**policy),
        }


def _leaf_fields(kind: str, source: JsonObject) -> dict[str, Any]:
    value, payload = source[kind], Expression(source.get("with", {}))
    timeout = expression(source, "timeout")
    match kind:
        case "set" | "append":
            return {"values": Expression(value)}
        case "unset":
            return {"keys": tuple(value)}
        case "delay":
            return {"until": Expression(value)}
        case "wait_for":
            return {
                "events": tuple(_listed(value)),
                "listed": isinstance(value, list),
                "match": expression(source, "match", bare=True),
                "timeout": timeout,
            }
        case "workflow":
            return {"workflow": value, "payload": payload}
        case "start":
            return {"definition": value, "payload": payload, "key": expression(source, "key")}
        case "wait_for_runs":
            return {"runs": Expression(value, bare=True), "timeout": timeout}
        case "send":
            target = Expression(source["target"])
            return {"event": Expression(value), "target": target, "payload": payload}
        case "fail":
            return {"error": Expression(value)}
    return {}
