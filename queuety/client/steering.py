"""`retry`, `cancel`, `pause` and `resume`, for given runs or for those that match a filter."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import overload

from queuety.client import describing
from queuety.client.inspecting import check_filters, find_runs
from queuety.client.results import RunStatus, RunSummary
from queuety.client.transactions import change, read_or
from queuety.engine.commands import can_retry, objection
from queuety.errors import InvalidInput, Refused
from queuety.records.inputs import Cancel, Pause, Resume, Retry
from queuety.store.database import Database
from queuety.store.queries.runs import LIVE, load
from queuety.store.transaction import Transaction
from queuety.turn.loading import no_such_run
from queuety.turn.turn import Turn

Command = Cancel | Retry | Pause | Resume
_PAGE = 500
# The statuses that a filter looks through, unless it names one.
_STATUSES: dict[object, Sequence[str]] = {
    Retry: ("failed",),
    Cancel: LIVE,
    Pause: ("running", "waiting"),
    Resume: ("paused",),
}


class Steer:
    """One of the four verbs, bound to a database. They share this signature."""

    def __init__(self, database: Database, command: Callable[..., Command]) -> None:
        self._database, self._command = database, command

    @overload
    def __call__(self, runs: str, **options: bool) -> RunStatus: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(
        self,
        runs: Sequence[str] | None = None,
        *,
        name: str | None = None,
        kind: str | None = None,
        status: str | None = None,
        limit: int | None = None,
        **options: bool,
    ) -> list[RunSummary]: ...
    def __call__(  # type: ignore[misc]
        self,
        runs: str | Sequence[str] | None = None,
        *,
        name: str | None = None,
        kind: str | None = None,
        status: str | None = None,
        limit: int | None = None,
        **options: bool,
    ) -> RunStatus | list[RunSummary]:
        """Given runs change all or none. A filter passes over runs that the verb doesn't fit."""
        database, command = self._database, self._command(**options)
        filters = check_filters(name=name, kind=kind, status=status)
        if (runs is None) == (not filters):
            raise InvalidInput("Give runs, or else a filter: a name, a kind or a status.")
        if runs is None:
            return _steer_matching(database, command, filters, limit)
        references = [runs] if isinstance(runs, str) else list(runs)
        changed = change(database, partial(_steer, command, references, strict=True))
        if isinstance(runs, str):
            return database.read(lambda tx: describing.read_status(tx, changed[0]))
        return _summaries(database, changed)


def _steer_matching(
    database: Database, command: Command, filters: dict[str, str], limit: int | None
) -> list[RunSummary]:
    """A page of runs at a time, each page in a transaction of its own."""
    done: list[RunSummary] = []
    for status in [filters["status"]] if "status" in filters else _STATUSES[type(command)]:
        before, matching = None, {**filters, "status": status}
        while limit is None or len(done) < limit:
            size = _PAGE if limit is None else min(_PAGE, limit - len(done))
            find = partial(find_runs, filters=matching, limit=size, before=before)
            if not (ids := [row.id for row in read_or(database, None, find) or ()]):
                break
            changed = change(database, partial(_steer, command, ids, strict=False))
            done += _summaries(database, changed)
            before = ids[-1]
    return done


def _steer(command: Command, references: list[str], turn: Turn, strict: bool) -> list[str]:
    """Returns the ids of the runs that changed. If `strict`, a run that can't is an error."""
    ids = dict(zip(turn.identify(references), references, strict=True))
    turn.lock(ids)
    changed = []
    for id, reference in ids.items():
        if (run := turn.runs.get(id)) is None:
            if strict:
                raise no_such_run(reference)
        elif reason := objection(run, command):
            if strict:
                raise Refused(f"Can't {type(command).__name__.lower()} run {id}: {reason}.")
        elif strict or not isinstance(command, Retry) or can_retry(run):
            turn.drive(run, copy(command))
            changed.append(id)
    return changed


def _summaries(database: Database, ids: list[str]) -> list[RunSummary]:
    """Read anew, since a child's answer may have changed a run once more."""

    def read(transaction: Transaction) -> list[RunSummary]:
        rows = {row.id: row for row in transaction.all(load, ids=ids)}
        return describing.summaries(transaction, [rows[id] for id in ids if id in rows])

    return database.read(read)
