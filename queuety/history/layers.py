"""A log of one strand's writes, which tells where each value was after any entry."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import repeat
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from msgspec import Struct

from queuety.values import Json

_CHECKPOINT_EVERY = 32  # writes
_entry_of = attrgetter("entry")


@dataclass(slots=True, eq=False, repr=False)
class Appended:
    """The list `base`, with the item that an entry appended to it."""

    base: Source | None
    entry: int


@dataclass(slots=True)
class Held:
    """A value that no entry wrote to a state, and so is held here."""

    value: Json


# Where a key's value can be read. A plain number is the entry that wrote it.
Source: TypeAlias = int | Appended | Held


class Removed(NamedTuple):
    """Stands for a key's removal. It stays if the key is written again, which then goes last."""

    key: str


Changes: TypeAlias = dict[str | Removed, Source | None]  # None is the value of a `Removed`


class _Write(Struct, gc=False):
    entry: int
    keys: tuple[str | Removed, ...]
    sources: tuple[Source | None, ...] | None  # None where each is `entry` itself


class Layer:
    __slots__ = ("_checkpoints", "_writes")

    def __init__(self) -> None:
        self._writes: list[_Write] = []
        self._checkpoints: tuple[Changes, ...] = ()  # made when they are first needed

    def write(self, entry: int, keys: tuple[str, ...]) -> None:
        self._writes.append(_Write(entry, keys, None))

    def change(self, entry: int, changes: Changes) -> None:
        self._writes.append(_Write(entry, tuple(changes), tuple(changes.values())))

    def after(self, entry: int) -> Changes:
        """All that was written up to and with an entry."""
        count = bisect_right(self._writes, entry, key=_entry_of)
        checkpoint = count // _CHECKPOINT_EVERY
        while (made := len(self._checkpoints)) < checkpoint:
            self._checkpoints += (self._replay(made, (made + 1) * _CHECKPOINT_EVERY),)
        return self._replay(checkpoint, count)

    def _replay(self, checkpoint: int, count: int) -> Changes:
        changes = dict(self._checkpoints[checkpoint - 1]) if checkpoint else {}
        for write in self._writes[checkpoint * _CHECKPOINT_EVERY : count]:
            for key, source in zip(write.keys, write.sources or repeat(write.entry), strict=False):
                if isinstance(key, Removed):
                    changes.pop(key.key, None)
                changes[key] = source
        return changes


def flatten(layers: Iterable[Changes]) -> dict[str, Source]:
    """The state that layers make, lowest first."""
    state: dict[str, Source] = {}
    for changes in layers:
        for key, source in changes.items():
            if isinstance(key, Removed):
                state.pop(key.key, None)
            elif source is not None:
                state[key] = source
    return state
