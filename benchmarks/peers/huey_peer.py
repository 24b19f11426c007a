"""Time Huey on plain jobs (SQLite, results stored).

Huey deletes a job from SQLite as it takes it, so a job that is running in a crash is lost.
"""

from __future__ import annotations

import argparse
import time
from multiprocessing.synchronize import Event
from typing import Any

from huey import SqliteHuey

from benchmarks.peers import peerlib
from benchmarks.peers.peerlib import Json


def job() -> Json:
    now = time.time()
    return {"began": now, "last": now}


job.__module__ = "peer"  # Huey names tasks by module, which differs in the spawned worker


def build(args: argparse.Namespace) -> tuple[Any, Any]:
    huey = SqliteHuey(filename=args.db.removeprefix("sqlite:///"), fsync=bool(args.fsync))
    return huey, huey.task()(job)


def serve(args: argparse.Namespace, up: Event) -> None:
    huey, _ = build(args)
    consumer = huey.create_consumer(
        workers=args.threads, periodic=False, initial_delay=0.01, max_delay=0.01
    )
    up.set()
    consumer.run()


def main() -> None:
    args = peerlib.parse(["jobs"], threads=1, fsync=1)
    report: Json = {}
    huey, enqueue = build(args)
    with peerlib.rate(report, "enqueue", args.n):
        for _ in range(args.n):
            enqueue()
    with peerlib.worker(serve, args, report):
        peerlib.wait_until(lambda: huey.result_count() == args.n, every=0.5)
    outputs = [huey.serializer.deserialize(value) for value in huey.all_results().values()]
    peerlib.check(report, len(outputs), args.n)
    peerlib.emit("huey", args, peerlib.span(outputs), report)


if __name__ == "__main__":
    main()
