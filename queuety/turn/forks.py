"""A fork reads its earlier history from the runs that it comes from, and has no copy of it."""

from queuety.store.queries import forks, notes
from queuety.store.queries.forks import ForkSource
from queuety.store.transaction import Transaction
from queuety.values import dumps, loads

_NO_BOUND = 2**62


def sources_and_self(transaction: Transaction, run_id: str) -> list[ForkSource]:
    """All runs under which some of this one's history is stored, the oldest first."""
    sources = transaction.all(forks.sources, run=run_id)
    own = ForkSource(run_id, len(sources), run_id, _NO_BOUND, _NO_BOUND, _NO_BOUND, "[]")
    return [*sources, own]


def share_history(
    transaction: Transaction,
    source_id: str,
    fork_id: str,
    last_entry: int,
    last_ticket: int,
    skipped_tickets: set[int],
) -> None:
    """Let a new fork read what its source can, within these bounds; see `tables.fork_sources`."""
    *earlier, own = sources_and_self(transaction, source_id)
    newest = transaction.first(notes.newest, run=source_id)
    rows = [
        each._replace(
            run_id=fork_id,
            last_entry=min(each.last_entry, last_entry),
            last_ticket=min(each.last_ticket, last_ticket),
            skipped_tickets=dumps(sorted(skipped_tickets.union(loads(each.skipped_tickets)))),
        )
        for each in (*earlier, own._replace(last_note=newest.id if newest else 0))
    ]
    transaction.write([(forks.add_sources, rows)])
