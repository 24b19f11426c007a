"""Reports a run on standard error while this process works on it."""

import threading
import time
from contextlib import suppress
from typing import Self

from queuety.cli.output import say
from queuety.cli.text import count, escape, shorten
from queuety.cli.views.notes import note_lines
from queuety.cli.views.timeline import Narrator, is_failure
from queuety.cli.views.times import clock
from queuety.client import Queuety
from queuety.client.results import Record
from queuety.errors import DatabaseError

_POLL = 0.1  # seconds
_TALLY_EVERY = 1.0
_ITEM_LINES = 20  # of all fan-outs; after so many, items are only counted
_ITEM_FAILURES = 20
_SILENT = ("started", "branch_merged", "settled", "event_taken", "watched", "runs_awaited")


class Progress:
    def __init__(self, q: Queuety) -> None:
        self._q, self._narrator = q, Narrator()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._run = ""
        self._last_entry = self._last_note = 0
        self._item_lines = self._item_failures = 0
        self._unreported: set[int] = set()  # item steps whose entries were not shown
        self._finished = self._tallied = 0
        self._tally_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        if self._run:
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
        lines: list[tuple[str, str]] = []
        for entry in self._q.timeline(self._run, after=self._last_entry):
            self._last_entry = entry.id
            self._narrator.hear(entry)
            if self._is_shown(entry):
                lines.append((entry.get("finished_at", entry.at), self._entry_line(entry)))
        for note in self._q.follow(self._run, after=self._last_note, timeout=0):
            self._last_note = note.id
            if note.task not in self._unreported:
                lines.append((note.at, "\n".join(note_lines(note))))
        if text := "\n".join([*(line for _, line in sorted(lines, key=_when)), *self._tally()]):
            say(text)

    def _is_shown(self, entry: Record) -> bool:
        if entry.kind in _SILENT or not self._narrator.is_item(entry):
            return entry.kind not in _SILENT
        self._finished += entry.kind == "step_completed"
        if is_failure(entry):
            self._item_failures += 1
            return self._item_failures <= _ITEM_FAILURES
        self._item_lines += 1
        if self._item_lines > _ITEM_LINES and entry.kind == "step_started":
            self._unreported.add(entry.id)
        return self._item_lines <= _ITEM_LINES

    def _entry_line(self, entry: Record) -> str:
        kind = entry.kind.removeprefix("step_").replace("_", " ")
        text = escape(f"{kind:9} {self._narrator.describe(entry)}").rstrip()
        at = clock(entry.get("finished_at", entry.at))
        return f"{at}  {text if is_failure(entry) else shorten(text, 66)}"

    def _tally(self) -> list[str]:
        is_due = self._done.is_set() or time.monotonic() >= self._tally_at
        if not (is_due and self._item_lines > _ITEM_LINES and self._finished > self._tallied):
            return []
        self._tallied, self._tally_at = self._finished, time.monotonic() + _TALLY_EVERY
        return [f"{'':14}{count(self._finished, 'step')} of items completed"]


def _when(line: tuple[str, str]) -> str:
    return line[0]
