"""The part of the fold that knows what state each strand saw, after any entry."""

from bisect import bisect_right
from collections import defaultdict
from enum import Enum, auto
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from queuety.definitions.model import Definition
from queuety.definitions.steps import Parallel, Step
from queuety.history.layers import Appended, Changes, Held, Layer, Removed, flatten
from queuety.history.timeline import Timeline, follows_up
from queuety.history.values import State, Values
from queuety.records import entries, ids, inputs
from queuety.records.entries import Entry

_NOTHING = Layer()


class _Base(NamedTuple):
    """The state that a compensation starts from: what a strand saw after an entry."""

    strand: str
    entry: int
    output: Changes | None = None  # of the step, where it came too late to reach the state


class _Stage(Enum):
    OPEN = auto()  # it runs, or has failed without an effect
    CAUGHT = auto()  # its `catch` has taken its place
    CANCELLED = auto()  # a result may still come


class _Compensable(Struct, gc=False):
    """One execution of a step that has `compensate`."""

    step: Step
    base: _Base
    stage: _Stage = _Stage.OPEN
    may_have_effect: bool = False  # then `base` is from that moment, until the step completes
    layer: Layer | None = None  # its compensation's writes, which a retry of that finds again


class _Use(NamedTuple):
    """Guards share one strand, and so do compensations. Each that uses it has its own layer."""

    since: int
    layer: Layer
    base: _Base | None  # None for a guard, which sees the run's state as it changes


