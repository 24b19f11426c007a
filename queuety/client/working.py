"""`work` and `run`: executing tasks."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from queuety.client.arguments import make_importable
from queuety.client.files import Found
from queuety.client.idleness import is_idle
from queuety.client.polling import is_given_up
from queuety.client.revisions import keep
from queuety.records.inputs import Started
from queuety.records.position import Origin
from queuety.records.row_ids import new_run_id
from queuety.store.database import Database
from queuety.store.transaction import Transaction
from queuety.turn import catalog
from queuety.turn.starting import admit, checked_json
from queuety.turn.turn import Turn
from queuety.worker.leases import Leases, details, new_worker_id
from queuety.worker.loop import Worker
from queuety.worker.poll import RunFilter
from queuety.worker.settings import Settings


def work(
    database: Database,
    app_dir: str,
    settings: Settings,
    stop: threading.Event | None = None,
    **options: Any,
) -> None:
    database.prepare(create=True)
    make_importable(app_dir)
    id, leases = new_worker_id(), Leases(database, settings.lease)
    try:
        leases.hold(id, details(settings))
        worker = Worker(database, settings, id, **options)
        worker.should_stop = lambda: is_given_up() or (stop is not None and stop.is_set())
        with _stopping_on_signals(worker):
            worker.run()
    finally:
        leases.close()


def start(database: Database, found: Found, payload: object, key: object) -> str:
    """Dispatch a run that is pinned to the definitions from files, without applying them."""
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

    database.prepare(create=True)
    return database.write(dispatch)


def work_on_run(database: Database, app_dir: str, id: str, found: Found, concurrency: int) -> None:
    """Work on one run and those that it starts, until it ends or needs something from outside."""
    work(
        database,
        app_dir,
        Settings(concurrency=concurrency, grace=2),
        run_filter=RunFilter(id, found.resources),
        until=lambda: database.read(lambda tx: is_idle(tx, id)),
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
