"""What a debugger reads of a run, at a cost that doesn't grow with a fan-out.

An outline keeps a few words for each entry, and reads only the entries that are new to it.
Inputs, outputs and states stay in the database until one entry is picked.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from heapq import merge, nsmallest
from itertools import islice
from operator import attrgetter
from threading import Lock
from typing import Any

from msgspec import Struct

from queuety.client import describing
from queuety.client.inspecting import entry_id
from queuety.client.notes import Notes, artifacts_of
from queuety.client.results import Artifact, Chunk, LogLine, Result, RunSummary, TracedTask
from queuety.client.tracing import Tracer
from queuety.definitions.model import Definition
from queuety.definitions.steps import Step
from queuety.engine.history import lineage
from queuety.engine.run import Run
from queuety.store.database import Database
from queuety.store.transaction import Transaction
from queuety.turn.loading import Reader, entry_dict
from queuety.values import Json, JsonObject, encode

ITEMS_SHOWN = 10  # of a fan-out; those that went wrong come first
FAN_OUTS_SHOWN = 10
_OUTLINES_KEPT = 4
_NOTE_LENGTH = 160
_ENDS = {"step_completed": "completed", "step_failed": "failed", "step_cancelled": "cancelled"}
_STATUS_AFTER = {
    "step_started": "active",
    "step_skipped": "skipped",
    "step_revived": "active",
    "error_caught": "active",
    "attempt_failed": "retrying",
    **_ENDS,
}
_URGENCY = ("failed", "retrying", "recovered", "active", "cancelled", "completed")
_by_id = attrgetter("id")


class Execution(Struct, gc=False):
    id: int
    step: Step
    strand: str
    item: str  # the strand of the innermost item that holds it, or ""
    status: str = ""
    fault: int = 0  # the latest entry that tells of an error


class Line(Result, gc=False):
    """An entry, in brief."""

    id: int
    kind: str
    at: float
    execution: Execution | None
    note: str
    span: tuple[float, float] | None  # of an attempt
    move: tuple[str, str, str] | None  # of a transition: from, to, and its event or cause
    to: int | None  # of a rewind
    undone: bool = False


class Item(Struct):
    index: int
    status: str
    entry: int  # the one that says most about it
    note: str
    strand: str


class FanOut(Struct):
    execution: Execution
    counts: dict[str, int]  # of the items that have begun, the most urgent status first
    items: list[Item]


class View(Struct):
    definition: Definition
    lines: list[Line]  # without the items that are only counted
    counts: dict[str, Counter[str]]  # by path, the executions in each status
    moves: set[tuple[str, str, str]]
    fan_outs: list[FanOut]
    failure: int | None  # the entry to look at first


class Change(Struct):
    key: str
    kind: str  # added, changed or removed
    before: Json
    after: Json


class Moment(Struct):
    """One entry in full. The start of a step stands for the whole of it."""

    line: Line
    entry: JsonObject
    outcome: JsonObject  # the entry that ends its step, or else itself
    task: TracedTask | None
    child: str | None  # the run that its step started
    changes: list[Change]
    state: JsonObject  # afterwards, as its branch or item saw it
    logs: list[LogLine] = []
    chunks: list[Chunk] = []
    artifacts: list[Artifact] = []


class Debugger:
    """Keeps the outlines of the last few runs that it was asked about. Threads may share one."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._outline = lru_cache(_OUTLINES_KEPT)(_Outline)

    def summary(self, run: str) -> RunSummary:
        """Cheap enough to poll: it reads neither the state nor the timeline."""
        return self._database.peek(lambda tx: describing.summaries(tx, [Reader(tx).row(run)]))[0]

    def view(self, run: str, entry: int | None = None, skip_items: int = 0) -> View:
        """The item that holds `entry` is shown, wherever it ranks."""

        def read(transaction: Transaction) -> View:
            found = Reader(transaction).get(run)
            outline = self._outline(found.id, found.definition)
            with outline.lock:
                outline.catch_up(transaction)
                return outline.view(None if entry is None else entry_id(found, entry), skip_items)

        return self._database.read(read)

    def moment(self, run: str, entry: int) -> Moment:
        def read(transaction: Transaction) -> Moment:
            found = Reader(transaction).get(run)
            outline = self._outline(found.id, found.definition)
            with outline.lock:
                outline.catch_up(transaction)
                line = outline.lines[entry_id(found, entry) - 1]
                needed = outline.leading_through(line, found.seq)
            moment = _Excerpt(found).moment(line, _fetch(transaction, found.id, needed))
            _add_notes(transaction, found.id, moment)
            return moment

        return self._database.read(read)


