"""Retry, cancel and pause."""

import pytest

from queuety import Refused
from tests.language.lab import BODY_PLACES, PLACES, at
from tests.support.project import eventually

RETRYABLE = {name: PLACES[name] for name in (*BODY_PLACES, "catch", "compensate")}


def test_retry_goes_on_from_the_failed_step_in_any_place(lab):
    runs = lab.everywhere(
        """
        - {call: app:note, with: {value: "{{ state.n }}"}, save_as: first}
        - {call: app:broken, with: {value: "{{ state.first + 1 }}"}, save_as: second}
        - {call: app:note, with: {value: "{{ state.second + 1 }}"}}
        """,
        places=RETRYABLE,
    )
    lab.mend()
    lab.q.retry([run.parent_id or run.id for run in runs])
    lab.work()
    for run in runs:
        assert run.notes == [run.n, run.n + 1, run.n + 1, run.n + 2]
        assert (run.error is None, run.cleanup_error) == (run.name != "compensate", None)


def test_retry_gives_fresh_attempts_and_starts_the_backoff_over(lab):
    run = lab.run("""
        {workflow: w, steps: [{call: app:flaky, with: {value: 1}, backoff: [10s, 20s]}]}
    """)
    lab.advance(10)
    lab.advance(20)
    assert (run.error.message, run.finished_at, run.can_retry) == ("attempt 3", at(30), True)
    run.retry()
    assert (run.error, run.finished_at, run.can_retry) == (None, None, False)
    assert (run.waiting_for[0].attempt, run.waiting_for[0].until) == (5, at(40))
    lab.advance(10)
    lab.advance(20)
    assert (run.error.message, len(run.notes)) == ("attempt 6", 6)


def test_retry_goes_on_inside_a_grandchild(lab):
    run = lab.run("""
        {workflow: w, steps: [workflow: middle]}
        ---
        {workflow: middle, steps: [{call: app:note, with: {value: once}}, workflow: leaf]}
        ---
        {workflow: leaf, steps: [{call: app:broken, with: {value: twice}, save_as: out}]}
    """)
    lab.mend()
    run.retry()
    assert (run.output, lab.notes) == ({"out": "twice"}, ["once", "twice", "twice"])
    assert len(lab.q.list_runs()) == 3


def test_retry_after_the_deadline_has_a_whole_new_one_and_keeps_a_delay(lab):
    run = lab.run(
        "{workflow: w, deadline: 1m, steps: [delay: 90s, set: {at: '{{ now }}'}, wait_for: go]}"
    )
    lab.advance(70)
    run.retry()
    lab.advance(20)
    lab.advance(39)
    assert (run.status, run.state) == ("waiting", {"at": at(90)})
    lab.advance(1)
    assert run.error.type == "DeadlineExceeded"


def test_a_machine_that_entered_a_failed_state_can_only_be_rewound(lab):
    run = lab.run("""
        machine: w
        states: {a: {on: {lose: lost, win: won}}, lost: {terminal: failed}, won: {terminal: completed}}
    """)
    before = run.last_entry
    run.send("lose")
    assert (run.status, run.can_retry) == ("failed", False)
    with pytest.raises(Refused, match="Use rewind"):
        run.retry()
    with pytest.raises(Refused, match="failed for good"):
        run.cancel()
    lab.q.rewind(run.id, before)
    run.send("win")
    assert (run.status, run.current_state) == ("completed", "won")


@pytest.mark.parametrize(
    ("status", "refusals"),
    [
        ("waiting", {"retry": "waiting, not failed", "resume": "waiting, not paused"}),
        ("paused", {"retry": "paused, not failed", "pause": "paused already"}),
        ("failed", {"pause": "ended as failed", "resume": "ended as failed"}),
        ("completed", {"retry": "completed, not failed", "cancel": "ended as completed"}),
        ("cancelled", {"retry": "cancelled, not failed", "cancel": "ended as cancelled"}),
    ],
)
def test_a_command_that_does_not_apply_is_refused_and_changes_nothing(lab, status, refusals):
    run = lab.run("{workflow: w, steps: [wait_for: go, {fail: no, if: state.bad}]}")
    if status in ("failed", "completed"):
        run.send("go", bad=status == "failed")
    elif status != "waiting":
        (run.pause if status == "paused" else run.cancel)()
    before = lab.q.status(run.id)
    for verb, cause in refusals.items():
        with pytest.raises(Refused, match=cause):
            getattr(run, verb)()
    assert (lab.q.status(run.id), before.status) == (before, status)


