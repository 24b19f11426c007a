"""A run as one portable value, and a new run made from that."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct, ValidationError, convert, to_builtins

from queuety.client import describing
from queuety.client.inspecting import entry_id
from queuety.client.revisions import Revision, keep
from queuety.engine.inputs import Forked
from queuety.engine.position import Origin
from queuety.engine.replay import replay
from queuety.engine.run import Run
from queuety.errors import InvalidInput, NotFound, QueuetyError
from queuety.store.queries import catalog as catalog_queries
from queuety.store.queries import notes, runs
from queuety.store.transaction import Transaction
from queuety.turn import artifacts, catalog
from queuety.turn.loading import Reader
from queuety.turn.names import new_run_id
from queuety.turn.starting import checked_json
from queuety.turn.turn import Turn
from queuety.values import Json, JsonObject, dumps, loads

_ENTRIES_PER_PAGE = 500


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
    format: Literal[1]
    run: JsonObject  # its status, for people to read
    definitions: list[Revision]  # its own, then those that it may start
    timeline: list[JsonObject]
    until: int
    notes: list[Note]
    artifacts: list[StoredArtifact]

    def to_json(self) -> JsonObject:
        exported: JsonObject = to_builtins(self)
        return exported


def export(transaction: Transaction, reference: str, entry: int | str | None = None) -> Export:
    reader = Reader(transaction)
    run = reader.get(reference)
    noted = transaction.all(notes.of_run, run=run.id, kinds=["log", "chunk"], after=0)
    return Export(
        1,
        to_builtins(describing.read_status(transaction, run.id)),
        _definitions(transaction, run),
        list(reader.entries(run.id)),
        run.seq if entry is None else entry_id(run, entry),
        [Note(kind, ticket, loads(body)) for _, kind, ticket, body in noted],
        [
            StoredArtifact(*artifacts.read(transaction, run.id, row.key), loads(row.step))  # type: ignore[arg-type]
            for row in transaction.all(notes.list_artifacts, run=run.id)
        ],
    )


def _definitions(transaction: Transaction, run: Run) -> list[Revision]:
    found, wanted = {run.definition.name: run.definition}, list(run.definition.callees)
    while wanted:
        if (name := wanted.pop()) not in found:
            try:
                found[name] = catalog.for_run(transaction, name, run.position.origin.pins)
            except NotFound:
                continue
            wanted += found[name].callees
    ids = [catalog.revisions[definition] for definition in found.values()]
    rows = {row.revision: row for row in transaction.all(catalog_queries.sources, revisions=ids)}
    return [
        Revision(*map(loads, (row.content, row.handler_configs, row.source, row.description)))
        for row in (rows[id] for id in ids)
    ]


def read_export(value: Json) -> Export:
    """The file may have been edited, or be no export at all, so it is tried out first."""
    try:
        exported = convert(value, Export)
        checked_json([each.content for each in exported.definitions], "definitions")
        for each in exported.definitions:
            each.row(0)
        replay(exported.definitions[0].model, exported.timeline, exported.until)
    except QueuetyError:
        raise
    except (
        ValidationError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        AssertionError,
    ) as error:
        raise InvalidInput(f"This is not what `queuety export` writes: {error}") from None
    return exported


def copy_into(turn: Turn, exported: Export) -> str:
    transaction, (own, *others) = turn.transaction, exported.definitions
    keep(transaction, exported.definitions)
    run = replay(catalog.definition(transaction, own.id), exported.timeline, exported.until)
    applied = {row.name for row in transaction.all(catalog_queries.current)}
    pins = {each.model.name: each.id for each in (own, *others) if each.model.name not in applied}
    earlier, last = run.position.origin, run.seq
    origin = Origin(
        new_run_id(turn.now),
        turn.now,
        scheduled_at=earlier.scheduled_at,
        priority=earlier.priority,
        pins=pins or None,
    )
    run.id = origin.id
    turn.adopt(run, None)
    turn.drive(run, Forked(earlier.id, origin))

    entries = [entry for entry in exported.timeline if entry["id"] <= last]
    pages = [
        entries[at : at + _ENTRIES_PER_PAGE] for at in range(0, len(entries), _ENTRIES_PER_PAGE)
    ]
    ended = {entry.get("of") for entry in entries if "worker" in entry}
    kept = [
        notes.NoteRow(run.id, each.kind, each.task, dumps(each.body))
        for each in exported.notes
        if each.task in ended
    ]
    transaction.write(
        [
            (
                runs.add_entries,
                [runs.TimelinePage(run.id, page[-1]["id"], dumps(page), None) for page in pages],
            ),
            (notes.add, kept),
        ]
    )
    for each in exported.artifacts:
        artifacts.put(
            transaction, run.id, each.step, artifacts.Packed(each.key, each.form, each.content)
        )
    return run.id
