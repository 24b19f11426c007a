"""Each workload's size, its rival on each database, and how many times better we mean to be.

Sizes differ between engines, so that each works for a few seconds.
"""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import workloads
from benchmarks.bench import Bench


@dataclass(frozen=True)
class Rival:
    peer: str
    n: int
    target: float
    options: str = ""  # its best settings, where its runner's defaults are not


@dataclass(frozen=True)
class Contest:
    measure: Callable[[Bench, int], float]
    n: int
    unit: str
    sqlite: Rival
    postgresql: Rival
    peer_figure: str = "per_second"  # the key in the peer's report
    peer_workload: str | None = None  # where it isn't named like ours

    def advantage(self, ours: float, theirs: float) -> float:
        return ours / theirs if self.unit.endswith("/s") else theirs / ours


_IO = Rival("DBOS", 500, 3), Rival("Absurd", 500, 2, "--concurrency 125 --batch 125")
_EAGER = "--variant sync --clients 1 --concurrency 1 --poll 0.001"

CONTESTS = {
    contest.measure.__name__: contest
    for contest in (
        Contest(workloads.chain, 3000, "steps/s", Rival("DBOS", 200, 20), Rival("DBOS", 400, 10)),
        Contest(
            workloads.parallel, 2500, "steps/s", Rival("DBOS", 160, 20), Rival("DBOS", 250, 10)
        ),
        Contest(
            workloads.fanout, 20000, "items/s", Rival("DBOS", 1000, 20), Rival("DBOS", 1500, 10)
        ),
        Contest(workloads.events, 300, "events/s", Rival("DBOS", 80, 5), Rival("DBOS", 100, 4)),
        Contest(
            workloads.jobs, 12000, "jobs/s", Rival("Huey", 3000, 5), Rival("PgQueuer", 20000, 1)
        ),
        Contest(
            workloads.latency,
            40,
            "ms, p50",
            Rival("DBOS", 40, 2),
            Rival("Absurd", 40, 1, _EAGER),
            "done_p50_ms",
        ),
        Contest(workloads.io, 500, "seconds", *_IO, "seconds"),
        Contest(workloads.io_async, 500, "seconds", *_IO, "seconds", "io"),
        Contest(
            workloads.dispatch,
            2500,
            "runs/s",
            Rival("DBOS", 2400, 2),
            Rival("DBOS", 2400, 2),
            "enqueue_per_second",
        ),
        Contest(
            workloads.dispatch_many,
            20000,
            "runs/s",
            Rival("DBOS", 2400, 10),
            Rival("DBOS", 2400, 10),
            "bulk_enqueue_per_second",
            "dispatch",
        ),
    )
}