def test_a_cancelled_run_starts_nothing_more_in_any_place(lab):
    runs = lab.everywhere(
        """
        - parallel:
            - {call: app:flaky, with: {value: "{{ state.n }}"}, backoff: [1m]}
            - steps: [delay: 1m, {call: app:note, with: {value: late}}]
        """,
        places=BODY_PLACES,
    )
    lab.q.cancel([run.parent_id or run.id for run in runs])
    lab.work()
    lab.advance(3600)
    for run in runs:
        assert (run.status, run.notes, run.waiting_for) == ("cancelled", [run.n], [])
        assert (run.output, run.error, run.finished_at) == (None, None, at(0))


def test_a_failed_run_that_was_left_as_it_is_gets_compensated_on_cancel(lab):
    run = lab.run("""
        workflow: w
        compensate_on_failure: false
        steps: [{set: {v: 1}, compensate: [{call: app:note, with: {value: undo}}]}, {call: app:broken, with: {value: do}}]
        finally: [{call: app:note, with: {value: "{{ run.status }}"}}]
    """)
    assert (run.compensation, run.can_retry, run.notes) == (None, True, ["do", "failed"])
    run.cancel()
    assert (run.status, run.compensation, run.can_retry) == ("cancelled", "completed", False)
    assert run.notes == ["do", "failed", "undo", "cancelled"]


def test_cancelling_a_failed_parent_cancels_its_failed_child(lab):
    run = lab.run(
        "{workflow: w, steps: [workflow: inner]}\n---\n{workflow: inner, steps: [fail: no]}"
    )
    run.cancel()
    assert (run.status, run.children[0].status) == ("cancelled", "cancelled")


def test_cancel_lets_an_async_handler_finish_where_there_is_compensation(lab):
    lab.apply(
        """
        workflow: w
        steps: [{call: app:book, compensate: [{call: app:note, with: {value: "{{ state.receipt }}"}}]}]
        """,
        """
        async def book(ctx):
            mark("started")
            while not ctx.cancelled: await asyncio.sleep(0.01)
            await asyncio.sleep(0.05)
            return {"receipt": 7}
        """,
    )
    run = lab.dispatch("w")
    with lab.project.working():
        eventually(lambda: lab.project.marks("started"))
        lab.q.cancel(run.id)
        assert lab.q.wait(run.id, 60).status == "cancelled"
    assert run.notes == [7]


def test_cancel_by_force_of_a_live_run_skips_all_its_cleaning_up(lab):
    run = lab.run("""
        workflow: w
        steps: [{set: {a: 1}, compensate: [{call: app:note, with: {value: undo}}]}, workflow: inner]
        finally: [{call: app:note, with: {value: finally}}]
        ---
        {workflow: inner, steps: [wait_for: never]}
    """)
    run.cancel(force=True)
    assert (run.status, run.children[0].status, run.notes) == ("cancelled", "cancelled", [])


def test_pause_holds_timers_without_moving_them_in_any_place(lab):
    runs = lab.everywhere("""
        - parallel:
            - steps: [delay: 1m, {call: app:note, with: {value: "{{ [state.n, now] }}"}}]
            - steps: [delay: 3m, {call: app:note, with: {value: "{{ [state.n, now] }}"}}]
    """)
    ids = [run.id for run in runs]
    lab.q.pause(ids)
    lab.advance(120)
    assert lab.notes == []
    assert all((run.status, run.waiting_for) == ("paused", [{"kind": "resume"}]) for run in runs)
    lab.q.resume(ids)
    lab.work()
    lab.advance(60)
    for run in runs:
        assert run.notes == [[run.n, at(120)], [run.n, at(180)]]


