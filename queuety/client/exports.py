"""A run as one portable value. `importing` makes a new run from it."""

import re
from collections.abc import Iterator
from functools import partial
from hashlib import sha256
from typing import Literal, TypeVar

from msgspec import Raw, Struct
from msgspec.json import encode

from queuety.client import describing, notes
from queuety.client.json_streams import StreamedObject
from queuety.client.revisions import Revision
from queuety.engine.run import Run
from queuety.records.pieces import Piece
from queuety.records.timeline import split_page
from queuety.restore.copying import definitions_of
from queuety.store.database import Database
from queuety.store.queries import catalog as catalog_queries
from queuety.store.queries import history
from queuety.store.queries.forks import ForkSource
from queuety.store.statements import Query
from queuety.store.transaction import Transaction
from queuety.turn import artifacts, catalog
from queuety.turn.forks import sources_and_self
from queuety.turn.loading import Reader, no_such_run
from queuety.values import JsonObject, loads

FORMAT = 2
_ENTRIES_PER_READ = 1000
_MOST_PIECES_PER_READ = 1000
_BYTES_PER_READ = 4 * 1024 * 1024

PageRow = TypeVar("PageRow", history.Entries, history.RestorePoints)
_WHOLE_FLOAT = re.compile(rb"\.0(?=[,\]}])")

T = TypeVar("T")


class Page(Struct):
    """One turn's share of the timeline."""

    last_entry: int
    restore_points: bytes | None  # base64 in JSON; null where queuety 0.1.0 wrote the entries


class Note(Struct):
    kind: Literal["log", "chunk"]
    task: int
    body: JsonObject
    after_entry: int = 0  # absent in format 1


class StoredArtifact(Struct):
    key: str
    form: Literal["bytes", "text", "json"]
    content: bytes  # base64 in JSON
    step: str


class Checksum:
    """Of a timeline. It ignores what JSON tools change: the order of keys, and 1.0 against 1."""

    def __init__(self) -> None:
        self._hash = sha256()

    def add(self, entry: T) -> T:
        text = encode(loads(entry) if isinstance(entry, Raw) else entry, order="sorted")
        self._hash.update(_WHOLE_FLOAT.sub(b"", text))
        return entry

    def result(self) -> Iterator[str]:
        """A list of one, which is worked out only when it is read."""
        yield self._hash.hexdigest()


def export(database: Database, reference: str) -> StreamedObject:
    """The run as it is now. Its lists are read as they are taken, a short statement at a time.

    That is safe while the run goes on, because its pages and its large values never change.
    """

    def read(transaction: Transaction) -> StreamedObject:
        reader = Reader(transaction)
        run = reader.decode(row := reader.row(reference))
        (last,) = transaction.all(
            history.restore_points_between, id=run.id, after=run.seq - 1, until=run.seq
        )
        checkpoint = run.checkpoint() if last.restore_points is None else None
        pages = _pages(database, history.restore_points_between, run)
        checksum = Checksum()
        return StreamedObject(
            format=FORMAT,
            run=describing.status(transaction, run, row.has_messages),  # for people to read
            definitions=_revisions(transaction, run),  # its own, then those that it may start
            ids=run.definition.ids,  # by which its restore points know its steps
            timeline=map(
                checksum.add, _entries(database, run)
            ),  # as stored: a large value refers into `values`
            checksum=checksum.result(),  # of the timeline, so it has to follow that
            notes=_notes(database, run),
            artifacts=_artifacts(database, run.id),
            pages=(Page(page.last_entry, page.restore_points) for page in pages),
            values=_pieces(database, run),
            checkpoint=checkpoint,  # the run as it is, if its last page has no restore points
        )

    return database.read(read)


def _pages(database: Database, query: Query[PageRow], run: Run) -> Iterator[PageRow]:
    after = 0

    def read(transaction: Transaction) -> list[PageRow]:
        until = min(after + _ENTRIES_PER_READ, run.seq)
        return transaction.all(query, id=run.id, after=after, until=until)

    while after < run.seq:
        if not (pages := database.peek(read)):
            raise no_such_run(run.id)  # it was purged meanwhile
        yield from pages
        after = pages[-1].last_entry


def _entries(database: Database, run: Run) -> Iterator[Raw]:
    for page in _pages(database, history.entries_between, run):
        yield from split_page(page.entries)


def _notes(database: Database, run: Run) -> Iterator[Note]:
    for row in notes.rows_of_tasks(database, run.id, ("log", "chunk"), range(run.seq + 1)):
        yield Note(row.kind, row.ticket, loads(row.content), row.after_entry)


def _artifacts(database: Database, run_id: str) -> Iterator[StoredArtifact]:
    for each in database.peek(lambda transaction: notes.artifacts_of(transaction, run_id)):
        packed = database.peek(partial(artifacts.read, run_id=run_id, key=each.key))
        yield StoredArtifact(*packed, each.step)  # type: ignore[arg-type]


def _pieces(database: Database, run: Run) -> Iterator[Piece]:
    for source in database.peek(partial(sources_and_self, run_id=run.id)):
        yield from _pieces_from(database, source)
    yield from run.values.unwritten.values()


def _pieces_from(database: Database, source: ForkSource) -> Iterator[Piece]:
    """A piece may be of any size, so the reads grow only while the pieces are small."""
    wanted, after, limit = {"run": source.source_id, "until": source.last_entry}, "", 1

    def read(transaction: Transaction) -> list[history.StoredPiece]:
        return transaction.all(history.pieces_after, after=after, limit=limit, **wanted)

    while rows := database.peek(read):
        yield from map(Piece._make, rows)
        fitting = _BYTES_PER_READ * len(rows) // sum(len(row.content) for row in rows)
        after, limit = rows[-1].id, max(min(2 * limit, fitting, _MOST_PIECES_PER_READ), 1)


def _revisions(transaction: Transaction, run: Run) -> list[Revision]:
    ids = [catalog.revisions[definition] for definition in definitions_of(transaction, run)]
    rows = {row.revision: row for row in transaction.all(catalog_queries.sources, revisions=ids)}
    return [
        Revision(*map(loads, (row.content, row.handler_configs, row.source, row.description)))
        for row in (rows[id] for id in ids)
    ]
