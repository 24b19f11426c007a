"""`retry`, `cancel`, `pause` and `resume`, for given runs or for those that match a filter."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any, Protocol, cast, overload

from queuety.client import describing
from queuety.client.base import Base
from queuety.client.inspecting import check_filters, find_runs
from queuety.client.results import RunStatus, RunSummary
from queuety.engine.commands import can_retry, objection
from queuety.engine.inputs import Cancel, Pause, Resume, Retry
from queuety.errors import InvalidInput, Refused
from queuety.store.queries.runs import LIVE, load
from queuety.store.transaction import Transaction
from queuety.turn.loading import no_such_run
from queuety.turn.turn import Turn

Command = Cancel | Retry | Pause | Resume
_PAGE = 500
_MESSAGE_ROUNDS = 200


class Verb(Protocol):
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


class Steering(Base):
    """Given runs change all or not at all. A filter passes over runs that the verb doesn't fit."""

    @property
    def retry(self) -> Verb:
        """Go on from where a run failed, or repeat its failed compensations."""
        return self._verb(Retry, ("failed",))

    @property
    def cancel(self) -> Verb:
        """End a run and its child workflows. With `force=True`, skip any cleaning up."""
        return self._verb(Cancel, LIVE)

    @property
    def pause(self) -> Verb:
        """Start nothing more of a run. Handlers that are executing finish."""
        return self._verb(Pause, ("running", "waiting"))

    @property
    def resume(self) -> Verb:
        return self._verb(Resume, ("paused",))

    def _verb(self, command: type[Command], statuses: Sequence[str]) -> Verb:
        return cast(Verb, partial(self._steer, command, statuses))

    def _steer(
        self,
        kind_of_command: Callable[..., Command],
        statuses: Sequence[str],
        runs: str | Sequence[str] | None = None,
        *,
        name: str | None = None,
        kind: str | None = None,
        status: str | None = None,
        limit: int | None = None,
        **options: bool,
    ) -> RunStatus | list[RunSummary]:
        command = kind_of_command(**options)
        filters = check_filters(name=name, kind=kind, status=status)
        if (runs is None) == (not filters):
            raise InvalidInput("Give runs, or else a filter: a name, a kind or a status.")
        if isinstance(runs, str):
            (changed,) = self._command(command, [runs], strict=True)
            return self.database.read(lambda tx: describing.read_status(tx, changed))
        if runs is not None:
            return self._summaries(self._command(command, list(runs), strict=True))
        done: list[RunSummary] = []
        for each in [status] if status else statuses:
            before = None
            while limit is None or len(done) < limit:
                size = _PAGE if limit is None else min(_PAGE, limit - len(done))
                find = partial(
                    find_runs, filters={**filters, "status": each}, limit=size, before=before
                )
                rows: list[Any] = self._read_or([], find)
                if not (ids := [row.id for row in rows]):
                    break
                done += self._summaries(self._command(command, ids, strict=False))
                before = ids[-1]
        return done

    def _command(self, command: Command, references: list[str], strict: bool) -> list[str]:
        """Returns the ids of the runs that it changed."""

        def work(turn: Turn) -> list[str]:
            ids = dict(zip(turn.identify(references), references, strict=True))
            turn.lock(ids)
            changed = []
            for id, reference in ids.items():
                run = turn.runs.get(id)
                if run and not (reason := objection(run, command)):
                    if strict or not isinstance(command, Retry) or can_retry(run):
                        turn.drive(run, copy(command))
                        changed.append(id)
                elif strict:
                    verb = type(command).__name__.lower()
                    raise (
                        Refused(f"Can't {verb} run {id}: {reason}.")
                        if run
                        else no_such_run(reference)
                    )
            return changed

        changed: list[str] = self._change(work)
        return changed

    def _summaries(self, ids: list[str]) -> list[RunSummary]:
        """Read anew, since a child's answer may have changed a run once more."""

        def read(transaction: Transaction) -> list[RunSummary]:
            rows = {row.id: row for row in transaction.all(load, ids=ids)}
            return describing.summaries(transaction, [rows[id] for id in ids if id in rows])

        return self.database.read(read)

    def _change(self, work: Callable[[Turn], Any]) -> Any:
        """Commit a turn, then deliver its messages, so that children follow with no worker up."""

        def commit(work: Callable[[Turn], Any], transaction: Transaction) -> tuple[Any, set[str]]:
            result = work(turn := Turn(transaction))
            return result, {target for writer in turn.write() for target, _ in writer.messages}

        def deliver(targets: set[str], turn: Turn) -> None:
            turn.lock(targets)
            for run, happening in turn.take_messages(targets):
                turn.drive(run, happening)

        result, targets = self.database.write(partial(commit, work))
        for _ in range(_MESSAGE_ROUNDS):
            if not targets:
                break
            _, targets = self.database.write(partial(commit, partial(deliver, targets)))
        return result