def test_pause_holds_a_queued_task_and_a_retry(lab):
    lab.apply("{workflow: w, steps: [{call: app:flaky, with: {failures: 1}, backoff: [1m]}]}")
    retrying, queued = lab.start("w", value="a"), lab.dispatch("w", value="b")
    queued.pause()
    retrying.pause()
    lab.advance(60)
    assert lab.notes == ["a"]
    retrying.resume()
    queued.resume()
    assert (lab.notes, retrying.status) == (["a", "a", "b"], "completed")


def test_a_deadline_that_came_due_during_a_pause_fires_on_resume(lab):
    run = lab.run("{workflow: w, deadline: 1m, steps: [wait_for: go]}")
    run.pause()
    lab.advance(120)
    assert run.status == "paused"
    run.resume()
    assert (run.error.type, run.finished_at) == ("DeadlineExceeded", at(120))


def test_a_machines_timers_that_came_due_during_a_pause_fire_in_order_on_resume(lab):
    run = lab.run("""
        machine: w
        states:
          a: {after: [{delay: 2m, to: b}, {delay: 1m, set: {reminded: "{{ now }}"}}]}
          b: {terminal: completed}
    """)
    run.pause()
    lab.advance(180)
    assert run.state == {}
    run.resume()
    assert run.output == {"reminded": at(180)}


@pytest.mark.parametrize(
    "definition",
    [
        "{workflow: w, steps: [{wait_for: go, save_as: a}, {wait_for: go, save_as: b}]}",
        "{machine: w, states: {x: {on: {go: {to: y, save_as: a}}}, y: {on: {go: {to: z, save_as: b}}}, z: {terminal: completed}}}",
    ],
    ids=["workflow", "machine"],
)
def test_events_for_a_paused_run_are_held_until_resume(lab, definition):
    run = lab.run(definition)
    run.pause()
    assert [run.send("go", v=1), run.send("go", v=2), run.held_events] == ["held", "held", 2]
    run.resume()
    assert run.output == {"a": {"v": 1}, "b": {"v": 2}}


def test_pause_does_not_reach_a_child_and_its_result_is_kept(lab):
    run = lab.run("""
        {workflow: w, steps: [workflow: inner, {call: app:note, with: {value: "parent {{ state.v }}"}}]}
        ---
        {workflow: inner, steps: [delay: 1m, {call: app:note, with: {value: child}, save_as: v}]}
    """)
    run.pause()
    lab.advance(60)
    assert (run.status, lab.notes) == ("paused", ["child"])
    run.resume()
    assert (lab.notes, len(run.children)) == (["child", "parent child"], 1)


def test_a_paused_run_can_be_cancelled_and_cleans_up(lab):
    run = lab.run(
        "{workflow: w, steps: [delay: 1h], finally: [{call: app:note, with: {value: 1}}]}"
    )
    run.pause()
    run.cancel()
    assert (run.status, run.notes) == ("cancelled", [1])


def test_a_parent_takes_the_output_of_a_child_that_was_retried_on_its_own(lab):
    run = lab.run("""
        {workflow: w, steps: [workflow: inner, {call: app:note, with: {value: "parent {{ state.v }}"}}]}
        ---
        {workflow: inner, steps: [{call: app:broken, with: {value: child}, save_as: v}]}
    """)
    lab.mend()
    run.children[0].retry()
    assert (run.status, lab.notes) == ("failed", ["child", "child"])
    run.retry()
    assert (run.output, lab.notes[2:]) == ({"v": "child"}, ["parent child"])


def test_retry_starts_a_new_child_in_place_of_one_that_was_compensated(lab):
    run = lab.run("""
        {workflow: w, steps: [workflow: inner]}
        ---
        workflow: inner
        steps:
          - {call: app:note, with: {value: do}, compensate: [{call: app:note, with: {value: undo}}]}
          - {call: app:broken, with: {value: last}}
    """)
    lab.mend()
    run.retry()
    assert lab.notes == ["do", "last", "undo", "do", "last"]
    assert [child.status for child in run.children] == ["failed", "completed"]


