"""Limits at their edges, and what is left behind where work is cut short."""

import json
import secrets
from datetime import datetime
from pathlib import Path

import pytest

from queuety.engine.inbox import MAX_HELD_EVENTS
from queuety.store.queries import tasks
from queuety.turn.loading import Reader
from tests.support.project import eventually

DOWN = """
def down(): raise OSError("down")
def flaky():
    if not marks("mended"): raise queuety.PermanentError("down")
    return True
"""


def stored_parts(project, run):
    return project.q.database.read(lambda tx: Reader(tx).list_parts(run, ""))


def test_small_writes_add_up_to_the_limit_of_the_state(local_project):
    writes = ", ".join(f"set: {{k{n}: {'x' * 30}}}" for n in range(6))
    local_project.apply(f"{{workflow: w, limits: {{max_state_bytes: 130}}, steps: [{writes}]}}")
    run = local_project.finish("w")
    assert (run.error.type, list(run.state)) == ("LimitExceeded", ["k0", "k1", "k2"])


def test_a_large_state_is_kept_out_of_the_runs_row(local_project):
    local_project.apply("{workflow: w, steps: [wait_for: go]}")
    run = local_project.q.dispatch("w", {"text": "x" * 50_000})
    row = local_project.q.database.read(lambda tx: Reader(tx).row(run))
    assert len(str(row)) < 1000


def test_the_limit_on_held_events_is_the_documented_one():
    limits = (Path(__file__).parents[2] / "docs" / "guarantees.md").read_text()
    assert f"| events that one run holds | {MAX_HELD_EVENTS:,} |" in limits


def test_jitter_spreads_a_backoff_over_a_further_quarter(local_project):
    local_project.freeze_clock(1_800_000_000)
    local_project.apply("{workflow: w, steps: [{call: app:down, backoff: 100s}]}", DOWN)
    local_project.q.dispatch_many("w", [{}] * 200)
    local_project.drain()
    dues = [run.waiting_for[0].until for run in local_project.q.list_runs(limit=200)]
    waits = [datetime.fromisoformat(due).timestamp() - 1_800_000_000 for due in dues]
    assert 100 <= min(waits) < 104 < 121 < max(waits) <= 125


def test_a_limit_with_no_group_counts_by_handler(local_project):
    step = "{call: app:down, concurrency_limit: 1}"
    local_project.apply(
        f"# queuety: ignore-file[limit-without-group]\n{{workflow: w, steps: [{step}]}}", DOWN
    )
    (wait,) = local_project.q.status(local_project.q.dispatch("w")).waiting_for
    assert wait.group == wait.handler


def test_a_wait_with_no_time_takes_an_event_that_is_already_held(local_project):
    local_project.freeze_clock()
    local_project.apply("{workflow: w, steps: [wait_for: begin, {wait_for: go, timeout: 0}]}")
    q = local_project.q
    run = q.dispatch("w")
    q.send(run, "go", {"n": 6})
    q.send(run, "begin")
    assert q.status(run).output == {"n": 6}


def test_a_wait_whose_events_were_too_large_takes_new_ones_on_retry(local_project):
    local_project.apply("""
        workflow: w
        limits: {max_state_bytes: 100}
        steps: [{wait_for: [a, b], need: all}]
    """)
    q = local_project.q
    run = q.dispatch("w")
    for size in (60, 1):
        for event in "ab":
            q.send(run, event, {"v": "x" * size})
        if size > 1:
            assert q.retry(run).waiting_for[0].events == ["a", "b"]
    assert q.status(run).output == {"a": {"v": "x"}, "b": {"v": "x"}}


def test_a_catch_that_recovers_keeps_nothing_of_the_step_that_it_set_aside(local_project):
    local_project.apply(
        """
        workflow: w
        steps:
          - parallel: [call: app:down, {for_each: range(900), steps: [delay: 1h]}, fail: no]
            catch: [{if: false, fail: again}]
        """,
        DOWN,
    )
    run = local_project.finish("w")
    assert (run.status, stored_parts(local_project, run.id)) == ("completed", [])


