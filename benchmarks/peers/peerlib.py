"""What the runners share: the command line, a worker process, timing and the JSON line.

Work is enqueued before the worker exists, and the drain runs from the first workflow function's
start to the last one's return, so start-up is not counted.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Json = dict[str, Any]
EVENTS = 5
STEPS = {"chain": 5, "parallel": 5, "fanout": 1, "events": 5, "latency": 5, "io": 3, "jobs": 1}
WORKFLOWS = [name for name in STEPS if name != "jobs"]
WARM_UP = 5


def parse(workloads: list[str], **settings: Any) -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--db", required=True, help="a new, empty database")
    parser.add_argument("--workload", required=True, choices=workloads)
    parser.add_argument("--n", required=True, type=int)
    for name, default in settings.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    return parser.parse_args()


def summary(began: float, results: list[Json]) -> Json:
    first = min(result["at"] for result in results)
    began = min(began, first)  # a replay reads the clock again; step results keep their time
    return {"steps": len(results), "began": began, "first": first, "last": time.time()}


@contextmanager
def worker(serve: Callable[..., None], args: argparse.Namespace, report: Json) -> Iterator[None]:
    """Run serve(args, up) in its own process; it sets `up` once it is about to take work."""
    import psutil

    context = multiprocessing.get_context("spawn")
    up = context.Event()
    process = context.Process(target=serve, args=(args, up))
    start = time.perf_counter()
    process.start()
    try:
        if not up.wait(30):
            raise SystemExit("the worker did not start")
        report["startup_seconds"] = round(time.perf_counter() - start, 2)
        stats = psutil.Process(process.pid)
        cpu = sum(stats.cpu_times()[:2])
        yield
        report["worker_cpu_seconds"] = round(sum(stats.cpu_times()[:2]) - cpu, 2)
        report["worker_rss_mb"] = stats.memory_info().rss >> 20
    finally:
        process.kill()
        process.join()


@contextmanager
def rate(report: Json, name: str, count: int) -> Iterator[None]:
    start = time.perf_counter()
    yield
    report[f"{name}_per_second"] = round(count / (time.perf_counter() - start))


def wait_until(done: Callable[[], Any], every: float = 0.2) -> None:
    deadline = time.monotonic() + 120
    while not done():
        if time.monotonic() > deadline:
            raise SystemExit("timed out")
        time.sleep(every)


def check(report: Json, completed: int, expected: int) -> None:
    if completed != expected:
        raise SystemExit(f"{completed} completed, expected {expected}")
    report["completed"] = completed


def span(outputs: list[Json], key: str = "began") -> float:
    """`key` is "first" for events, whose payload is the time at which sending began."""
    return float(max(o["last"] for o in outputs) - min(o[key] for o in outputs))


def latencies(report: Json, sent: list[float], outputs: list[Json]) -> float:
    pairs = list(zip(sent, outputs, strict=True))[WARM_UP:]
    for label, key in (("start", "first"), ("done", "last")):
        values = sorted(output[key] - at for at, output in pairs)
        for p in (50, 99):
            report[f"{label}_p{p}_ms"] = round(values[(len(values) - 1) * p // 100] * 1e3, 1)
    return float(sum(values))


def emit(peer: str, args: argparse.Namespace, seconds: float, report: Json) -> None:
    settings = {k: v for k, v in vars(args).items() if k not in ("db", "workload", "n")}
    result = {
        "workload": args.workload,
        "n": args.n,
        "seconds": round(seconds, 3),
        "per_second": round(args.n * STEPS.get(args.workload, 1) / seconds, 1),
    }
    print(json.dumps({**result, **report, "peer": peer, "settings": settings}))
