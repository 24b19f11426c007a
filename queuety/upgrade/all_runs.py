"""Passes every stored run through a conversion, in batches, with bounded memory."""

from collections.abc import Callable, Iterator
from functools import partial
from time import monotonic
from typing import TypeVar

from queuety.definitions.model import Definition
from queuety.errors import DatabaseError
from queuety.records.timeline import split_page
from queuety.store.queries import history, runs, upgrading
from queuety.store.queries.runs import PartRow, RunUpdate
from queuety.store.statements import Query
from queuety.store.transaction import Transaction
from queuety.store.versions import log
from queuety.turn import catalog
from queuety.upgrade.one_run import StoredRun
from queuety.values import JsonObject, loads

Conversion = Callable[[StoredRun, Definition], StoredRun]
Row = TypeVar("Row", RunUpdate, PartRow)

RUNS_PER_BATCH = 2000
PARTS_PER_READ = 100  # one part may hold megabytes
BATCH_BYTES = 16 * 1024 * 1024
PROGRESS_EVERY = 1.0


def convert_all(transaction: Transaction, convert: Conversion) -> None:
    ((total,),) = transaction.all(upgrading.count_runs)
    changes, logged_at = _Changes(transaction), monotonic()
    for done, (row, parts) in enumerate(_runs_with_parts(transaction), 1):
        read_entry = partial(_read_entry, transaction, row.id)
        old = StoredRun(row.id, row.revision, row.status, row.position_json, parts, read_entry)
        changes.add(row, parts, _converted(transaction, old, convert))
        if done % RUNS_PER_BATCH == 0 or changes.size > BATCH_BYTES:
            changes.write()
        if monotonic() - logged_at >= PROGRESS_EVERY:
            log.warning("Converted %s of %s runs", f"{done:,}", f"{total:,}")
            logged_at = monotonic()
    changes.write()


def _read_entry(transaction: Transaction, run_id: str, id: int) -> JsonObject:
    (page,) = transaction.all(history.entries_between, id=run_id, after=id - 1, until=id)
    entry: JsonObject = loads(split_page(page.entries)[id - page.last_entry - 1])
    return entry


def _converted(transaction: Transaction, run: StoredRun, convert: Conversion) -> StoredRun:
    try:
        return convert(run, catalog.definition(transaction, run.revision))
    except Exception as error:
        if isinstance(error, transaction.dialect.errors):
            raise
        raise DatabaseError(
            f"Can't upgrade the database, which stays as it was: run {run.id} can't be converted. "
            f"{type(error).__name__}: {error}"
        ) from error


def _runs_with_parts(transaction: Transaction) -> Iterator[tuple[RunUpdate, dict[str, str]]]:
    """Read both tables side by side, so a run with no parts costs no query of its own.

    A part's id is `RUN:KEY`, so parts come in the order of their runs. The scan of parts is always
    past the run that was last yielded, so it never meets a part that the caller has rewritten.
    """
    all_parts = _scan(transaction, upgrading.parts_after, PARTS_PER_READ)
    part = next(all_parts, None)
    for run in _scan(transaction, upgrading.runs_after, RUNS_PER_BATCH):
        own = {}
        while part and part.id < f"{run.id};":  # `;` is the character after `:`
            owner, _, key = part.id.partition(":")
            if owner == run.id:
                own[key] = part.content
            part = next(all_parts, None)
        yield run, own


def _scan(transaction: Transaction, query: Query[Row], limit: int) -> Iterator[Row]:
    after = ""
    while rows := transaction.all(query, after=after, limit=limit):
        yield from rows
        after = rows[-1].id


class _Changes:
    """The positions and parts that differ after conversion, and have yet to be written."""

    def __init__(self, transaction: Transaction) -> None:
        self.transaction = transaction
        self.runs: list[RunUpdate] = []
        self.parts: list[PartRow] = []
        self.dropped_parts: list[str] = []
        self.size = 0

    def add(self, row: RunUpdate, old_parts: dict[str, str], new: StoredRun) -> None:
        if new.position != row.position_json:
            self.runs.append(row._replace(position_json=new.position))
            self.size += len(new.position)
        for key, content in new.parts.items():
            if content != old_parts.get(key):
                self.parts.append(PartRow(f"{row.id}:{key}", content))
                self.size += len(content)
        if old_parts:
            self.dropped_parts += [f"{row.id}:{key}" for key in old_parts if key not in new.parts]

    def write(self) -> None:
        self.transaction.write(
            [
                (runs.update, self.runs),
                (runs.put_parts, self.parts),
                (runs.drop_parts, self.dropped_parts),
            ]
        )
        self.runs, self.parts, self.dropped_parts, self.size = [], [], [], 0
