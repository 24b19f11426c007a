"""A timeline, an entry a line."""

from collections.abc import Iterator
from time import time

from queuety.cli.layout import column_widths, long_table, table
from queuety.cli.views.errors import error_line
from queuety.cli.views.excerpts import excerpt, left_out
from queuety.cli.views.times import between, clock, date_and_time
from queuety.client.results import Record
from queuety.client.timelines import Span, record_of, shown_kind
from queuety.history.timeline import Timeline
from queuety.records import entries, ids, inputs
from queuety.records.entries import Entry
from queuety.text import preview, shorten
from queuety.times import format_duration, iso

# Shown as `field value`, in this order, by every kind of entry that has them.
_FIELDS = (
    *("name", "run", "status", "guard", "allowed", "keys", "until", "not_before", "to"),
    *("source", "sender", "by", "cause", "reason", "message", "payload", "output", "appended"),
)
_DATA = ("payload", "output", "appended")
_HEADER = ("ENTRY", "TIME (UTC)", "KIND", "DETAIL")


def timeline_view(timeline: Timeline, span: Span, whole: bool) -> Iterator[str]:
    if not span.ids:
        return iter(())
    today, ends = iso(time())[:10], map(timeline.entry, (span.ids[0], span.ids[-1]))
    when = clock if all(iso(entry.at).startswith(today) for entry in ends) else date_and_time

    def row(entry: Entry | int) -> tuple[object, ...]:
        if isinstance(entry, int):
            return "", "", "", left_out(entry)
        return entry.id, when(iso(entry.at)), shown_kind(entry), describe(timeline, entry)

    found = timeline.entries(span.ids)
    if not whole:
        shown = excerpt(found, whole, is_failure, lambda each: not is_in_item(timeline, each))
        return table(_HEADER, map(row, shown), last="clip")
    longest_kind = max(map(shown_kind, timeline.entries(span.ids)), key=len)
    widest = span.ids[-1], when(iso(0)), longest_kind, ""
    return long_table(_HEADER, map(row, found), column_widths(_HEADER, [widest]))


def is_failure(entry: Entry) -> bool:
    is_setback = isinstance(entry, inputs.Lost | inputs.HandlerMissing | entries.EventRejected)
    return is_setback or getattr(entry, "error", None) is not None


def is_in_item(timeline: Timeline, entry: Entry) -> bool:
    return ids.is_in_item(_strand_of(timeline, entry))


def step_label(step: str, strand: str | None) -> str:
    """In a fan-out, with the index of its item: `resize[3]`."""
    return step + "".join(f"[{index}]" for index in ids.item_indexes(strand or ""))


def describe(timeline: Timeline, entry: Entry) -> str:
    record = record_of(timeline, entry)
    subject = step_label(record.get("step") or "", _strand_of(timeline, entry))
    details = ", ".join(_details(entry, record))
    return f"{subject}: {details}" if subject and details else subject or details


def _strand_of(timeline: Timeline, entry: Entry) -> str:
    """Empty for an entry that is about no step."""
    return getattr(entry, "strand", None) or getattr(timeline.step_of(entry), "strand", "")


def _details(entry: Entry, record: Record) -> Iterator[str]:
    if isinstance(entry, entries.TransitionTaken):
        yield f"{entry.source} -> {entry.to or entry.source} on {entry.event or entry.cause}"
        return
    yield from (record[field] for field in ("state", "event") if record.get(field))
    if isinstance(entry, inputs.Attempt):
        if entry.attempt > 1 or isinstance(entry, inputs.Failed):
            yield f"attempt {entry.attempt}"
        yield between(record.started_at, record.finished_at)
    if isinstance(entry, inputs.Deferred):
        yield f"again in {format_duration(entry.delay)}"
    if record.get("error"):
        yield error_line(record.error)
    for field in _FIELDS:
        if (value := record.get(field)) not in (None, {}):
            is_text = isinstance(value, str) and field not in _DATA
            yield f"{field} {shorten(value, 300) if is_text else preview(value, 100)}"
