"""`fork`, and the last step of `import`: a new run goes on from another's past."""

from queuety.definitions.model import Definition
from queuety.engine.restoring import origin_of_copy
from queuety.engine.run import Run
from queuety.errors import NotFound
from queuety.records.inputs import Forked
from queuety.records.row_ids import new_run_id
from queuety.records.timeline import split_page
from queuety.restore.snapshots import past_of, present_of, put_in_place
from queuety.store.queries import catalog as catalog_queries
from queuety.store.queries import forks, history
from queuety.store.transaction import Transaction
from queuety.turn import catalog
from queuety.turn.forks import share_history
from queuety.turn.turn import Turn
from queuety.values import dumps


def fork(turn: Turn, source: Run, entry: int) -> str:
    """`source` is locked. Returns the copy's id."""
    transaction, id, definition = turn.transaction, new_run_id(turn.now), source.definition
    past = (
        present_of(source) if entry == source.seq else past_of(turn, source.id, definition, entry)
    )
    run = put_in_place(turn, past, definition, id, entry)
    last = max(entry, run.seq)
    page_start = _copy_last_page(transaction, source.id, id, last)
    share_history(transaction, source.id, id, page_start, run.seq)
    transaction.run(forks.copy_artifacts, source=source.id, copy=id)
    start_copy(turn, run, source.id, last, definitions_of(transaction, source))
    return id


def start_copy(turn: Turn, run: Run, source_id: str, last: int, needed: list[Definition]) -> None:
    """`last` is the last entry that the copy has from its source.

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


def _copy_last_page(transaction: Transaction, source_id: str, id: str, last: int) -> int:
    """Copy the page that has the entry `last`, cut after it. Returns the entry before the page.

    Its later restore points stay, but no entry leads to them.
    """
    (page,) = transaction.all(history.pages_between, id=source_id, after=last - 1, until=last)
    stored = split_page(page.entries)
    page_start = page.last_entry - len(stored)
    copy = page._replace(run_id=id, last_entry=last, entries=dumps(stored[: last - page_start]))
    transaction.write([(history.add_pages, [copy])])
    return page_start
