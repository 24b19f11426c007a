"""A run's log lines, chunks and artifacts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from queuety.cli.layout import indent, paint_status, table
from queuety.cli.views.excerpts import excerpt, left_out
from queuety.cli.views.times import clock
from queuety.client.results import Artifact, Chunk, LogLine
from queuety.text import escape, escape_json, lines_of
from queuety.values import dumps

Note: TypeAlias = LogLine | Chunk


def notes_view(notes: Iterable[Note], whole: bool) -> Iterator[str]:
    for each in excerpt(notes, whole, _is_alarming):
        yield from [left_out(each)] if isinstance(each, int) else note_lines(each)


def note_lines(note: Note) -> list[str]:
    """A message's further lines are indented, so that none can pass for a line of its own."""
    if isinstance(note, Chunk):
        level, lines = "chunk", [escape_json(dumps(note.chunk))]
    else:
        level, lines = note.level.lower(), lines_of(note.message)
    attempt = f" (attempt {note.attempt})" if note.attempt > 1 else ""
    head = f"{clock(note.at)}  {paint_status(level)}{' ' * (7 - len(level))}"
    return [f"{head}  {escape(note.step)}{attempt}: {lines[0]}", *indent(lines[1:], 4)]


def artifacts_view(artifacts: Sequence[Artifact], whole: bool) -> Iterator[str]:
    rows = (
        ("", "", "", left_out(each))
        if isinstance(each, int)
        else (each.key, each.form, f"{each.size:,}", each.step)
        for each in excerpt(artifacts, whole)
    )
    return table(("KEY", "FORM", "BYTES", "STEP"), rows)


def _is_alarming(note: Note) -> bool:
    return isinstance(note, LogLine) and note.level in ("WARNING", "ERROR", "CRITICAL")
