"""One trial: a burst of runs before each fault, then calm, then the audit.

The seed fixes the runs and the order of the faults. Where each fault lands is up to timing.
"""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from typing import TypeVar

from benchmarks.bench import Bench
from benchmarks.chaos.audit import Audit
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.kinds import KINDS
from queuety import DatabaseError, EventRefused
from tests.support.cluster import Cluster

T = TypeVar("T")

DEFINITIONS = Path(__file__).with_name("definitions.yaml")
_CLIENTS = 4
_PATIENCE = 45  # with no progress for so long, what is left counts as stuck


@dataclass(frozen=True)
class Plan:
    runs: int = 10_000
    kills: int = 100
    stalls: int = 15
    crashes: int = 5  # of PostgreSQL
    seed: int = 1


class Trial:
    def __init__(self, bench: Bench, cluster: Cluster | None, folder: Path, plan: Plan) -> None:
        self.bench, self.cluster, self.plan = bench, cluster, plan
        self.marks, self.log = folder / "marks.jsonl", folder / "workers.log"
        self.ledger: dict[str, tuple[str, int]] = {}
        self.faults: Counter[str] = Counter()
        self._random = Random(plan.seed)
        self.marks.touch()

    def run(self) -> Audit:
        with Fleet(self.bench, self.marks, self.log, Random(self.plan.seed)) as fleet:
            self._storm(fleet)
            fleet.await_stalls()
            self._await_calm(fleet)
        return Audit(self.bench, self.ledger, self.marks)

    def _storm(self, fleet: Fleet) -> None:
        faults = self._faults(fleet)
        runs = [(name, n) for n, name in enumerate(self._names())]
        with ThreadPoolExecutor(_CLIENTS) as clients:
            earlier: list[Future[None]] = []
            for index, fault in enumerate([None, *faults]):
                burst = [clients.submit(self._start, *it) for it in runs[index :: len(faults) + 1]]
                if fault:
                    time.sleep(self._random.uniform(0, 0.3))
                    fault()
                    self.faults[fault.__name__] += 1
                for each in earlier:
                    each.result()
                earlier = burst
            for each in earlier:
                each.result()

    def _names(self) -> list[str]:
        """Every kind about equally often."""
        names = [list(KINDS)[n % len(KINDS)] for n in range(self.plan.runs)]
        return self._random.sample(names, len(names))

    def _faults(self, fleet: Fleet) -> list[Callable[[], None]]:
        plan, of_supervisors = self.plan, self.plan.kills // 3
        faults = [
            *[fleet.kill_worker] * (plan.kills - of_supervisors),
            *[fleet.kill_supervisor] * of_supervisors,
            *[fleet.stall] * plan.stalls,
            *[self.crash_database] * (plan.crashes if self.cluster else 0),
        ]
        return self._random.sample(faults, len(faults))

    def crash_database(self) -> None:
        assert self.cluster is not None
        self.cluster.crash()
        time.sleep(self._random.uniform(0, 1))
        self.cluster.start()

    def _start(self, name: str, n: int) -> None:
        """As an application would: with keys, so that a call of unknown outcome can be repeated."""
        q = self.bench.q
        run = _insist(partial(q.dispatch, name, {"total": n}, key=n))
        self.ledger[run] = name, n
        for key, (event, payload) in enumerate(KINDS[name].sends):
            with suppress(EventRefused):  # the audit counts what was accepted
                _insist(partial(q.send, run, event, payload, event_key=key))

    def _await_calm(self, fleet: Fleet) -> None:
        left = """
            SELECT
                (SELECT sum(last_entry) FROM queuety_runs WHERE status IN ('running', 'waiting')),
                (SELECT count(*) FROM queuety_tasks), (SELECT count(*) FROM queuety_outbox)
        """
        seen, moved_at = None, time.monotonic()
        while any(now := self.bench.sql(left)[0]) and time.monotonic() < moved_at + _PATIENCE:
            if now != seen:
                seen, moved_at = now, time.monotonic()
            fleet.replenish()
            time.sleep(0.2)


def _insist(call: Callable[[], T]) -> T:
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with suppress(DatabaseError):
            return call()
        time.sleep(0.1)
    return call()
