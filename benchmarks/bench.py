"""A database with our definitions applied, the real `queuety work`, and what its history says."""

import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Self

import msgspec
import sqlalchemy

from queuety import Queuety

ROOT = Path(__file__).parents[1]
QUEUETY = [sys.executable, "-m", "queuety"]
_PATIENCE = 1800


@dataclass
class Work:
    """From the first handler's start to the last run's end."""

    began: float
    ended: float
    tasks_by_worker: Counter[str]

    @property
    def seconds(self) -> float:
        return self.ended - self.began

    @property
    def rate(self) -> float:
        return self.tasks_by_worker.total() / self.seconds


class Bench:
    def __init__(self, db: str, definitions: Path = ROOT / "benchmarks" / "definitions") -> None:
        self.db = db
        self.q = Queuety(db, app_dir=ROOT)
        self.q.apply(definitions)
        self._engine = sqlalchemy.create_engine(
            db.replace("postgresql:", "postgresql+psycopg:"),
            isolation_level="AUTOCOMMIT",
            pool_pre_ping=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.q.close()
        self._engine.dispose()

    def sql(self, statement: str, **parameters: object) -> Sequence[Any]:
        with self._engine.connect() as connection:
            result = connection.execute(sqlalchemy.text(statement), parameters)
            return result.all() if result.returns_rows else []

    def command(self, *arguments: str) -> list[str]:
        return [*QUEUETY, *arguments, "--db", self.db, "--app-dir", str(ROOT)]

    @contextmanager
    def worker(self, *options: str) -> Iterator[subprocess.Popen[bytes]]:
        if self._engine.name == "postgresql":
            self.sql("ANALYZE")  # as autovacuum would, and as the peers' runners do
        command = self.command("work", "--grace", "0", *options)
        with TemporaryFile("w+") as log, subprocess.Popen(command, stderr=log) as process:
            self._worker = process
            try:
                yield process
            finally:
                process.terminate()
                if process.wait():
                    log.seek(0)
                    print(log.read(), file=sys.stderr)

    def warm_up(self) -> None:
        """Returns once a worker has run a task."""
        self.wait(self.q.dispatch("job"), every=0.05)

    def drain(self, name: str, payloads: Sequence[object], tasks: int, *options: str) -> Work:
        """Dispatch before the worker exists, and time it until all of them are done."""
        first = min(self.q.dispatch_many(name, payloads))
        with self.worker(*options):
            self.wait(first)
        return self.work_since(first, tasks)

    def wait(self, first: str, every: float = 0.2, meanwhile: Callable[[], object] = bool) -> None:
        """Until that run and all later ones have ended. Ids sort by time."""
        live = "SELECT id FROM queuety_runs WHERE id >= :first AND finished_at IS NULL ORDER BY id"
        deadline = time.monotonic() + _PATIENCE
        while oldest := self.sql(f"{live} LIMIT 1", first=first):
            first = oldest[0][0]
            if time.monotonic() > deadline:
                raise SystemExit(f"The work was not done after {_PATIENCE} seconds.")
            check("the worker's exit status", self._worker.poll(), None)
            meanwhile()
            time.sleep(every)

    def last_end(self, first: str) -> float:
        """Checks that every run from that one on has completed."""
        ends = (
            "SELECT status, max(finished_at) FROM queuety_runs WHERE id >= :first GROUP BY status"
        )
        found = dict(self.sql(ends, first=first))
        check("the runs' statuses", list(found), ["completed"])
        return float(found["completed"])

    def work_since(self, first: str, tasks: int) -> Work:
        """Checks that the history holds the results of exactly so many tasks."""
        pages = self.sql("SELECT entries FROM queuety_timeline WHERE run_id >= :first", first=first)
        results = [
            (entry["started_at"], entry["worker"])
            for (page,) in pages
            for entry in msgspec.json.decode(page)
            if entry["kind"] == "attempt_succeeded"
        ]
        check("the number of tasks done", len(results), tasks)
        return Work(min(results)[0], self.last_end(first), Counter(who for _, who in results))


def check(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise SystemExit(f"Expected {what} to be {expected}, and found {found}.")


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