class States:
    def __init__(self, definition: Definition, timeline: Timeline) -> None:
        self._steps, self._timeline, self._values = definition.steps, timeline, Values(timeline)
        self._layers: dict[str, Layer] = defaultdict(Layer)  # by strand; MAIN has the run's state
        self._uses: dict[str, list[_Use]] = {ids.GUARD: [], ids.COMPENSATING: []}
        self._parallels: dict[int, Parallel] = {}  # by ticket
        self._merges: dict[int, list[entries.BranchMerged]] = defaultdict(list)  # by ticket
        self._compensable: dict[int, _Compensable] = {}  # by ticket
        self._has_compensated = False  # from then on, a step that completes late keeps its `base`
        self._key_sets: dict[tuple[str, ...], tuple[str, ...]] = {}  # to keep one copy of each

    def after(self, entry: int, strand: str = ids.MAIN) -> State:
        """What a strand saw just after an entry that has been applied."""
        return State(flatten(self._changes(strand, entry)), self._values)

    def apply(self, entry: Entry) -> None:
        match entry:
            case entries.StepStarted():
                self._begin(entry)
                return
            case entries.StepCompleted() | inputs.Succeeded():
                if isinstance(entry, entries.StepCompleted) and entry.appended:
                    self._append(entry)
                self._write(entry, entry.strand)
            case inputs.Started() | entries.TransitionTaken():
                self._write(entry, ids.MAIN)
            case entries.KeysUnset():
                removed: Changes = dict.fromkeys(map(Removed, entry.keys))
                self._writable(entry.strand, entry.id).change(entry.id, removed)
            case entries.BranchMerged():
                parent, group, _ = ids.membership(entry.strand)
                if changes := self._layers.get(entry.strand, _NOTHING).after(entry.id):
                    self._writable(parent, entry.id).change(entry.id, changes)
                    self._merges[group].append(entry)
        if self._compensable and (execution := self._compensable.get(follows_up(entry))):
            self._follow(execution, entry)

    def _begin(self, entry: entries.StepStarted) -> None:
        step = self._steps[entry.path]
        if entry.strand == ids.GUARD:
            self._uses[ids.GUARD].append(_Use(entry.id, Layer(), None))
        if isinstance(step, Parallel):
            self._parallels[entry.id] = step
        if step.compensate:
            self._compensable[entry.id] = _Compensable(step, _Base(entry.strand, entry.id))

    def _write(self, entry: Entry, strand: str) -> None:
        if keys := self._values.keys_written(entry):
            self._writable(strand, entry.id).write(entry.id, self._key_sets.setdefault(keys, keys))

    def _append(self, entry: entries.StepCompleted) -> None:
        before = self.after(entry.id - 1, entry.strand).sources
        keys = self._timeline.keys_of(entry.appended)
        lists: Changes = {key: Appended(before.get(key), entry.id) for key in keys}
        self._writable(entry.strand, entry.id).change(entry.id, lists)

    def _follow(self, execution: _Compensable, entry: Entry) -> None:
        """Take the state for a compensation at the same moments as the engine does."""
        completes = completes_step(entry)
        match entry:
            case entries.CompensationStarted():
                execution.layer, self._has_compensated = execution.layer or Layer(), True
                self._uses[ids.COMPENSATING].append(_Use(entry.id, execution.layer, execution.base))
            case entries.ErrorCaught():
                execution.stage = _Stage.CAUGHT
            case entries.CatchUndone() | entries.StepRevived():
                execution.stage = _Stage.OPEN
            case _ if execution.stage is _Stage.CAUGHT:
                pass
            case _ if execution.may_have_effect and (self._has_compensated or not completes):
                pass
            case _ if execution.stage is _Stage.CANCELLED:
                is_child_done = isinstance(entry, inputs.RunEnded) and entry.status == "completed"
                if is_child_done or _took_effect(entry):
                    self._add_output(execution, entry)
                    execution.may_have_effect = True
            case entries.StepCancelled() | entries.StepFailed():
                execution.base = _Base(execution.base.strand, entry.id)
                if isinstance(entry, entries.StepCancelled):
                    execution.stage = _Stage.CANCELLED
            case _ if completes or _took_effect(entry) or _leaves_effect_unknown(entry):
                execution.base = _Base(execution.base.strand, entry.id)
                execution.may_have_effect = True
                if _took_effect(entry):
                    self._add_output(execution, entry)

    def _add_output(self, execution: _Compensable, entry: Entry) -> None:
        has_output = isinstance(entry, inputs.LateResult | inputs.RunEnded)
        output = self._timeline.unpack(entry.output) if has_output else None  # type: ignore[attr-defined]
        writes = output if execution.step.save_as is None else {execution.step.save_as: output}
        if isinstance(writes, dict):
            held: Changes = {key: Held(value) for key, value in writes.items()}
            execution.base = execution.base._replace(output=held)

    def _writable(self, strand: str, entry: int) -> Layer:
        if use := self._use_of(strand, entry):
            return use.layer
        return self._layers[ids.MAIN if ids.is_root(strand) else strand]

    def _use_of(self, strand: str, entry: int) -> _Use | None:
        uses = self._uses.get(strand, ())
        place = bisect_right(uses, entry, key=attrgetter("since"))
        return uses[place - 1] if place else None

    def _changes(self, strand: str, entry: int) -> list[Changes]:
        """The layers that a strand saw after an entry, lowest first."""
        if not ids.is_root(strand):
            own = self._layers.get(strand, _NOTHING).after(entry)
            return [*self._below_member(strand, entry), own]
        if (use := self._use_of(strand, entry)) is None:
            return [self._layers[ids.MAIN].after(entry)]
        base = use.base or _Base(ids.MAIN, entry)
        return [*self._changes(base.strand, base.entry), base.output or {}, use.layer.after(entry)]

    def _below_member(self, strand: str, entry: int) -> list[Changes]:
        """Its parent's state as the group began, and the writes of branches that it depends on."""
        parent, group, number = ids.membership(strand)
        below = self._changes(parent, group)
        if (parallel := self._parallels.get(group)) and (needed := parallel.ancestors[number]):
            for merge in self._merges.get(group, ()):
                if merge.id <= entry and ids.index_of(merge.strand) in needed:
                    below.append(self._layers[merge.strand].after(merge.id))
        return below


def completes_step(entry: Entry) -> bool:
    return type(entry) in (entries.StepCompleted, inputs.Succeeded)


def _took_effect(entry: Entry) -> bool:
    """Whether a step did its work, though it didn't complete."""
    match entry:
        case inputs.LateResult() | inputs.RunEnded(took_effect=True):
            return True
    return False


def _leaves_effect_unknown(entry: Entry) -> bool:
    match entry:
        case inputs.Lost() | inputs.Failed(effect_unknown=True):
            return True
    return False
