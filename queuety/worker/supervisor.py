"""`queuety work`: keeps worker processes up and their leases fresh. No user code runs here."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import inf
from multiprocessing.connection import wait
from time import time
from typing import Any

from queuety.errors import DatabaseError
from queuety.store.database import Database
from queuety.worker import process
from queuety.worker.leases import Leases, details, new_worker_id
from queuety.worker.process import Heartbeat, Plan
from queuety.worker.settings import log_event

_TICK = 0.25
_OVERDUE = 2.0  # how long a process may overrun a timeout, as when a handler holds the GIL
_MOST_RETIRING = 4  # replaced processes that may still be finishing, for each one asked for


@dataclass(eq=False)
class Child:
    id: str
    process: Any
    pipe: Any
    heartbeat: Heartbeat
    started_at: float
    retiring: bool = False  # it asked to be replaced, and is finishing its work
    done: bool = False  # it said that it is ending, so its exit is no crash


class Supervisor:
    def __init__(self, database: Database, plan: Plan, processes: int) -> None:
        self.database, self.plan, self.wanted = database, plan, processes
        self.children: list[Child] = []
        self._most = processes * (1 + _MOST_RETIRING)
        self._context = multiprocessing.get_context("spawn")
        self._signals = self._signals_passed_on = 0
        self._kill_at, self._spawn_at = inf, 0.0

    def run(self) -> None:
        self.leases = Leases(self.database, self.plan.settings.lease)
        try:
            with self._catching_signals():
                while self.children or (self.wanted and not self._signals):
                    self._replenish()
                    wait(
                        [each for c in self.children for each in (c.pipe, c.process.sentinel)],
                        _TICK,
                    )
                    self._pass_on_signals()
                    for child in list(self.children):
                        self._check(child)
        finally:
            for child in self.children:
                child.process.kill()
            self.leases.close()

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        def count(*_: object) -> None:
            self._signals += 1

        before = {
            number: signal.signal(number, count) for number in (signal.SIGTERM, signal.SIGINT)
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _pass_on_signals(self) -> None:
        """The first SIGTERM or SIGINT allows a grace period, and a second cuts it short."""
        if self._signals == self._signals_passed_on:
            return
        self._signals_passed_on = self._signals
        grace = self.plan.settings.grace if self._signals == 1 else 0
        self._kill_at = min(self._kill_at, time() + grace + 3)
        log_event("stopping", f"Stopping; running handlers have {grace:g}s to finish", grace=grace)
        for child in self.children:
            with suppress(OSError):
                child.pipe.send(grace)

    def _replenish(self) -> None:
        active = sum(not child.retiring for child in self.children)
        while active < self.wanted and len(self.children) < self._most and not self._signals:
            if time() < self._spawn_at:
                return
            self._spawn()
            active += 1

    def _spawn(self) -> None:
        id, (ours, theirs) = new_worker_id(), self._context.Pipe()
        heartbeat: Any = self._context.RawValue(Heartbeat, inf, 0)
        started = self._context.Process(
            target=process.serve, args=(self.plan, id, theirs, heartbeat)
        )
        started.start()
        theirs.close()
        self.children.append(Child(id, started, ours, heartbeat, time()))
        with suppress(DatabaseError):  # the process claims nothing until a renewal succeeds
            self.leases.hold(id, details(self.plan.settings, started.pid))

    def _check(self, child: Child) -> None:
        alive = child.process.is_alive()
        with suppress(EOFError, OSError):
            while child.pipe.poll():
                self._on_message(child, *child.pipe.recv())
        if not alive:
            self._reap(child)
        elif _is_stopped(child):
            self.leases.lapsing.add(child.id)
            child.heartbeat.last_beat = time()
        elif time() > min(
            max(child.heartbeat.deadline, child.heartbeat.last_beat) + _OVERDUE, self._kill_at
        ):
            log_event(
                "process_killed",
                f"Killing worker {child.id}, which doesn't respond",
                logging.WARNING,
                worker=child.id,
            )
            child.process.kill()
        else:
            self.leases.lapsing.discard(child.id)

    def _on_message(self, child: Child, message: str, detail: str) -> None:
        if message == "retire":
            child.retiring = True
            log_event(
                "process_retiring",
                f"Replacing worker {child.id}: {detail}",
                logging.WARNING,
                worker=child.id,
            )
        else:
            child.done = True
            self.wanted -= message == "drained" and not child.retiring

    def _reap(self, child: Child) -> None:
        self.children.remove(child)
        self.leases.give_up(child.id)
        child.pipe.close()
        if not (child.done or self._signals):
            code = child.process.exitcode
            cause = f"signal {-code}" if code < 0 else f"exit status {code}"
            log_event(
                "process_died",
                f"Worker {child.id} died of {cause}; starting another",
                logging.ERROR,
                worker=child.id,
                exit=code,
            )
            self._spawn_at = child.started_at + 0.5


def _is_stopped(child: Child) -> bool:
    """A process that a signal has stopped can't work, so its lease must run out."""
    if not hasattr(os, "waitid"):
        return False
    try:
        return (
            os.waitid(os.P_PID, child.process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
            is not None
        )
    except ChildProcessError:
        return False