def test_a_run_can_be_paused_while_it_cleans_up(lab):
    run = lab.run("""
        workflow: w
        steps: [{set: {a: 1}, compensate: [delay: 1m, {call: app:note, with: {value: undo}}]}, fail: boom]
    """)
    run.pause()
    lab.advance(60)
    assert (run.status, run.ending, run.notes) == ("paused", "failed", [])
    run.resume()
    assert (run.status, run.notes) == ("failed", ["undo"])


def test_a_long_fan_out_goes_on_after_a_pause_and_a_retry(lab):
    lab.apply("""
        workflow: w
        steps:
          - for_each: range(1100)
            steps: [{set: {v: "{{ item }}"}}, {if: item == 600, call: app:broken, with: {value: mended}}]
            save_as: out
    """)
    run = lab.dispatch("w")
    run.pause()
    run.resume()
    assert run.error.message == "mended is broken"
    lab.mend()
    run.retry()
    assert run.output["out"] == ["mended" if v == 600 else {"v": v} for v in range(1100)]


def test_a_run_that_completes_during_a_pause_holds_finally(lab):
    run = lab.run("""
        {workflow: w, steps: [workflow: inner], finally: [{call: app:note, with: {value: last}}]}
        ---
        {workflow: inner, steps: [delay: 1m]}
    """)
    run.pause()
    lab.advance(60)
    assert (run.status, run.notes) == ("paused", [])


def test_a_paused_machine_holds_the_event_of_its_action(lab):
    run = lab.run("""
        {machine: w, states: {a: {action: {workflow: inner}, on_done: {to: b, steps: [start: inner]}}, b: {terminal: completed}}}
        ---
        {workflow: inner, steps: [delay: 1m]}
    """)
    run.pause()
    lab.advance(60)
    assert (run.status, run.current_state, len(run.children)) == ("paused", "a", 1)
    run.resume()
    assert (run.status, len(run.children)) == ("completed", 2)


def test_retry_tests_the_if_of_a_fail_step_anew(lab):
    run = lab.run("""
        workflow: w
        steps: [{fail: early, if: "now < run.started_at | plus('1m')"}, set: {at: "{{ now }}"}]
    """)
    assert run.can_retry
    lab.sleep(60)
    run.retry()
    assert run.output == {"at": at(60)}


def test_a_timer_that_came_due_while_its_machine_was_failed_fires_on_retry(lab):
    run = lab.run("""
        machine: w
        states:
          a: {action: {call: app:broken, with: {value: 1}}, after: [{delay: 1m, to: b}], on: {go: c}}
          b: {terminal: cancelled}
          c: {terminal: completed}
    """)
    lab.advance(120)
    assert run.status == "failed"
    lab.mend()
    run.retry()
    assert run.current_state == "b"


def test_retry_goes_on_inside_a_caught_block_in_any_place(lab):
    runs = lab.everywhere(
        """
        - steps:
            - {call: app:note, with: {value: "{{ state.n }}"}, save_as: first}
            - {call: app:broken, with: {value: "{{ state.first + 1 }}"}}
          catch: [set: {caught: 1}, fail: "{{ error }}"]
          save_as: out
        - {call: app:note, with: {value: "{{ [state.out, state.caught] }}"}}
        """,
        places=RETRYABLE,
    )
    lab.mend()
    lab.q.retry([run.parent_id or run.id for run in runs])
    lab.work()
    for run in runs:
        assert run.notes == [run.n, run.n + 1, run.n + 1, [run.n + 1, 1]]


def test_retry_repeats_no_finished_item_in_any_place(lab):
    runs = lab.everywhere(
        """
        - for_each: [a, b]
          concurrency: 1
          steps: [{call: app:note, with: {value: "{{ item }}"}}, {if: index, call: app:broken, with: {value: bad}}]
          save_as: out
        - {call: app:note, with: {value: "{{ state.out }}"}}
        """,
        places=RETRYABLE,
    )
    lab.mend()
    lab.q.retry([run.parent_id or run.id for run in runs])
    lab.work()
    assert {
        r.name: r.notes for r in runs if r.notes != ["a", "b", "bad", "bad", ["a", "bad"]]
    } == {}


