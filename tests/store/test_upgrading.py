"""Upgrading from format 0001: when it is refused, what it converts, and what older code can do."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from sqlalchemy import MetaData, select, text
from sqlalchemy.exc import DBAPIError

from queuety import DatabaseError, Queuety
from queuety.store import versions
from queuety.store.database import Database
from queuety.upgrade import all_runs
from tests.support import format_0001
from tests.support.format_0001 import COMPLETED, WAITING
from tests.support.project import engine_for, eventually

# The statements of release 0.1.0 that write or read a run's JSON, and the locks taken before them.
OLD_STATEMENTS = json.loads((Path(__file__).parent / "statements_0001.json").read_text())

# Those that the new tables still accept. Each always comes after the statement named beside it, in
# one transaction of queuety's own, and that one fails.
ONLY_AFTER = {
    "catalog.drop_schedules": "catalog.lock_schedules",
    "catalog.pause_schedules": "catalog.lock_schedules",
    "catalog.retire": "catalog.point_names",
    "notes.drop_artifact": "runs.lock",
    "runs.clear_parts": "runs.lock_and_load",
    "runs.drop_parts": "runs.lock",
    "tasks.drop": "runs.lock",
    "tasks.set_progress": "runs.lock",
    "tasks.unclaim": "tasks.claim",
    **{f"purging.drop_everything[{number}]": "purging.drop_keys" for number in (0, 1, 2, 4, 5, 6)},
}


@pytest.fixture
def old(db):
    """The application's engine, on a database of format 0001."""
    with engine_for(db) as engine:
        format_0001.create(engine)
        yield engine


def contents(engine):
    (metadata := MetaData()).reflect(engine)
    with engine.connect() as connection:
        return {name: set(connection.execute(select(t))) for name, t in metadata.tables.items()}


def version_of(engine):
    ((version,),) = contents(engine)[versions.TABLE]
    return version


def add_lease(connection, worker, seconds):
    lease = {"id": worker, "details": "{}", "expires_at": time.time() + seconds}
    format_0001.add(connection, "queuety_workers", lease)


def upgrade_with(db, convert):
    database = Database(db, partial(all_runs.convert_all, convert=convert))
    try:
        database.prepare()
    finally:
        database.close()


def test_the_first_command_upgrades_and_says_so(old, project):
    with old.begin() as connection:
        add_lease(connection, "killed", -1)
    first, second = (project.cli("list", "--json") for _ in range(2))
    assert [(run["id"], run["status"]) for run in json.loads(first.stdout)] == [
        (WAITING["id"], "waiting"),
        (COMPLETED["id"], "completed"),
    ]
    assert re.match(r"Upgrading the database .* from format 0001 to 0002\n", first.stderr)
    assert (second.stderr, version_of(old)) == ("", "0002")
    assert [(queue.name, queue.paused) for queue in project.q.status().queues] == [("slow", True)]
    project.q.send("waits:k", "go", {"ok": 7})
    assert project.q.status(WAITING["id"]).state == {"n": 2, "sent": {"ok": 7}}


def test_a_timer_of_a_concurrency_group_still_fires(old, project):
    timer = {"id": "lane:g", "strand": "", "status": "timer", "line": "", "lane": "g"}
    with old.begin() as connection:
        format_0001.add(connection, "queuety_tasks", {**timer, "priority": 0, "due": 1, "cost": 0})
    project.q.status()
    assert [row.id for row in contents(old)["queuety_tasks"]] == ["group:g"]
    project.drain()
    assert contents(old)["queuety_tasks"] == set()


def test_it_is_refused_while_an_older_worker_is_alive(old, project):
    with old.begin() as connection:
        for number, seconds in enumerate((600, -1, 600, 600, 600, 600)):
            add_lease(connection, f"w{number}", seconds)
    before = contents(old)
    for verb in (project.q.status, project.drain, partial(project.q.dispatch, "waits")):
        with pytest.raises(DatabaseError, match=r"w0, w2, w3 and 2 more\..* stop those workers"):
            verb()
    assert contents(old) == before
    with old.begin() as connection:
        connection.execute(text("DELETE FROM queuety_workers"))
    assert project.q.status(WAITING["id"]).state == {"n": 2}


def test_a_lease_that_commits_as_the_upgrade_begins_stops_it(postgres_db):
    waits = text("SELECT count(*) FROM pg_locks WHERE NOT granted")
    with engine_for(postgres_db) as old, Queuety(postgres_db) as q, ThreadPoolExecutor() as pool:
        format_0001.create(old)
        with old.begin() as starting_worker:
            add_lease(starting_worker, "starting", 600)
            upgrade = pool.submit(q.status)
            eventually(lambda: starting_worker.scalar(waits))
        with pytest.raises(DatabaseError, match="are using it: starting"):
            upgrade.result()
        assert version_of(old) == "0001"