class _Outline:
    def __init__(self, run_id: str, definition: Definition) -> None:
        self.run_id, self.definition, self.lock = run_id, definition, Lock()
        self.lines: list[Line] = []
        self.by_item: dict[str, list[Line]] = defaultdict(list)
        self.executions: dict[int, Execution] = {}
        self._start_over()

    def catch_up(self, transaction: Transaction) -> None:
        for entry in Reader(transaction).entry_dicts(self.run_id, len(self.lines)):
            self.lines.append(line := self._line(entry))
            self.by_item[_shelf_of(line)].append(line)
            if line.to is None:
                self._follow(line)
            else:
                self._rewind()

    def view(self, entry: int | None, skip_items: int) -> View:
        groups = nsmallest(FAN_OUTS_SHOWN, self.items, key=lambda id: (id not in self.unwell, -id))
        fan_outs = [self._fan_out(id, skip_items) for id in sorted(groups)]
        failure = next(reversed(self.failed.values())).fault if self.failed else None
        shown = {"", *(item.strand for each in fan_outs for item in each.items)}
        shown.update(_shelf_of(self.lines[id - 1]) for id in (entry, failure) if id)
        counts = {path: +count for path, count in self.counts.items()}
        lines = self._lines_of(shown)
        return View(self.definition, lines, counts, set(self.moves), fan_outs, failure)

    def leading_through(self, line: Line, latest: int) -> list[int]:
        """The entries that its state depends on, up to the last one of its step."""
        item = line.execution.item if line.execution else ""
        last = line.id
        if line.execution and not line.undone:
            own = (each for each in self.by_item[item] if each.execution is line.execution)
            last = max(last, *(each.id for each in own if each.id <= latest and not each.undone))
        holders = {item[:at] for at, letter in enumerate(item) if letter == "/"}
        lines = self._lines_of({"", item, _shelf_of(line), *holders})
        return [each.id for each in lines if each.id <= last]

    def _lines_of(self, items: Iterable[str]) -> list[Line]:
        return list(merge(*(self.by_item.get(item, ()) for item in items), key=_by_id))

    def _line(self, entry: JsonObject) -> Line:
        id, kind, strand = entry["id"], entry["kind"], entry.get("strand", "")
        execution = self.executions.get(entry.get("of", 0))
        if kind in ("step_started", "step_skipped"):
            step = self.definition.steps[entry["path"]]
            execution = self.executions[id] = Execution(id, step, strand, _item_of(strand))
        elif kind == "branch_merged":
            execution = self.executions[int(strand.rpartition("/")[2].partition(".")[0])]
        span = (entry["started_at"], entry["finished_at"]) if "started_at" in entry else None
        move = None
        if kind == "transition":
            move = entry["from"], entry["to"] or entry["from"], entry["event"] or entry["cause"]
        to = entry.get("point", entry.get("to")) if kind in ("rewound", "forked") else None
        return Line(id, kind, entry["at"], execution, _note(entry), span, move, to)

    def _start_over(self) -> None:
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.moves: set[tuple[str, str, str]] = set()
        self.failed: dict[int, Execution] = {}
        self.unwell: set[int] = set()  # fan-outs in which something went wrong
        # By fan-out and status, the items' strands. A dict keeps them in order.
        self.items: dict[int, dict[str, dict[str, None]]] = {}
        self.open: dict[str, tuple[Execution, ...]] = {}  # by item, its steps that haven't ended
        self.faults: dict[str, int] = {}  # by item, its latest error

    def _rewind(self) -> None:
        lines: Any = self.lines
        kept = {line["id"] for line in lineage(lines)}
        self._start_over()
        for execution in self.executions.values():
            execution.status, execution.fault = "", 0
        for line in self.lines:
            line.undone = line.id not in kept
            if not line.undone:
                self._follow(line)

    def _follow(self, line: Line) -> None:
        if line.move:
            self.moves.add(line.move)
        execution, status = line.execution, _STATUS_AFTER.get(line.kind)
        if execution is None or status is None:
            return
        if status == "retrying" and execution.status not in ("active", "retrying"):
            return  # the late word of a step that was cancelled
        if line.kind == "error_caught":
            self._catch(execution.step)
        # The attempt that buried a task has the traceback, which the step's own failure lacks.
        if status == "retrying" or (status == "failed" and execution.status != "retrying"):
            execution.fault = line.id
        self._set_status(execution, status)

    def _catch(self, step: Step) -> None:
        if self.failed:
            self._set_status(next(reversed(self.failed.values())), "recovered")
        if step.catch and not step.catch.steps:  # `catch: []` leaves no entry of its own
            self.counts[step.catch.path]["completed"] += 1

    def _set_status(self, execution: Execution, status: str) -> None:
        counts = self.counts[execution.step.path]
        if execution.status:
            counts[execution.status] -= 1
        counts[status] += 1
        execution.status = status
        if status == "failed":
            self.failed[execution.id] = execution
        else:
            self.failed.pop(execution.id, None)
        if execution.item:
            self._follow_item(execution)

    def _follow_item(self, execution: Execution) -> None:
        item = execution.item
        group = int(item.rpartition("/")[2].partition("#")[0])
        steps = [each for each in self.open.pop(item, ()) if each is not execution]
        if execution.status in ("active", "retrying", "failed"):
            steps.append(execution)
        if steps:
            self.open[item] = tuple(steps)
        if execution.fault:
            self.faults[item] = max(execution.fault, self.faults.get(item, 0))
            self.unwell.add(group)
        ended = "recovered" if item in self.faults else "completed"
        ended = "cancelled" if execution.status == "cancelled" else ended
        status = min((each.status for each in steps), key=_URGENCY.index, default=ended)
        by_status = self.items.setdefault(group, defaultdict(dict))
        for strands in by_status.values():
            strands.pop(item, None)
        by_status[status][item] = None

    def _fan_out(self, id: int, skip: int) -> FanOut:
        by_status = {each: self.items[id][each] for each in _URGENCY if self.items[id].get(each)}
        ranked = ((status, strand) for status, strands in by_status.items() for strand in strands)
        items = [self._item(*each) for each in islice(ranked, skip, skip + ITEMS_SHOWN)]
        return FanOut(self.executions[id], {k: len(v) for k, v in by_status.items()}, items)

    def _item(self, status: str, strand: str) -> Item:
        latest = next(line for line in reversed(self.by_item[strand]) if not line.undone)
        line = self.lines[self.faults.get(strand, latest.id) - 1]
        return Item(int(strand.rpartition("#")[2]), status, line.id, line.note, strand)


