"""The `Queuety` class. The command line, the HTTP API and the web pages are thin layers over it.

Each method names its arguments here, and leaves the work to a function in a module beside this one.
A module that imports the linter or the worker is imported only by the methods that need it.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self, overload

from sqlalchemy import URL, Engine

from queuety.client import (
    dispatching,
    inspecting,
    notes,
    operating,
    publishing,
    sending,
    time_travel,
    timelines,
)
from queuety.client.aio import Aio
from queuety.client.arguments import Delay, Duration, PathLike, Paths, path_list, worker_settings
from queuety.client.results import (
    Applied,
    Artifact,
    Chunk,
    DefinitionInfo,
    LogLine,
    Metrics,
    Overview,
    Purged,
    Record,
    RunStatus,
    RunSummary,
    ScheduleInfo,
    Sent,
    Trace,
)
from queuety.client.steering import Steer
from queuety.definitions.model import Definition
from queuety.history.cache import Histories
from queuety.records.inputs import Cancel, Pause, Resume, Retry
from queuety.store.database import Database
from queuety.times import parse_duration
from queuety.upgrade import migrate_data
from queuety.values import JsonObject
from queuety.worker.settings import Settings

if TYPE_CHECKING:
    from queuety.lint import Problem
    from queuety.worker.slots import Loader

DEFAULT_DATABASE = "queuety.db"


class Queuety:
    """Everything that can be done with one database. Threads and forks may share one."""

    _loader: Loader | None = None  # gives `send` its guards in place of an import, as mocks do

    def __init__(
        self, db: PathLike | URL | Engine | None = None, *, app_dir: PathLike | None = None
    ) -> None:
        """Nothing is opened or created until it is needed."""
        self.database = Database(
            db or os.environ.get("QUEUETY_DB") or DEFAULT_DATABASE, migrate_data
        )
        self.app_dir = str(Path(app_dir or os.environ.get("QUEUETY_APP_DIR") or ".").resolve())
        self.histories = Histories(self.database)

    def close(self) -> None:
        """Close idle connections. Later calls open new ones."""
        self.histories.clear()
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Queuety {self.database}>"

    @cached_property
    def aio(self) -> Any:
        """The same methods, for `await`."""
        return Aio(self)

    # Start and send

    def dispatch(
        self,
        name: str,
        payload: object = None,
        *,
        key: object = None,
        delay: Delay = None,
        priority: str | None = None,
        version: str | None = None,
        connection: Any = None,
    ) -> str:
        """Start a run, and return its id. With a key that was used before, return that run's."""
        requests = [dispatching.Request(payload, key)]
        batch = dispatching.Batch(name, requests, delay, priority, version)
        return dispatching.dispatch(self.database, batch, connection)[0]

    def dispatch_many(
        self,
        name: str,
        payloads: Iterable[object],
        *,
        delay: Delay = None,
        priority: str | None = None,
        version: str | None = None,
        connection: Any = None,
        labels: Sequence[str] | None = None,
    ) -> list[str]:
        """Start a run for each payload, all or none. An error names a payload by its label."""
        requests = dispatching.labelled(payloads, labels)
        batch = dispatching.Batch(name, requests, delay, priority, version)
        return dispatching.dispatch(self.database, batch, connection)

    def send(
        self,
        run: str,
        event: str,
        payload: object = None,
        *,
        event_key: object = None,
        expect_state: str | None = None,
        connection: Any = None,
    ) -> Sent:
        """Send an event. A refusal raises `EventRefused`, and a bad payload `InvalidInput`."""
        checked = sending.checked_event(event, payload, event_key, expect_state)
        if connection is not None:
            return self.database.join(connection, lambda tx: sending.post(tx, run, checked))
        return sending.send(self.database, run, checked, self.app_dir, self._loader)

    def wait(self, run: str, timeout: float | None = None) -> RunStatus:
        """Return the run once it has ended, however it ended."""
        return inspecting.wait(self.database, run, timeout)

    # Work

    def run(
        self,
        target: PathLike,
        payload: object = None,
        *,
        key: object = None,
        concurrency: int = Settings.concurrency,
        started: Callable[[str], None] | None = None,
    ) -> RunStatus:
        """Start a definition, by file or name, and work on it here until it ends or needs an event.

        It applies nothing. `started` is told the run's id.
        """
        from queuety.client import files, working

        found = files.find_definition(self.database, self.app_dir, target)
        id = working.start(self.database, found, payload, key)
        if started:
            started(id)
        working.work_on_run(self.database, self.app_dir, id, found, concurrency)
        return self.status(id)

    def work(
        self,
        *,
        queue: str | Sequence[str] = (),
        concurrency: int = Settings.concurrency,
        lease: Duration = Settings.lease,
        grace: Duration = Settings.grace,
        drain: bool = False,
        stop: threading.Event | None = None,
    ) -> None:
        """Be a worker, in this process, until `stop` is set, a signal comes or all is drained."""
        self._work(worker_settings(queue, concurrency, lease, grace, drain), stop)

    def _work(
        self, settings: Settings, stop: threading.Event | None = None, **options: Any
    ) -> None:
        """`work` with the options of `Worker` itself, which scenarios need."""
        from queuety.client.working import work

        work(self.database, self.app_dir, settings, stop, **options)

    def supervise(
        self,
        *,
        processes: int = 1,
        queue: str | Sequence[str] = (),
        concurrency: int = Settings.concurrency,
        lease: Duration = Settings.lease,
        grace: Duration = Settings.grace,
        drain: bool = False,
        log_format: str = "text",
    ) -> None:
        """What `queuety work` does: keep worker processes up. Call it on the main thread."""
        from queuety.client.supervising import supervise

        settings = worker_settings(queue, concurrency, lease, grace, drain)
        supervise(self.database, self.app_dir, settings, processes, log_format)

    # Look

    @overload
    def status(self, run: str) -> RunStatus: ...
    @overload
    def status(self, run: None = None) -> Overview: ...
    def status(self, run: str | None = None) -> RunStatus | Overview:
        """One run; or, without one, the queues, the workers and the counts."""
        return self.overview() if run is None else inspecting.status(self.database, run)

    def overview(self) -> Overview:
        """The queues, the workers, and how many runs are in each status."""
        return operating.overview(self.database)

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
        filters = inspecting.check_filters(name=name, kind=kind, status=status, parent_id=parent_id)
        return inspecting.list_runs(self.database, filters, limit, before)

    def timeline(self, run: str, *, after: int = 0, limit: int | None = None) -> list[Record]:
        """Oldest first. An entry's `of` is the id of the entry that it follows up."""
        return list(self.iter_timeline(run, after=after, limit=limit))

    def iter_timeline(
        self, run: str, *, after: int = 0, limit: int | None = None
    ) -> Iterator[Record]:
        """The entries of `timeline`, read as they are taken, in bounded memory."""
        yield from timelines.own_records(*timelines.open_timeline(self.database, run, after, limit))

    def state_at(self, run: str, entry: int | str) -> JsonObject:
        """The state just after an entry of the timeline."""
        return timelines.state_at(self.database, run, entry)

    def trace(self, run: str, *, after: int = 0, limit: int | None = None) -> Trace:
        """All that a debugger needs of a run, or of what began in `limit` entries of it."""
        from queuety.client.tracing import trace

        return trace(self.histories, run, after, limit)

    def logs(self, run: str) -> list[LogLine]:
        """What a run's handlers have logged so far."""
        return list(self.follow(run, kinds=("log",), timeout=0))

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
        return inspecting.follow(self.database, run, kinds, after, timeout)

    @overload
    def artifacts(self, run: str, key: None = None) -> list[Artifact]: ...
    @overload
    def artifacts(self, run: str, key: str) -> Any: ...
    def artifacts(self, run: str, key: str | None = None) -> Any:
        """A run's artifacts; or the content of one, as the bytes, text or JSON that was stored."""
        return self.database.read(lambda transaction: notes.read_artifacts(transaction, run, key))

    # Steer. The first four take a run, a list of runs or filters: see `Steer.__call__`.

    @property
    def retry(self) -> Steer:
        """Go on from where a run failed, or repeat its failed compensations."""
        return Steer(self.database, Retry)

    @property
    def cancel(self) -> Steer:
        """End a run and its child workflows. With `force=True`, skip any cleaning up."""
        return Steer(self.database, Cancel)

    @property
    def pause(self) -> Steer:
        """Start nothing more of a run. Handlers that are executing finish."""
        return Steer(self.database, Pause)

    @property
    def resume(self) -> Steer:
        """Let a paused run go on."""
        return Steer(self.database, Resume)

    def rewind(self, run: str, entry: int | str) -> RunStatus:
        """Take a run back to just after an entry, and let it go on. Nothing is undone or erased."""
        return self.status(time_travel.rewind(self.database, run, entry))

    def fork(self, run: str, entry: int | str | None = None) -> str:
        """Start a copy of a run as it was just after an entry, or as it is. Returns its id."""
        return time_travel.fork(self.database, run, entry)

    def export(self, run: str) -> JsonObject:
        """A run with its history and its definitions, as JSON that `import_run` takes."""
        return time_travel.export_run(self.database, run)

    def export_to(self, run: str, file: PathLike | IO[bytes]) -> None:
        """Write the JSON of `export` to a path or a binary file, in bounded memory."""
        time_travel.export_to(self.database, run, file)

    def import_run(self, exported: JsonObject | PathLike | IO[bytes]) -> str:
        """Make a copy of an exported run, from its JSON, a path or a binary file. Returns its id.

        It applies nothing.
        """
        return time_travel.import_run(self.database, exported)

    import_ = import_run

    # Definitions

    def lint(self, *paths: Paths, import_handlers: bool = True) -> list[Problem]:
        """Check definitions, without a database."""
        from queuety.client.linting import lint_files

        return lint_files(self.app_dir, path_list(paths), None, import_handlers).problems

    def apply(self, *paths: Paths, dry_run: bool = False, prune: bool = False) -> list[Applied]:
        """Lint, then store all or nothing. `prune` retires what is applied and not in `paths`."""
        from queuety.client.applying import apply

        return apply(self.database, self.app_dir, path_list(paths), dry_run, prune)

    def definitions(self) -> list[DefinitionInfo]:
        """What is applied now."""
        return publishing.definitions(self.database)

    def versions(self, name: str) -> list[DefinitionInfo]:
        """All that was ever applied under a name, latest first."""
        return self.database.read(lambda transaction: publishing.versions(transaction, name))

    def definition(self, name: str | None = None, *, revision: str | None = None) -> Definition:
        """The model of what a name stands for now, or of a stored revision."""
        return self.database.read(lambda tx: publishing.definition(tx, name, revision))

    def graph(self, target: PathLike, format: str = "mermaid") -> str:
        """A diagram of a definition, by name or by file, as `mermaid` or `dot`."""
        from queuety.client.files import diagram

        return diagram(self.database, self.app_dir, target, format)

    # Operate

    def pause_queue(self, queue: str) -> None:
        """No worker takes its tasks, until it is resumed."""
        self.database.write(lambda tx: operating.set_queue_paused(tx, queue, True))

    def resume_queue(self, queue: str) -> None:
        """Let workers take its tasks again."""
        self.database.write(lambda tx: operating.set_queue_paused(tx, queue, False))

    def schedules(self) -> list[ScheduleInfo]:
        """Every schedule, with the time at which it fires next."""
        return operating.schedules(self.database)

    def pause_schedule(self, name: str) -> None:
        """Pause all of a workflow's schedules. Applying it again leaves them paused."""
        self.database.write(lambda tx: operating.set_schedules_paused(tx, name, True))

    def resume_schedule(self, name: str) -> None:
        """The slots that passed during the pause are not made up for."""
        self.database.write(lambda tx: operating.set_schedules_paused(tx, name, False))

    def metrics(self, window: Duration | None = "1h") -> Metrics:
        """Over the last `window`, in whole minutes and up to a day; with None, over all time."""
        return operating.metrics(self.database, None if window is None else parse_duration(window))

    def purge(
        self,
        older_than: Duration,
        *,
        dry_run: bool = False,
        progress: Callable[[Purged], None] | None = None,
    ) -> Purged:
        """Delete runs that ended longer ago than that, unless a run that stays needs them."""
        from queuety.client.purging import purge

        return purge(self.database, parse_duration(older_than), dry_run, progress)
