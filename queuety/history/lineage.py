"""Which entries count, once rewinds have undone others."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from queuety.records.entries import Entry
from queuety.records.inputs import Forked, Rewound

Undo = Rewound | Forked


def undoes_entries(entry: Entry) -> bool:
    return isinstance(entry, Undo) and entry.last_kept < entry.id - 1


def undos_among(entries: Iterable[Entry]) -> list[Undo]:
    return [entry for entry in entries if isinstance(entry, Undo) and undoes_entries(entry)]


class Lineage:
    """The ids of the entries that lead to entry `last`, in order."""

    def __init__(self, undos: Sequence[Undo], last: int) -> None:
        spans = []
        for undo in reversed(undos):
            if undo.id <= last:
                spans.append(range(undo.id, last + 1))
                last = undo.last_kept
        self._spans = [range(1, last + 1), *reversed(spans)]

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self._spans)

    def __contains__(self, id: int) -> bool:
        return id in self._spans[bisect_right(self._spans, id, key=lambda span: span.start) - 1]
