"""The cost laws: what is already in the database doesn't slow what comes next."""

import os
from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarks.bench import Bench, check, seconds_of
from benchmarks.wide.case import CHAIN_RUNS, Figure, Setting, median_ms, ratio
from benchmarks.wide.copies import copying_statements
from benchmarks.workloads import chain


def full_database(setting: Setting) -> Iterator[Figure]:
    n, finished, live = (setting.size(each) for each in (CHAIN_RUNS, 1_000_000, 100_000))
    with setting.bench() as bench:
        empty_rate, run = chain(bench, n), bench.q.list_runs(limit=1)[0].id
        before = _reading_times(bench, run)
        for copy in copying_statements():
            bench.sql(copy, count=finished, id=run, prefix="00000000-0000-7000-8000-")
        bench.q.dispatch_many("events", [{}] * live)
        bench.q.dispatch_many("job", [{}] * live, priority="low")
        if bench.db.startswith("postgresql"):  # as on a database that grew over time
            bench.sql("VACUUM")
            bench.sql("CHECKPOINT")
        os.sync()
        what = f"chain beside {finished:,} finished, {live:,} waiting and {live:,} queued runs"
        yield ratio(what, chain(bench, n), empty_rate, "steps/s", least=0.8)
        for verb, after in _reading_times(bench, run).items():
            yield ratio(f"`{verb}` there", after, before[verb], "ms", most=2)


def _reading_times(bench: Bench, run: str) -> dict[str, float]:
    verbs = {
        "status RUN": partial(bench.q.status, run),
        "status": bench.q.overview,
        "list": bench.q.list_runs,
        "list --name": partial(bench.q.list_runs, name="chain"),
        "list --status": partial(bench.q.list_runs, status="completed"),
    }
    return {verb: median_ms(read, 21) for verb, read in verbs.items()}


def old_machine(setting: Setting) -> Iterator[Figure]:
    n = max(100, setting.size(10_000))
    with setting.bench() as bench:
        run = bench.q.dispatch("counter", {"count": 0})
        taken = [seconds_of(partial(bench.q.send, run, "tick")) * 1000 for _ in range(n)]
        check("the count", bench.q.status(run).state["count"], n)
    late, early = median(taken[-50:]), median(taken[9:59])
    yield ratio(f"a machine's {n:,}th event, against its 10th", late, early, "ms", most=1.25)


def tenants(setting: Setting) -> Iterator[Figure]:
    n = setting.size(10_000)
    with setting.bench() as bench:
        few, many = (
            bench.drain("limited", [{"user": run % count} for run in range(n)], 5 * n).rate
            for count in (max(1, n // 10), n)
        )
    what = f"a limited group for each of {n:,} tenants, against a tenth as many"
    yield ratio(what, many, few, "steps/s", least=0.8)


def full_group(setting: Setting) -> Iterator[Figure]:
    n, backlog = setting.size(CHAIN_RUNS), setting.size(100_000)
    with setting.bench() as bench:
        alone = chain(bench, n)
        bench.q.dispatch_many("single_file", [{"seconds": 3600}] * backlog)
        what = f"chain while {backlog:,} tasks wait behind a full group"
        yield ratio(what, chain(bench, n), alone, "steps/s", least=0.8)