def test_a_completed_run_has_no_timer_left(local_project):
    local_project.apply("{workflow: w, deadline: 1h, steps: [set: {a: 1}]}")
    run = local_project.finish("w").id
    assert local_project.q.database.read(lambda tx: Reader(tx).get(run)).position.timers == {}


def test_a_step_that_stops_the_run_ends_once(local_project):
    local_project.apply("{workflow: w, steps: [stop: true]}")
    run = local_project.finish("w").id
    assert local_project.kinds(run) == ["started", "step_started", "step_completed", "completed"]


def test_a_forced_cancel_cancels_the_steps_of_the_cleanup(local_project):
    local_project.apply("{workflow: w, steps: [fail: no], finally: [wait_for: go]}")
    run = local_project.finish("w").id
    local_project.q.cancel(run, force=True)
    assert local_project.kinds(run)[-3:] == ["cancel_requested", "step_cancelled", "failed"]


def test_a_wait_that_could_be_undone_is_no_reason_to_cancel_a_child(local_project):
    local_project.apply("""
        workflow: w
        steps: [parallel: [workflow: child, {delay: 1h, compensate: [set: {a: 0}]}, fail: no]]
        ---
        {workflow: child, steps: [wait_for: go]}
    """)
    run = local_project.finish("w")
    assert (run.can_retry, local_project.q.list_runs(name="child")[0].status) == (False, "paused")


def test_retry_fails_again_on_a_keyed_child_that_was_compensated(local_project):
    local_project.apply(
        """
        {workflow: w, steps: [workflow: child]}
        ---
        workflow: child
        idempotency_key: only
        steps: [{set: {a: 1}, compensate: [call: app:flaky]}, fail: spent]
        """,
        DOWN,
    )
    q = local_project.q
    run = local_project.finish("w").id
    local_project.mark("mended")
    q.retry(run)
    local_project.drain()
    assert (q.status(run).error.message, q.status("child:only").compensation) == (
        "spent",
        "completed",
    )


def test_a_retried_decision_goes_before_a_timer_that_waited_for_the_action(local_project):
    local_project.freeze_clock()
    local_project.apply(
        """
        machine: m
        states:
          a:
            action: [delay: 1m, set: {_event: ok}]
            on: {ok: {to: won, guard: app:flaky}}
            after: [{delay: 1s, to: lost, interrupt: false}]
          won: {}
          lost: {}
        """,
        DOWN,
    )
    run = local_project.finish("m").id
    local_project.advance(60)
    local_project.mark("mended")
    local_project.q.retry(run)
    local_project.drain()
    assert local_project.q.status(run).current_state == "won"


def test_a_fork_lands_on_the_arrival_of_an_event_that_was_then_held(local_project):
    local_project.apply("{workflow: w, steps: [wait_for: a, wait_for: b]}")
    q = local_project.q
    run = q.dispatch("w")
    q.send(run, "b")
    assert local_project.kinds(q.fork(run, 3))[2:] == ["event_received", "forked"]


def test_the_writes_that_a_branch_kept_for_its_dependants_are_not_left_behind(local_project):
    many = ", ".join(f"k{n}: {'x' * 100}" for n in range(60))
    local_project.apply(f"""
        workflow: w
        steps:
          - for_each: [1]
            steps:
              - parallel:
                  - {{name: first, set: {{{many}}}}}
                  - {{set: {{seen: "{{{{ state.k59 | length }}}}"}}, depends_on: [first]}}
              - set: {{seen: "{{{{ state.seen }}}}"}}
            save_as: items
    """)
    run = local_project.finish("w")
    assert run.state == {"items": [{"seen": 100}]}
    assert [key for key in stored_parts(local_project, run.id) if "segment" in key] == []


