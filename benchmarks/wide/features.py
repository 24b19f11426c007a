"""What each feature adds to the cost of a task, and how work spreads over processes."""

import time
from collections.abc import Iterator

from benchmarks.wide.case import CHAIN_RUNS, Figure, Setting, at_most, ratio

# The definition, and how many bytes of state it carries.
_VARIANTS = {
    "`with` and `if` expressions": ("expressions", 0),
    "class handlers": ("classes", 0),
    "`async` handlers": ("coroutines", 0),
    "100 KB of state": ("chain", 100_000),
    "guards": ("guards", 0),
    "child workflows": ("children", 0),
    "a limited group for each run": ("limited", 0),
    "one limited group for all runs": ("one_group", 0),
    "a handler that logs": ("logging", 0),
}
_BOTH_ARE_UP = 2.0


def features(setting: Setting) -> Iterator[Figure]:
    plain = _microseconds_a_task(setting, "chain", 0)
    for what, variant in _VARIANTS.items():
        cost = _microseconds_a_task(setting, *variant)
        yield ratio(f"a task with {what}, against a plain one", cost, plain, "µs", most=2)


def _microseconds_a_task(setting: Setting, name: str, state_bytes: int) -> float:
    n, text = setting.size(CHAIN_RUNS // 2), "x" * state_bytes
    with setting.bench() as bench:
        payloads = [{"user": user, "text": text} for user in range(n)]
        return 1e6 / bench.drain(name, payloads, 5 * n).rate


def processes(setting: Setting) -> Iterator[Figure]:
    n = setting.size(400)
    with setting.bench() as bench:
        one, two = (
            bench.drain("compute", [{}] * n, n, "--processes", count).rate for count in "12"
        )
    yield ratio("CPU-bound tasks on two processes, against one", two, one, "tasks/s", least=1.7)


def spread(setting: Setting) -> Iterator[Figure]:
    """With four slots each, a worker that claims too far ahead ends up with more than its half."""
    slow = [{"seconds": min(1, setting.scale)}] * 40
    with setting.bench() as bench, bench.worker("--processes", "2", "--concurrency", "4"):
        time.sleep(_BOTH_ARE_UP)
        for when, burst in (("", 1), (", right after fast ones", setting.size(CHAIN_RUNS))):
            bench.wait(min(bench.q.dispatch_many("chain", [{}] * burst)), every=0.02)
            bench.wait(first := min(bench.q.dispatch_many("wait", slow)))
            most = max(bench.work_since(first, len(slow)).tasks_by_worker.values())
            yield at_most(f"the busier of two workers' share of 40 slow tasks{when}", most, 24, "")
