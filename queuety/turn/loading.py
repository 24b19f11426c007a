"""Reads runs and their parts."""

from collections.abc import Iterable, Iterator

from queuety.engine.codec import decode_position
from queuety.engine.run import STRAND_PART, Run
from queuety.errors import NotFound
from queuety.store.queries import runs as queries
from queuety.store.queries.runs import RunRow
from queuety.store.transaction import Transaction
from queuety.turn import catalog
from queuety.turn.names import is_run_id, key_digest
from queuety.values import JsonObject, loads

_PAGES = 500


class Reader:
    def __init__(self, transaction: Transaction) -> None:
        self.transaction = transaction

    def identify(self, references: list[str]) -> list[str]:
        """Run ids, from ids and `NAME:KEY`s. An id is not checked to exist."""
        digests = {each: key_digest(*each.split(":", 1)) for each in references if ":" in each}
        found = {}
        if digests:
            found = dict(self.transaction.all(queries.by_keys, digests=list(digests.values())))
        ids = [
            found.get(digests[each], "") if ":" in each else each.strip().lower()
            for each in references
        ]
        for reference, id in zip(references, ids, strict=True):
            if not is_run_id(id):
                raise no_such_run(reference)
        return ids

    def row(self, reference: str) -> RunRow:
        if row := self.transaction.first(queries.load, ids=self.identify([reference])):
            return row
        raise no_such_run(reference)

    def get(self, reference: str) -> Run:
        return self.decode(self.row(reference))

    def decode(self, row: RunRow) -> Run:
        definition = catalog.definition(self.transaction, row.revision)
        return Run(definition, decode_position(row.position), row.last_entry, self)

    def entries(self, run_id: str, after: int = 0) -> Iterator[JsonObject]:
        while True:
            pages = self.transaction.all(queries.entries, id=run_id, after=after, pages=_PAGES)
            for (page,) in pages:
                entries = [entry for entry in loads(page) if entry["id"] > after]
                yield from entries
                after = entries[-1]["id"]
            if len(pages) < _PAGES:
                return

    def fetch_strands(self, wanted: Iterable[tuple[Run, str]]) -> None:
        """Read in one go the items' strands that would otherwise be read one by one."""
        missing: dict[str, tuple[Run, str]] = {}
        for run, strand in wanted:
            while "#" in strand:
                if (key := STRAND_PART + strand) not in run.parts.loaded:
                    missing[f"{run.id}:{key}"] = run, key
                strand = strand.rpartition("/")[0]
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


def no_such_run(reference: str) -> NotFound:
    return NotFound(f"There is no run {reference!r}. Give an id from `queuety list`, or NAME:KEY.")