def _shelf_of(line: Line) -> str:
    """The timers with which a fan-out paces itself are kept apart, as its items are."""
    if line.execution is None:
        return ""
    is_pacing = line.kind == "timer_fired" and line.execution.step.kind == "for_each"
    return "pacing" if is_pacing else line.execution.item


def _item_of(strand: str) -> str:
    if (mark := strand.rfind("#")) < 0:
        return ""
    return strand if (end := strand.find("/", mark)) < 0 else strand[:end]


def _note(entry: JsonObject) -> str:
    match entry:
        case {"kind": "step_started"} | {"kind": "step_completed"}:
            return ""
        case {"error": {"type": type, "message": message}}:
            note = f"{type}: {message}"
        case {"kind": "transition"}:
            note = f"{entry['from']} → {entry['to'] or entry['from']}"
        case {"kind": "guard_verdict"}:
            note = "allowed" if entry["allowed"] else "not allowed"
        case {"kind": "rewound"}:
            note = f"to entry {entry['to']}"
        case _:
            fields = ("reason", "message", "event", "state", "name", "status", "cause", "until")
            note = next((str(entry[field]) for field in fields if entry.get(field)), "")
    return note[:_NOTE_LENGTH]


def _fetch(transaction: Transaction, run_id: str, ids: list[int]) -> Iterator[JsonObject]:
    """Reads only the pages that hold these entries, and more at a time while they lie close."""
    return map(entry_dict, Reader(transaction).entries_at(run_id, ids))


class _Excerpt(Tracer):
    """A trace of only the entries that one entry depends on."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.before: Mapping[str, Json] = {}
        self.after: Mapping[str, Json] = {}

    def moment(self, line: Line, found: Iterable[JsonObject]) -> Moment:
        entries, execution = lineage(list(found)), line.execution
        entry = next(each for each in entries if each["id"] == line.id)
        ends = (each for each in entries if each["kind"] in _ENDS and each["of"] == line.id)
        outcome = max(ends, key=lambda each: each["id"], default=entry)
        first = execution.id if execution and outcome["kind"] in _ENDS else line.id
        self._replay(entries, execution.strand if execution else "", first, outcome["id"])
        ticket = execution.id if execution else 0
        if task := self.tasks.get(ticket):
            self.add_states([task])
        child = self.steps[ticket].child if ticket in self.steps else None
        changes = list(_changes(self.before, self.after))
        return Moment(line, entry, outcome, task, child, changes, dict(self.after))

    def _replay(self, entries: list[JsonObject], strand: str, first: int, last: int) -> None:
        for entry in entries:
            if entry["id"] == first:
                self.before = self.fold.seen_by(strand)
            self.fold.apply(entry)
            self._read(entry)
            if entry["id"] == last:
                self.after = self.fold.seen_by(strand)


def _changes(before: Mapping[str, Json], after: Mapping[str, Json]) -> Iterator[Change]:
    for key, value in after.items():
        if key not in before:
            yield Change(key, "added", None, value)
        # As text, because in Python 1 equals true.
        elif value is not before[key] and encode(value) != encode(before[key]):
            yield Change(key, "changed", before[key], value)
    yield from (Change(key, "removed", before[key], None) for key in before if key not in after)


def _add_notes(transaction: Transaction, run_id: str, moment: Moment) -> None:
    if task := moment.task:
        moment.logs = Notes(run_id).read(transaction, "log", task=task.id)
        moment.chunks = Notes(run_id).read(transaction, "chunk", task=task.id)
        stored = artifacts_of(transaction, run_id)
        moment.artifacts = [each for each in stored if each.step == task.step]
