"""A supervised worker process."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import URL

from queuety.errors import DatabaseError
from queuety.handlers.loading import use_app_dir
from queuety.store.database import Database
from queuety.store.queries import workers
from queuety.worker.logs import configure_log
from queuety.worker.loop import SupervisorLink, Worker
from queuety.worker.settings import Settings, log_event


@dataclass(frozen=True)
class Plan:
    """What the supervisor passes to each process that it starts."""

    url: URL
    app_dir: str
    settings: Settings
    log_format: str


class Heartbeat(ctypes.Structure):
    """Two times in memory that is shared with the supervisor, which kills a process that is late.

    `deadline` is the next timeout of an attempt. `last_beat` is when `_listen` last ran.
    """

    _fields_ = (("deadline", ctypes.c_double), ("last_beat", ctypes.c_double))


class _Supervised(SupervisorLink):
    def __init__(self, pipe: Any, heartbeat: Heartbeat) -> None:
        self.pipe, self.heartbeat = pipe, heartbeat

    def retire(self, reason: str) -> bool:
        self.pipe.send(("retire", reason))
        return True

    def expect_by(self, deadline: float) -> None:
        self.heartbeat.deadline = deadline


def serve(plan: Plan, id: str, pipe: Any, heartbeat: Heartbeat) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches us through the supervisor
    configure_log(plan.log_format)
    use_app_dir(plan.app_dir)
    database = Database(plan.url)
    worker = Worker(database, plan.settings, id, supervisor=_Supervised(pipe, heartbeat))
    signal.signal(signal.SIGTERM, lambda *_: worker.stop())
    threading.Thread(target=_listen, args=(pipe, heartbeat, worker), daemon=True).start()
    _await_lease(database, worker)
    sys.setswitchinterval(0.001)  # the loop needs the GIL back after every statement
    gc.freeze()
    gc.set_threshold(100_000, 20)  # a turn makes many short-lived objects, and few cycles
    queues = ", ".join(plan.settings.queues) or "all queues"
    log_event(
        "started",
        f"Worker {id} (pid {os.getpid()}) serves {queues} on {database}",
        worker=id,
        pid=os.getpid(),
    )
    worker.run()
    database.close()
    pipe.send(("stopped" if worker.is_stopping else "drained", ""))
    sys.stdout.flush()
    os._exit(0)  # a handler's thread that is stuck would keep the process alive


def _await_lease(database: Database, worker: Worker) -> None:
    """Wait for the supervisor to write our lease. Without one, others would take our tasks."""
    while not worker.is_stopping:
        with suppress(DatabaseError):
            if any(
                row.worker == worker.id
                for row in database.peek(lambda tx: tx.all(workers.everyone))
            ):
                return
        time.sleep(0.05)


def _listen(pipe: Any, heartbeat: Heartbeat, worker: Worker) -> None:
    with suppress(EOFError, OSError):
        while True:
            heartbeat.last_beat = time.time()
            if pipe.poll(0.5):
                worker.stop(pipe.recv())
    os._exit(1)  # the supervisor is gone, and with it our lease
