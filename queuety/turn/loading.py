"""Reads runs, with their parts, their large values and their timelines."""

from collections import deque
from collections.abc import Iterable, Iterator

from msgspec import Raw

from queuety.engine.codec import decode_position
from queuety.engine.run import Run
from queuety.errors import DatabaseError, NotFound, ValueUnreadable
from queuety.records import ids
from queuety.records.entries import Entry
from queuety.records.large_values import LargeValues
from queuety.records.parts import STRAND
from queuety.records.pieces import Piece
from queuety.records.row_ids import is_run_id, key_digest
from queuety.records.timeline import as_entry, decode_entries, split_page, upgraded
from queuety.store.database import Database
from queuety.store.queries import history
from queuety.store.queries import runs as queries
from queuety.store.queries.runs import RunRow
from queuety.store.transaction import Transaction
from queuety.turn import catalog
from queuety.values import loads

_FEWEST_ENTRIES, _MOST_ENTRIES = 8, 512  # in one read


class Reader:
    def __init__(self, transaction: Transaction) -> None:
        self.transaction = transaction

    def identify(self, references: list[str]) -> list[str]:
        """Run ids, from ids and `NAME:KEY`s. An id is not checked to exist."""
        digests = {each: key_digest(*each.split(":", 1)) for each in references if ":" in each}
        found = {}
        if digests:
            found = dict(self.transaction.all(queries.by_keys, digests=list(digests.values())))
        run_ids = [
            found.get(digests[each], "") if ":" in each else each.strip().lower()
            for each in references
        ]
        for reference, id in zip(references, run_ids, strict=True):
            if not is_run_id(id):
                raise no_such_run(reference)
        return run_ids

    def row(self, reference: str) -> RunRow:
        if row := self.transaction.first(queries.load, ids=self.identify([reference])):
            return row
        raise no_such_run(reference)

    def get(self, reference: str) -> Run:
        return self.decode(self.row(reference))

    def decode(self, row: RunRow) -> Run:
        definition = catalog.definition(self.transaction, row.revision)
        return Run(definition, decode_position(row.position), row.last_entry, self, row.position)

    def entries(self, run_id: str, after: int = 0) -> Iterator[Entry]:
        """It reads few pages at first, and more at a time as more are taken."""
        values, count = LargeValues(run_id), _FEWEST_ENTRIES
        while True:
            until = after + count
            for page in self._pages(run_id, after, until):
                stored = split_page(page.entries)
                yield from self._decode_page(page, stored[after - page.last_entry :], values)
                after = page.last_entry
            if after < until:
                return
            count = min(count * 4, _MOST_ENTRIES)

    def entries_at(self, run_id: str, ids: Iterable[int]) -> Iterator[Entry]:
        """`ids` ascend. It reads only their pages, and more at a time while they lie close."""
        values, count = LargeValues(run_id), 1
        pages: deque[history.Entries] = deque()
        stored: list[Raw] = []
        reached = 0  # the last entry in `stored`
        for id in ids:
            while id > reached:
                if not pages:
                    is_close = id <= reached + _FEWEST_ENTRIES
                    count = min(count * 2, _MOST_ENTRIES) if is_close else 1
                    pages += self._pages(run_id, id - 1, id - 1 + count)
                page = pages.popleft()
                reached, stored = page.last_entry, split_page(page.entries)
            yield from self._decode_page(page, [stored[id - reached - 1]], values)

    def _pages(self, run_id: str, after: int, until: int) -> list[history.Entries]:
        return self.transaction.all(history.entries_between, id=run_id, after=after, until=until)

    def _decode_page(
        self, page: history.Entries, stored: list[Raw], values: LargeValues
    ) -> Iterator[Entry]:
        if page.is_format_0001:
            return (as_entry(upgraded(loads(each))) for each in stored)
        return decode_entries(stored, values, self)

    def read_pieces(self, run_id: str, ids: list[str], with_bases: bool) -> list[Piece]:
        query = history.pieces_with_bases if with_bases else history.pieces
        try:
            rows = self.transaction.all(query, run=run_id, ids=ids)
        except self.transaction.dialect.errors as error:  # an expression may be reading the value
            raise ValueUnreadable(error) from error
        return list(map(Piece._make, rows))

    def fetch_strands(self, wanted: Iterable[tuple[Run, str]]) -> None:
        """Read in one go the items' strands that would otherwise be read one by one."""
        missing: dict[str, tuple[Run, str]] = {}
        for run, strand in wanted:
            while ids.is_in_item(strand):
                if (key := STRAND + strand) not in run.parts.loaded:
                    missing[f"{run.id}:{key}"] = run, key
                strand = ids.parent_of(strand)
        if missing:
            for id, value in self.transaction.all(queries.read_parts, ids=list(missing)):
                run, key = missing[id]
                run.parts.loaded[key] = Run.decode_strand(value)

    def read_parts(self, run_id: str, keys: list[str]) -> list[tuple[str, str]]:
        rows = self.transaction.all(queries.read_parts, ids=[f"{run_id}:{key}" for key in keys])
        return [(id[len(run_id) + 1 :], value) for id, value in rows]

    def list_parts(self, run_id: str, prefix: str) -> list[str]:
        low = f"{run_id}:{prefix}"
        rows = self.transaction.all(queries.list_parts, low=low, high=f"{low}~")
        return [id[len(run_id) + 1 :] for (id,) in rows]

    def scan_parts(self, run_id: str, prefix: str) -> Iterator[tuple[str, str]]:
        low = f"{run_id}:{prefix}"
        for id, value in self.transaction.all(queries.scan_parts, low=low, high=f"{low}~"):
            yield id[len(run_id) + 1 :], value


class LateReader:
    """Reads large values outside any turn, for a handler's thread. They never change."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def read_pieces(self, run_id: str, ids: list[str], with_bases: bool) -> list[Piece]:
        try:
            return self.database.peek(lambda tx: Reader(tx).read_pieces(run_id, ids, with_bases))
        except DatabaseError as error:
            raise ValueUnreadable(error) from error


def no_such_run(reference: str) -> NotFound:
    return NotFound(f"There is no run {reference!r}. Give an id from `queuety list`, or NAME:KEY.")
