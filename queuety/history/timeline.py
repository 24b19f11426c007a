"""Reads one run's entries, in order or by id, in bounded memory."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Raw

from queuety.records.entries import Entry, FollowUp, StepReached
from queuety.records.inputs import Addressed
from queuety.records.large_values import LargeValues, packed_items
from queuety.records.pieces import Piece
from queuety.records.timeline import decode_0001_packed, decode_packed, split_page
from queuety.store.database import Work
from queuety.store.queries import history
from queuety.turn.loading import Reader, no_such_run
from queuety.values import Json, JsonObject

_READ_AHEAD = 256  # entries
_MOST_STORED_BYTES = 8 * 1024 * 1024
_MOST_DECODED_BYTES = 1024 * 1024


class Timeline:
    """Entries never change, so each read is one statement, and no transaction stays open.

    The data in its entries is still packed: it may only refer to large values. See `unpack`.
    """

    def __init__(self, peek: Callable[[Work[Any]], Any], run_id: str) -> None:
        """`peek` runs one read, as `Database.peek` does."""
        self.run_id, self._peek = run_id, peek
        self._last_of_0001 = 0  # the latest entry known to be in format 0001
        self._values = LargeValues(run_id)
        self._stored: dict[int, Raw] = {}  # by id, the JSON of the entries that were read lately
        self._decoded: OrderedDict[int, tuple[Entry, int]] = OrderedDict()  # each with its size
        self._stored_bytes = self._decoded_bytes = 0

    def entries(self, ids: Iterable[int]) -> Iterator[Entry]:
        """Quickest if the ids rise."""
        return (self._decode(id, self._json(id)) for id in ids)

    def entry(self, id: int) -> Entry:
        """One entry, which is kept for a while in case it is wanted again."""
        if found := self._decoded.get(id):
            self._decoded.move_to_end(id)
            return found[0]
        while self._decoded_bytes > _MOST_DECODED_BYTES:
            self._decoded_bytes -= self._decoded.popitem(last=False)[1][1]
        entry = self._decode(id, text := self._json(id))
        self._decoded[id] = entry, len(text)
        self._decoded_bytes += len(text)
        return entry

    def is_format_0001(self, id: int) -> bool:
        self.entry(id)
        return id <= self._last_of_0001

    def step_of(self, entry: Entry) -> StepReached | None:
        """The entry that began the step which this entry is about."""
        first = self.entry(of) if (of := follows_up(entry)) else entry
        return first if isinstance(first, StepReached) else None

    def unpack(self, packed: Json) -> Json:
        """The whole value of an entry's field. It is shared, and must not be changed."""
        return self._values.unpack(packed, self)

    def keys_of(self, packed: Json) -> Iterable[str]:
        """The keys of a packed mapping. Its large values are not read."""
        items: JsonObject = packed_items(packed) or self.unpack(packed) or {}
        return items.keys()

    def item_of(self, packed: Json, key: str) -> Json:
        """The whole value under one key of a packed mapping."""
        items = packed_items(packed)
        return self.unpack(items[key]) if items else self.unpack(packed)[key]

    def read_pieces(self, run_id: str, ids: list[str], with_bases: bool) -> list[Piece]:
        pieces: list[Piece] = self._peek(
            lambda transaction: list(Reader(transaction).read_pieces(run_id, ids, with_bases))
        )
        if ids and not pieces:
            raise no_such_run(run_id)  # it was purged meanwhile
        return pieces

    def _decode(self, id: int, text: Raw) -> Entry:
        if id <= self._last_of_0001:
            return decode_0001_packed(text)
        return decode_packed(text, self._values, self)

    def _json(self, id: int) -> Raw:
        if id not in self._stored:
            self._read_from(id)
        return self._stored[id]

    def _read_from(self, id: int) -> None:
        if self._stored_bytes > _MOST_STORED_BYTES:
            self._stored, self._stored_bytes = {}, 0
        span = {"id": self.run_id, "after": id - 1, "until": id + _READ_AHEAD}
        for page in self._peek(lambda tx: tx.all(history.entries_between, **span)):
            stored = split_page(page.entries)
            self._stored.update(enumerate(stored, page.last_entry - len(stored) + 1))
            self._stored_bytes += len(page.entries)
            if page.is_format_0001:
                self._last_of_0001 = max(self._last_of_0001, page.last_entry)
        if id not in self._stored:
            raise no_such_run(self.run_id)  # it was purged meanwhile


def follows_up(entry: Entry) -> int:
    """The earlier entry that it is about, or 0. A timer of the whole run has a negative ticket."""
    return max(entry.of, 0) if isinstance(entry, FollowUp | Addressed) else 0
