"""Time PgQueuer on plain jobs (asyncpg, uvloop, its default `durable` tables)."""

from __future__ import annotations

import argparse
import asyncio
import time
from multiprocessing.synchronize import Event

import asyncpg
import uvloop
from pgqueuer import Job, PgQueuer, Queries

from benchmarks.peers import peerlib
from benchmarks.peers.peerlib import Json


def serve(args: argparse.Namespace, up: Event) -> None:
    async def run() -> None:
        if args.pool:
            pool = await asyncpg.create_pool(args.db, min_size=args.pool, max_size=args.pool)
            app = PgQueuer.from_asyncpg_pool(pool)
        else:
            app = PgQueuer.from_asyncpg_connection(await asyncpg.connect(args.db))

        @app.entrypoint("job")
        async def job(job: Job) -> None:
            """PgQueuer stores no result, so there is nothing to return."""

        up.set()
        await app.qm.run(batch_size=args.batch)

    uvloop.run(run())


async def drive(args: argparse.Namespace, report: Json) -> float:
    conn = await asyncpg.connect(args.db)
    queries = Queries.from_asyncpg_connection(conn)
    await queries.install()
    single = min(args.n, 2000)
    with peerlib.rate(report, "enqueue", single):
        for _ in range(single):
            await queries.enqueue("job", b"{}")
    with peerlib.rate(report, "bulk_enqueue", args.n - single):
        for done in range(single, args.n, 1000):
            size = min(1000, args.n - done)
            payloads: list[bytes | None] = [b"{}"] * size
            await queries.enqueue(["job"] * size, payloads, [0] * size)
    await conn.execute("analyze")  # autovacuum would, on a database older than a few seconds
    with peerlib.worker(serve, args, report):
        deadline = time.monotonic() + 120
        while await conn.fetchval("select min(id) from pgqueuer") and time.monotonic() < deadline:
            await asyncio.sleep(0.2)
    count, seconds = await conn.fetchrow(
        "select count(distinct job_id) filter (where status = 'successful'),"
        " extract(epoch from max(created) - min(created))"
        " from pgqueuer_log where status in ('picked', 'successful')"
    )
    peerlib.check(report, count, args.n)
    return float(seconds)


def main() -> None:
    args = peerlib.parse(["jobs"], batch=1000, pool=4)
    report: Json = {}
    peerlib.emit("pgqueuer", args, uvloop.run(drive(args, report)), report)


if __name__ == "__main__":
    main()
