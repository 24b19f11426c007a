"""A worker's memory and idle time."""

import time
from collections.abc import Iterator

import psutil

from benchmarks.bench import Bench
from benchmarks.wide.case import Figure, Setting, at_most, ratio


class Memory:
    """Samples the largest process under a supervisor."""

    def __init__(self, supervisor: int) -> None:
        self._supervisor = psutil.Process(supervisor)
        self.megabytes: list[float] = []

    def sample(self) -> None:
        sizes = (each.memory_info().rss for each in _family(self._supervisor))
        self.megabytes.append(max(sizes) / 1e6)


def memory(setting: Setting) -> Iterator[Figure]:
    n = setting.size(200_000)
    with setting.bench() as bench:
        sizes = watch_memory(bench, min(bench.q.dispatch_many("chain", [{}] * n)))
    quarter = max(1, len(sizes) // 4)
    late, early = max(sizes[-quarter:]), max(sizes[: 2 * quarter])
    yield at_most(f"a worker's memory over {5 * n:,} steps", max(sizes), 100, " MB")
    yield ratio("its last quarter, against its first half", late, early, "MB", most=1.05)


def idle(setting: Setting) -> Iterator[Figure]:
    seconds = setting.size(20)
    with setting.bench() as bench, bench.worker() as supervisor:
        bench.warm_up()
        time.sleep(1)
        family = _family(psutil.Process(supervisor.pid))
        before = _cpu_seconds(family)
        time.sleep(seconds)
        share = (_cpu_seconds(family) - before) / seconds
    yield at_most("an idle worker's share of a core, with its supervisor", share * 100, 1, "%")


def large_fanout(setting: Setting) -> Iterator[Figure]:
    few, many = setting.size(10_000), setting.size(100_000)
    (short, _), (long, megabytes) = _fan_out(setting, few), _fan_out(setting, many)
    what = f"a fan-out over {many:,} items with 1 MB of state, against {few:,}"
    yield ratio(what, long, short, "s", most=12)
    yield at_most("its worker's memory", megabytes, 300, " MB")


def _fan_out(setting: Setting, n: int) -> tuple[float, float]:
    with setting.bench() as bench:
        run = bench.q.dispatch("fanout", {"items": list(range(n)), "text": "x" * 1_000_000})
        sizes = watch_memory(bench, run)
        return bench.work_since(run, n).seconds, max(sizes)


def watch_memory(bench: Bench, first: str) -> list[float]:
    with bench.worker() as supervisor:
        gauge = Memory(supervisor.pid)
        bench.wait(first, every=0.1, meanwhile=gauge.sample)
        gauge.sample()
    bench.last_end(first)
    return gauge.megabytes


def _family(supervisor: psutil.Process) -> list[psutil.Process]:
    return [supervisor, *supervisor.children()]


def _cpu_seconds(family: list[psutil.Process]) -> float:
    return float(sum(sum(each.cpu_times()[:2]) for each in family))
