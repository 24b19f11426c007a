"""`timeline` and `state-at`, and the form in which users are shown an entry."""

from collections.abc import Iterator
from typing import NamedTuple

from queuety.client.results import Record
from queuety.engine.run import Run
from queuety.errors import InvalidInput, NotFound
from queuety.history.history import state_after
from queuety.history.timeline import Timeline
from queuety.records.entries import Entry, StepCompleted
from queuety.records.inputs import Addressed, Succeeded
from queuety.records.timeline import PACKED_FIELDS
from queuety.store.database import Database
from queuety.times import iso
from queuety.turn.loading import Reader
from queuety.values import JsonObject, copy, encode, loads

_TIMES = ("at", "started_at", "finished_at", "not_before", "sent_at")
_INTERNAL = ("origin", "watcher", "reads", "as_of", "point")
_STEP_COMPLETED = StepCompleted(of=0).kind


class Span(NamedTuple):
    """The entries that were asked for, of those that the run had at that time."""

    ids: range
    last_entry: int  # of the run

    @property
    def next_after(self) -> int | None:
        """The `after` of the next page, if there is one."""
        return self.ids[-1] if self.ids and self.ids[-1] < self.last_entry else None


def span_of(last_entry: int, after: int, limit: int | None) -> Span:
    if limit is not None and limit < 1:
        raise InvalidInput("The limit must be at least 1.")
    return Span(range(max(after, 0) + 1, last_entry + 1)[:limit], last_entry)


def open_timeline(
    database: Database, run: str, after: int = 0, limit: int | None = None
) -> tuple[Timeline, Span]:
    row = database.peek(lambda transaction: Reader(transaction).row(run))
    return Timeline(database.peek, row.id), span_of(row.last_entry, after, limit)


def records(timeline: Timeline, span: Span) -> Iterator[Record]:
    """Their large values are shared, so they are fit only to be written out."""
    return (record_of(timeline, entry) for entry in timeline.entries(span.ids))


def own_records(timeline: Timeline, span: Span) -> Iterator[Record]:
    """Records that the caller may change."""
    return (Record(copy(record)) for record in records(timeline, span))


def state_at(database: Database, run: str, entry: int | str) -> JsonObject:
    found = database.peek(lambda transaction: Reader(transaction).get(run))
    timeline = Timeline(database.peek, found.id)
    state: JsonObject = copy(dict(state_after(found.definition, timeline, entry_id(found, entry))))
    return state


def entry_id(run: Run, entry: int | str) -> int:
    text = str(entry).strip()
    if not (text.isdecimal() and len(text) < 20 and 1 <= int(text) <= run.seq):
        raise NotFound(f"Run {run.id} has no entry {entry}. Its timeline goes from 1 to {run.seq}.")
    return int(text)


def shown_kind(entry: Entry) -> str:
    """Users see one kind for the completion of a call and that of any other step."""
    return _STEP_COMPLETED if type(entry) is Succeeded else entry.kind


def fields_of(timeline: Timeline, entry: Entry) -> JsonObject:
    """All that is stored of an entry."""
    fields = {"id": entry.id, **loads(encode(entry)), "kind": shown_kind(entry)}
    if isinstance(entry, Addressed | StepCompleted):
        fields["strand"] = entry.strand  # it is not stored where it is the default
    return fields | {name: timeline.unpack(fields[name]) for name in PACKED_FIELDS & fields.keys()}


def record_of(timeline: Timeline, entry: Entry) -> Record:
    """An entry as the client returns it: with its step's name, and times as text."""
    record = Record(fields_of(timeline, entry))
    if step := timeline.step_of(entry):
        record["step"] = step.step
    for name in _INTERNAL:
        record.pop(name, None)
    record.update({name: iso(record[name]) for name in _TIMES if name in record})
    return record