def test_processes_that_start_together_convert_each_run_once(old, db):
    seen = []

    def convert(run, definition):
        seen.append((run.id, definition.name))
        return run

    with ThreadPoolExecutor() as pool:
        list(pool.map(upgrade_with, [db] * 4, [convert] * 4))
    assert seen == [(COMPLETED["id"], "chain"), (WAITING["id"], "waits")]


def test_an_applications_transaction_neither_upgrades_nor_writes(old, project):
    q, before = project.q, contents(old)
    with old.begin() as connection:
        for verb in (partial(q.dispatch, "waits", key="new"), partial(q.send, "waits:k", "go")):
            with pytest.raises(DatabaseError, match="`connection=` can't upgrade it"):
                verb(connection=connection)
    assert contents(old) == before
    q.status()
    with old.begin() as connection:
        run = q.dispatch("waits", {"n": 3}, connection=connection)
    assert q.status(run).state == {"n": 3}


def add_runs(engine, count):
    """Copies of a run, each with as many parts as its number. Returns the parts by run."""
    ids = [f"00000000-0000-7000-8000-{number:012}" for number in range(count)]
    parts = {id: {f"p{n}": f'"{id}.{n}"' for n in range(total)} for total, id in enumerate(ids)}
    rows = [{"id": f"{id}:{key}", "value": own[key]} for id, own in parts.items() for key in own]
    with engine.begin() as connection:
        format_0001.add(connection, "queuety_runs", *({**COMPLETED, "id": id} for id in ids))
        format_0001.add(connection, "queuety_parts", *rows)
    return parts


@pytest.fixture
def small_batches(monkeypatch):
    for name, value in {"RUNS_PER_BATCH": 2, "PARTS_PER_READ": 3, "PROGRESS_EVERY": 0}.items():
        monkeypatch.setattr(all_runs, name, value)


def test_each_run_is_converted_with_its_own_parts(old, db, small_batches, caplog):
    parts = {**add_runs(old, 7), COMPLETED["id"]: {}, WAITING["id"]: {}}

    def new_parts(id, own):
        """Drops p0, changes p1, keeps the others, and adds one that sorts after them all."""
        kept = {key: content for key, content in own.items() if key != "p0"}
        return {**kept, **({"p1": f"[{own['p1']}]"} if "p1" in own else {}), "z": f'"{id}"'}

    def convert(run, definition):
        assert run.parts == parts[run.id]
        return run._replace(position=f"{run.id} {run.status}", parts=new_parts(run.id, run.parts))

    upgrade_with(db, convert)
    stored = contents(old)
    assert {row.position_json for row in stored["queuety_runs"]} == {
        f"{id} {'waiting' if id == WAITING['id'] else 'completed'}" for id in parts
    }
    assert dict(stored["queuety_parts"]) == {
        f"{id}:{key}": content for id in parts for key, content in new_parts(id, parts[id]).items()
    }
    assert caplog.messages[1:-1] == [f"Converted {done} of 9 runs" for done in range(1, 10)]


def test_a_conversion_that_fails_leaves_the_database_as_it_was(old, db, small_batches):
    add_runs(old, 5)
    before = contents(old)

    def convert(run, definition):
        if run.id == WAITING["id"]:
            raise KeyError("frames")
        return run._replace(position="new", parts={})

    with pytest.raises(DatabaseError, match=f"run {WAITING['id']} can't be converted.*frames"):
        upgrade_with(db, convert)
    assert contents(old) == before


def accepted_statements(engine):
    """The names of the old statements that the database can plan. None of them is run."""
    accepted = set()
    for name, sql in OLD_STATEMENTS[engine.name].items():
        if engine.name == "sqlite":
            parameters = dict.fromkeys(re.findall(r":(\w+)", sql)) or (None,) * sql.count("?")
        else:
            parameters = dict.fromkeys(re.findall(r"%\((\w+)\)s", sql))
        with engine.connect() as connection, suppress(DBAPIError):
            connection.exec_driver_sql(f"EXPLAIN {sql}", parameters)
            accepted.add(name)
    engine.dispose()  # SQLite's EXPLAIN doesn't notice that the schema has changed
    return accepted


def test_an_older_process_can_write_nothing_afterwards(old, project):
    everything = set(OLD_STATEMENTS[old.name])
    assert accepted_statements(old) == everything
    project.q.status()
    assert accepted_statements(old) == set(ONLY_AFTER)
    assert set(ONLY_AFTER.values()) <= everything - set(ONLY_AFTER)
