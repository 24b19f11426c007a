"""Three real `queuety work` supervisors, and the ways in which they are made to fail."""

import json
import os
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Self

import psutil

from benchmarks.bench import Bench
from benchmarks.chaos.handlers import MARKS_VARIABLE

LEASE = 1.5
_SUPERVISORS = 3
_WAIT_FOR_BUSY = 1.0
_WORKERS = """
    SELECT details, EXISTS (SELECT 1 FROM queuety_tasks WHERE status = 'running' AND worker = w.id)
    FROM queuety_leases AS w
"""


class Fleet:
    """It signals only the processes that it started, and their children."""

    def __init__(self, bench: Bench, marks: Path, log: Path, random: Random) -> None:
        self._bench, self._random, self._log = bench, random, log
        self._environment = {**os.environ, MARKS_VARIABLE: str(marks)}
        self._supervisors: list[psutil.Popen] = []
        self._orphans: list[psutil.Process] = []
        self._stalls: dict[psutil.Popen, threading.Timer] = {}

    def __enter__(self) -> Self:
        self.replenish()
        return self

    def __exit__(self, *_: object) -> None:
        self.await_stalls()
        for supervisor in list(self._supervisors):
            self._kill(supervisor)
        _signal(self._orphans, "kill")

    def replenish(self) -> None:
        """Besides those killed, one that starts while the database is down exits."""
        self._supervisors = [each for each in self._supervisors if each.poll() is None]
        command = self._bench.command("work", "--lease", str(LEASE))
        with self._log.open("a") as log:
            self._supervisors += [
                psutil.Popen(command, env=self._environment, stdout=log, stderr=subprocess.STDOUT)
                for _ in range(_SUPERVISORS - len(self._supervisors))
            ]

    def kill_worker(self) -> None:
        _signal([self._victim()[1]], "kill")

    def kill_supervisor(self) -> None:
        self._kill(self._victim()[0])

    def stall(self) -> None:
        """Stop a worker past its lease, and half the time its supervisor too."""
        supervisor, worker = self._victim()
        stopped = self._random.choice([[worker], [worker, supervisor]])
        _signal(stopped, "suspend")
        seconds = LEASE * self._random.uniform(1.2, 2)
        self._stalls[supervisor] = threading.Timer(seconds, _signal, (stopped, "resume"))
        self._stalls[supervisor].start()

    def await_stalls(self) -> None:
        for stall in self._stalls.values():
            stall.join()

    def _kill(self, supervisor: psutil.Popen) -> None:
        with suppress(psutil.NoSuchProcess):
            self._orphans += supervisor.children()
            supervisor.kill()
        supervisor.wait()

    def _victim(self) -> tuple[psutil.Popen, psutil.Process]:
        """A worker that holds tasks, if one turns up soon, with its supervisor."""
        any_will_do_at = time.monotonic() + _WAIT_FOR_BUSY
        give_up_at = any_will_do_at + 60
        while (now := time.monotonic()) < give_up_at:
            self.replenish()
            rows = self._bench.sql(_WORKERS)
            pids = {
                json.loads(facts)["pid"] for facts, busy in rows if busy or now > any_will_do_at
            }
            if found := [pair for pair in self._unstalled() if pair[1].pid in pids]:
                return self._random.choice(found)
            time.sleep(0.02)
        raise SystemExit(f"No worker came up. Their log ends:\n{self._log.read_text()[-2000:]}")

    def _unstalled(self) -> list[tuple[psutil.Popen, psutil.Process]]:
        stalled = [supervisor for supervisor, stall in self._stalls.items() if stall.is_alive()]
        return [
            (supervisor, child)
            for supervisor in self._supervisors
            if supervisor not in stalled
            for child in supervisor.children()
        ]


def _signal(processes: list[psutil.Process], verb: str) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            getattr(process, verb)()
