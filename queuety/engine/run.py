"""A run in memory: its position, and the changes that driving it has made."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from enum import IntEnum
from typing import ClassVar, Literal, Protocol

from msgspec import Struct, structs

from queuety.definitions import steps as model
from queuety.definitions.model import Definition
from queuety.definitions.steps import Call, Step
from queuety.records import entries, ids
from queuety.records.entries import Entry
from queuety.records.inputs import AnyInput, Dispatch, Succeeded
from queuety.records.large_values import LargeValues, Ref, ValueSource
from queuety.records.parts import STRAND, Parts, PartSource
from queuety.records.pieces import Piece
from queuety.records.position import (
    Ending,
    Origin,
    Position,
    Refusal,
    Strand,
    StrandEnd,
    Timer,
    Unfinished,
    Watcher,
)
from queuety.records.restore_points import Recorder
from queuety.records.signals import Signal
from queuety.records.timeline import encode_packed, may_need_packing
from queuety.values import Json, JsonObject, encode

# A rewind to the start of one of these goes on from just before it, and needs no new point.
_STARTED_AFRESH = {
    *(model.Call, model.Set, model.Append, model.Unset),
    *(model.Start, model.Send, model.Stop, model.Fail),
}
# These change the state, so a restore point after one can't also serve the entries before it.
_WRITES = {
    *(Succeeded, entries.StepCompleted, entries.KeysUnset),
    *(entries.BranchMerged, entries.TransitionTaken),
}

_SHORT_PAGE = 16  # entries


class Source(PartSource, ValueSource, Protocol):
    """Reads what is stored apart from a run's row."""


class Services(Protocol):
    """What a run may ask about other runs, or have done to them, in its own transaction."""

    is_replay: bool  # of a history from version 0.1.0, which did a few things in another order

    def start(
        self, parent: Run, name: str, payload: Json, key: str | None, watcher: Watcher | None
    ) -> str:
        """Returns the id of the new run, or of an earlier one that has the key."""

    def start_prepared(self, parent: Run, dispatch: Dispatch) -> None:
        """Start a run that a handler has asked for."""

    def recipient(self, target: str, event: str, payload: Json) -> str:
        """The id of the target, which has not ended and knows this event."""

    def existing(self, targets: list[str]) -> list[str]:
        """The ids of runs given by id or as NAME:KEY."""

    def dry_run(self, attempt: Callable[[Services], JsonObject | None]) -> JsonObject | None:
        """The error that the attempt gives, with services that check new runs and keep none."""

    def can_follow(self, parent: Run, child_id: str) -> bool:
        """Whether the child has completed, still can, or has yet to undo its steps."""

    def peek(self, run_id: str) -> Run | None:
        """Another run as it is now, only to be read."""

    def is_sender_waiting(self, run: Run, signal: Signal) -> bool:
        """Whether the event's sender will hear of a refusal that is decided now."""

    def may_record(self, kind: type[Entry]) -> bool:
        """False only while a history of format 0001 is replayed, if it has no such entry here."""


class Task(Struct):
    """Work for a worker, or a time at which to wake a frame."""

    kind: Literal["call", "retry", "timer"]  # a `retry` is a call that waits out its backoff
    strand: str
    ticket: int
    due: float
    call: Call | None = None
    concurrency_group: str | None = None
    alone: bool = False  # workers have died with it, so it must run beside no other task
    unimportable: bool = False  # a worker could not import its handler


class Revocation(IntEnum):
    """What becomes of a claimed task that its run no longer wants."""

    NO = 0
    UNSTARTED = 1  # hand it back unless its handler is executing
    CANCEL = 2  # also tell the handler to stop


class RunWrite(Struct):
    """What a turn stores of a run that has new entries."""

    position: str
    entries: str
    restore_points: bytes
    pieces: Collection[Piece] = ()  # of the new large values that all these refer to


