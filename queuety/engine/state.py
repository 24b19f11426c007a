"""A run's state, as layers of writes.

A layer keeps its latest writes with the run. Older ones move to shelves, which are parts that
never change, so neither a step nor a snapshot costs more when the state is large.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.json import Decoder

from queuety.engine.parts import INLINE_BYTES, Parts
from queuety.values import Json, JsonObject, encode


class Delta(Struct, omit_defaults=True):
    """Its members are replaced and never changed, since handlers' threads read them."""

    writes: JsonObject = {}
    dropped: tuple[str, ...] = ()

    def apply(self, writes: JsonObject, dropped: Sequence[str] = ()) -> None:
        merged = {**self.writes, **writes}
        if dropped or self.dropped:
            for key in dropped:
                merged.pop(key, None)
            self.dropped = tuple(sorted({*self.dropped, *dropped} - merged.keys()))
        self.writes = merged


_decode_delta = Decoder(Delta).decode


class Shelf(Struct, omit_defaults=True):
    key: str
    size: int
    pinned: bool = False  # a snapshot needs it


class Layer(Delta):
    size: int = 0  # no less than the bytes in `writes`
    shelves: tuple[Shelf, ...] = ()

    def deltas(self, parts: Parts) -> list[Delta]:
        shelved = [parts.get(shelf.key, _decode_delta) for shelf in self.shelves]
        return [*shelved, Delta(self.writes, self.dropped)]

    def flattened(self, parts: Parts) -> Delta:
        return _combine(self.deltas(parts)) if self.shelves else self

    def most_bytes(self) -> int:
        return self.size + sum(shelf.size for shelf in self.shelves) if self.shelves else self.size

    def snapshot(self) -> Layer:
        for shelf in self.shelves:
            shelf.pinned = True
        return Layer(self.writes, self.dropped, self.size, self.shelves)

    def shelve(self, parts: Parts, key: str) -> None:
        """Move the writes to a shelf, merged with the shelves that aren't much larger."""
        self.size = len(encode(self.writes))
        if self.size <= INLINE_BYTES // 2:
            return
        shelves, delta, size = list(self.shelves), Delta(self.writes, self.dropped), self.size
        while shelves and shelves[-1].size <= 2 * size:
            older = shelves.pop()
            delta = _combine([parts.get(older.key, _decode_delta), delta])
            size = len(encode(delta.writes))
            if not older.pinned:
                parts.drop(older.key)
        parts.put(key, delta)
        self.shelves = (*shelves, Shelf(key, size))
        self.writes, self.dropped, self.size = {}, (), 0

    def discard(self, parts: Parts, keep: Iterable[Shelf] = ()) -> None:
        """Drop its shelves, but for those of the layer that it is a snapshot of."""
        kept = set()
        for shelf in keep:
            shelf.pinned = False
            kept.add(shelf.key)
        for shelf in self.shelves:
            if shelf.key not in kept:
                parts.drop(shelf.key)


def _combine(deltas: Iterable[Delta]) -> Delta:
    combined = Delta()
    for delta in deltas:
        combined.apply(delta.writes, delta.dropped)
    return combined


class StateView(Mapping[str, Json]):
    """Deltas read as one mapping, with no copy. Later ones win."""

    __slots__ = ("_deltas",)

    def __init__(self, deltas: Sequence[Delta]) -> None:
        self._deltas = deltas

    def __getitem__(self, key: str) -> Json:
        for delta in reversed(self._deltas):
            if key in delta.writes:
                return delta.writes[key]
            if key in delta.dropped:
                break
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return iter(_combine(self._deltas).writes)

    def __len__(self) -> int:
        return len(_combine(self._deltas).writes)


def view(parts: Parts, layers: Sequence[Layer]) -> Mapping[str, Json]:
    layers = [layer for layer in layers if layer.writes or layer.shelves or layer.dropped]
    if len(layers) == 1 and not layers[0].shelves:
        return layers[0].writes
    return StateView([delta for layer in layers for delta in layer.deltas(parts)])
