"""A timeline, an entry a line."""

from collections.abc import Iterator, Sequence
from time import time

from queuety.cli.layout import table
from queuety.cli.views.errors import error_line
from queuety.cli.views.excerpts import excerpt, left_out
from queuety.cli.views.times import between, clock, date_and_time
from queuety.client.results import Record
from queuety.text import preview, shorten
from queuety.times import format_duration, iso

# Shown as `field value`, in this order, by every kind of entry that has them.
_FIELDS = (
    *("name", "run", "status", "guard", "allowed", "keys", "until", "not_before", "to"),
    *("source", "sender", "by", "cause", "reason", "message", "payload", "output"),
)


def timeline_view(entries: Sequence[Record], whole: bool) -> Iterator[str]:
    narrator, today = Narrator(), iso(time())[:10]
    when = clock if all(entry.at.startswith(today) for entry in entries) else date_and_time
    for entry in entries:
        narrator.hear(entry)
    rows = (
        ("", "", "", left_out(each))
        if isinstance(each, int)
        else (each.id, when(each.at), each.kind, narrator.describe(each))
        for each in excerpt(entries, whole, is_failure, lambda each: not narrator.is_item(each))
    )
    return table(("ENTRY", "TIME (UTC)", "KIND", "DETAIL"), rows, last="keep" if whole else "clip")


def is_failure(entry: Record) -> bool:
    return "error" in entry or entry.kind in ("attempt_lost", "handler_missing", "event_refused")


def step_label(step: str, strand: str | None) -> str:
    """In a fan-out, with the index of its item: `resize[3]`."""
    items = (part.partition("#")[2] for part in (strand or "").split("/"))
    return step + "".join(f"[{index}]" for index in items if index)


class Narrator:
    """Remembers which step each entry follows up."""

    def __init__(self) -> None:
        self._steps: dict[int, tuple[str, str]] = {}

    def hear(self, entry: Record) -> None:
        if entry.kind == "step_started":
            self._steps[entry.id] = entry.step, entry.strand

    def is_item(self, entry: Record) -> bool:
        return "#" in self._step_of(entry)[1]

    def is_item_task(self, task: int) -> bool:
        return self.is_item(Record(of=task))

    def describe(self, entry: Record) -> str:
        subject, details = step_label(*self._step_of(entry)), ", ".join(_details(entry))
        return f"{subject}: {details}" if subject and details else subject or details

    def _step_of(self, entry: Record) -> tuple[str, str]:
        own = entry.get("step", ""), entry.get("strand", "")
        return self._steps.get(entry.get("of", 0), own)


def _details(entry: Record) -> Iterator[str]:
    if entry.kind == "transition":
        yield f"{entry['from']} -> {entry.to or entry['from']} on {entry.event or entry.cause}"
        return
    yield from (entry[field] for field in ("state", "event") if entry.get(field))
    if entry.get("attempt", 1) > 1 or entry.kind == "attempt_failed":
        yield f"attempt {entry.attempt}"
    if "started_at" in entry:
        yield between(entry.started_at, entry.finished_at)
    if "delay" in entry:
        yield f"again in {format_duration(entry.delay)}"
    if entry.get("error"):
        yield error_line(entry.error)
    for field in _FIELDS:
        if (value := entry.get(field)) not in (None, {}):
            is_text = isinstance(value, str) and field not in ("payload", "output")
            yield f"{field} {shorten(value, 300) if is_text else preview(value, 100)}"
