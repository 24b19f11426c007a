"""Restore points: a run's position at moments of its history, for `rewind`, `fork` and `import`.

A turn records one wherever the run could stop, and one at its end. A point holds the whole position
and the parts that have changed since the point before. Nothing here knows what a position means,
so restoring one decides nothing again.

A turn's points are stored beside its page of the timeline, as lines of JSON. They are compressed
with the position before the turn as LZ4's dictionary, so they take little more room than what
changed. Now and then a page is a checkpoint, which has all parts and needs no earlier page.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from lz4 import block
from msgspec import Raw, Struct
from msgspec.json import Decoder

from queuety.records.large_values import MARK, LargeValues, ValueSource
from queuety.records.parts import Parts
from queuety.records.position import Position
from queuety.values import encode, loads

CHECKPOINT_EVERY = 500  # entries, at the least
_ENTRIES_PER_PART = 8  # a run with many parts has fewer checkpoints, as each is larger
_LONGEST_POSITION = 48 * 1024  # LZ4 looks back 64 KiB, so a longer one is stored as a large value
_LONGEST_PART = 8 * 1024
_HEADER_BYTES = 8
_PACKED = b'{"%s"' % MARK.encode()
_DROPPED = b"null"


class Point(Struct, array_like=True, omit_defaults=True):
    """In a page, the line with its position follows it."""

    first: int  # it stands for the entries from this one until the next point's `first`
    entry: int  # the run's latest entry at that moment
    parts: dict[str, Raw] = {}  # by key, those that have changed; null for one that is gone
    unfinished: Raw = Raw()  # what the engine was in the middle of; see `position.Unfinished`


class Snapshot(NamedTuple):
    """A run at one restore point, as JSON."""

    entry: int
    position: bytes
    parts: dict[str, bytes]
    unfinished: bytes


_decode_point = Decoder(Point).decode


class Recorded(Protocol):
    """What a recorder needs of a run."""

    seq: int
    position: Position
    parts: Parts

    @property
    def values(self) -> LargeValues: ...


class Recorder:
    """Gathers the restore points of one run, a page at a time."""

    __slots__ = ("_lines", "_previous")

    def __init__(self, stored: str) -> None:
        """`stored` is the position as the run's row has it."""
        self._previous = stored.encode()
        self._lines: list[bytes] = []

    def add(self, run: Recorded, first: int, page_start: int, unfinished: object = None) -> bytes:
        """`page_start` is the entry before the page's first. Returns the position as JSON."""
        position, lines, parts = run.position, self._lines, run.parts.unrecorded
        if page_start >= position.next_checkpoint and not lines:
            parts, self._previous = run.parts.everything(), b""
            interval = max(CHECKPOINT_EVERY, _ENTRIES_PER_PART * len(parts))
            position.checkpoint, position.next_checkpoint = page_start, run.seq + interval
        if parts or unfinished:
            changed = {key: _part(run, value) for key, value in parts.items()}
            lines.append(encode(Point(first, run.seq, changed, _part(run, unfinished))))
            run.parts.unrecorded = {}
        else:
            lines.append(b"[%d,%d]" % (first, run.seq))
        text = encode(position)
        lines.append(text if len(text) <= _LONGEST_POSITION else _packed(run, text))
        return text

    def finish(self, run: Recorded, first: int, page_start: int) -> tuple[str, bytes]:
        """Add the page's last point. Returns the position for the run's row, and the page."""
        text = self.add(run, first, page_start)
        dictionary = self._previous if len(self._previous) <= _LONGEST_POSITION else b""
        compressed: bytes = block.compress(b"\n".join(self._lines), dict=dictionary)
        self._lines, self._previous = [], text
        return text.decode(), run.position.checkpoint.to_bytes(_HEADER_BYTES) + compressed


def _part(run: Recorded, value: object) -> Raw:
    text = encode(value)
    return Raw(text if len(text) <= _LONGEST_PART else _packed(run, text))


def _packed(run: Recorded, text: bytes) -> bytes:
    return encode(run.values.pack(loads(text)))


def checkpoint_of(page: bytes) -> int:
    """The pages that are needed to read this one are those after the entry that this returns."""
    return int.from_bytes(page[:_HEADER_BYTES])


def restore(
    pages: Iterable[bytes], entry: int, values: LargeValues, source: ValueSource | None
) -> Snapshot:
    """The point that stands for an entry. `pages` go from a checkpoint to the entry's page."""

    def whole(line: bytes) -> bytes:
        return encode(values.unpack(loads(line), source)) if line.startswith(_PACKED) else line

    parts: dict[str, Raw] = {}
    found: tuple[Point, bytes] | None = None
    for point, position in _points(pages):
        if point.first > entry:
            break
        parts |= point.parts
        found = point, position
    if found is None:
        raise LookupError(f"no restore point stands for entry {entry}")
    point, position = found
    kept = {key: whole(text) for key, part in parts.items() if (text := bytes(part)) != _DROPPED}
    return Snapshot(point.entry, whole(position), kept, whole(bytes(point.unfinished)) or _DROPPED)


def _points(pages: Iterable[bytes]) -> Iterator[tuple[Point, bytes]]:
    previous = b""
    for page in pages:
        lines = block.decompress(page[_HEADER_BYTES:], dict=previous).split(b"\n")
        yield from zip(map(_decode_point, lines[::2]), lines[1::2], strict=True)
        previous = b"" if lines[-1].startswith(_PACKED) else lines[-1]
