"""`work` and `run`: executing tasks."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from queuety.client.inspecting import Inspecting
from queuety.client.polling import is_given_up
from queuety.client.publishing import PathLike, Publishing
from queuety.client.results import RunStatus
from queuety.engine.inputs import Started
from queuety.engine.position import Origin
from queuety.errors import InvalidInput
from queuety.store.transaction import Transaction
from queuety.times import parse_duration
from queuety.turn import catalog
from queuety.turn.names import new_run_id
from queuety.turn.starting import admit, checked_json
from queuety.turn.turn import Turn
from queuety.worker.poll import RunFilter
from queuety.worker.settings import Settings

if TYPE_CHECKING:
    from queuety.worker.loop import Worker

Duration = float | str | timedelta


class Working(Publishing, Inspecting):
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
        self._work(_settings(queue, concurrency, lease, grace, drain), stop)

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
        from queuety.worker.logs import configure_log
        from queuety.worker.process import Plan
        from queuety.worker.supervisor import Supervisor

        if not 1 <= processes <= 256:
            raise InvalidInput("Processes must be from 1 to 256.")
        settings = _settings(queue, concurrency, lease, grace, drain)
        self.database.prepare(create=True)
        configure_log(log_format)
        plan = Plan(self.database.dialect.url, self.app_dir, settings, log_format)
        Supervisor(self.database, plan, processes).run()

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
        from queuety.client.files import find_definition
        from queuety.client.idleness import is_idle
        from queuety.client.revisions import keep

        found = find_definition(self, target)
        state, run_key = admit(found.definition, checked_json(payload), key)
        pins = {name: revision.id for name, revision in found.unapplied.items()}

        def dispatch(transaction: Transaction) -> str:
            keep(transaction, list(found.unapplied.values()))
            turn, name = Turn(transaction), found.definition.name
            definition = catalog.definition(transaction, pins[name]) if pins else found.definition
            origin = Origin(new_run_id(turn.now), turn.now, run_key, pins=pins or None)
            (id,) = turn.dispatch(definition, [Started(origin, state)])
            turn.write()
            return id

        self.database.prepare(create=True)
        id = self.database.write(dispatch)
        if started:
            started(id)
        settings = Settings(concurrency=concurrency, grace=2)
        self._work(
            settings,
            None,
            run_filter=RunFilter(id, found.resources),
            until=lambda: self.database.read(lambda tx: is_idle(tx, id)),
        )
        return self.status(id)

    def _work(
        self, settings: Settings, stop: threading.Event | None = None, **options: Any
    ) -> None:
        from queuety.worker.leases import Leases, details, new_worker_id
        from queuety.worker.loop import Worker

        self.database.prepare(create=True)
        self._find_handlers()
        id, leases = new_worker_id(), Leases(self.database, settings.lease)
        try:
            leases.hold(id, details(settings))
            worker = Worker(self.database, settings, id, **options)
            worker.should_stop = lambda: is_given_up() or (stop is not None and stop.is_set())
            with _stopping_on_signals(worker):
                worker.run()
        finally:
            leases.close()


def _settings(
    queue: str | Sequence[str], concurrency: int, lease: Duration, grace: Duration, drain: bool
) -> Settings:
    names = (name.strip() for name in queue.split(",")) if isinstance(queue, str) else queue
    return Settings(
        tuple(filter(None, names)), concurrency, parse_duration(lease), parse_duration(grace), drain
    )


@contextmanager
def _stopping_on_signals(worker: Worker) -> Iterator[None]:
    """A second signal cuts the grace period short. Ctrl-C is raised once the worker has stopped."""
    caught: list[int] = []

    def stop(number: int, _: object) -> None:
        worker.stop(0 if caught else None)
        caught.append(number)

    on_main = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGINT) if on_main
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if signal.SIGINT in caught:
        raise KeyboardInterrupt
