"""Parts: what is stored apart from a run's row, and read only when it is needed.

A part's key starts with its kind:

| key | holds |
|---|---|
| `strand:ID` | the strand of an item, or of a branch inside one |
| `page:LIST:NUMBER` | a full page of a `PagedList` |
| `segment:...` | older writes of a `Layer` |
| `event-key:DIGEST` | the entry of the event that used an event key |
| `kept:ENTRY` | that a rewind has delivered again the event that first came at this entry |
| `awaited:TICKET:RUN` | the places that a run has in the list of a `wait_for_runs` |
| `dismissed:TICKET` | a cancelled child that no step waits for, until its handlers have stopped |
| `provisional:TICKET` | the `Compensation` of a cancelled step, in case it succeeds after all |
| `late:TICKET` | the output of a step that succeeded after it was set aside |
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from msgspec import Raw

from queuety.values import loads

INLINE_BYTES = 4096  # what outgrows this moves from the run's row to a part
MOST_CACHED = 5000
SEGMENT = "segment:"
STRAND = "strand:"


class PartSource(Protocol):
    def read_parts(self, run_id: str, keys: list[str]) -> Iterable[tuple[str, str]]: ...

    def list_parts(self, run_id: str, prefix: str) -> Iterable[str]: ...

    def scan_parts(self, run_id: str, prefix: str) -> Iterable[tuple[str, str]]: ...


class PartMissing(Exception):
    """The run changed while it was read without its lock."""


class Parts:
    __slots__ = ("changed", "loaded", "run_id", "source", "unrecorded", "unstored")

    def __init__(self, run_id: str, source: PartSource | None) -> None:
        self.run_id = run_id
        self.source = source  # None while nothing is stored
        self.loaded: dict[str, Any] = {}
        self.changed: dict[str, Any] = {}  # since they were last written; None drops the part
        self.unrecorded: dict[str, Any] = {}  # likewise, since the last restore point
        self.unstored: set[str] = set()  # the changed ones that have no row

    def find(self, key: str, decode: Callable[[str], Any] = loads) -> Any:
        if key not in self.loaded and self.source:
            for _, text in self.source.read_parts(self.run_id, [key]):
                self.loaded[key] = decode(text)
        return self.loaded.get(key)

    def get(self, key: str, decode: Callable[[str], Any] = loads) -> Any:
        if (value := self.find(key, decode)) is None:
            raise PartMissing(key)
        return value

    def scan(self, prefix: str, decode: Callable[[str], Any]) -> list[Any]:
        for key, text in self.source.scan_parts(self.run_id, prefix) if self.source else ():
            if key not in self.loaded:
                self.loaded[key] = decode(text)
        found = self.loaded.items()
        return [value for key, value in found if value is not None and key.startswith(prefix)]

    def walk(self, prefix: str, decode: Callable[[str], Any]) -> Iterator[Any]:
        """The parts under a prefix, shorter keys first. They are read as they are asked for."""
        stored = self.source.list_parts(self.run_id, prefix) if self.source else ()
        keys = {*stored, *(key for key in self.loaded if key.startswith(prefix))}
        ordered, done = sorted(sorted(keys), key=len), 0
        while batch := ordered[done : 4 * done + 4]:
            done += len(batch)
            if self.source and (unread := [key for key in batch if key not in self.loaded]):
                found = self.source.read_parts(self.run_id, unread)
                self.loaded.update((key, decode(text)) for key, text in found)
            yield from (value for key in batch if (value := self.loaded.get(key)) is not None)

    def add(self, key: str, value: object) -> None:
        """Put a part that is known not to be stored."""
        if key not in self.changed:
            self.unstored.add(key)
        self.put(key, value)

    def put(self, key: str, value: object) -> None:
        self.loaded[key] = self.changed[key] = self.unrecorded[key] = value

    def drop(self, key: str) -> None:
        self.put(key, None)
        if key in self.unstored:
            self.unstored.remove(key)
            del self.changed[key], self.loaded[key]

    def everything(self) -> dict[str, Any]:
        """All parts, of which those that aren't loaded stay undecoded."""
        if not (self.source or self.loaded):
            return {}
        stored = self.source.scan_parts(self.run_id, "") if self.source else ()
        found = {key: Raw(text) for key, text in stored} | self.loaded
        return {key: value for key, value in found.items() if value is not None}

    def stored(self) -> None:
        """Call it once the changes are written."""
        for key, value in self.changed.items():
            if value is None:
                del self.loaded[key]
        self.changed, self.unstored = {}, set()
        if len(self.loaded) > MOST_CACHED:
            self.loaded = self.unchanging()

    def unchanging(self) -> dict[str, Any]:
        """The loaded parts that never change, and so are still right after others' turns."""
        return {key: value for key, value in self.loaded.items() if key.startswith(SEGMENT)}
