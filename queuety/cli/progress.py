"""Reports a run on standard error while this process works on it."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from operator import itemgetter
from typing import Self

from queuety.cli.layout import clip
from queuety.cli.output import say
from queuety.cli.views.notes import note_lines
from queuety.cli.views.timeline import describe, is_failure, is_in_item
from queuety.cli.views.times import clock
from queuety.client import Queuety
from queuety.client.timelines import open_timeline, shown_kind
from queuety.errors import DatabaseError
from queuety.history.states import completes_step
from queuety.history.timeline import Timeline
from queuety.records import entries, inputs
from queuety.records.entries import Entry
from queuety.text import count, escape
from queuety.times import iso

_POLL = 0.1  # seconds
_COUNT_EVERY = 1.0  # seconds between two lines that count the items' steps
_QUOTA = 20  # lines of each sort from the items of fan-outs; after that they are only counted
_WIDTH = 66  # cells, which with the time makes 80
_SILENT = (
    *(inputs.Started, inputs.Settled, inputs.Woke, inputs.Watch),
    *(entries.BranchMerged, entries.EventTaken),
)


class Progress:
    _timeline: Timeline  # from `start` on

    def __init__(self, q: Queuety) -> None:
        self._q = q
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._last_entry = self._last_note = 0
        self._from_items = Counter[str]()
        self._counted, self._next_count_at = _QUOTA, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._thread.is_alive():
            self._done.set()
            self._thread.join()
            self._report()

    def start(self, run: str) -> None:
        self._timeline = Timeline(self._q.database.peek, run)
        say(f"Run {run}")
        self._thread.start()

    def _watch(self) -> None:
        while not self._done.wait(_POLL):
            with suppress(DatabaseError, BrokenPipeError):  # the work matters more than its report
                self._report()

    def _report(self) -> None:
        timed = sorted([*self._new_entries(), *self._new_notes()], key=itemgetter(0))
        if lines := [*map(itemgetter(1), timed), *self._item_count()]:
            say("\n".join(lines))

    def _new_entries(self) -> Iterator[tuple[str, str]]:
        timeline = self._timeline
        _, span = open_timeline(self._q.database, timeline.run_id, self._last_entry)
        for entry in timeline.entries(span.ids):
            self._last_entry = entry.id
            if self._is_shown(entry):
                at = iso(entry.finished_at if isinstance(entry, inputs.Attempt) else entry.at)
                kind = shown_kind(entry).removeprefix("step_").replace("_", " ")
                text = escape(f"{kind:9} {describe(timeline, entry)}")
                shown = text if is_failure(entry) else clip(text, _WIDTH)
                yield at, f"{clock(at)}  {shown}".rstrip()

    def _new_notes(self) -> Iterator[tuple[str, str]]:
        timeline = self._timeline
        for note in self._q.follow(timeline.run_id, after=self._last_note, timeout=0):
            self._last_note = note.id
            if not is_in_item(timeline, timeline.entry(note.task)) or self._is_within_quota("note"):
                yield note.at, "\n".join(note_lines(note))

    def _is_shown(self, entry: Entry) -> bool:
        if not is_in_item(self._timeline, entry):
            return not isinstance(entry, _SILENT)
        is_worth_a_line = is_failure(entry) or completes_step(entry)
        return is_worth_a_line and self._is_within_quota(shown_kind(entry))

    def _is_within_quota(self, sort: str) -> bool:
        self._from_items[sort] += 1
        return self._from_items[sort] <= _QUOTA

    def _item_count(self) -> Iterator[str]:
        completed, now = self._from_items["step_completed"], time.monotonic()
        if completed > self._counted and (self._done.is_set() or now >= self._next_count_at):
            self._counted, self._next_count_at = completed, now + _COUNT_EVERY
            yield f"... {count(completed, 'step')} of items completed"
