"""Large JSON values, each stored once for its run, however many places hold it.

The state, the timeline and the restore points hold a `Ref` in place of such a value. The value is
stored as a piece, which never changes. One that is much like an earlier value is stored as a
change to that, so a growing value costs what it grows by.
"""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from threading import Lock
from typing import Any, Protocol

from msgspec import Struct, convert, field, structs

from queuety.errors import ValueUnreadable
from queuety.records.pieces import Piece, Span, assemble, edit_between, items_of, new_piece
from queuety.values import Json, encode, loads

LARGE = 2048  # bytes of JSON
MARK = "$stored"  # the key by which a `Ref` or a `Wrapped` is told from data
MARK_BYTES = MARK.encode()

_REF_ID = re.compile(r'\$stored\\*":\\*"([0-9a-f]{32})')  # also in JSON that is itself quoted
_SPARE_CACHE_BYTES = 1024 * 1024
_BASES_TRIED = 4
_RECENT = 64  # of the cached values, how many are looked at for one to edit
_FEWEST_TO_EDIT = 8  # items
_ITEMS_PER_BYTE = (
    4  # applying an edit copies all items, and this many take as long as a byte's read
)
_SINGLE_HOPS = 8  # toward a cached version, before the whole chain of pieces is read


class Ref(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str = field(name=MARK)  # of the value's last piece
    size: int  # of the whole value, as JSON
    is_list: bool = False
    additions: int = 0  # how many pieces follow its first
    overhead: int = 0  # what its edits add to the work of reading it, in bytes


class Wrapped(Struct):
    """A small list or mapping that holds a `Ref`, or has a key that looks like one."""

    content: Json = field(name=MARK)


class ValueSource(Protocol):
    def read_pieces(self, run_id: str, ids: list[str], with_bases: bool) -> Iterable[Piece]: ...


class _Cached:
    __slots__ = ("_text", "ref", "value")

    def __init__(self, ref: Ref, value: Json, text: bytes | None = None) -> None:
        self.ref, self.value, self._text = ref, value, text

    @property
    def text(self) -> bytes:
        self._text = self._text or encode(self.value)
        return self._text

    def is_start_of(self, other: bytes) -> bool:
        """It compares JSON, since in Python 1 equals both true and 1.0."""
        own = self.text
        end = len(own) - 1  # where its closing bracket or quote is
        if type(self.value) is str or (type(self.value) in (list, dict) and other[end] in b","):
            return other.startswith(memoryview(own)[:end])
        return other == own


class LargeValues:
    """One run's values. Handlers' threads may `load` while a turn stores more."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.unwritten: dict[str, Piece] = {}
        self._cache: OrderedDict[str, _Cached] = OrderedDict()  # the least recently used first
        self._by_identity: dict[int, _Cached] = {}
        self._by_start: dict[object, dict[str, _Cached]] = {}
        self._cached_bytes = self._largest = 0
        self._lock = Lock()

    # Storing

    def pack(self, value: Json) -> Any:
        """What to write in the value's place, for `unpack` to read. A small one stays as it is."""
        if known := self._by_identity.get(id(value)):
            return known.ref
        if len(text := encode(value)) < LARGE:
            looks_packed = MARK_BYTES in text and type(value) is not str
            return Wrapped(self._pack_items(value)) if looks_packed else value
        if (
            type(value) is dict
            and len(value) < _FEWEST_TO_EDIT
            and not self._find_base(value, text)
        ):
            content = self._pack_items(value)
            if len(encode(content)) < LARGE:
                return Wrapped(content)
        return self.store(value, text)

    def store(self, value: Json, text: bytes) -> Ref:
        """`text` is the value's JSON."""
        if (base := self._find_base(value, text)) is None:
            edited = self._store_as_edit(value, len(text))
            ref = edited or self._add_piece(None, self._pack_items(value), len(text))
        elif base.ref.size == len(text):
            return base.ref
        else:
            ref = self._add_piece(base.ref, self._pack_items(value, len(base.value)), len(text))
        return self._remember(ref, value, text)

    def append(self, ref: Ref, item: Json) -> Ref:
        """The list with one more item. The list itself is not read."""
        return self._add_piece(ref, [self.pack(item)], ref.size + len(encode(item)) + 1)

    def take_unwritten(self) -> Collection[Piece]:
        taken, self.unwritten = self.unwritten, {}
        return taken.values()

    def _store_as_edit(self, value: Json, size: int) -> Ref | None:
        """None if no value in memory is like it, or if it is time to store it whole again."""
        if (base := self._find_similar(value)) is None:
            return None
        added, layout = edit_between(base.value, value)
        cost = len(encode(added)) + len(encode(layout))
        overhead = base.ref.overhead + cost + len(value) // _ITEMS_PER_BYTE
        if cost > size // 2 or overhead > size:
            return None
        ref = self._add_piece(base.ref, self._pack_items(added), size, layout)
        return structs.replace(ref, overhead=overhead)

    def _pack_items(self, value: Json, skip: int = 0) -> Json:
        if type(value) is dict:
            return {key: self.pack(item) for key, item in islice(value.items(), skip, None)}
        if type(value) is list:
            return [self.pack(item) for item in value[skip:]]
        return value[skip:] if skip else value

    def _add_piece(
        self, base: Ref | None, content: Json, size: int, layout: list[Span] | None = None
    ) -> Ref:
        piece = new_piece(base.id if base else None, content, layout)
        self.unwritten[piece.id] = piece
        history = (base.additions + 1, base.overhead) if base else ()
        return Ref(piece.id, size, type(content) is list, *history)

    def _find_base(self, value: Json, text: bytes) -> _Cached | None:
        """A value in memory that this one equals or continues."""
        with self._lock:
            similar = self._by_start.get(_start_of(value), {}).values()
            candidates = list(islice(reversed(similar), _BASES_TRIED))
        for candidate in sorted(candidates, key=lambda each: -each.ref.size):
            if candidate.ref.size <= len(text) and candidate.is_start_of(text):
                self._recall(candidate.ref.id)
                return candidate
        return None

    def _find_similar(self, value: Json) -> _Cached | None:
        """The latest list or mapping in memory that has some of this one's items."""
        if type(value) not in (list, dict) or len(value) < _FEWEST_TO_EDIT:
            return None
        with self._lock:
            recent = list(islice(reversed(self._cache.values()), _RECENT))
        alike = [each for each in recent if type(each.value) is type(value)][:_BASES_TRIED]
        items = items_of(value) if alike else []
        samples = [encode(type(value)([item]))[1:-1] for item in items[1 :: len(value) // 4]]
        return next((it for it in alike if sum(each in it.text for each in samples) > 1), None)

    # Loading

    def unpack(self, packed: Json, source: ValueSource | None) -> Json:
        """From the JSON of what `pack` gave."""
        if type(packed) is not dict or MARK not in packed:
            return packed
        if type(packed[MARK]) is str:
            return self.load(convert(packed, Ref), source)
        return self._unpack_items(packed[MARK], source)

    def load(self, ref: Ref, source: ValueSource | None) -> Json:
        """The value is shared, and must not be changed."""
        cached = self._recall(ref.id)
        return cached.value if cached else self.load_all([ref], source)[0]

    def load_all(self, refs: list[Ref], source: ValueSource | None) -> list[Json]:
        cached = [self._recall(ref.id) for ref in refs]
        missing = [ref.id for ref, found in zip(refs, cached, strict=True) if found is None]
        pieces = self._read(missing, source, with_bases=False)
        return [
            found.value if found else self._assemble(ref, pieces, source)
            for ref, found in zip(refs, cached, strict=True)
        ]

    def _assemble(self, ref: Ref, pieces: dict[str, Piece], source: ValueSource | None) -> Json:
        chain, base = self._chain(ref, pieces, source)
        packed = loads(f"[{','.join(piece.content for piece in chain)}]")
        value = assemble(base.value if base else None, chain, self._unpack_each(packed, source))
        self._remember(ref, value)
        return value

    def _chain(
        self, ref: Ref, pieces: dict[str, Piece], source: ValueSource | None
    ) -> tuple[list[Piece], _Cached | None]:
        """A value's pieces, oldest first, as far back as a version that is in memory."""
        chain: list[Piece] = []
        base, id = None, ref.id
        while base is None:
            if id not in pieces:
                is_far = not self._cache or len(chain) >= _SINGLE_HOPS
                pieces |= self._read([id], source, with_bases=is_far)
            if (piece := pieces.get(id)) is None:
                raise ValueUnreadable(LookupError(f"run {self.run_id} has no value {id}"))
            chain.append(piece)
            if piece.base is None:
                break
            base, id = self._recall(piece.base), piece.base
        return chain[::-1], base

    def _unpack_each(self, contents: list[Json], source: ValueSource | None) -> list[Json]:
        """The large items of all these are read in one go."""
        if type(contents[0]) not in (dict, list) or MARK_BYTES not in encode(contents):
            return contents
        packed = [it for each in contents for it in (each.values() if type(each) is dict else each)]
        items = iter(self._unpack_items(packed, source))
        return [
            {key: next(items) for key in each}
            if type(each) is dict
            else [next(items) for _ in each]
            for each in contents
        ]

    def _unpack_items(self, content: Json, source: ValueSource | None) -> Json:
        if type(content) not in (dict, list) or MARK_BYTES not in encode(content):
            return content
        items = dict(content if type(content) is dict else enumerate(content))
        packed = {key: item for key, item in items.items() if type(item) is dict and MARK in item}
        refs = {key: convert(item, Ref) for key, item in packed.items() if type(item[MARK]) is str}
        items.update(zip(refs, self.load_all(list(refs.values()), source), strict=True))
        items.update((key, self.unpack(packed[key], source)) for key in packed.keys() - refs.keys())
        return items if type(content) is dict else list(items.values())

    def _read(
        self, ids: list[str], source: ValueSource | None, with_bases: bool
    ) -> dict[str, Piece]:
        unwritten = self.unwritten
        found = {id: unwritten[id] for id in ids if id in unwritten}
        if source and (stored := [id for id in ids if id not in found]):
            found |= {
                piece.id: piece for piece in source.read_pieces(self.run_id, stored, with_bases)
            }
        return found

    # The cache

    def _recall(self, id: str) -> _Cached | None:
        with self._lock:
            if cached := self._cache.get(id):
                self._cache.move_to_end(id)
            return cached

    def _remember(self, ref: Ref, value: Json, text: bytes | None = None) -> Ref:
        """It keeps a few versions of the largest value, so that the next one finds its base."""
        with self._lock:
            if ref.id not in self._cache:
                cached = self._cache[ref.id] = self._by_identity[id(value)] = _Cached(
                    ref, value, text
                )
                self._by_start.setdefault(_start_of(value), {})[ref.id] = cached
                self._cached_bytes += ref.size
                self._largest = max(self._largest, ref.size)
            while self._cached_bytes > _SPARE_CACHE_BYTES + 4 * self._largest:
                self._forget(self._cache.popitem(last=False)[1])
        return ref

    def _forget(self, cached: _Cached) -> None:
        self._cached_bytes -= cached.ref.size
        self._by_identity.pop(id(cached.value), None)
        similar = self._by_start[start := _start_of(cached.value)]
        del similar[cached.ref.id]
        if not similar:
            del self._by_start[start]


def with_referred(run_id: str, texts: list[str], source: ValueSource) -> Iterator[str]:
    """These stored texts, and then the pieces of all large values that they lead to."""
    while texts:
        yield from texts
        ids = list({id for text in texts for id in _REF_ID.findall(text)})
        texts = [piece.content for piece in source.read_pieces(run_id, ids, True)] if ids else []


def packed_items(packed: Json) -> dict[str, Json] | None:
    """The items of a packed mapping, each still packed. None if they are in a piece."""
    if MARK not in packed:
        return packed  # type: ignore[no-any-return]
    return None if type(packed[MARK]) is str else packed[MARK]


def wrapped(value: Json) -> Json:
    """What `unpack` reads as this value, made without storing anything."""
    if type(value) is dict:
        return {MARK: {key: wrapped(item) for key, item in value.items()}}
    return {MARK: list(map(wrapped, value))} if type(value) is list else value


def _start_of(value: Json) -> object:
    """It stays the same when something is added to the value's end."""
    if type(value) is dict:
        return encode(list(islice(value, 4)))
    return hash(encode(value[:1]) if type(value) is list else str(value)[:256])
