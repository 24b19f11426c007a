"""Time Absurd on one workload.

An Absurd client has a single connection, so the worker process runs --clients of them.
"""

from __future__ import annotations

import argparse
import asyncio
import random
import threading
import time
from multiprocessing.synchronize import Event
from typing import Any

import psycopg
import uvloop
from absurd_sdk import Absurd, AsyncAbsurd, AsyncTaskContext, TaskContext
from absurdctl import BUNDLED_SCHEMA_SQL

from benchmarks.peers import peerlib
from benchmarks.peers.peerlib import EVENTS, Json, summary


def chain(params: Json, ctx: TaskContext) -> Json:
    def step() -> Any:
        at = time.time()
        if params["pause"]:
            time.sleep(params["pause"])
        return {"at": at}

    return summary(time.time(), [ctx.step(f"s{i}", step) for i in range(params["steps"])])


def events(params: Json, ctx: TaskContext) -> Json:
    received: list[Any] = [ctx.await_event(f"{params['key']}:{i}") for i in range(EVENTS)]
    return summary(0, received)


async def astep(ctx: AsyncTaskContext, name: str, pause: float = 0.0) -> Any:
    async def step() -> Any:
        at = time.time()
        if pause:
            await asyncio.sleep(pause)
        return {"at": at}

    return await ctx.step(name, step)


async def achain(params: Json, ctx: AsyncTaskContext) -> Json:
    return summary(
        time.time(), [await astep(ctx, f"s{i}", params["pause"]) for i in range(params["steps"])]
    )


async def aparallel(params: Json, ctx: AsyncTaskContext) -> Json:
    began = time.time()
    head = await astep(ctx, "head")
    branches = await asyncio.gather(*[astep(ctx, f"b{i}") for i in range(3)])
    return summary(began, [head, *branches, await astep(ctx, "tail")])


async def afanout(params: Json, ctx: AsyncTaskContext) -> Json:
    return summary(
        time.time(), await asyncio.gather(*[astep(ctx, f"i{i}") for i in range(params["steps"])])
    )


async def aevents(params: Json, ctx: AsyncTaskContext) -> Json:
    received: list[Any] = [await ctx.await_event(f"{params['key']}:{i}") for i in range(EVENTS)]
    return summary(0, received)


def serve(args: argparse.Namespace, up: Event) -> None:
    options = {
        "concurrency": args.concurrency, "batch_size": args.batch, "poll_interval": args.poll
    }  # fmt: skip
    tasks: Json = {"chain": chain, "events": events}
    if args.variant == "async":
        tasks = {"chain": achain, "parallel": aparallel, "fanout": afanout, "events": aevents}
    client = AsyncAbsurd if args.variant == "async" else Absurd
    apps: list[Any] = [client(args.db) for _ in range(args.clients)]
    for app in apps:
        for name, task in tasks.items():
            app.register_task(name)(task)
    up.set()

    async def run_all() -> None:
        await asyncio.gather(*[app.start_worker(**options) for app in apps])

    if args.variant == "async":
        uvloop.run(run_all())
    else:
        for app in apps[1:]:
            threading.Thread(target=app.start_worker, kwargs=options).start()
        apps[0].start_worker(**options)


def main() -> None:
    args = peerlib.parse(
        peerlib.WORKFLOWS,
        variant="async", clients=4, concurrency=16, batch=16, poll=0.01,
    )  # fmt: skip
    n, workload = args.n, args.workload
    conn = psycopg.connect(args.db, autocommit=True)
    conn.execute(BUNDLED_SCHEMA_SQL.encode())
    app = Absurd(conn)
    app.create_queue()
    report: Json = {}
    steps = n if workload == "fanout" else peerlib.STEPS[workload]
    name = "chain" if workload in ("latency", "io") else workload

    def spawn(key: int) -> None:
        params = {"key": key, "steps": steps, "pause": 0.1 if workload == "io" else 0}
        app.spawn(name, params, queue="default")

    def all_in(state: str) -> bool:
        query = "select 1 from absurd.t_default where state <> %s limit 1"
        return conn.execute(query, [state]).fetchone() is None

    count = {"fanout": 1, "latency": n + peerlib.WARM_UP}.get(workload, n)
    if workload != "latency":
        single = (count + 1) // 2
        with peerlib.rate(report, "enqueue", single):
            for key in range(single):
                spawn(key)
        with peerlib.rate(report, "bulk_enqueue", count - single), conn.transaction():
            for key in range(single, count):
                spawn(key)
        conn.execute("analyze")  # autovacuum would, on a database older than a few seconds
    sent = []
    with peerlib.worker(serve, args, report):
        if workload == "events":
            peerlib.wait_until(lambda: all_in("sleeping"))
            start = time.time()
            with peerlib.rate(report, "send", n * EVENTS):
                for i in range(EVENTS):
                    for key in range(n):
                        app.emit_event(f"{key}:{i}", {"at": start})
        if workload == "latency":
            for key in range(count):
                time.sleep(random.uniform(0, max(args.poll, 0.01)))
                sent.append(time.time())
                spawn(key)
                time.sleep(0.02)
                peerlib.wait_until(lambda: all_in("completed"), every=0.02)
        peerlib.wait_until(lambda: all_in("completed"))
    rows = conn.execute(
        "select completed_payload from absurd.t_default where state = 'completed'"
        " order by (params->>'key')::int"
    )
    outputs = [output for (output,) in rows if output["steps"] == steps]
    peerlib.check(report, len(outputs), count)
    since = "first" if workload == "events" else "began"
    seconds = peerlib.latencies(report, sent, outputs) if sent else peerlib.span(outputs, since)
    peerlib.emit("absurd", args, seconds, report)


if __name__ == "__main__":
    main()
