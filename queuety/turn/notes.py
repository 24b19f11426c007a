"""A handler's log lines and chunks, on their way into a turn."""

from typing import NamedTuple

from queuety.engine.invocation import Invocation
from queuety.engine.run import Run
from queuety.store.queries.notes import NoteRow


class Note(NamedTuple):
    kind: str  # `log` or `chunk`
    content: str  # as JSON


def note_rows(run: Run, invocation: Invocation, notes: list[Note]) -> list[NoteRow]:
    """`run` is locked, and has not yet been given the attempt's result."""
    place = invocation.place_in(run)
    return [NoteRow(run.id, kind, invocation.ticket, content, place) for kind, content in notes]