def test_retry_takes_a_lost_race_up_again_in_any_place(lab):
    runs = lab.everywhere(
        """
        - need: any
          parallel:
            - steps: [{call: app:note, with: {value: once}}, {call: app:broken, with: {value: a}}, delay: 1m]
            - steps: [delay: 1s, {call: app:broken, with: {value: b}}]
          save_as: out
        - {call: app:note, with: {value: "{{ state.out }}"}}
        """,
        places=RETRYABLE,
    )
    lab.advance(1)
    lab.mend()
    lab.q.retry([run.parent_id or run.id for run in runs])
    lab.work()
    lab.advance(1)
    assert {
        r.name: r.notes for r in runs if r.notes.count("once") != 1 or r.notes[-1] != [None, "b"]
    } == {}


def test_cancel_by_force_reaches_a_child_that_cleans_up_for_it(lab):
    run = lab.run(
        """
        {workflow: w, steps: [fail: boom], on_failure: [workflow: inner], finally: [call: app:note]}
        ---
        {workflow: inner, steps: [delay: 1m, {call: app:note, with: {value: late}}]}
    """,
        value="last",
    )
    run.cancel(force=True)
    lab.advance(60)
    assert (run.status, run.children[0].status, lab.notes) == ("failed", "cancelled", [])


def test_resume_does_not_run_the_failed_branch_of_a_race_again(lab):
    run = lab.run("""
        workflow: w
        steps: [{need: any, parallel: [{call: app:broken, with: {value: a}}, wait_for: go], save_as: out}]
    """)
    lab.mend()
    run.pause()
    run.resume()
    run.send("go", v=1)
    assert (run.notes, run.output["out"]) == (["a"], [None, {"v": 1}])


@pytest.mark.parametrize(
    "inner",
    [
        "{fail: inner, catch: [delay: 1h]}",
        "{call: app:flaky, with: {value: 0}, max_attempts: 1, catch: [delay: 1h, fail: inner]}",
        "parallel: [{call: app:flaky, with: {value: 0}, max_attempts: 1, catch: [delay: 1h, fail: x]}]",
    ],
    ids=["in another catch", "in one that fails too", "in one on a branch"],
)
def test_retry_goes_back_from_the_outermost_frozen_catch_that_is_sure_to_fail(lab, inner):
    run = lab.run(f"""
        workflow: w
        steps:
          - parallel:
              - {{call: app:broken, with: {{value: a}}, save_as: a, catch: [{inner}, fail: outer]}}
              - steps: [delay: 1m, {{call: app:broken, with: {{value: b}}, save_as: b}}]
    """)
    lab.advance(60)
    lab.mend()
    run.retry()
    assert (run.status, run.state) == ("completed", {"a": "a", "b": "b"})


def test_retry_goes_back_from_a_frozen_catch_whose_call_was_cancelled(lab):
    run = lab.run("""
        workflow: w
        defaults: {backoff: [1h]}
        steps:
          - parallel:
              - call: app:broken
                with: {value: a}
                save_as: a
                catch: [{call: app:flaky, with: {value: 0}}, fail: inner]
              - steps: [delay: 1m, {call: app:broken, with: {value: b}, save_as: b}]
            catch: [fail: outer]
    """)
    lab.advance(60)
    lab.mend()
    run.retry()
    assert (run.status, run.state) == ("completed", {"a": "a", "b": "b"})


def test_resume_goes_on_with_nested_branches_in_the_order_in_which_they_are_written(lab):
    lab.apply("""
        workflow: w
        steps:
          - parallel:
              - parallel:
                  - {name: a, workflow: child}
                  - {depends_on: [a], set: {log: [first]}}
              - parallel:
                  - {name: b, workflow: child}
                  - {depends_on: [b], set: {log: [second]}}
              - steps: [workflow: child, set: {log: [third]}]
        ---
        {workflow: child, steps: [delay: 1m]}
    """)
    run = lab.start("w")
    run.pause()
    lab.advance(60)
    run.resume()
    assert (run.status, run.state) == ("completed", {"log": ["third"]})
    outputs = [entry.get("output") for entry in run.entries("step_completed")]
    assert [it["log"] for it in outputs if it] == [["first"], ["second"], ["third"]]
