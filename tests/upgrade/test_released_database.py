"""A database that release 0.1.0 wrote, with runs stopped at every kind of step and state."""

from collections import defaultdict

from queuety.turn.loading import Reader
from tests.simulation import invariants
from tests.upgrade.driving import drain, outcome, plain, run_on, shown, take_back_claim
from tests.upgrade.released import (
    CALLS,
    OUTCOMES,
    RELEASED,
    RUNS,
    SHOWN,
    TAGS,
    check_ends,
    last_entry,
    restorable,
    without_new_fields,
)


def test_everything_shows_as_it_did(upgraded):
    q = upgraded
    for run, before in SHOWN.items():
        assert without_new_fields(shown(q, run), before) == before, TAGS[run]
        q.database.read(lambda tx, run=run: invariants.check(tx, Reader(tx).get(run)))
    now = plain({"overview": q.status(), "schedules": q.schedules(), "metrics": q.metrics(None)})
    before = {key: RELEASED[key] for key in now}
    assert without_new_fields(now, before) == before


def test_every_run_goes_on_with_its_own_values(upgraded, calls):
    q = upgraded
    assert q.dispatch("quick", {"tag": "again"}, key="k") == RUNS["delayed"]
    assert q.send(RUNS["deferred"], "more", {}, event_key="once").outcome == "duplicate"
    drain(q)
    assert calls == []  # `slow` is still paused, and the limits still hold
    take_back_claim(q, RUNS["claimed"])
    run_on(q, TAGS)
    made = defaultdict(list)
    for run, *call in calls:
        made[run].append(call)
    for run, tag in TAGS.items():
        assert outcome(q, run) == OUTCOMES[run], tag
        assert sorted(made[run], key=str) == sorted(CALLS[run], key=str), tag
    assert made[RUNS["saga"]] == [["saga", "undo", "b of saga"], ["saga", "undo", "a of saga"]]
    assert q.list_runs(name="hourly", status="completed")


def entries_to_try(run, db):
    """All on SQLite, but for the longest run."""
    last = last_entry(run)
    if last > 100:
        return [last // 2]
    return [last * 2 // 3 or 1] if "://" in db else range(1, last + 1)


def latest(q, run, kind):
    return max(entry.id for entry in q.timeline(run) if entry.kind == kind)


def test_a_fork_goes_on_from_any_entry(upgraded, db, calls):
    q, copies = upgraded, {}
    for run in restorable():
        for entry in entries_to_try(run, db):
            copy = q.fork(run, entry)
            copies[copy] = run, entry
            state = q.state_at(copy, latest(q, copy, "forked"))
            assert state == SHOWN[run]["states"][entry - 1], (TAGS[run], entry)
    take_back_claim(q, RUNS["claimed"])
    check_ends(q, calls, copies)


def test_a_rewind_goes_on_from_any_entry(upgraded, db, calls):
    """Each run is rewound to one entry after the other, and a copy of it goes on from each."""
    q, copies = upgraded, {}
    take_back_claim(q, RUNS["claimed"])
    for run in restorable():
        for entry in reversed(entries_to_try(run, db)):
            rewound = q.status(run).last_entry + 1
            q.rewind(run, entry)
            assert q.state_at(run, rewound) == SHOWN[run]["states"][entry - 1], (TAGS[run], entry)
            copies[run] = copies[q.fork(run)] = run, entry
    check_ends(q, calls, copies)


def test_an_export_imports_before_and_after_its_run_has_moved(upgraded, calls):
    q = upgraded
    runs = restorable()
    copies = {q.import_run(q.export(run)): (run, last_entry(run)) for run in runs}
    for copy, (run, _) in copies.items():
        assert q.status(copy).state == SHOWN[run]["status"]["state"]
    take_back_claim(q, RUNS["claimed"])
    check_ends(q, calls, copies | {run: (run, last_entry(run)) for run in runs})
    for run in runs:
        exported = q.export(run)
        copy, entry = q.import_run(exported), last_entry(run) // 2 + 1
        assert (exported["format"], outcome(q, copy)) == (2, OUTCOMES[run])
        rewound = q.status(copy).last_entry + 1
        q.rewind(copy, entry)
        assert q.state_at(copy, rewound) == SHOWN[run]["states"][entry - 1]


def test_a_fork_made_at_the_start_of_a_step_rewinds_to_there(upgraded):
    q, run = upgraded, RUNS["chain"]
    assert SHOWN[run]["timeline"][3]["step"] == "set"
    copy = q.fork(run, 4)
    assert q.rewind(copy, 4).state == {"tag": "chain", "draft": "chain!"}
