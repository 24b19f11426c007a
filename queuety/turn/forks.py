"""A fork reads its earlier history from the runs that it comes from, and has no copy of it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from queuety.store.database import Database
from queuety.store.queries import forks
from queuety.store.queries.forks import ForkSource
from queuety.store.queries.notes import StoredNote
from queuety.store.statements import Query
from queuety.store.transaction import Transaction

_NO_BOUND = 2**62
_NOTES_PER_READ = 200


def sources_and_self(transaction: Transaction, run_id: str) -> list[ForkSource]:
    """All runs under which some of this one's history is stored, the oldest first."""
    sources = transaction.all(forks.sources, run=run_id)
    return [*sources, ForkSource(run_id, len(sources), run_id, _NO_BOUND, _NO_BOUND)]


def share_history(
    transaction: Transaction, source_id: str, fork_id: str, last_entry: int, forked_at: int
) -> None:
    """Let a new fork read what its source can, within these bounds; see `tables.fork_sources`."""
    rows = [
        each._replace(
            run_id=fork_id,
            last_entry=min(each.last_entry, last_entry),
            forked_at=min(each.forked_at, forked_at),
        )
        for each in sources_and_self(transaction, source_id)
    ]
    transaction.write([(forks.add_sources, rows)])


def read_notes(
    database: Database, query: Query[StoredNote], run_id: str, after: int = 0, **filters: Any
) -> Iterator[StoredNote]:
    """A run's notes from after the id `after`, oldest first, with those that it shares."""
    for source in database.peek(partial(sources_and_self, run_id=run_id)):
        bounds: dict[str, Any] = {"run": source.source_id, "before_entry": source.forked_at}
        read = partial(Transaction.all, query=query, limit=_NOTES_PER_READ, **bounds, **filters)
        while rows := database.peek(partial(read, after=after)):
            yield from rows
            after = rows[-1].id
            if len(rows) < _NOTES_PER_READ:
                break
