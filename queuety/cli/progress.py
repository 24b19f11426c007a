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
from queuety.cli.views.timeline import Narrator, is_failure
from queuety.cli.views.times import clock
from queuety.client import Queuety
from queuety.client.results import Record
from queuety.errors import DatabaseError
from queuety.text import count, escape

_POLL = 0.1  # seconds
_COUNT_EVERY = 1.0  # seconds between two lines that count the items' steps
_QUOTA = 20  # lines of each sort from the items of fan-outs; after that they are only counted
_WIDTH = 66  # cells, which with the time makes 80
_SILENT = ("started", "branch_merged", "settled", "event_taken", "timer_fired", "watched")


class Progress:
    def __init__(self, q: Queuety) -> None:
        self._q, self._narrator = q, Narrator()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._run = ""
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
        self._run = run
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
        for entry in self._q.timeline(self._run, after=self._last_entry):
            self._last_entry = entry.id
            self._narrator.hear(entry)
            if self._is_shown(entry):
                at, kind = entry.get("finished_at", entry.at), entry.kind.removeprefix("step_")
                text = escape(f"{kind.replace('_', ' '):9} {self._narrator.describe(entry)}")
                shown = text if is_failure(entry) else clip(text, _WIDTH)
                yield at, f"{clock(at)}  {shown}".rstrip()

    def _new_notes(self) -> Iterator[tuple[str, str]]:
        for note in self._q.follow(self._run, after=self._last_note, timeout=0):
            self._last_note = note.id
            if not self._narrator.is_item_task(note.task) or self._is_within_quota("note"):
                yield note.at, "\n".join(note_lines(note))

    def _is_shown(self, entry: Record) -> bool:
        if not self._narrator.is_item(entry):
            return entry.kind not in _SILENT
        if is_failure(entry):
            return self._is_within_quota(entry.kind)
        return entry.kind == "step_completed" and self._is_within_quota(entry.kind)

    def _is_within_quota(self, sort: str) -> bool:
        self._from_items[sort] += 1
        return self._from_items[sort] <= _QUOTA

    def _item_count(self) -> Iterator[str]:
        completed, now = self._from_items["step_completed"], time.monotonic()
        if completed > self._counted and (self._done.is_set() or now >= self._next_count_at):
            self._counted, self._next_count_at = completed, now + _COUNT_EVERY
            yield f"... {count(completed, 'step')} of items completed"
