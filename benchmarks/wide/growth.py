"""What values that grow, and histories that grow, cost in bytes, memory and time."""

import secrets
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.bench import Bench, check, seconds_of
from benchmarks.wide.case import Figure, Setting, at_most, median_ms, ratio
from benchmarks.wide.footprint import watch_memory
from queuety.records import restore_points
from queuety.values import encode

_TABLES = "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relname LIKE 'queuety%'"


def conversation(setting: Setting) -> Iterator[Figure]:
    """Each message is 20 KB of random text, so that compression saves little."""
    turns = setting.size(80)
    with setting.bench() as bench:
        empty, run = _bytes_on_disk(bench), bench.q.dispatch("conversation", {"messages": []})
        with bench.worker():
            for _ in range(turns):
                bench.q.send(run, "message", {"role": "user", "text": secrets.token_hex(10_000)})
                while bench.q.list_runs()[0].current_state != "listening":
                    pass
        state = bench.q.status(run).state
        check("the number of messages", len(state["messages"]), 2 * turns)
        used = _bytes_on_disk(bench) - empty
    what = f"a conversation of {turns} turns on disk, against its state"
    yield ratio(what, used / 1e6, len(encode(state)) / 1e6, "MB", most=5)


def growing_list(setting: Setting) -> Iterator[Figure]:
    few, many = setting.size(2000), setting.size(20_000)
    for way in ("set", "handler", "append"):
        (small, _), (large, memory) = (_grow(setting, way, passes) for passes in (few, many))
        what = f"a list that grows by `{way}` for {many:,} passes"
        yield ratio(f"{what}: on disk, against {few:,}", large, small, "MB", most=12)
        yield at_most(f"{what}: its worker's memory", memory, 300, " MB")


def _grow(setting: Setting, way: str, passes: int) -> tuple[float, float]:
    """Megabytes on disk, and of memory."""
    with setting.bench() as bench:
        empty = _bytes_on_disk(bench)
        run = bench.q.dispatch(f"growing_by_{way}", {"items": [], "passes": passes}, delay=0.01)
        memory = max(watch_memory(bench, run))
        check("the list's length", len(bench.q.status(run).state["items"]), passes)
        return (_bytes_on_disk(bench) - empty) / 1e6, memory


def append(setting: Setting) -> Iterator[Figure]:
    passes, length = setting.size(5000), setting.size(1_000_000)

    def seconds(items: int) -> float:
        with setting.bench() as bench:
            payload = {"items": list(range(items)), "passes": passes}
            bench.q.dispatch("growing_by_append", payload, delay=0.000001)
            took = seconds_of(partial(bench.q.work, drain=True))
            check("the runs that completed", bench.q.status().counts["completed"], 1)
            return took

    what = f"{passes:,} appends to a list of {length:,}, against one of 1,000"
    yield ratio(what, seconds(length), seconds(1000), "s", most=1.5)


def rewind(setting: Setting) -> Iterator[Figure]:
    few, many = setting.size(1000), setting.size(50_000)

    def milliseconds(passes: int) -> tuple[float, float]:
        with setting.bench() as bench:
            run = bench.q.dispatch("counting", {"passes": passes})
            with bench.worker():
                bench.wait(run)
            entry = bench.q.status(run).last_entry - 100
            fork = median_ms(partial(bench.q.fork, run, entry), 3)
            return median_ms(partial(bench.q.rewind, run, entry), 9), fork

    (short, short_fork), (long, long_fork) = milliseconds(few), milliseconds(many)
    yield ratio(f"`rewind` after {many:,} steps, against {few:,}", long, short, "ms", most=2)
    yield ratio(
        f"`fork` after {many:,} steps, against {few:,}", long_fork, short_fork, "ms", most=2
    )


def checkpoints(setting: Setting) -> Iterator[Figure]:
    """Our mix of checkpoints and changes, against each of the two alone."""
    passes = setting.size(20_000)

    def measure(every: int) -> tuple[float, float]:
        with setting.bench() as bench, patch.object(restore_points, "CHECKPOINT_EVERY", every):
            settings = {f"setting {n}": secrets.token_hex(8) for n in range(50)}
            run = bench.q.dispatch("counting", {"passes": passes, **settings})
            bench.q.work(drain=True)
            ((size,),) = bench.sql("SELECT sum(length(restore_points)) FROM queuety_timeline")
            entry = bench.q.status(run).last_entry - 100
            return size / passes, median_ms(partial(bench.q.rewind, run, entry), 9)

    (size, time), (whole, _) = measure(restore_points.CHECKPOINT_EVERY), measure(0)
    what = "a step's restore points with 1.6 KB of state, against a checkpoint at every turn"
    yield ratio(what, size, whole, "bytes", most=1)
    what = f"`rewind` after {passes:,} steps, against changes with no checkpoint"
    yield ratio(what, time, measure(10**9)[1], "ms", most=1)


def _bytes_on_disk(bench: Bench) -> int:
    """With indexes and free space. SQLite's write-ahead log is first moved into its file."""
    if bench.db.startswith("postgresql"):
        ((size,),) = bench.sql(f"{_TABLES} AND relkind = 'r'")
        return int(size)
    bench.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    return Path(bench.db.removeprefix("sqlite:///")).stat().st_size
