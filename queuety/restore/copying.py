"""`fork`, and the last step of `import`: a new run goes on from another's past."""

from queuety.definitions.model import Definition
from queuety.engine.restoring import origin_of_copy, unattempted_calls
from queuety.engine.run import Run
from queuety.errors import NotFound
from queuety.records.inputs import Forked
from queuety.records.row_ids import new_run_id
from queuety.records.timeline import split_page
from queuety.restore.snapshots import past_of, present_of, put_in_place
from queuety.store.queries import catalog as catalog_queries
from queuety.store.queries import history
from queuety.store.transaction import Transaction
from queuety.turn import catalog
from queuety.turn.turn import Turn
from queuety.values import dumps


def fork(turn: Turn, source: Run, entry: int) -> str:
    """`source` is locked. Returns the copy's id."""
    transaction, id, definition = turn.transaction, new_run_id(turn.now), source.definition
    past = (
        present_of(source) if entry == source.seq else past_of(turn, source.id, definition, entry)
    )
    runs = {"source": source.id, "copy": id}
    transaction.run(history.copy_pieces, **runs)  # first, as `past` may bring some of them too
    run = put_in_place(turn, past, definition, id, entry)
    last = max(entry, run.seq)
    skipped = [str(ticket) for ticket in unattempted_calls(run)]
    transaction.run(history.copy_artifacts, **runs)
    transaction.run(history.copy_notes, until=run.seq, skipped=skipped, **runs)
    transaction.run(history.copy_pages, until=last - 1, **runs)
    _copy_last_page(transaction, source.id, id, last)
    start_copy(turn, run, source.id, last, definitions_of(transaction, source))
    return id


def start_copy(turn: Turn, run: Run, source_id: str, last: int, needed: list[Definition]) -> None:
    """`last` is the last entry that was copied.

    The copy keeps to the `needed` definitions, as far as their names are not applied.
    """
    point, run.seq = run.seq, last
    applied = {row.name for row in turn.transaction.all(catalog_queries.current)}
    pins = {each.name: catalog.revisions[each] for each in needed if each.name not in applied}
    turn.adopt(run, None)
    origin = origin_of_copy(run, turn.now, pins or None)
    turn.drive(run, Forked(source_id, origin=origin, point=0 if point == last else point))


def definitions_of(transaction: Transaction, run: Run) -> list[Definition]:
    """Its own, then all that it may start."""
    found, wanted = {run.definition.name: run.definition}, list(run.definition.callees)
    while wanted:
        if (name := wanted.pop()) not in found:
            try:
                found[name] = catalog.for_run(transaction, name, run.origin.pins)
            except NotFound:
                continue
            wanted += found[name].callees
    return list(found.values())


def _copy_last_page(transaction: Transaction, source_id: str, id: str, last: int) -> None:
    """Its entries end at `last`. Its later restore points stay, but no entry leads to them."""
    (page,) = transaction.all(history.pages, id=source_id, after=last - 1, pages=1)
    stored = split_page(page.entries)
    kept = stored[: len(stored) - (page.last_entry - last)]
    copy = page._replace(run_id=id, last_entry=last, entries=dumps(kept))
    transaction.write([(history.add_pages, [copy])])
