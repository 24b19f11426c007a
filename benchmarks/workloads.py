"""Queuety's side of the comparison. Each takes a size, and returns its one figure."""

import random
import time
from statistics import median

from benchmarks.bench import Bench, check, seconds_of
from benchmarks.peers.peerlib import EVENTS, WARM_UP


def chain(bench: Bench, n: int) -> float:
    return bench.drain("chain", [{}] * n, 5 * n).rate


def parallel(bench: Bench, n: int) -> float:
    return bench.drain("parallel", [{}] * n, 5 * n).rate


def fanout(bench: Bench, n: int) -> float:
    return bench.drain("fanout", [{"items": list(range(n))}], n).rate


def jobs(bench: Bench, n: int) -> float:
    return bench.drain("job", [{}] * n, n).rate


def io(bench: Bench, n: int, name: str = "io") -> float:
    return bench.drain(name, [{}] * n, 3 * n, "--concurrency", str(n)).seconds


def io_async(bench: Bench, n: int) -> float:
    return io(bench, n, "io_async")


def events(bench: Bench, n: int) -> float:
    """Every run waits before the first event, and sending is part of the time."""
    runs = bench.q.dispatch_many("events", [{}] * n)
    with bench.worker():
        bench.warm_up()
        began = time.time()
        for run in runs * EVENTS:
            bench.q.send(run, "tick", {"at": began})
        sent = time.time()
        bench.wait(min(runs))
    return n * EVENTS / (max(sent, bench.last_end(min(runs))) - began)


def latency(bench: Bench, n: int) -> float:
    """One chain at a time, dispatched to an idle worker at a random moment."""
    sent = {}
    with bench.worker():
        for _ in range(WARM_UP + n):
            time.sleep(random.uniform(0, 0.01))
            at = time.time()
            sent[run := bench.q.dispatch("latency")] = at
            time.sleep(0.02)
            bench.wait(run, every=0.02)
    bench.work_since(min(sent), 6 * len(sent))
    taken = [bench.q.status(run).state["at"] - at for run, at in sent.items()]
    return float(median(taken[WARM_UP:]) * 1000)


def dispatch(bench: Bench, n: int) -> float:
    seconds = seconds_of(lambda: [bench.q.dispatch("chain") for _ in range(n)])
    _check_stored(bench, n)
    return n / seconds


def dispatch_many(bench: Bench, n: int) -> float:
    seconds = seconds_of(lambda: bench.q.dispatch_many("chain", [{}] * n))
    _check_stored(bench, n)
    return n / seconds


def _check_stored(bench: Bench, n: int) -> None:
    check("the number of runs", bench.sql("SELECT count(*) FROM queuety_runs")[0][0], n)
