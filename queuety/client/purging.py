"""`purge`: oldest first, in small transactions, so that workers carry on beside it."""

import time
from collections.abc import Callable
from functools import partial
from itertools import product

from queuety.client.results import Purged
from queuety.definitions.steps import Child, WaitForRuns
from queuety.engine.codec import decode_origin
from queuety.records.large_values import with_referred
from queuety.records.row_ids import RUN_ID, first_run_id
from queuety.store.database import Database
from queuety.store.queries import purging as queries
from queuety.store.queries import runs
from queuety.store.transaction import Lock, Transaction
from queuety.turn import catalog
from queuety.turn.loading import Reader

_BATCH = 500


def purge(
    database: Database, age: float, dry_run: bool, progress: Callable[[Purged], None] | None
) -> Purged:
    cutoff = database.peek(lambda transaction: transaction.now()) - age
    needed = database.read(_needed_by_live_runs)
    # Only a retry or a cancel from above moves a suspended child on.
    needed.update(id for (id,) in database.peek(lambda tx: tx.all(queries.above_paused_runs)))
    done, after = Purged(0, 0, dry_run), ""
    gone: set[str] = set()  # a parent is older than its children, so it comes first
    asked = {"before": first_run_id(cutoff + 0.001), "limit": _BATCH}
    while rows := database.peek(lambda tx: tx.all(queries.oldest, after=after, **asked)):  # noqa: B023
        chosen = []
        for row in rows:
            if row.finished_at is not None and row.finished_at < cutoff:
                if (
                    row.is_busy
                    or row.id in needed
                    or (
                        row.parent_id not in gone
                        and _goes_with_parent(row.parent_status, row.position)
                    )
                ):
                    done.kept += 1
                else:
                    chosen.append(row.id)
                    gone.add(row.id)
        if dry_run or not chosen:
            done.purged += len(chosen)
        else:
            done.purged += database.write(partial(_delete, chosen, cutoff))
            gone.clear()
            time.sleep(0.005)  # on SQLite, this lets another writer in
        after = rows[-1].id
        if progress:
            progress(done)
    return done


def _goes_with_parent(parent_status: str | None, position: str) -> bool:
    """Whether a run must stay for as long as its parent does.

    A live parent keeps only its child workflows. If it kept the runs that it dispatched too, a
    long-lived machine would keep all of them for ever.
    """
    if parent_status in runs.LIVE:
        return decode_origin(position).depth > 0
    return parent_status is not None


def _delete(ids: list[str], cutoff: float, transaction: Transaction) -> int:
    locked = dict(transaction.all(queries.lock_ended, ids=ids, cutoff=cutoff))
    transaction.run(queries.drop_keys, digests=[digest for digest in locked.values() if digest])
    for query in queries.drop_runs:
        transaction.run(query, ids=list(locked))
    _delete_history(transaction, list(locked))
    return len(locked)


def _delete_history(transaction: Transaction, ids: list[str]) -> None:
    """What forks share of a purged run's history stays, and goes with the last of those forks."""
    transaction.lock(Lock.PURGE)  # or two purges would each leave shared history to the other
    sources = {id for (id,) in transaction.all(queries.drop_fork_sources, ids=ids)}
    existing = {row.id for row in transaction.all(runs.statuses, ids=list(sources))}
    for query in queries.drop_history:
        transaction.run(query, ids=[*ids, *(sources - existing)])


def _needed_by_live_runs(transaction: Transaction) -> set[str]:
    """The run ids found in the data of live runs that have steps which wait for other runs."""
    live = (
        catalog.definition(transaction, row.key)
        for row in transaction.all(runs.count_live_by_revision)
    )
    names = {
        each.name
        for each in live
        if any(isinstance(step, WaitForRuns | Child) for step in each.steps.values())
    }
    reader, needed = Reader(transaction), set[str]()
    for name, status in product(names, runs.LIVE):
        asked, after = {"name": name, "status": status, "limit": _BATCH}, ""
        while rows := transaction.all(queries.live_positions, after=after, **asked):
            for after, position in rows:
                texts = [position, *(value for _, value in reader.scan_parts(after, ""))]
                for text in with_referred(after, texts, reader):
                    needed.update(match[0] for match in RUN_ID.finditer(text))
    return needed
