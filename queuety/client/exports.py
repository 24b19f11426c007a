"""A run as one portable value, and a new run made from that."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from lz4.block import LZ4BlockError
from msgspec import MsgspecError, Struct, convert, to_builtins

from queuety.client import describing
from queuety.client.revisions import Revision, keep
from queuety.definitions.model import Definition
from queuety.engine.history import state_after
from queuety.engine.restoring import unattempted_calls
from queuety.engine.run import Run
from queuety.engine.scope import state_of
from queuety.errors import InvalidInput, QueuetyError, ValueUnreadable
from queuety.records.large_values import LargeValues, Piece
from queuety.records.restore_points import restore
from queuety.restore.copying import definitions_of, start_copy
from queuety.restore.snapshots import Past, past_of, put_in_place
from queuety.store.queries import catalog as catalog_queries
from queuety.store.queries import history, notes
from queuety.store.transaction import Transaction
from queuety.turn import artifacts, catalog
from queuety.turn.loading import Reader
from queuety.turn.names import new_run_id
from queuety.turn.starting import checked_json
from queuety.turn.turn import Turn
from queuety.turn.writing import piece_rows
from queuety.upgrade.replay import replay
from queuety.values import Json, JsonObject, dumps, loads

_ENTRIES_PER_PAGE = 500
_ALL = 2**31 - 1
# What a file that was edited, or that is no export at all, can lead to.
_DAMAGE = (
    *(MsgspecError, LZ4BlockError, ValueUnreadable, RecursionError),
    *(LookupError, TypeError, ValueError, AttributeError, AssertionError),
)


class Page(Struct):
    """One turn's share of the timeline."""

    last_entry: int
    restore_points: bytes | None  # base64 in JSON; null where queuety 0.1.0 wrote the entries


class Note(Struct):
    kind: Literal["log", "chunk"]
    task: int
    body: JsonObject


class StoredArtifact(Struct):
    key: str
    form: Literal["bytes", "text", "json"]
    content: bytes  # base64 in JSON
    step: str


class Export(Struct):
    format: Literal[1, 2]
    run: JsonObject  # its status, for people to read
    definitions: list[Revision]  # its own, then those that it may start
    timeline: list[JsonObject]  # as stored, so a large value is a reference into `values`
    notes: list[Note]
    artifacts: list[StoredArtifact]
    # Format 1 has none of these.
    pages: list[Page] = []
    values: list[Piece] = []
    checkpoint: bytes | None = None  # the run as it is, if its last page has no restore points

    def to_json(self) -> JsonObject:
        exported: JsonObject = loads(dumps(self))
        return exported


def export(transaction: Transaction, reference: str) -> Export:
    run = Reader(transaction).get(reference)
    pages = transaction.all(history.pages, id=run.id, after=0, pages=_ALL)
    checkpoint = run.checkpoint() if pages[-1].restore_points is None else None
    pieces = transaction.all(history.pieces_after, run=run.id, after="", limit=_ALL)
    noted = transaction.all(notes.of_run, run=run.id, kinds=["log", "chunk"], after=0)
    return Export(
        2,
        to_builtins(describing.read_status(transaction, run.id)),
        _revisions(transaction, run),
        [entry for page in pages for entry in loads(page.entries)],
        [Note(kind, ticket, loads(body)) for _, kind, ticket, body in noted],
        [
            StoredArtifact(*artifacts.read(transaction, run.id, row.key), loads(row.step))  # type: ignore[arg-type]
            for row in transaction.all(notes.list_artifacts, run=run.id)
        ],
        [Page(page.last_entry, page.restore_points) for page in pages],
        [*(Piece(row.id, row.base, row.content) for row in pieces), *run.values.unwritten.values()],
        checkpoint,
    )


def _revisions(transaction: Transaction, run: Run) -> list[Revision]:
    ids = [catalog.revisions[definition] for definition in definitions_of(transaction, run)]
    rows = {row.revision: row for row in transaction.all(catalog_queries.sources, revisions=ids)}
    return [
        Revision(*map(loads, (row.content, row.handler_configs, row.source, row.description)))
        for row in (rows[id] for id in ids)
    ]


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except QueuetyError:
        raise
    except _DAMAGE as error:
        raise InvalidInput(f"This is not what `queuety export` writes: {error}") from None


def read_export(value: Json) -> Export:
    """What can be checked without a database."""
    with _refusing_damage():
        exported = convert(value, Export)
        checked_json([each.content for each in exported.definitions], "definitions")
        for each in exported.definitions:
            each.row(0)
        last = len(exported.timeline)
        if not last or [entry["id"] for entry in exported.timeline] != list(range(1, last + 1)):
            raise ValueError("its timeline's entries are not numbered from 1 on")
        if exported.format == 1:
            ends = [*range(_ENTRIES_PER_PAGE, last, _ENTRIES_PER_PAGE), last]
            exported.pages = [Page(end, None) for end in ends]
        ends = [0, *(page.last_entry for page in exported.pages)]
        if ends != sorted(set(ends)) or ends[-1] != last:
            raise ValueError("its pages don't add up to its timeline")
    return exported


def copy_into(turn: Turn, exported: Export) -> str:
    transaction, id, last = turn.transaction, new_run_id(turn.now), len(exported.timeline)
    keep(transaction, exported.definitions)
    with _refusing_damage():
        definitions = [catalog.definition(transaction, each.id) for each in exported.definitions]
        _store_history(transaction, id, exported)
        past = _last_moment(turn, id, definitions[0], exported)
        run = put_in_place(turn, past, definitions[0], id, last)
        if state_after(run.definition, list(turn.entry_dicts(id))) != dict(state_of(run)):
            raise ValueError("its timeline doesn't lead to the state that the run had")
        _store_notes(transaction, run, exported)
        start_copy(turn, run, str(exported.run["id"]), past.snapshot.entry, definitions)
    return id


def _store_history(transaction: Transaction, id: str, exported: Export) -> None:
    starts = [0, *(page.last_entry for page in exported.pages)]
    pages = [
        history.TimelinePage(
            id,
            page.last_entry,
            dumps(exported.timeline[start : page.last_entry]),
            page.restore_points,
        )
        for start, page in zip(starts, exported.pages, strict=False)
    ]
    pieces = piece_rows(id, exported.values)
    transaction.write([(history.add_pages, pages), (history.add_pieces, pieces)])


def _last_moment(reader: Reader, id: str, definition: Definition, exported: Export) -> Past:
    last, values = len(exported.timeline), LargeValues(id)
    if exported.checkpoint:
        points = [exported.checkpoint]
    elif exported.format == 1 and exported.run["status"] == "completed":
        points = replay(reader, id, definition, last, values, exported.run["output"])
    else:
        return past_of(reader, id, definition, last)
    return Past(restore(points, last, values, reader), values)


def _store_notes(transaction: Transaction, run: Run, exported: Export) -> None:
    """A call that has yet to end an attempt starts over in the copy, so its notes stay behind."""
    skipped = unattempted_calls(run)
    kept = (each for each in exported.notes if each.task not in skipped)
    rows = [notes.NoteRow(run.id, each.kind, each.task, dumps(each.body)) for each in kept]
    transaction.write([(notes.add, rows)])
    for each in exported.artifacts:
        packed = artifacts.Packed(each.key, each.form, each.content)
        artifacts.put(transaction, run.id, each.step, packed)
