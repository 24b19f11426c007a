"""One entry in the debugger: in brief for a list, and in full when it is picked."""

from collections.abc import Iterator

from msgspec import Struct

from queuety.client import notes
from queuety.client.results import Artifact, Chunk, LogLine, TracedTask
from queuety.client.timelines import fields_of, shown_kind
from queuety.client.traced_tasks import TaskTracer
from queuety.definitions.steps import Call
from queuety.history.executions import Execution, Status
from queuety.history.history import History
from queuety.history.timeline import follows_up
from queuety.history.values import State
from queuety.records import entries, ids, inputs
from queuety.records.entries import Entry
from queuety.store.database import Database
from queuety.values import Json, JsonObject, encode

_NOTE_LENGTH = 160
# The first of these that an entry has says enough about it.
_NOTE_FIELDS = ("reason", "message", "event", "state", "name", "status", "cause", "until")


class ListedEntry(Struct):
    entry: Entry
    execution: Execution | None  # of the step that it is about
    is_undone: bool

    @property
    def id(self) -> int:
        return self.entry.id

    @property
    def kind(self) -> str:
        return shown_kind(self.entry)

    @property
    def note(self) -> str:
        return _note(self.entry)[:_NOTE_LENGTH]


class Change(Struct):
    key: str
    kind: str  # added, changed or removed
    before: Json
    after: Json


class EntryDetails(Struct):
    """The start of a step stands for the whole of that step."""

    listed: ListedEntry
    fields: JsonObject
    outcome: JsonObject  # the fields of the entry that ends its step, or else its own
    changes: list[Change]
    state: JsonObject  # afterwards, as its branch or item saw it
    child: str | None = None  # the run that its step started
    task: TracedTask | None = None
    logs: list[LogLine] = []
    chunks: list[Chunk] = []
    artifacts: list[Artifact] = []


def listed(history: History, id: int) -> ListedEntry:
    entry = history.timeline.entry(id)
    ticket = follows_up(entry) or id
    if isinstance(entry, entries.BranchMerged):
        ticket = ids.membership(entry.strand).group
    execution = history.fold.executions.get(ticket)
    if execution is None and isinstance(
        start := history.timeline.entry(ticket), entries.StepReached
    ):
        step = history.definition.steps[start.path]  # a rewind has undone it, so the fold lacks it
        execution = Execution(ticket, step, start.strand, history.item_of(ticket), Status.CANCELLED)
    return ListedEntry(entry, execution, id not in history.lineage)


def details_of(database: Database, history: History, id: int) -> EntryDetails:
    timeline, brief = history.timeline, listed(history, id)
    fold = history.fold_up_to(id) if brief.is_undone else history.fold
    execution = fold.executions.get(brief.execution.id) if brief.execution else None
    first, last, strand = id, id, execution.strand if execution else ids.MAIN
    if execution and (id == execution.id or _ends_step(brief.entry)):
        first, last = execution.id, (execution.end or id) if id == execution.id else id
    before, after = fold.states.after(first - 1, strand), fold.states.after(last, strand)
    details = EntryDetails(
        brief,
        fields_of(timeline, brief.entry),
        fields_of(timeline, timeline.entry(last)),
        list(_changes(before, after)),
        dict(after),
    )
    if execution and execution.child:
        started = timeline.entry(execution.child)
        details.child = started.run if isinstance(started, entries.RunStarted) else None
    if execution and isinstance(execution.step, Call) and execution.status is not Status.SKIPPED:
        details.task = TaskTracer(fold, timeline).task(execution)
        _add_notes(database, timeline.run_id, details, details.task)
    return details


def _ends_step(entry: Entry) -> bool:
    ends = (entries.StepCompleted, inputs.Succeeded, entries.StepFailed, entries.StepCancelled)
    return type(entry) in ends


def _changes(before: State, after: State) -> Iterator[Change]:
    for key, source in after.sources.items():
        if key not in before:
            yield Change(key, "added", None, after[key])
        # The values are compared as JSON, because in Python 1 equals true.
        elif source != before.sources[key] and encode(after[key]) != encode(before[key]):
            yield Change(key, "changed", before[key], after[key])
    yield from (Change(key, "removed", before[key], None) for key in before if key not in after)


def _add_notes(database: Database, run_id: str, details: EntryDetails, task: TracedTask) -> None:
    for note in notes.of_tasks(database, run_id, ("log", "chunk"), range(task.id, task.id + 1)):
        (details.chunks if isinstance(note, Chunk) else details.logs).append(note)
    stored = database.peek(lambda transaction: notes.artifacts_of(transaction, run_id))
    details.artifacts = [each for each in stored if each.step == task.step]


def _note(entry: Entry) -> str:
    if error := getattr(entry, "error", None):
        return f"{error['type']}: {error['message']}"
    match entry:
        case entries.TransitionTaken():
            return f"{entry.source} → {entry.to or entry.source}"
        case entries.GuardVerdict():
            return "allowed" if entry.allowed else "not allowed"
        case inputs.Rewound():
            return f"to entry {entry.to}"
    return next((str(it) for name in _NOTE_FIELDS if (it := getattr(entry, name, None))), "")
