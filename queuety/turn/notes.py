"""Reads a run's notes, with those that it shares with the runs that it was forked from."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from queuety.store.database import Database
from queuety.store.queries.notes import StoredNote
from queuety.store.statements import Query
from queuety.store.transaction import Transaction
from queuety.turn.forks import sources_and_self
from queuety.values import loads

_BATCH = 200


def read_notes(
    database: Database,
    query: Query[StoredNote],
    run_id: str,
    tickets: range,
    after: int = 0,
    **filters: Any,
) -> Iterator[StoredNote]:
    """What the tasks with these tickets have written since the note `after`, oldest first."""
    for source in database.peek(partial(sources_and_self, run_id=run_id)):
        skipped = set(loads(source.skipped_tickets))
        read = partial(
            Transaction.all,
            query=query,
            run=source.source_id,
            first=tickets.start,
            last=min(tickets.stop - 1, source.last_ticket),
            last_note=source.last_note,
            limit=_BATCH,
            **filters,
        )
        while rows := database.peek(partial(read, after=after)):
            yield from (row for row in rows if row.ticket not in skipped)
            after = rows[-1].id
            if len(rows) < _BATCH:
                break
