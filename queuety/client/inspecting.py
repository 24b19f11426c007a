"""Looking at runs."""

from collections.abc import Iterator
from typing import Any

from queuety.client import describing, notes
from queuety.client.polling import ticks
from queuety.client.results import (
    RunStatus,
    RunSummary,
)
from queuety.client.transactions import read_or
from queuety.errors import InvalidInput, WaitTimeout, did_you_mean
from queuety.records.row_ids import is_storable
from queuety.store.database import Database
from queuety.store.queries import runs
from queuety.store.queries.runs import RunRow
from queuety.store.transaction import Transaction
from queuety.times import format_duration
from queuety.turn.loading import Reader, no_such_run

STATUSES = (*runs.LIVE, *runs.ENDED)
KINDS = ("workflow", "machine")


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


def follow(
    database: Database, run: str, kinds: tuple[str, ...], after: int, timeout: float | None
) -> Iterator[Any]:
    id = database.peek(lambda tx: Reader(tx).row(run).id)
    for _ in ticks(timeout):
        ended = _status_word(database, id) in runs.ENDED
        for note in notes.of_tasks(database, id, kinds, notes.ALL_TASKS, after):
            after = note.id
            yield note
        if ended or timeout == 0:
            return
    raise WaitTimeout(f"Run {id} has not ended after {format_duration(timeout or 0)}.")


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
