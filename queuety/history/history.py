"""A run's fold, kept up to date by reading only the entries that are new."""

from collections import defaultdict
from collections.abc import Iterable
from heapq import merge
from sys import intern

from queuety.definitions.model import Definition
from queuety.definitions.steps import ForEach
from queuety.history.fold import Fold
from queuety.history.lineage import Lineage, Undo, undoes_entries, undos_among
from queuety.history.states import States
from queuety.history.timeline import Timeline, follows_up
from queuety.history.values import State
from queuety.records import entries, ids, inputs
from queuety.records.entries import Entry

NO_ITEM = ""
_PACING = "pacing"  # stands in for an item, to keep apart the timers by which fan-outs pace items


class History:
    """Besides the fold, it knows which item of a fan-out each entry is about, undone or not."""

    def __init__(self, definition: Definition, timeline: Timeline) -> None:
        self.definition, self.timeline = definition, timeline
        self.fold = Fold(definition, timeline)
        self.lineage = Lineage([], 0)  # the entries that no rewind has undone
        self.is_intact = True  # false once an error has cut `catch_up` short
        self._undos: list[Undo] = []
        self._items: list[str] = []  # of each entry
        self._by_item: dict[str, list[int]] = defaultdict(list)
        self._fan_outs: set[int] = set()  # their tickets

    @property
    def last_entry(self) -> int:
        return len(self._items)

    @property
    def last_undo(self) -> int:
        """The latest entry that undid others, or 0."""
        return self._undos[-1].id if self._undos else 0

    def catch_up(self, last_entry: int) -> None:
        """After a rewind, the fold starts over with the entries that still count."""
        known_undos, self.is_intact = len(self._undos), False
        for entry in self.timeline.entries(range(self.last_entry + 1, last_entry + 1)):
            self._index(entry)
            if len(self._undos) == known_undos:
                self.fold.apply(entry)
        self.lineage = Lineage(self._undos, self.last_entry)
        if len(self._undos) > known_undos:
            self.fold = Fold(self.definition, self.timeline)
            for entry in self.timeline.entries(self.lineage):
                self.fold.apply(entry)
        self.is_intact = True

    def item_of(self, entry: int) -> str:
        return self._items[entry - 1]

    def entries_of(self, items: Iterable[str]) -> list[int]:
        """The ids of the entries about some items, in order."""
        return list(merge(*(self._by_item.get(item, ()) for item in set(items))))

    def fold_up_to(self, entry: int) -> Fold:
        """A fold of only what one entry depends on. It serves for an entry that was undone."""
        item, lineage = self.item_of(entry), Lineage(self._undos, entry)
        items = [NO_ITEM, item]
        while item := ids.innermost_item(ids.parent_of(item)):
            items.append(item)
        fold = Fold(self.definition, self.timeline)
        for each in self.timeline.entries(id for id in self.entries_of(items) if id in lineage):
            fold.apply(each)
        return fold

    def _index(self, entry: Entry) -> None:
        item = NO_ITEM
        if isinstance(entry, entries.StepReached):
            item = intern(ids.innermost_item(entry.strand))
            if isinstance(self.definition.steps[entry.path], ForEach):
                self._fan_outs.add(entry.id)
        elif of := follows_up(entry):
            is_pacing = isinstance(entry, inputs.Woke) and of in self._fan_outs
            item = _PACING if is_pacing else self.item_of(of)
        elif isinstance(entry, entries.BranchMerged):
            item = self.item_of(ids.membership(entry.strand).group)
        elif isinstance(entry, Undo) and undoes_entries(entry):
            self._undos.append(entry)
        self._items.append(item)
        self._by_item[item].append(entry.id)


def state_after(definition: Definition, timeline: Timeline, entry: int) -> State:
    """The run's own state just after an entry. Nothing else of the fold is made."""
    states = States(definition, timeline)
    for each in timeline.entries(range(1, entry + 1)):
        if undoes_entries(each):
            undos = undos_among(timeline.entries(range(each.id, entry + 1)))
            states = States(definition, timeline)
            for kept in timeline.entries(Lineage(undos, entry)):
                states.apply(kept)
            break
        states.apply(each)
    return states.after(entry)
