"""The fold over a timeline: what each strand saw after each entry. It needs no engine."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from queuety.definitions.model import Definition
from queuety.definitions.steps import ForEach, Parallel, Step
from queuety.engine.scope import without_event
from queuety.records.ids import MAIN
from queuety.records.state import Delta, StateView
from queuety.values import Json, JsonObject


def lineage(entries: Sequence[JsonObject]) -> list[JsonObject]:
    """The entries that lead to the last one: all but those that a rewind undid."""
    kept: list[JsonObject] = []
    limit = entries[-1]["id"] if entries else 0
    for entry in reversed(entries):
        if entry["id"] <= limit:
            kept.append(entry)
            if entry["kind"] in ("rewound", "forked"):
                is_dict = isinstance(entry, dict)
                limit = (
                    (is_dict and entry.get("point"))
                    or (entry.get("to") if is_dict else entry["to"])
                    or limit
                )
    return kept[::-1]


def writes_of(entry: JsonObject) -> JsonObject:
    match entry["kind"]:
        case "started":
            return dict(entry["payload"])
        case "transition":
            return dict(entry.get("writes", {}))
        case "step_completed":
            output = without_event(entry["output"]) if entry.get("raised") else entry.get("output")
            if entry.get("save_as") is not None:
                return {entry["save_as"]: output}
            return dict(output or {}) if entry.get("merged") else {}
    return {}


@dataclass
class _Undoable:
    """One execution of a step that has `compensate`."""

    step: Step
    strand: str
    state: list[Delta]  # what its compensation sees
    writes: Delta = field(default_factory=Delta)  # those of the compensation, kept for its retry
    is_settled: bool = False  # it has or may have had its effect, and `state` is from that moment
    is_caught: bool = False
    is_cancelled: bool = False

    def add_output(self, output: Json) -> None:
        """One that never reached the state."""
        writes = output if self.step.save_as is None else {self.step.save_as: output}
        if isinstance(writes, dict):
            self.state = [*self.state, Delta(writes)]


class Fold:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.own: dict[str, Delta] = {"": Delta()}  # by strand; "" is the run's state
        self.groups: dict[int, tuple[Parallel | ForEach, list[Delta]]] = {}  # as each began
        self.merged: dict[int, list[tuple[int, Delta]]] = {}  # by group, in order
        self.undoable: dict[int, _Undoable] = {}  # by the entry that began each
        self.undo_base: list[Delta] = []

    @property
    def state(self) -> JsonObject:
        return self.own[""].writes

    def seen_by(self, strand: str) -> Mapping[str, Json]:
        """A snapshot, which shares its values with the fold."""
        return StateView(self._deltas(strand), lambda ref: ref)

    def over(self, entries: Iterable[JsonObject]) -> Iterator[JsonObject]:
        """Yields each entry once it is applied."""
        for entry in entries:
            self.apply(entry)
            yield entry

    def apply(self, entry: JsonObject) -> None:
        kind, strand = entry["kind"], entry.get("strand", MAIN)
        if appended := entry.get("appended"):
            seen = self.seen_by(strand)
            self._layer(strand).apply(
                Delta({k: [*seen.get(k, ()), v] for k, v in appended.items()})
            )
        if writes := writes_of(entry):
            self._layer(strand).apply(Delta(writes))
        if kind == "keys_unset":
            self._layer(strand).apply(Delta({}, entry["keys"]))
        elif kind == "step_started":
            self._begin(entry)
        elif kind == "branch_merged":
            branch = self._layer(strand)
            parent, ticket, index = _split(strand)
            self._layer(parent).apply(branch)
            self.merged.setdefault(ticket, []).append((index, branch))
        if undoable := self.undoable.get(entry.get("of", 0)):
            self._follow(undoable, entry)

    def _follow(self, it: _Undoable, entry: JsonObject) -> None:
        """Takes the state for a compensation at the same moments as the engine does."""
        kind = entry["kind"]
        took_effect = kind == "late_result" or entry.get("took_effect")
        is_doubtful = kind == "attempt_lost" or entry.get("effect_unknown") or took_effect
        if kind == "compensation_started":
            self.undo_base, self.own["compensating"] = it.state, it.writes
        elif kind in ("error_caught", "catch_undone", "step_revived"):
            it.is_caught, it.is_cancelled = kind == "error_caught", False
        elif it.is_caught or (it.is_settled and kind != "step_completed"):
            pass
        elif it.is_cancelled:
            if took_effect or entry.get("status") == "completed":
                it.add_output(entry.get("output"))
                it.is_settled = True
        elif is_doubtful or kind in ("step_completed", "step_cancelled", "step_failed"):
            it.state = self._deltas(it.strand)
            it.is_settled = kind == "step_completed" or bool(is_doubtful)
            it.is_cancelled = kind == "step_cancelled"
            if took_effect:
                it.add_output(entry.get("output"))

    def _begin(self, entry: JsonObject) -> None:
        step = self.definition.steps[entry["path"]]
        if entry["strand"] == "guard":
            self.own.pop("guard", None)
        if isinstance(step, Parallel | ForEach):
            self.groups[entry["id"]] = step, self._deltas(entry["strand"])
        if step.compensate:
            strand = entry["strand"]
            self.undoable[entry["id"]] = _Undoable(step, strand, self._deltas(strand))

    def _layer(self, strand: str) -> Delta:
        if "/" in strand or strand in ("compensating", "guard"):
            return self.own.setdefault(strand, Delta())
        return self.own[""]

    def _deltas(self, strand: str) -> list[Delta]:
        own = self._layer(strand)
        below: list[Delta] = []
        if "/" in strand:
            _, ticket, index = _split(strand)
            step, below = self.groups[ticket]
            if isinstance(step, Parallel):
                finished = self.merged.get(ticket, ())
                below = [*below, *(d for at, d in finished if at in step.ancestors[index])]
        elif strand == "compensating":
            below = self.undo_base
        elif strand == "guard":
            below = self._deltas("")
        return [*below, Delta(own.writes, own.dropped)]


def _split(strand: str) -> tuple[str, int, int]:
    """A child strand's parent, its group's ticket, and its index."""
    parent, _, last = strand.rpartition("/")
    ticket, index = last.replace("#", ".").split(".")
    return parent, int(ticket), int(index)


def state_after(definition: Definition, entries: Sequence[JsonObject]) -> JsonObject:
    fold = Fold(definition)
    for entry in lineage(entries):
        fold.apply(entry)
    return fold.state
