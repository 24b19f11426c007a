"""What the debugger's page shows of a run, at a cost that doesn't grow with a fan-out.

It lists only the entries outside fan-outs, and those of a few items. The other items are counted.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from heapq import nsmallest
from itertools import islice

from msgspec import Struct

from queuety.client import describing
from queuety.client.entry_details import EntryDetails, ListedEntry, details_of, listed
from queuety.client.results import RunSummary
from queuety.client.timelines import entry_id
from queuety.definitions.model import Definition
from queuety.history.cache import Histories
from queuety.history.executions import Execution, Status
from queuety.history.fold import Move
from queuety.history.history import NO_ITEM, History
from queuety.records import ids
from queuety.turn.loading import Reader

ITEMS_SHOWN = 10  # of a fan-out; those that went wrong come first
FAN_OUTS_SHOWN = 10
ENTRIES_PER_PAGE = 200


class Item(Struct):
    index: int
    status: Status
    entry: int  # the one that says most about it
    note: str
    strand: str


class FanOut(Struct):
    execution: Execution
    counts: dict[Status, int]  # of the items that have begun, the most urgent status first
    items: list[Item]


class Page(Struct):
    entries: list[ListedEntry]
    earlier: int | None  # an entry on the page before
    later: int | None


class View(Struct):
    definition: Definition
    started_at: float
    picked: int | None
    failure: int | None  # the entry to look at first
    page: Page  # the one that holds `picked`, or else the last
    fan_outs: list[FanOut]
    counts: dict[str, Counter[Status]]  # by step's path, its executions in each status
    examples: dict[tuple[str, Status], int]  # by step's path and status, an entry that shows it
    latest_visits: dict[str, int]  # by state, the entry at which a machine last entered it
    moves: set[Move]


class Debugger:
    """Threads may share one."""

    def __init__(self, histories: Histories) -> None:
        self._histories, self._database = histories, histories.database

    def summary(self, run: str) -> RunSummary:
        """Cheap enough to poll: it reads neither the state nor the timeline."""
        return self._database.peek(lambda tx: describing.summaries(tx, [Reader(tx).row(run)]))[0]

    def view(
        self, run: str, entry: int | None = None, skip_items: int = 0, picks_failure: bool = False
    ) -> View:
        """The item that holds `entry` is listed, wherever it ranks."""
        with self._history(run, entry) as history:
            fold = history.fold
            failure = next(reversed(fold.failed.values())).best_error if fold.failed else None
            picked = entry or (failure if picks_failure else None)
            fan_outs = _fan_outs(history, skip_items)
            items = [NO_ITEM, *(item.strand for each in fan_outs for item in each.items)]
            shown = history.entries_of(
                items + [history.item_of(id) for id in (entry, failure) if id]
            )
            executions = filter(None, map(fold.executions.get, shown))
            return View(
                history.definition,
                history.timeline.entry(1).at,
                picked,
                failure,
                _page(history, shown, picked),
                fan_outs,
                {path: +counts for path, counts in fold.counts.items()},
                {(it.step.path, it.status): it.best_error or it.id for it in executions},
                dict(fold.latest_visits),
                set(fold.moves),
            )

    def details(self, run: str, entry: int) -> EntryDetails:
        with self._history(run, entry) as history:
            return details_of(self._database, history, entry)

    def is_unchanged(self, run: str, entry: int, since: int) -> bool:
        """Whether an entry's details are still what they were when `since` was the last entry."""
        with self._history(run, entry) as history:
            if history.last_undo > since:
                return False
            execution = listed(history, entry).execution
            return execution is None or not (execution.is_open or execution.latest > since)

    @contextmanager
    def _history(self, run: str, entry: int | None) -> Iterator[History]:
        found = self._database.peek(lambda transaction: Reader(transaction).get(run))
        if entry is not None:
            entry_id(found, entry)  # raises if the run has no such entry
        with self._histories.borrow(found) as history:
            yield history


def _page(history: History, shown: list[int], picked: int | None) -> Page:
    """Pages are counted from the end, so that the last one is full."""
    behind = len(shown) - 1 - bisect_left(shown, picked) if picked else 0
    end = len(shown) - behind // ENTRIES_PER_PAGE * ENTRIES_PER_PAGE
    start = max(end - ENTRIES_PER_PAGE, 0)
    return Page(
        [listed(history, id) for id in shown[start:end]],
        shown[start - 1] if start else None,
        shown[end] if end < len(shown) else None,
    )


def _fan_outs(history: History, skip_items: int) -> list[FanOut]:
    """Those with errors are chosen first, and then the latest."""
    counted = history.fold.fan_outs
    chosen = nsmallest(
        FAN_OUTS_SHOWN, counted.tickets(), key=lambda id: (id not in counted.with_errors, -id)
    )
    return [_fan_out(history, ticket, skip_items) for ticket in sorted(chosen)]


def _fan_out(history: History, ticket: int, skip: int) -> FanOut:
    by_status = history.fold.fan_outs.by_status(ticket)
    ranked = ((status, strand) for status, strands in by_status.items() for strand in strands)
    items = [_item(history, *each) for each in islice(ranked, skip, skip + ITEMS_SHOWN)]
    counts = {status: len(strands) for status, strands in by_status.items()}
    return FanOut(history.fold.executions[ticket], counts, items)


def _item(history: History, status: Status, strand: str) -> Item:
    kept = (id for id in reversed(history.entries_of([strand])) if id in history.lineage)
    entry = history.fold.fan_outs.errors.get(strand) or next(kept)
    return Item(ids.index_of(strand), status, entry, listed(history, entry).note, strand)
