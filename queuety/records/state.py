"""A run's state, as layers of writes. A branch's layer lies over what its group began with.

A layer keeps its latest writes in the run's row. Older ones move to segments, which are parts that
never change, and a large value is only referred to. So neither a step nor a snapshot costs more
when the state is large.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.json import Decoder

from queuety.records.large_values import Ref
from queuety.records.parts import INLINE_BYTES, Parts
from queuety.values import Json, JsonObject, encode

_NULL_BYTES = len("null")


class Delta(Struct, omit_defaults=True):
    """Changes to a state. Its fields are replaced and never changed, as other threads read them."""

    writes: JsonObject = {}  # a key that is in `large` is null here, which keeps its place in order
    dropped: tuple[str, ...] = ()  # keys that it removes from what lies below it, before it writes
    large: dict[str, Ref] = {}

    def apply(self, later: Delta) -> None:
        earlier = self.writes
        if later.dropped:
            earlier = {key: value for key, value in earlier.items() if key not in later.dropped}
            self.dropped = tuple(sorted({*self.dropped, *later.dropped}))
        merged = {**earlier, **later.writes}
        if self.large or later.large:
            kept = (key for key in self.large if key in merged and key not in later.writes)
            self.large = {key: self.large[key] for key in kept} | later.large
        self.writes = merged

    def large_bytes(self) -> int:
        return sum(ref.size - _NULL_BYTES for ref in self.large.values())

    def inline_bytes(self) -> int:
        return len(encode(self.writes)) + (len(encode(self.large)) if self.large else 0)


_decode_delta = Decoder(Delta).decode


class Segment(Struct, omit_defaults=True):
    key: str  # of the part that holds its `Delta`
    size: int  # of that part
    pinned: bool = False  # a snapshot needs it, so a merge must not drop it
    large_bytes: int = 0  # of the values that it refers to


class Layer(Delta):
    size: int = 0  # no less than its inline bytes
    segments: tuple[Segment, ...] = ()  # oldest first

    def deltas(self, parts: Parts) -> list[Delta]:
        older = [parts.get(segment.key, _decode_delta) for segment in self.segments]
        return [*older, Delta(self.writes, self.dropped, self.large)]

    def flattened(self, parts: Parts) -> Delta:
        return combine(self.deltas(parts)) if self.segments else self

    def most_bytes(self) -> int:
        """No less than its size as JSON. It reads no part."""
        if not (self.segments or self.large):
            return self.size
        older = sum(segment.size + segment.large_bytes for segment in self.segments)
        return self.size + self.large_bytes() + older

    def snapshot(self) -> Layer:
        for segment in self.segments:
            segment.pinned = True
        return Layer(self.writes, self.dropped, self.large, self.size, self.segments)

    def spill(self, parts: Parts, key: str) -> None:
        """Move the writes to a new segment, merged with those that aren't much larger."""
        self.size = self.inline_bytes()
        if self.size <= INLINE_BYTES // 2:
            return
        segments, size = list(self.segments), self.size
        delta = Delta(self.writes, self.dropped, self.large)
        while segments and segments[-1].size <= 2 * size:
            older = segments.pop()
            delta = combine([parts.get(older.key, _decode_delta), delta])
            size = delta.inline_bytes()
            if not older.pinned:
                parts.drop(older.key)
        parts.put(key, delta)
        self.segments = (*segments, Segment(key, size, large_bytes=delta.large_bytes()))
        self.writes, self.dropped, self.large, self.size = {}, (), {}, 0

    def discard(self, parts: Parts, keep: Iterable[Segment] = ()) -> None:
        """Drop its segments. For a snapshot, `keep` has those that the original still uses."""
        kept = set()
        for segment in keep:
            segment.pinned = False
            kept.add(segment.key)
        for segment in self.segments:
            if segment.key not in kept:
                parts.drop(segment.key)


def combine(deltas: Iterable[Delta]) -> Delta:
    combined = Delta()
    for delta in deltas:
        combined.apply(delta)
    return combined


def look_up(deltas: Sequence[Delta], key: str) -> Json | Ref:
    """The latest value of a key, without loading it if it is large. Raises `KeyError`."""
    for delta in reversed(deltas):
        if key in delta.writes:
            return delta.large.get(key) or delta.writes[key]
        if key in delta.dropped:
            break
    raise KeyError(key)


class StateView(Mapping[str, Json]):
    """Deltas read as one mapping, with no copy. A large value is loaded when its key is read."""

    __slots__ = ("_load", "deltas")

    def __init__(self, deltas: Sequence[Delta], load: Callable[[Ref], Json]) -> None:
        self.deltas, self._load = deltas, load

    def __getitem__(self, key: str) -> Json:
        value = look_up(self.deltas, key)
        return self._load(value) if type(value) is Ref else value

    def __iter__(self) -> Iterator[str]:
        return iter(combine(self.deltas).writes)

    def __len__(self) -> int:
        return len(combine(self.deltas).writes)