class Run:
    decode_strand: ClassVar[Callable[[str], Strand]]  # set by the codec, which knows all frames
    services: Services

    def __init__(
        self,
        definition: Definition,
        position: Position,
        seq: int,
        source: Source | None,
        stored: str = "",
    ) -> None:
        """`stored` is the JSON that the position was read from. A new run has no `source`."""
        self.id = position.origin.id
        self.definition = definition
        self.steps = definition.steps_by_id
        self.position = position
        self.parts = Parts(self.id, source)
        self._values: LargeValues | None = None
        self._source = source
        self._recorder = Recorder(stored)
        self.needs_point_from = 0  # the first entry that no restore point covers yet; 0 if none
        self.seq = seq  # the id of the latest entry
        self.now = 0.0
        self.entry_limit = 0  # no step is entered once `seq` has reached this
        self.ends: list[StrandEnd] = []  # that have yet to be followed up
        self.retrying = False  # failed steps are being revived
        self.unfinished: Unfinished | None = None  # at the point that it was restored to
        self.clear_changes()

    def clear_changes(self) -> None:
        self.entries: list[Entry] = []
        self.tasks: dict[int, Task] = {}  # by ticket
        self.outbox: list[tuple[str, AnyInput]] = []  # inputs for other runs, each with its run
        self.refusals: list[Refusal] = []
        self.disarmed: list[int] = []  # the tickets of stored timers that are no longer wanted
        self.cancelled: list[int] = []  # likewise, of calls
        self.revoked = Revocation.NO  # applies to all of its stored tasks
        self.rearmed = False  # some of `tasks` may be stored already

    @property
    def source(self) -> Source | None:
        return self._source

    @source.setter
    def source(self, source: Source | None) -> None:
        self._source = self.parts.source = source

    def reuse_cache(self, older: Run) -> None:
        """Take over what an older copy of this run has read, as far as that never changes."""
        self.parts.loaded = older.parts.unchanging()
        self._values = older.values

    @property
    def values(self) -> LargeValues:
        """Made when it is first needed, which for most runs is never."""
        self._values = self._values or LargeValues(self.id)
        return self._values

    def load_value(self, ref: Ref) -> Json:
        return self.values.load(ref, self._source)

    # What the layers above may know of its position

    @property
    def origin(self) -> Origin:
        return self.position.origin

    @property
    def current_state(self) -> str | None:
        """Null for a workflow."""
        return self.position.machine.state if self.position.machine else None

    @property
    def ending(self) -> Ending | None:
        """How it has ended, or will once it has cleaned up."""
        return self.position.ending

    @property
    def error(self) -> JsonObject | None:
        return self.position.error

    @property
    def finished_at(self) -> float | None:
        return self.position.finished_at

    @property
    def is_finished(self) -> bool:
        return self.position.phase == "ended"

    @property
    def is_paused(self) -> bool:
        return self.position.paused

    @property
    def most_state_bytes(self) -> int:
        return self.position.state.most_bytes()

    @property
    def status(self) -> str:
        position = self.position
        if position.phase == "ended":
            return position.ending or "completed"
        if position.paused:
            return "paused"
        busy = position.busy > (position.frozen_busy if position.ending else 0)
        working = busy or position.runnable or position.phase == "settling"
        return "running" if working or self.timer_for("continue") else "waiting"

    @property
    def can_go_on(self) -> bool:
        """Whether `retry` could take a failed run's own steps further."""
        return not self.position.compensated and not self.position.terminal

    @property
    def may_settle(self) -> bool:
        """It is ending or being suspended, and waits for nothing but its own handlers to stop."""
        position = self.position
        is_awaited = position.suspension is not None and position.suspension.watcher is not None
        return (position.phase == "settling" or is_awaited) and not position.children_stopping

    @property
    def awaits_handlers(self) -> bool:
        """Whether cleanup, here or in a run above, has to wait for the work that it stops."""
        return self.definition.cleans_up or self.position.origin.awaited

    # The timeline

    def record(self, entry: Entry) -> int:
        """Add it to the timeline. Returns its id."""
        seq = self.seq = self.seq + 1
        entry.id, entry.at = seq, self.now
        self.entries.append(entry)
        if not self.needs_point_from or type(entry) in _WRITES:
            self.needs_point_from = seq
        return seq

    def record_start(self, strand: Strand, step: Step) -> int:
        point_from = self.needs_point_from
        ticket = self.record(entries.StepStarted(step.name, step.path, strand.id))
        if type(step) in _STARTED_AFRESH:
            self.needs_point_from = point_from
        return ticket

    def add_restore_point(self, finished: Strand | None = None, output: Json = None) -> None:
        """Call it where the run could stop. `finished` and `output` are as in `Unfinished`."""
        if not self.needs_point_from:
            return
        unfinished = None
        if finished or self.ends or self.retrying:
            strand = finished.id if finished else None
            unfinished = Unfinished(strand, output, self.ends, self.retrying)
        self._add_point(unfinished)

    def add_point_before_timers(self, timers_of: Literal["run", "state"]) -> None:
        """A run that is restored to here then gets new timers, and not overdue ones."""
        if self.needs_point_from:
            self._add_point(Unfinished(ends=self.ends, timers_of=timers_of))

    def _add_point(self, unfinished: Unfinished | None) -> None:
        self._recorder.add(self, self.needs_point_from, self.seq - len(self.entries), unfinished)
        self.needs_point_from = 0

    def finish_page(self) -> RunWrite:
        first, self.needs_point_from = self.needs_point_from or self.seq, 0
        position, points = self._recorder.finish(self, first, self.seq - len(self.entries))
        # A long page is not tried as a whole, since each of its entries may hold a large value.
        if len(self.entries) > _SHORT_PAGE or may_need_packing(text := encode(self.entries)):
            text = encode_packed(self.entries, self.values)
        pieces = self._values.take_unwritten() if self._values else ()
        return RunWrite(position, text.decode(), points, pieces)

    def checkpoint(self) -> bytes:
        """A page with one restore point, which is the run as it is. It may add to `values`."""
        copy = Run(
            self.definition, structs.replace(self.position, next_checkpoint=0), self.seq, None
        )
        copy.parts, copy._values = self.parts, self.values
        return Recorder("").finish(copy, self.seq, 0)[1]

    # Tasks and timers

    def set_timer(self, strand: str, ticket: int, due: float) -> None:
        self.tasks[ticket] = Task("timer", strand, ticket, due)

    def disarm(self, ticket: int) -> None:
        if self.tasks.pop(ticket, None) is None or self.rearmed:
            self.disarmed.append(ticket)

    def cancel_task(self, ticket: int) -> None:
        if self.tasks.pop(ticket, None) is None or self.rearmed:
            self.cancelled.append(ticket)

    def revoke_tasks(self, revocation: Revocation) -> None:
        self.tasks.clear()
        self.revoked = max(self.revoked, revocation)

    def add_timer(self, ticket: int, timer: Timer) -> None:
        self.position.timers[ticket] = timer
        self.set_timer(ids.WHOLE_RUN, ticket, timer.due)

    def drop_timers(self, unwanted: Callable[[Timer], bool]) -> None:
        timers = self.position.timers
        for ticket in [ticket for ticket, timer in timers.items() if unwanted(timer)]:
            del timers[ticket]
            self.disarm(ticket)

    def timer_for(self, purpose: str) -> Timer | None:
        for timer in self.position.timers.values():
            if timer.purpose == purpose:
                return timer
        return None

    # Strands

    def find_strand(self, id: str) -> Strand | None:
        if ids.ITEM not in id:
            return self.position.strands.get(id)
        strand: Strand | None = self.parts.find(STRAND + id, Run.decode_strand)
        return strand

    def parent_of(self, strand: Strand) -> Strand | None:
        if not (id := ids.parent_of(strand.id)):
            return None
        if ids.ITEM not in id:
            return self.position.strands[id]
        parent: Strand = self.parts.get(STRAND + id, Run.decode_strand)
        return parent

    def strands_under(self, prefix: str, items: bool = True) -> list[Strand]:
        """Parents come before their children, and older groups and earlier items first."""
        found = [each for id, each in self.position.strands.items() if id.startswith(prefix)]
        if items and self.definition.has_items:
            found += self.parts.scan(STRAND + prefix, Run.decode_strand)
        return sorted(found, key=lambda strand: (len(strand.id), strand.id))

    def items(self) -> Iterator[Strand]:
        """The strands of items, older groups and earlier items first. They are read lazily."""
        yield from self.parts.walk(STRAND, Run.decode_strand)

    def spawn(self, strand: Strand) -> None:
        """Add a strand, which will enter its pending step."""
        if ids.ITEM in strand.id:
            self.parts.add(STRAND + strand.id, strand)
        else:
            self.position.strands[strand.id] = strand
        self.position.runnable.append(strand.id)

    def put_back(self, strand: Strand) -> None:
        """Put back a strand that was removed."""
        if ids.ITEM not in strand.id:
            self.position.strands[strand.id] = strand
        self.mark_dirty(strand)

    def mark_dirty(self, strand: Strand) -> None:
        """Have an item's strand written. Other strands are stored with the position anyway."""
        if ids.ITEM in strand.id:
            self.parts.put(STRAND + strand.id, strand)

    def remove(self, strand: Strand) -> None:
        if ids.ITEM in strand.id:
            self.parts.drop(STRAND + strand.id)
        else:
            del self.position.strands[strand.id]

    def lineage(self, strand: Strand) -> Iterator[Strand]:
        """The strand, then its ancestors."""
        current: Strand | None = strand
        while current is not None:
            yield current
            current = self.parent_of(current)

    def is_frozen(self, strand_id: str) -> bool:
        """A frozen strand keeps the results that reach it, and starts nothing."""
        position = self.position
        if position.has_halted_strands and self.is_halted(strand_id):
            return True
        return position.paused or (position.ending is not None and self.is_over(strand_id))

    def is_over(self, strand_id: str) -> bool:
        """Whether the strand belongs to the steps of a run that has failed or was cancelled."""
        return self.position.ending is not None and not ids.is_cleanup(strand_id)

    def is_halted(self, strand_id: str) -> bool:
        strand = self.find_strand(strand_id)
        return strand is not None and any(each.halted for each in self.lineage(strand))
