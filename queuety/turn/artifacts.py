"""Artifacts: bytes, text or JSON that a handler stores beside its run."""

from collections.abc import Callable
from typing import Any, NamedTuple

from queuety.errors import InvalidInput, LimitExceeded, NotFound, did_you_mean
from queuety.records.row_ids import is_storable
from queuety.store.queries import notes
from queuety.store.transaction import Transaction
from queuety.values import Json, encode, loads, to_json

MAX_BYTES = 256 * 1024 * 1024


class Packed(NamedTuple):
    key: str
    form: str
    content: bytes


def pack(key: str, content: object, mask: Callable[[Json], Json]) -> Packed:
    """`mask` is applied to text and JSON. Bytes are stored as they are."""
    if not (isinstance(key, str) and key and is_storable(key)):
        raise InvalidInput("An artifact's key is printable text of 1 to 200 characters.")
    if isinstance(content, bytes | bytearray | memoryview):
        packed = Packed(key, "bytes", bytes(content))
    elif isinstance(value := mask(to_json(content, "artifact")), str):
        packed = Packed(key, "text", value.encode())
    else:
        packed = Packed(key, "json", encode(value))
    if len(packed.content) > MAX_BYTES:
        raise LimitExceeded(f"an artifact may be up to {MAX_BYTES >> 20} MiB")
    return packed


def put(transaction: Transaction, run_id: str, step: str, artifact: Packed) -> None:
    transaction.run(notes.drop_artifact, run=run_id, name=artifact.key)
    facts = {
        "size": len(artifact.content),
        "step": encode(step).decode(),
        "stored_at": transaction.now(),
    }
    transaction.run(
        notes.add_artifact,
        run_id=run_id,
        key=artifact.key,
        format=artifact.form,
        content=artifact.content,
        **facts,
    )


def read(transaction: Transaction, run_id: str, key: str) -> Packed:
    if is_storable(key) and (row := transaction.first(notes.read_artifact, run=run_id, name=key)):
        return Packed(key, row.format, bytes(row.content))
    hint = did_you_mean(key, (row.key for row in transaction.all(notes.list_artifacts, run=run_id)))
    raise NotFound(f"Run {run_id} has no artifact {key!r}.{hint}")


def get(transaction: Transaction, run_id: str, key: str) -> Any:
    _, form, content = read(transaction, run_id, key)
    return content if form == "bytes" else content.decode() if form == "text" else loads(content)