def test_a_race_that_fell_short_by_a_skip_is_won_on_retry(local_project):
    local_project.freeze_clock()
    local_project.apply(
        """
        workflow: w
        steps:
          - parallel:
              - {call: app:flaky}
              - {name: slow, steps: [delay: 1m, set: {n: 1}]}
              - {if: false, set: {}, depends_on: [slow]}
            need: 2
            save_as: outputs
        """,
        DOWN,
    )
    run = local_project.finish("w").id
    local_project.advance(60)
    assert local_project.q.status(run).error.type == "NeedNotMet"
    local_project.mark("mended")
    local_project.q.retry(run)
    local_project.drain()
    assert local_project.q.status(run).output["outputs"] == [True, {"n": 1}, None]


def test_an_action_that_ends_in_a_pause_goes_before_an_interrupt_sent_meanwhile(local_project):
    local_project.apply(
        """
        machine: m
        on: {withdraw: withdrawn}
        states:
          packing: {action: app:pack, on_done: {to: packed, set: {packed: true}}}
          packed: {}
          withdrawn: {terminal: cancelled}
        """,
        "def pack(): mark('began'); hold_until('go')",
    )
    q = local_project.q
    run = q.dispatch("m")
    with local_project.working():
        eventually(lambda: local_project.marks("began"))
        q.pause(run)
        assert q.send(run, "withdraw").outcome == "held"
        local_project.mark("go")
        eventually(lambda: "step_completed" in local_project.kinds(run))
    resumed = q.resume(run)
    assert (resumed.current_state, resumed.state) == ("withdrawn", {"packed": True})


def test_a_state_with_no_action_is_left_before_a_timer_that_was_waiting(local_project):
    local_project.freeze_clock()
    local_project.apply("""
        machine: m
        after: [{delay: 1m, interrupt: false, set: {seen: "{{ state.at }}"}}]
        states:
          a: {action: [delay: 2m], on_done: {to: b, set: {at: b}}}
          b: {on_done: {to: c, set: {at: c}}}
          c: {on: {end: done}}
          done: {terminal: completed}
    """)
    run = local_project.q.dispatch("m")
    local_project.advance(60)
    local_project.advance(60)
    assert local_project.q.status(run).state == {"at": "c", "seen": "c"}


def test_a_run_that_fails_as_it_starts_queues_no_task_of_another_branch(local_project):
    local_project.apply("{workflow: w, steps: [parallel: [call: app:down, fail: no]]}", DOWN)
    run = local_project.q.dispatch("w")
    queued = local_project.q.database.read(lambda tx: tx.all(tasks.ids_of_runs, ids=[run]))
    assert (local_project.q.status(run).status, queued) == ("failed", [])


@pytest.mark.parametrize(("limit", "status"), [(950, "failed"), (1050, "completed")])
@pytest.mark.parametrize("keeping", ["", "save_as: all"])
def test_joined_outputs_count_alike_whether_or_not_they_are_kept(
    local_project, limit, status, keeping
):
    """Each output is `{"n":100},`, so the hundred of them have 1,000 bytes."""
    local_project.apply(f"""
        workflow: w
        limits: {{max_state_bytes: {limit}}}
        steps: [{{for_each: "[0] * 100", steps: [set: {{n: 100}}], {keeping}}}, set: {{}}]
    """)
    assert local_project.finish("w").status == status


def test_a_list_that_each_event_sends_whole_is_stored_as_what_was_added(local_project):
    local_project.apply(
        "{machine: m, states: {a: {on: {sync: {set: {all: '{{ event_payload.all }}'}}}}}}"
    )
    q, items = local_project.q, [secrets.token_hex(50) for _ in range(120)]
    run = q.dispatch("m")
    for count in range(100, 121):
        q.send(run, "sync", {"all": items[:count]})
    assert q.status(run).state == {"all": items}
    assert len(json.dumps(q.export(run)["values"])) < 3 * len(json.dumps(items))
