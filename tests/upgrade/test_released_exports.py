"""Exports of format 1, which hold a history and no restore points."""

import json

import pytest

from queuety.definitions.expressions import Expression
from queuety.restore.snapshots import past_of
from queuety.turn.loading import Reader
from tests.upgrade.driving import outcome, run_on
from tests.upgrade.released import (
    EXPORTS,
    OUTCOMES,
    RUNS,
    SHOWN,
    check_ends,
    last_entry,
    restorable,
)

on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


def test_each_imports_as_it_was_and_goes_on(q, calls):
    copies = {}
    for tag, run in RUNS.items():
        copy, before = q.import_run(EXPORTS[tag]), SHOWN[run]
        status = q.status(copy)
        if tag == "awaits":  # for runs of the other database
            assert (status.error.type, status.state) == ("NotFound", before["status"]["state"])
            continue
        for field in ("status", "state", "output", "current_state", "compensation", "revision"):
            is_settled_now = tag == "settling" and field == "status"  # no worker holds its task
            assert status[field] == before["status"][field] or is_settled_now, (tag, field)
        assert [line.message for line in q.logs(copy)] == [it["message"] for it in before["logs"]]
        if run in restorable():
            copies[copy] = run, last_entry(run)
    check_ends(q, calls, copies)


def edited(tag):
    """An export of the tag's run for each `1 + 1` in its definition, with that one changed."""
    exported = EXPORTS[tag]
    own, *others = exported["definitions"]
    pieces = json.dumps(own["content"]).split("1 + 1")
    for at in range(1, len(pieces)):
        content = json.loads("1 + 1".join(pieces[:at]) + "1 + 2" + "1 + 1".join(pieces[at:]))
        yield exported | {"definitions": [own | {"content": content}, *others]}


@on_sqlite
@pytest.mark.parametrize(("tag", "edits"), [("sums", 9), ("summing", 4)])
def test_an_edited_expression_changes_nothing_that_was_recorded(q, tag, edits):
    before = SHOWN[RUNS[tag]]
    copies = list(map(q.import_run, edited(tag)))
    assert len({q.status(copy).revision for copy in copies}) == edits
    for copy in copies:
        status = q.status(copy)
        for field in ("status", "state", "output", "current_state", "waiting_for"):
            assert status[field] == before["status"][field]
        states = [q.state_at(copy, id) for id in range(1, status.last_entry + 1)]
        assert states == [*before["states"], status.state]
    run_on(q, dict.fromkeys(copies, tag))
    assert [outcome(q, copy) for copy in copies] == [OUTCOMES[RUNS[tag]]] * edits


@on_sqlite
def test_only_what_a_history_does_not_show_is_evaluated_again(upgraded, monkeypatch):
    evaluated = set()
    for method in ("evaluate", "holds"):

        def spy(expression, scope, real=getattr(Expression, method)):  # noqa: B008
            if not expression.is_constant:
                evaluated.add(str(expression.source))
            return real(expression, scope)

        monkeypatch.setattr(Expression, method, spy)

    def restore_last_entries(transaction):
        reader = Reader(transaction)
        for run in SHOWN:
            past_of(reader, run, reader.get(run).definition, last_entry(run))

    upgraded.database.read(restore_last_entries)
    assert evaluated == {
        "{{ state.minutes }}m",  # a delay that is not over
        "single:{{ 'x' }}",  # the concurrency group of a call that is not over
        "state.names",  # lists with items that no handler has been given yet
        "range(503)",
        "[1, 2]",  # lists with items that compensations keep
        "[1, 2, 3]",
    }
