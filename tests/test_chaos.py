import json
import sqlite3
from contextlib import closing

import pytest

from benchmarks.bench import Bench
from benchmarks.chaos.audit import Audit
from benchmarks.chaos.trial import DEFINITIONS, Plan, Trial
from benchmarks.databases import KINDS, Databases
from tests.support.cluster import find_program


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_is_lost_under_faults(kind, tmp_path, missing):
    if kind == "postgresql" and not find_program("initdb"):
        missing("PostgreSQL")
    plan = Plan(runs=240, kills=3, stalls=1, crashes=1)
    with Databases() as databases, databases.fresh(kind) as db, Bench(db, DEFINITIONS) as bench:
        trial = Trial(bench, databases.cluster if kind == "postgresql" else None, tmp_path, plan)
        assert trial.run().problems() == []
    assert len(trial.ledger) == plan.runs
    assert "died of signal 9" in trial.log.read_text()
    assert "Traceback" not in trial.log.read_text()


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calm")
    with Bench(f"sqlite:///{folder}/calm.db", DEFINITIONS) as bench:
        trial = Trial(bench, None, folder, Plan(runs=60, kills=0, stalls=0))
        assert trial.run().problems() == []
    return trial


def audit_after(calm, folder, sql="", change_mark=lambda mark: mark):
    """The problems of a copy that was tampered with."""
    copy, marks = folder / "copy.db", folder / "marks.jsonl"
    source = calm.marks.with_name("calm.db")
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(copy)) as target:
        original.backup(target)
        target.executescript(sql)
    changed = (change_mark(json.loads(line)) for line in calm.marks.read_text().splitlines())
    marks.write_text("\n".join(map(json.dumps, changed)))
    with Bench(f"sqlite:///{copy}", DEFINITIONS) as bench:
        return "\n".join(Audit(bench, calm.ledger, marks).problems())


def replacing(old, new):
    return f"UPDATE queuety_timeline SET entries = replace(entries, '{old}', '{new}')"


DAMAGE = {
    "is lost": "DELETE FROM queuety_runs WHERE name = 'loop'",
    "exists 0 times": "DELETE FROM queuety_runs WHERE parent_id IS NOT NULL",
    "is stuck": "UPDATE queuety_runs SET status = 'waiting' WHERE name = 'race'",
    "its status is completed": "UPDATE queuety_runs SET status = 'completed'",
    "recorded 2 times": """
        INSERT INTO queuety_timeline (run_id, last_entry, entries)
        SELECT run_id, last_entry + 1000, entries FROM queuety_timeline
    """,
    "has a gap": "UPDATE queuety_runs SET last_entry = last_entry + 1",
    "its result is": replacing('"result":[', '"result":[0,'),
    "its number of events": replacing("event_refused", "event_taken"),
    "left in queuety_outbox": "INSERT INTO queuety_outbox (run_id, body) VALUES ('x', '{}')",
}


@pytest.mark.parametrize("problem", DAMAGE)
def test_the_audit_sees_damage_to_the_database(calm, tmp_path, problem):
    assert problem in audit_after(calm, tmp_path, DAMAGE[problem])


@pytest.mark.parametrize(
    ("problem", "change"),
    [
        ("never committed", {"after": "a result that was rolled back"}),
        ("no handler returned", {"key": "another:1"}),
        ("past its limit", {"began": 0, "ended": 1}),
    ],
)
def test_the_audit_sees_marks_that_disagree(calm, tmp_path, problem, change):
    assert problem in audit_after(calm, tmp_path, change_mark=lambda mark: mark | change)
