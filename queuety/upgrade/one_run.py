"""Converts one run's position and parts from format 0001. `all_runs` reads and writes them.

That format knew steps and transitions by their paths, and had other names for some fields. Its
timeline stays as it is: see `records.timeline.upgraded` and `replay`.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

from queuety.definitions.model import Definition, Machine
from queuety.engine.codec import decode_strand
from queuety.records import ids
from queuety.values import Json, JsonObject, dumps, encode, loads

_PART_KINDS = {"pile": "page", "shelf": "segment", "orphan": "provisional"}
_FRAME_FIELDS = {
    "resting": "in_backoff",
    "forgiven": "earlier_attempts",
    "unsure": "in_doubt",
    "doomed": "unwinnable",
    "again": "to_retry",
}
_CHANGE_NOTHING = ("step_started", "state_entered", "timer_set", "deadline_set")


class StoredRun(NamedTuple):
    id: str
    revision: str
    status: str
    position: str  # as JSON
    parts: dict[str, str]  # each part's JSON, by its key without the run's id
    read_entry: Callable[[int], JsonObject]  # of its timeline, by id


def convert(run: StoredRun, definition: Definition) -> StoredRun:
    """The run with its new position and all its new parts. A part that is left out is deleted."""
    converter, position = _Converter(run, definition), loads(run.position)
    converter.position(position)
    parts = {_part_key(key): converter.part(key, text) for key, text in run.parts.items()}
    return run._replace(position=dumps(position), parts=parts)


class _FirstGroup:
    """0.1.0 gave a `parallel` that began a batch's runs the payload of the batch's first run.

    That wrong state is the group's base, and the lowest layer of its steps' compensations.
    """

    def __init__(self, run: StoredRun) -> None:
        self._read_entry = cache(run.read_entry)

    def repair(self, base: JsonObject, ticket: int) -> None:
        """`base` is what the main strand had written as the `parallel` with this ticket began."""
        before = (self._read_entry(id)["kind"] for id in range(2, ticket))
        if "shelves" not in base and all(kind in _CHANGE_NOTHING for kind in before):
            payload = self._read_entry(1)["payload"]
            base.update(writes=payload, size=len(encode(payload)))

    def repair_compensation(self, layers: list[JsonObject], ticket: int) -> None:
        if len(layers) > 1 and not ids.is_root(strand := self._read_entry(ticket)["strand"]):
            while not ids.is_root(ids.parent_of(strand)):
                strand = ids.parent_of(strand)
            self.repair(layers[0], ids.membership(strand).group)


def _part_key(key: str) -> str:
    kind, _, rest = key.partition(":")
    return f"{_PART_KINDS.get(kind, kind)}:{rest}"


def _rename(fields: JsonObject, **names: str) -> None:
    for old, new in names.items():
        if old in fields:
            fields[new] = fields.pop(old)


def _layer(layer: JsonObject) -> None:
    _rename(layer, shelves="segments")
    for segment in layer.get("segments", ()):
        segment["key"] = _part_key(segment["key"])


def _paged_lists(holder: JsonObject, *names: str) -> None:
    for paged in filter(None, map(holder.get, names)):
        _rename(paged, loose="tail")
        paged.pop("loose_bytes", None)


class _Converter:
    """Each method changes one kind of stored object in place."""

    def __init__(self, run: StoredRun, definition: Definition) -> None:
        self.run = run
        self.steps = definition.steps
        self.transitions = definition.transitions if isinstance(definition, Machine) else {}

    @cached_property
    def first_group(self) -> _FirstGroup:
        return _FirstGroup(self.run)

    def position(self, position: JsonObject) -> None:
        _rename(position, shelves="segments")
        _layer(position["state"])
        _paged_lists(position, "inbox", "watchers", "output", "undo", "undo_failed")
        if position.get("undo_failed", {}).get("count"):
            position["undo_error"] = position.get("cleanup_error")
        strands = position.get("strands", {})
        if (frames := strands.get(ids.MAIN, {}).get("frames")) and "base" in (top := frames[-1]):
            self.first_group.repair(top["base"], top["ticket"])
        if undoing := strands.get(ids.COMPENSATING):
            self.first_group.repair_compensation(undoing["base"], position["undoing"]["of"])
        for strand in strands.values():
            self.strand(strand)
        for timer in position.get("timers", {}).values():
            self.transition_of(timer)
        for name in ("undo", "undo_failed"):
            for owed in position.get(name, {}).get("tail", ()):
                self.compensation(owed)
        if owed := position.get("undoing"):
            self.compensation(owed)
        if machine := position.get("machine"):
            self.machine(machine)

    def part(self, key: str, text: str) -> str:
        if key.startswith("strand:"):
            self.strand(strand := loads(text))
            return dumps(decode_strand(dumps(strand)))  # with its fields in their order
        if not key.startswith(("orphan:", "pile:undo")):
            return text
        value: Json = loads(text)
        for owed in value if isinstance(value, list) else [value]:
            self.compensation(owed)
        return dumps(value)

    def machine(self, machine: JsonObject) -> None:
        machine["active"] = [machine.pop("state")]
        _rename(machine, landing="in_transition")
        for signal in (
            *machine.get("urgent", ()),
            *map(machine.get, ("deciding", "in_transition")),
        ):
            self.transition_of(signal or {})

    def transition_of(self, holder: JsonObject) -> None:
        if path := holder.pop("path", None):
            holder["transition"] = self.transitions[path].id

    def strand(self, strand: JsonObject) -> None:
        if path := strand.get("pending"):
            strand["pending"] = self.steps[path].id
        for layer in filter(None, (strand.get("layer"), *strand.get("base", ()))):
            _layer(layer)
        for frame in strand.get("frames", ()):
            self.frame(frame)

    def frame(self, frame: JsonObject) -> None:
        frame["step"] = self.steps[frame.pop("path")].id
        _rename(frame, **_FRAME_FIELDS)
        if frame.get("deaths") or (frame.get("in_doubt") and "attempt" not in frame):
            frame["was_lost"] = True
        _paged_lists(frame, "outputs", "waiting", "ids")
        for layer in filter(
            None, (frame.get("base"), *(it for _, it in frame.get("finished", ())))
        ):
            _layer(layer)
        if frame["kind"] == "repeat":
            frame["passes"] = frame.get("outputs", {}).get("count", 0)
        elif frame["kind"] in ("parallel", "for_each"):
            frame["succeeded"] = frame.get("outputs", {}).get("count", 0)

    def compensation(self, owed: JsonObject) -> None:
        owed["step"] = self.steps[owed.pop("path")].id
        _rename(owed, **{"from": "failed_at"})
        self.first_group.repair_compensation(owed["base"], owed["of"])
        for layer in owed["base"]:
            _layer(layer)
