"""Makes a new run from an export, which may be too large to hold in memory."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from tempfile import TemporaryFile
from typing import IO, Any, Literal, TypeVar

from lz4.block import LZ4BlockError
from msgspec import MsgspecError, Struct, convert

from queuety.client.exports import Checksum, Note, Page, StoredArtifact
from queuety.client.json_streams import ObjectReader, Unacceptable
from queuety.client.revisions import Revision, keep
from queuety.definitions.model import Definition
from queuety.engine.run import Run
from queuety.engine.scope import state_of
from queuety.errors import InvalidInput, NotFound, QueuetyError, ValueUnreadable
from queuety.history.history import state_after
from queuety.history.timeline import Timeline
from queuety.records.large_values import LargeValues
from queuety.records.pieces import Piece
from queuety.records.restore_points import restore
from queuety.records.row_ids import new_run_id
from queuety.restore.copying import start_copy
from queuety.restore.snapshots import Past, past_of, put_in_place
from queuety.store.queries import history, notes
from queuety.store.statements import Put
from queuety.store.transaction import Transaction
from queuety.turn import artifacts, catalog
from queuety.turn.loading import Reader
from queuety.turn.starting import checked_json
from queuety.turn.turn import Turn
from queuety.turn.writing import piece_rows
from queuety.upgrade.replay import replay
from queuety.values import Json, JsonObject, dumps, encode, loads

T = TypeVar("T")

_LISTS = ("timeline", "notes", "artifacts", "pages", "values")  # those that grow with a run
_ENTRIES_PER_PAGE = 500  # for format 1, which has no pages
_BYTES_PER_WRITE = 4 * 1024 * 1024
# What a file that was edited, or that is no export at all, can lead to.
_DAMAGE = (
    *(MsgspecError, LZ4BlockError, ValueUnreadable, RecursionError),
    *(LookupError, TypeError, ValueError, AttributeError, AssertionError),
)


class Export(Struct):
    """What `exports.export` writes. Each `Any` is a list of JSON, or a `_Spool` of one."""

    format: Literal[1, 2]
    run: JsonObject
    definitions: list[Revision]
    timeline: Any
    notes: Any
    artifacts: Any
    # Format 1 has none of these.
    pages: Any = ()
    values: Any = ()
    checkpoint: bytes | None = None
    ids: dict[str, str] = {}
    checksum: list[str] = []


class _Spool:
    """A list in a temporary file, an item a line, since a transaction may have to read it again."""

    def __init__(self, file: IO[bytes], items: Iterable[Json]) -> None:
        self._file = file
        file.writelines(encode(item) + b"\n" for item in items)

    def __iter__(self) -> Iterator[Json]:
        self._file.seek(0)
        return map(loads, self._file)


@contextmanager
def spooled(file: IO[bytes]) -> Iterator[JsonObject]:
    """The JSON of an export, with its long lists in temporary files."""
    with ExitStack() as stack:
        fields: JsonObject = {}
        with _refusing_damage():
            for key, value in ObjectReader(file).members():
                if not isinstance(value, Iterator):
                    fields[key] = value
                elif key in _LISTS:
                    fields[key] = _Spool(stack.enter_context(TemporaryFile()), value)
                else:
                    fields[key] = list(value)
        yield fields


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except NotFound:  # the new run's history was read, and referred to a value that it lacks
        raise InvalidInput("This is not what `queuety export` writes: a value is missing") from None
    except QueuetyError:
        raise
    except _DAMAGE as error:
        reason = f"it {error}" if isinstance(error, Unacceptable) else error
        raise InvalidInput(f"This is not what `queuety export` writes: {reason}") from None


def read_export(value: Json) -> Export:
    """What can be checked without a database."""
    with _refusing_damage():
        exported = convert(value, Export)
        checked_json([each.content for each in exported.definitions], "definitions")
        for each in exported.definitions:
            each.row(0)
        ids = exported.definitions[0].model.ids
        if moved := [path for path, id in exported.ids.items() if ids.get(path) != id]:
            raise ValueError(f"its definition was edited so that {moved[0]} is another step")
        last, checksum = 0, Checksum()
        for last, entry in enumerate(map(checksum.add, exported.timeline), 1):
            if entry["id"] != last:
                break
        if not last or entry["id"] != last:
            raise ValueError("its timeline's entries are not numbered from 1 on")
        if exported.format == 1:
            ends = [*range(_ENTRIES_PER_PAGE, last, _ENTRIES_PER_PAGE), last]
            exported.pages = [Page(end, None) for end in ends]
        ends = [0, *(page.last_entry for page in _each(exported.pages, Page))]
        if ends != sorted(set(ends)) or ends[-1] != last:
            raise ValueError("its pages don't add up to its timeline")
        if exported.format != 1 and exported.checksum != list(checksum.result()):
            raise ValueError(
                "its timeline was edited, and no longer agrees with its restore points"
            )
        if not all(piece.is_intact for piece in _each(exported.values, Piece)):
            raise ValueError("one of its values was edited")
    return exported


def copy_into(turn: Turn, exported: Export) -> str:
    transaction, id = turn.transaction, new_run_id(turn.now)
    keep(transaction, exported.definitions)
    with _refusing_damage():
        definitions = [catalog.definition(transaction, each.id) for each in exported.definitions]
        last = _store_history(transaction, id, exported)
        past = _last_moment(turn, id, definitions[0], exported, last)
        run = put_in_place(turn, past, definitions[0], id, last)
        timeline = Timeline(lambda read: read(transaction), id)
        if dict(state_after(run.definition, timeline, last)) != dict(state_of(run)):
            raise ValueError("its timeline doesn't lead to the state that the run had")
        _store_notes(transaction, run, exported)
        start_copy(turn, run, str(exported.run["id"]), last, definitions)
    return id


def _store_history(transaction: Transaction, id: str, exported: Export) -> int:
    """Returns the id of the last entry."""
    entries, last = iter(exported.timeline), 0

    def pages() -> Iterator[history.TimelinePage]:
        nonlocal last
        for page in _each(exported.pages, Page):
            text = ",".join(map(dumps, islice(entries, page.last_entry - last)))
            yield history.TimelinePage(
                id, last := page.last_entry, f"[{text}]", page.restore_points
            )

    _write(
        transaction,
        history.add_pages,
        pages(),
        lambda it: len(it.entries) + len(it.restore_points or b""),
    )
    pieces = (row for piece in _each(exported.values, Piece) for row in piece_rows(id, [piece]))
    _write(transaction, history.add_pieces, pieces, lambda row: len(row.content))
    return last


def _last_moment(
    reader: Reader, id: str, definition: Definition, exported: Export, last: int
) -> Past:
    values = LargeValues(id)
    if exported.checkpoint:
        points = [exported.checkpoint]
    elif exported.format == 1 and exported.run["status"] == "completed":
        points = replay(reader, id, definition, last, values, exported.run["output"])
    else:
        return past_of(reader, id, definition, last)
    return Past(restore(points, last, values, reader), values)


def _store_notes(transaction: Transaction, run: Run, exported: Export) -> None:
    """As for a fork, a note after the last entry belongs to an attempt that starts over."""
    rows = (
        notes.NoteRow(run.id, each.kind, each.task, dumps(each.body), place)
        for each in _each(exported.notes, Note)
        if (place := each.after_entry or each.task) < run.seq
    )
    _write(transaction, notes.add, rows, lambda row: len(row.content))
    for each in _each(exported.artifacts, StoredArtifact):
        packed = artifacts.Packed(each.key, each.form, each.content)
        artifacts.put(transaction, run.id, each.step, packed)


def _each(items: Iterable[Json], kind: type[T]) -> Iterator[T]:
    return (convert(item, kind) for item in items)


def _write(transaction: Transaction, put: Put, rows: Iterable[T], size: Callable[[T], int]) -> None:
    batch: list[Any] = []
    total = 0
    for row in rows:
        batch.append(row)
        if (total := total + size(row)) >= _BYTES_PER_WRITE:
            transaction.write([(put, batch)])
            batch, total = [], 0
    transaction.write([(put, batch)])
