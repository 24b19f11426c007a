"""Looking at runs."""

from collections.abc import Iterator
from typing import Any, overload

from queuety.client import describing, notes
from queuety.client.operating import Operating
from queuety.client.polling import ticks
from queuety.client.results import (
    Artifact,
    Chunk,
    LogLine,
    Overview,
    Record,
    RunStatus,
    RunSummary,
    Trace,
)
from queuety.engine.history import state_after
from queuety.engine.run import Run
from queuety.errors import InvalidInput, NotFound, WaitTimeout, did_you_mean
from queuety.store.queries import runs
from queuety.store.queries.runs import RunRow
from queuety.store.transaction import Transaction
from queuety.times import format_duration, iso
from queuety.turn import artifacts
from queuety.turn.loading import Reader, no_such_run
from queuety.turn.names import is_storable
from queuety.values import JsonObject

STATUSES = (*runs.LIVE, *runs.ENDED)
KINDS = ("workflow", "machine")
_TIMES = ("at", "started_at", "finished_at", "not_before", "sent_at")
_INTERNAL = ("origin", "watcher", "reads", "as_of")


class Inspecting(Operating):
    @overload
    def status(self, run: str) -> RunStatus: ...
    @overload
    def status(self, run: None = None) -> Overview: ...
    def status(self, run: str | None = None) -> RunStatus | Overview:
        """One run; or, without one, the queues, the workers and the counts."""
        if run is None:
            return self.overview()
        return self.database.read(lambda tx: describing.read_status(tx, run))

    def wait(self, run: str, timeout: float | None = None) -> RunStatus:
        """Return the run once it has ended, however it ended."""
        (id,) = self.database.peek(lambda tx: Reader(tx).identify([run]))
        status = None
        for _ in ticks(timeout):
            if (status := self._status_word(id)) in runs.ENDED:
                return self.status(id)
        raise WaitTimeout(f"Run {id} is still {status} after {format_duration(timeout or 0)}.")

    def list_runs(
        self,
        *,
        name: str | None = None,
        kind: str | None = None,
        status: str | None = None,
        parent_id: str | None = None,
        limit: int = 50,
        before: str | None = None,
    ) -> list[RunSummary]:
        """Newest first. For the next page, give the last id as `before`."""
        filters = check_filters(name=name, kind=kind, status=status, parent_id=parent_id)
        if not 1 <= limit < 2**31:
            raise InvalidInput("The limit must be at least 1.")

        def read(transaction: Transaction) -> list[RunSummary]:
            reader = Reader(transaction)
            if parent_id is not None:
                (filters["parent_id"],) = reader.identify([parent_id])
            rows = find_runs(transaction, filters, limit, before and reader.identify([before])[0])
            return describing.summaries(transaction, rows)

        return self._read_or([], read)

    def timeline(self, run: str, *, after: int = 0) -> list[Record]:
        """Oldest first. An entry's `of` is the id of the entry that it follows up."""

        def read(transaction: Transaction) -> list[Record]:
            reader = Reader(transaction)
            entries = reader.entries(reader.row(run).id, after)
            steps: dict[int, str] = {}
            return [_shown(entry, steps) for entry in entries]

        return self.database.read(read)

    def state_at(self, run: str, entry: int | str) -> JsonObject:
        """The state just after an entry of the timeline."""

        def read(transaction: Transaction) -> JsonObject:
            reader = Reader(transaction)
            found = reader.get(run)
            last = entry_id(found, entry)
            entries = [each for each in reader.entries(found.id) if each["id"] <= last]
            return state_after(found.definition, entries)

        return self.database.read(read)

    def trace(self, run: str) -> Trace:
        """All that a debugger needs of a run."""
        from queuety.client.tracing import trace

        return self.database.read(lambda transaction: trace(transaction, run))

    def logs(self, run: str) -> list[LogLine]:
        return self.database.read(lambda tx: notes.Notes(Reader(tx).row(run).id).read(tx, "log"))

    def stream(self, run: str, *, after: int = 0, timeout: float | None = None) -> Iterator[Chunk]:
        """A run's chunks, past and to come, until it ends."""
        return self.follow(run, kinds=("chunk",), after=after, timeout=timeout)

    def follow(
        self,
        run: str,
        *,
        kinds: tuple[str, ...] = ("log", "chunk"),
        after: int = 0,
        timeout: float | None = None,
    ) -> Iterator[Any]:
        """Its log lines and chunks as they come. With `timeout=0`, only those so far."""
        reading = notes.Notes(self.database.peek(lambda tx: Reader(tx).row(run).id), after)
        for _ in ticks(timeout):
            ended = self._status_word(reading.run_id) in runs.ENDED
            yield from self.database.read(lambda tx: reading.read(tx, *kinds))
            if ended or timeout == 0:
                return
        raise WaitTimeout(
            f"Run {reading.run_id} has not ended after {format_duration(timeout or 0)}."
        )

    @overload
    def artifacts(self, run: str, key: None = None) -> list[Artifact]: ...
    @overload
    def artifacts(self, run: str, key: str) -> Any: ...
    def artifacts(self, run: str, key: str | None = None) -> Any:
        """A run's artifacts; or the content of one, as the bytes, text or JSON that was stored."""

        def read(transaction: Transaction) -> Any:
            id = Reader(transaction).row(run).id
            return (
                notes.artifacts_of(transaction, id)
                if key is None
                else artifacts.get(transaction, id, key)
            )

        return self.database.read(read)

    def _status_word(self, id: str) -> str:
        if row := self.database.peek(lambda tx: tx.first(runs.statuses, ids=[id])):
            return row.status
        raise no_such_run(id)


def check_filters(**filters: str | None) -> dict[str, str]:
    for key, choices in (("status", STATUSES), ("kind", KINDS)):
        if (value := filters.get(key)) is not None and value not in choices:
            hint = did_you_mean(value, choices) or f" Use one of: {', '.join(choices)}."
            raise InvalidInput(f"{value!r} is not a {key}.{hint}")
    return {key: value for key, value in filters.items() if value is not None}


def find_runs(
    transaction: Transaction, filters: dict[str, str], limit: int, before: str | None
) -> list[RunRow]:
    if not all(map(is_storable, filters.values())):
        return []
    statuses = [filters["status"]] if "status" in filters else list(STATUSES)
    query = runs.page(frozenset(filters))
    return transaction.all(query, **filters, statuses=statuses, limit=limit, before=before or "~")


def entry_id(run: Run, entry: int | str) -> int:
    text = str(entry).strip()
    if not (text.isdecimal() and len(text) < 20 and 1 <= int(text) <= run.seq):
        raise NotFound(f"Run {run.id} has no entry {entry}. Its timeline goes from 1 to {run.seq}.")
    return int(text)


def _shown(entry: JsonObject, steps: dict[int, str]) -> Record:
    shown = Record({"id": entry["id"], "kind": entry["kind"], **entry})
    if entry["kind"] == "step_started":
        steps[entry["id"]] = entry["step"]
    elif entry.get("of") in steps:
        shown["step"] = steps[entry["of"]]
    for field in _INTERNAL:
        shown.pop(field, None)
    shown.update({field: iso(entry[field]) for field in _TIMES if field in entry})
    return shown
