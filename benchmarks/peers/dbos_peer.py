"""Time DBOS on one workload.

Times come from the workflows' results, as DBOS's own `completed_at` is in whole seconds before
SQLite 3.42. `events` and `latency` dispatch to a worker that is already up.
"""

from __future__ import annotations

import argparse
import asyncio
import random
import sqlite3
import threading
import time
from contextlib import closing
from multiprocessing.synchronize import Event

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, EnqueueOptions, SendMessage, WorkflowHandle, WorkflowStatus

from benchmarks.peers import peerlib
from benchmarks.peers.peerlib import EVENTS, STEPS, WARM_UP, Json, summary, wait_until

APP, VERSION, QUEUE, ITEM_QUEUE = "peer", "1", "work", "items"
TIMEOUT = 120.0

# (database, workload) -> settings that replace the command line's defaults; the best of a sweep
# on two cores. DBOS is bound by Python CPU there, so a few threads beat many.
TUNED: dict[tuple[str, str], Json] = {
    ("postgresql", "chain"): {"variant": "sync", "threads": 2},
    ("postgresql", "parallel"): {"threads": 1},
    ("postgresql", "fanout"): {"threads": 4},
    ("postgresql", "events"): {"variant": "sync", "pool": 4},
    ("postgresql", "latency"): {"variant": "sync", "poll": 0.001},
    ("postgresql", "io"): {"variant": "sync", "threads": 128, "pool": 4},
    ("sqlite", "chain"): {"variant": "sync", "threads": 1},
    ("sqlite", "parallel"): {"threads": 1},
    ("sqlite", "fanout"): {"threads": 1},
    ("sqlite", "events"): {"variant": "sync", "pool": 1, "event_poll": 0.3},
    ("sqlite", "latency"): {"variant": "sync", "poll": 0.001},
    ("sqlite", "io"): {"threads": 1},
}


@DBOS.step()
def step(pause: float = 0.0) -> Json:
    at = time.time()
    if pause:
        time.sleep(pause)
    return {"at": at}


@DBOS.step()
async def astep(pause: float = 0.0) -> Json:
    at = time.time()
    if pause:
        await asyncio.sleep(pause)
    return {"at": at}


@DBOS.workflow(name="chain_sync")
def chain_sync(steps: int, pause: float) -> Json:
    return summary(time.time(), [step(pause) for _ in range(steps)])


@DBOS.workflow(name="chain_async")
async def chain_async(steps: int, pause: float) -> Json:
    return summary(time.time(), [await astep(pause) for _ in range(steps)])


@DBOS.workflow(name="parallel_sync")
def parallel_sync() -> Json:
    """A sync workflow can only run steps side by side as child workflows."""
    began = time.time()
    head = step()
    branches = [DBOS.start_workflow(step) for _ in range(3)]
    return summary(began, [head, *[branch.get_result() for branch in branches], step()])


@DBOS.workflow(name="parallel_async")
async def parallel_async() -> Json:
    began = time.time()
    head = await astep()
    branches = await asyncio.gather(astep(), astep(), astep())
    return summary(began, [head, *branches, await astep()])


@DBOS.workflow(name="fanout_sync")
def fanout_sync(items: int) -> Json:
    """Each item is a queued child workflow, which any worker could take."""
    began = time.time()
    children = [DBOS.enqueue_workflow(ITEM_QUEUE, step) for _ in range(items)]
    return summary(began, [child.get_result(polling_interval_sec=0.01) for child in children])


@DBOS.workflow(name="fanout_async")
async def fanout_async(items: int) -> Json:
    """Each item is a checkpointed step inside this process."""
    return summary(time.time(), await asyncio.gather(*[astep() for _ in range(items)]))


@DBOS.workflow(name="events_sync")
def events_sync() -> Json:
    return summary(time.time(), [DBOS.recv(timeout_seconds=TIMEOUT) for _ in range(EVENTS)])


@DBOS.workflow(name="events_async")
async def events_async() -> Json:
    return summary(
        time.time(), [await DBOS.recv_async(timeout_seconds=TIMEOUT) for _ in range(EVENTS)]
    )


