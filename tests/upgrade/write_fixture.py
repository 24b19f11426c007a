"""Writes the fixture with release 0.1.0 itself.

mkdir released && git archive 4947868 | tar -x -C released
python tests/upgrade/write_fixture.py released
"""

# ruff: noqa: E402
import json
import lzma
import socket
import sys
import tempfile
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

sys.path[:0] = [
    str(Path(sys.argv[1]).resolve()),
    str(Path(__file__).resolve().with_name("project")),
]

import old_app
from driving import (
    FIXTURE,
    PROJECT,
    Clock,
    drain,
    events_for,
    outcome,
    plain,
    run_on,
    shown,
    take_back_claim,
)
from sqlalchemy import create_engine, select

import queuety
from queuety import EventRefused, Queuety
from queuety.store import tables

START = 1_700_000_000.0
# Each of these is dispatched once, with its name as its tag, and goes as far as it can.
PLAIN = """
    chain quick backoff buried delay events match timeout parent awaits loops loops_unsaved switch
    graph race items items_failed items_matched catch rethrow saga saga_failed on_failure finally
    deadline many_owed lookalike rated sums summing ticket guarded timed fragile large
    output_failed
"""
BATCHES = ("batch", "batch_nested", "batch_machine", "batch_saga")


def client(db, now):
    socket.gethostname = lambda: "host"
    q = Queuety(db, app_dir=PROJECT)
    q.database.dialect.clock = Clock(now)
    old_app.is_mended = False
    return q


def work_until_killed(db, now):
    client(db, now).work(queue="fatal")


def payload(tag):
    extra = {
        "delay": {"minutes": 90},
        "large": {"text": " ".join(f"word{n}" for n in range(700))},
        "lookalike": {"data": {"$stored": "x"}},
    }
    names = {"names": [f"{tag} {letter}" for letter in "abc"]} if tag.startswith("items") else {}
    return {"tag": tag, **names, **extra.get(tag, {})}


def stop_runs_everywhere(q, db):
    """Returns the runs' ids by tag."""
    runs, clock = {}, q.database.dialect.clock

    def start(name, tag, **options):
        runs[tag] = q.dispatch(name, payload(tag), **options)
        return runs[tag]

    def send(tag, event, number=0, **options):
        q.send(runs[tag], event, events_for(tag)[event][number], **options)

    def work(seconds=0):
        clock.now += seconds
        drain(q, "default")

    def kill_a_worker():
        worker = get_context("spawn").Process(target=work_until_killed, args=(db, clock.now))
        worker.start()
        worker.join()

    q.apply(PROJECT / "definitions.yaml")
    q.pause_queue("slow")
    start("fatal", "lost")
    kill_a_worker()
    clock.now += 60
    take_back_claim(q, runs["lost"])
    q.pause(runs["lost"])

    for name in PLAIN.split():
        start(name, name)
    for name in BATCHES:
        tags = [f"{name} {number}" for number in (1, 2)]
        runs.update(zip(tags, q.dispatch_many(name, list(map(payload, tags))), strict=True))
    for tag in ("in_action", "deferred"):
        start("ticket", tag)
    for tag in ("paused", "cancelled", "rewound", "source"):
        start("chain", tag)
    start("quick", "delayed", delay="1h", key="k", priority="high")
    start("events", "posted")
    work()
    start("rated", "over_the_rate")
    work(2)

    send("events", "go")
    send("sums", "go")
    send("items_matched", "pick", 1)
    q.send(runs["match"], "go", {"to": "another"})
    q.send(runs["match"], "go", {"odd": 1})
    send("in_action", "go", event_key="once")
    send("in_action", "more")
    for number in range(3):  # these fill a page
        q.send(runs["in_action"], "note", {"to": f"{number}{'.' * 2100}"})
    send("deferred", "more", event_key="once")
    with suppress(EventRefused):
        send("deferred", "go", expect_state="review")
    q.retry(runs["output_failed"])  # its `finally` has written what its output reads
    q.pause(runs["paused"])
    q.cancel(runs["cancelled"])
    q.rewind(runs["rewound"], 3)
    runs["forked"] = q.fork(runs["source"], 5)
    runs["imported"] = q.import_run(q.export(runs["graph"]))
    work(1)

    start("fatal", "claimed")
    start("fatal", "settling")
    start("single", "single 1")
    start("single", "single 2")
    kill_a_worker()
    q.cancel(runs["settling"])
    with create_engine(f"sqlite:///{db}").begin() as connection:
        send("posted", "go", connection=connection)
    start("wide", "wide")
    clock.now += 60  # the killed worker's lease is over
    return runs


def rows_of(db):
    """Serial ids are left to the database that loads the rows."""
    rows = {}
    with create_engine(f"sqlite:///{db}").connect() as connection:
        for name, table in tables.metadata.tables.items():
            kept = [column for column in table.c if column.autoincrement is not True]
            found = connection.execute(select(*kept).order_by(*table.primary_key))
            rows[name] = plain([dict(row) for row in found.mappings()])
    return {name: found for name, found in rows.items() if found}


def write(db):
    q = client(db, START)
    runs = stop_runs_everywhere(q, db)
    everyone = [run.id for run in q.list_runs(limit=1000)]
    fixture = {
        "now": q.database.dialect.clock.now,
        "runs": runs,
        "rows": rows_of(db),
        "shown": {run: shown(q, run) for run in everyone},
        "exports": {tag: q.export(run) for tag, run in runs.items()},
        "overview": plain(q.status()),
        "schedules": plain(q.schedules()),
        "metrics": plain(q.metrics(None)),
    }
    old_app.is_mended = True
    old_app.CALLS.clear()
    take_back_claim(q, runs["claimed"])
    run_on(q, {run: q.state_at(run, 1)["tag"] for run in everyone})
    fixture["outcomes"] = {run: outcome(q, run) for run in everyone}
    fixture["calls"] = old_app.CALLS
    text = json.dumps(fixture, separators=(",", ":"))
    for folder in (PROJECT, Path(queuety.__file__).parents[1]):  # in tracebacks
        text = text.replace(f"{folder}/", "")
    FIXTURE.write_bytes(lzma.compress(text.encode()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(f"{scratch}/queuety.db")
