"""Looking at runs."""

from collections.abc import Iterator
from typing import Any

from queuety.client import describing, notes
from queuety.client.polling import ticks
from queuety.client.results import (
    Record,
    RunStatus,
    RunSummary,
)
from queuety.client.transactions import read_or
from queuety.engine.history import state_after
from queuety.engine.run import Run
from queuety.errors import InvalidInput, NotFound, WaitTimeout, did_you_mean
from queuety.store.database import Database
from queuety.store.queries import runs
from queuety.store.queries.runs import RunRow
from queuety.store.transaction import Transaction
from queuety.times import format_duration, iso
from queuety.turn.loading import Reader, no_such_run
from queuety.turn.names import is_storable
from queuety.values import JsonObject

STATUSES = (*runs.LIVE, *runs.ENDED)
KINDS = ("workflow", "machine")
_TIMES = ("at", "started_at", "finished_at", "not_before", "sent_at")
_INTERNAL = ("origin", "watcher", "reads", "as_of", "point")


def status(database: Database, run: str) -> RunStatus:
    return database.read(lambda transaction: describing.read_status(transaction, run))


def wait(database: Database, run: str, timeout: float | None) -> RunStatus:
    (id,) = database.peek(lambda tx: Reader(tx).identify([run]))
    word = None
    for _ in ticks(timeout):
        if (word := _status_word(database, id)) in runs.ENDED:
            return status(database, id)
    raise WaitTimeout(f"Run {id} is still {word} after {format_duration(timeout or 0)}.")


def list_runs(
    database: Database, filters: dict[str, str], limit: int, before: str | None
) -> list[RunSummary]:
    if not 1 <= limit < 2**31:
        raise InvalidInput("The limit must be at least 1.")

    def read(transaction: Transaction) -> list[RunSummary]:
        reader = Reader(transaction)
        if "parent_id" in filters:
            (filters["parent_id"],) = reader.identify([filters["parent_id"]])
        rows = find_runs(transaction, filters, limit, before and reader.identify([before])[0])
        return describing.summaries(transaction, rows)

    return read_or(database, [], read)


def timeline(database: Database, run: str, after: int) -> list[Record]:
    def read(transaction: Transaction) -> list[Record]:
        reader = Reader(transaction)
        entries = reader.entry_dicts(reader.row(run).id, after)
        steps: dict[int, str] = {}
        return [_shown(entry, steps) for entry in entries]

    return database.read(read)


def state_at(database: Database, run: str, entry: int | str) -> JsonObject:
    def read(transaction: Transaction) -> JsonObject:
        reader = Reader(transaction)
        found = reader.get(run)
        last = entry_id(found, entry)
        entries = [each for each in reader.entry_dicts(found.id) if each["id"] <= last]
        return state_after(found.definition, entries)

    return database.read(read)


def follow(
    database: Database, run: str, kinds: tuple[str, ...], after: int, timeout: float | None
) -> Iterator[Any]:
    cursor = notes.Notes(database.peek(lambda tx: Reader(tx).row(run).id), after)
    for _ in ticks(timeout):
        ended = _status_word(database, cursor.run_id) in runs.ENDED
        yield from database.read(lambda tx: cursor.read(tx, *kinds))
        if ended or timeout == 0:
            return
    raise WaitTimeout(f"Run {cursor.run_id} has not ended after {format_duration(timeout or 0)}.")


def _status_word(database: Database, id: str) -> str:
    """Such as `running`. It reads nothing else of the run, so it is cheap to poll."""
    if row := database.peek(lambda tx: tx.first(runs.statuses, ids=[id])):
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