def serve(args: argparse.Namespace, up: Event) -> None:
    DBOS(
        config={
            "name": APP,
            "application_version": VERSION,
            "system_database_url": args.db,
            "sys_db_pool_size": args.pool,
            "max_executor_threads": args.threads or None,
            "db_engine_kwargs": {"pool_pre_ping": False},
            "notification_listener_polling_interval_sec": args.event_poll,
            "enable_otlp": False,
            "log_level": "WARNING",
        }
    )
    DBOS.launch()
    up.set()
    threading.Event().wait()


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.n = args, args.n
        self.report: Json = {}
        kind = "chain" if args.workload in ("latency", "io", "dispatch") else args.workload
        self.name = f"{kind}_{args.variant}"
        self.inputs = {
            "chain": (3, 0.1) if args.workload == "io" else (5, 0.0),
            "fanout": (args.n,),
        }.get(kind, ())
        url = sa.make_url(args.db)
        if args.database == "sqlite":
            # DBOS leaves SQLite in rollback-journal mode. WAL, once set, stays with the file.
            with closing(sqlite3.connect(str(url.database))) as conn:
                conn.execute(f"pragma journal_mode={args.journal}")
        else:
            url = url.set(drivername="postgresql+psycopg")
        DBOS.migrate(args.db)
        self.engine = sa.create_engine(url)
        self.client = DBOSClient(system_database_url=args.db, application_name=APP)
        if self.client.list_workflows(limit=1):
            raise SystemExit("--db must be a new, empty database")
        for queue in (QUEUE, ITEM_QUEUE) if self.name == "fanout_sync" else (QUEUE,):
            self.client.register_queue(
                queue, worker_concurrency=args.concurrency or None, polling_interval_sec=args.poll
            )

    def options(self) -> EnqueueOptions:
        return {"queue_name": QUEUE, "workflow_name": self.name, "app_version": VERSION}

    def enqueue(self) -> str:
        return self.client.enqueue(self.options(), *self.inputs).get_workflow_id()

    def enqueue_all(self) -> list[str]:
        """Enqueue half with a commit each and half in one transaction, and time both."""
        single, start = (self.n + 1) // 2, time.perf_counter()
        ids = [self.enqueue() for _ in range(single)]
        middle = time.perf_counter()
        with self.engine.begin() as conn:
            for _ in range(self.n - single):
                handle: WorkflowHandle[Json] = self.client.enqueue_in_transaction(
                    conn, self.options(), *self.inputs
                )
                ids.append(handle.get_workflow_id())
        end = time.perf_counter()
        self.report["enqueue_per_second"] = round(single / (middle - start))
        self.report["bulk_enqueue_per_second"] = round((self.n - single) / (end - middle))
        return ids

    def idle(self) -> bool:
        return not self.client.list_queued_workflows(limit=1, load_input=False)

    def finished(self, count: int, steps: int) -> list[WorkflowStatus]:
        rows = self.client.list_workflows(name=self.name, load_input=False)
        good = [r for r in rows if r.status == "SUCCESS" and output(r)["steps"] == steps]
        if len(good) != count:
            raise SystemExit(f"only {len(good)} of {count} workflows completed")
        self.report["completed"] = count
        return good

    def dispatch(self) -> float:
        start = time.perf_counter()
        self.enqueue_all()
        seconds = time.perf_counter() - start
        peerlib.check(self.report, len(self.client.list_queued_workflows(load_input=False)), self.n)
        return seconds

    def drain(self) -> float:
        self.enqueue_all()
        with peerlib.worker(serve, self.args, self.report):
            wait_until(self.idle)
        rows = self.finished(self.n, STEPS[self.args.workload])
        return max(map(completed, rows)) - float(min(output(row)["began"] for row in rows))

    def fanout(self) -> float:
        self.enqueue()
        with peerlib.worker(serve, self.args, self.report):
            wait_until(self.idle)
        (row,) = self.finished(1, self.n)
        return completed(row) - float(output(row)["began"])

    def events(self) -> float:
        """Every instance is waiting before the first event; sending is part of the time."""
        ids = self.enqueue_all()
        with peerlib.worker(serve, self.args, self.report):
            # A waiting recv() has recorded its deadline as a step.
            wait_until(lambda: all(self.client.list_workflow_steps(id_) for id_ in ids[-20:]))
            time.sleep(1)
            start = time.time()
            for _ in range(EVENTS):
                if self.args.bulk:
                    self.client.send_bulk([SendMessage(id_, {"at": start}) for id_ in ids])
                else:
                    for id_ in ids:
                        self.client.send(id_, {"at": start})
            self.report["send_per_second"] = round(self.n * EVENTS / (time.time() - start))
            wait_until(self.idle)
        return max(map(completed, self.finished(self.n, EVENTS))) - start

    def latency(self) -> float:
        """One chain at a time, at a random point in the polling cycle."""
        sent: dict[str, float] = {}
        with peerlib.worker(serve, self.args, self.report):
            for _ in range(WARM_UP + self.n):
                time.sleep(random.uniform(0, max(self.args.poll, 0.01)))
                at = time.time()
                sent[self.enqueue()] = at
                time.sleep(0.03)
                wait_until(self.idle, every=0.02)
        rows = {row.workflow_id: row for row in self.finished(WARM_UP + self.n, 5)}
        return peerlib.latencies(self.report, [*sent.values()], [output(rows[id_]) for id_ in sent])


def output(row: WorkflowStatus) -> Json:
    assert isinstance(row.output, dict)
    return row.output


def completed(row: WorkflowStatus) -> float:
    return float(output(row)["last"])


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Time DBOS on one workload.")
    add = parser.add_argument
    add("--db", required=True, help="sqlite:///FILE or postgresql://...")
    add("--workload", required=True, choices=[*peerlib.WORKFLOWS, "dispatch"])
    add("--n", required=True, type=int, help="workflows; items for fanout")
    add("--variant", choices=["sync", "async"], default="async")
    add("--concurrency", type=int, default=0, help="worker_concurrency; 0 is no limit")
    add("--threads", type=int, default=0, help="max_executor_threads; 0 is no limit")
    add("--pool", type=int, default=20, help="sys_db_pool_size")
    add("--poll", type=float, default=0.1, help="queue polling interval, seconds")
    add("--event-poll", type=float, default=1.0, help="recv polling interval (SQLite), seconds")
    add("--journal", choices=["wal", "delete"], default="wal", help="SQLite journal mode")
    add("--bulk", action="store_true", help="events: send with send_bulk")
    args = parser.parse_args()
    database = "sqlite" if args.db.startswith("sqlite") else "postgresql"
    parser.set_defaults(database=database, **TUNED.get((database, args.workload), {}))
    args = parser.parse_args()
    if args.variant == "sync" and args.workload in ("parallel", "fanout") and args.threads == 1:
        parser.error("a sync parent blocks its thread: pass --threads 0 or more than the parents")
    return args


def main() -> None:
    args = parse()
    bench = Bench(args)
    seconds = getattr(bench, args.workload, bench.drain)()
    bench.client.destroy()
    peerlib.emit("dbos", args, seconds, bench.report)


if __name__ == "__main__":
    main()
