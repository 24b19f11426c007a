"""`fail`, `catch`, `compensate`, `on_failure`, `finally`, and a run that is cleaning up."""

import pytest

from queuety import Refused
from tests.language.lab import BALLAST, BODY_PLACES, at
from tests.support.project import eventually


@pytest.mark.parametrize(
    ("written", "type", "message"),
    [
        ("'no {{ state.v }}'", "Failed", "no tea"),
        ("{message: 'no {{ state.v }}'}", "Failed", "no tea"),
        ("{type: 'No{{ state.v }}', message: sorry}", "Notea", "sorry"),
    ],
)
def test_fail_takes_a_message_or_a_type_and_a_message(lab, written, type, message):
    run = lab.run(f"{{workflow: w, steps: [{{name: here, fail: {written}}}]}}", v="tea")
    assert (run.status, run.output, run.failure) == ("failed", None, (type, message, "here"))


def test_catch_runs_only_once_the_step_is_out_of_attempts(lab):
    run = lab.run("""
        workflow: w
        defaults: {backoff: 0}
        x-catch: &catch [{call: app:note, with: {value: "{{ error }}"}}]
        steps:
          - {call: app:flaky, with: {value: a, failures: 2}, catch: *catch}
          - {call: app:flaky, with: {value: b, failures: 3}, catch: *catch}
    """)
    error = {"type": "ConnectionError", "message": "attempt 3", "step": "flaky"}
    assert run.notes == [*"aaabbb", error]


def test_a_catch_stands_in_for_the_step_that_it_is_on(lab):
    for run in lab.everywhere("""
        - steps:
            - set: {before: "{{ state.n }}"}
            - {name: inner, fail: "no {{ state.n }}", if: state.n}
            - set: {after: 1}
          catch: [set: {first: 1}, {call: app:note, with: {value: "{{ error.step }}: {{ error.message }}"}}]
          save_as: out
        - {fail: ignored, catch: [], save_as: nothing}
        - {call: app:note, with: {value: "{{ [state.before, 'after' in state, state.out, state.nothing] }}"}}
    """):
        caught = f"inner: no {run.n}"
        assert run.notes == [caught, [run.n, False, caught, None]]


def test_a_catch_on_a_call_with_save_as_keeps_its_output_under_that_key(lab):
    run = lab.run("""
        workflow: w
        steps:
          - {call: app:broken, with: {value: 1}, save_as: a, catch: [{call: app:note, with: {value: [2]}}]}
          - {call: app:broken, with: {value: 1}, catch: [{call: app:note, with: {value: {b: 3}}}]}
    """)
    assert run.output == {"a": [2], "b": 3}


@pytest.mark.parametrize(
    "step",
    [
        "if: state.absent, set: {a: 1}",
        "set: {a: '{{ state.absent }}'}",
        "call: app:note, with: {value: '{{ state.absent }}'}",
        "call: app:note, with: {value: 1}, concurrency_group: '{{ state.absent }}'",
        "for_each: state.absent, steps: [delay: 0]",
        "repeat: [delay: 0], until: state.absent",
        "repeat: [delay: 0], while: state.absent",
        "delay: '{{ state.absent }}'",
        "wait_for: go, timeout: '{{ state.absent }}'",
        "wait_for_runs: state.absent",
        "start: w, key: '{{ state.absent }}'",
        "fail: '{{ state.absent }}'",
    ],
)
def test_an_error_in_an_expression_fails_its_step_at_once_and_can_be_caught(lab, step):
    run = lab.run(
        f"{{workflow: w, steps: [{{name: it, {step}, catch: [set: {{e: '{{{{ error }}}}'}}]}}]}}"
    )
    error = run.output["e"]
    assert (error["type"], error["step"], run.notes) == ("ExpressionError", "it", [])
    assert "state.absent is not defined" in error["message"]


def test_a_catch_on_a_group_cancels_its_other_branches(lab):
    runs = lab.everywhere("""
        - parallel:
            - set: {finished: "{{ state.n }}"}
            - steps: [set: {unfinished: 1}, delay: 2m, {call: app:note, with: {value: late}}]
            - {for_each: [x], steps: [delay: 1m, {name: deep, fail: "{{ item }} failed"}]}
          catch:
            - delay: 5m
            - {call: app:note, with: {value: "{{ [state.finished, 'unfinished' in state, error] }}"}}
    """)
    for seconds in (60, 60, 240):
        lab.advance(seconds)
    for run in runs:
        assert run.notes == [
            [run.n, False, {"type": "Failed", "message": "x failed", "step": "deep"}]
        ]


def test_error_is_that_of_the_innermost_catch_and_passes_on_unchanged(lab):
    run = lab.run("""
        workflow: w
        x-show: &show {call: app:note, with: {value: "{{ error.message }}"}}
        steps:
          - name: origin
            fail: {type: Outer, message: outer}
            catch: [{fail: inner, catch: [*show]}, *show, fail: "{{ error }}"]
    """)
    assert (run.notes, run.failure) == (["inner", "outer"], ("Outer", "outer", "origin"))


def test_retry_goes_on_in_a_catch_that_failed(lab):
    run = lab.run("""
        workflow: w
        steps:
          - call: app:flaky
            with: {value: step}
            max_attempts: 1
            catch: [{call: app:broken, with: {value: "{{ error.type }}"}}]
            save_as: out
    """)
    lab.mend()
    run.retry()
    assert run.notes == ["step", "ConnectionError", "ConnectionError"]
    assert run.output == {"out": "ConnectionError"}


@pytest.mark.parametrize("last", ["fail: boom", "wait_for: never"], ids=["failed", "cancelled"])
def test_each_compensation_sees_the_state_right_after_its_step_in_any_place(lab, last):
    runs = lab.everywhere(
        f"""
        - set: {{v: "{{{{ state.n + 1 }}}}"}}
          compensate: &undo
            - {{call: app:note, with: {{value: "{{{{ [state.v, 'ballast' in state, run.status] }}}}"}}}}
            - set: {{v: scribbled}}
        - {{set: {{v: "{{{{ state.n + 2 }}}}"}}, compensate: *undo}}
        - {{unset: [ballast], compensate: *undo}}
        - set: {{v: last}}
        - {last}
        """,
        places=BODY_PLACES,
    )
    for run in runs:
        if run.status == "waiting":
            lab.q.cancel(run.id)
    lab.work()
    ending = "failed" if "fail" in last else "cancelled"
    for run in runs:
        n = run.n
        assert run.notes == [[n + 2, False, ending], [n + 2, True, ending], [n + 1, True, ending]]
        assert (run.status, run.compensation, run.can_retry) == (ending, "completed", False)
        assert run.state.get("v") != "scribbled"


def test_items_passes_and_branches_are_compensated_from_the_last_to_finish(lab):
    run = lab.run("""
        workflow: w
        steps:
          - {repeat: [{set: {a: 1}, compensate: [{call: app:note, with: {value: "pass {{ iteration }}"}}]}], until: iteration}
          - parallel:
              - {wait_for: go, compensate: [{call: app:note, with: {value: "event {{ state.v }}"}}]}
              - for_each: [20, 10]
                steps: [{delay: "{{ item }}", compensate: [{call: app:note, with: {value: "item {{ index }}"}}]}]
            compensate: [{call: app:note, with: {value: group}}]
          - fail: boom
    """)
    lab.advance(10)
    run.send("go", v=7)
    lab.advance(10)
    assert run.notes == ["group", "item 0", "event 7", "item 1", "pass 1", "pass 0"]


def test_only_steps_that_succeeded_are_compensated(lab):
    run = lab.run(
        """
        workflow: w
        steps:
          - {if: state.no, set: {a: 1}, compensate: [{call: app:note, with: {value: skipped}}]}
          - fail: first
            compensate: [{call: app:note, with: {value: caught}}]
            catch: [{set: {b: 1}, compensate: [{call: app:note, with: {value: "for {{ error.message }}"}}]}]
          - need: any
            parallel: [{delay: 1h, compensate: [{call: app:note, with: {value: loser}}]}, set: {c: 1}]
          - steps: [set: {d: 1}, fail: second]
            compensate: [{call: app:note, with: {value: unfinished}}]
        """,
        no=False,
    )
    assert run.notes == ["for first"]


def test_a_run_with_nothing_to_undo_compensates_nothing(lab):
    run = lab.run("""
        workflow: w
        steps: [{call: app:broken, with: {value: do}, compensate: [{call: app:note, with: {value: undo}}]}]
    """)
    assert (run.status, run.compensation, run.can_retry) == ("failed", None, True)
    lab.mend()
    run.retry()
    assert (run.status, run.compensation, run.notes) == ("completed", None, ["do", "do"])


def test_a_step_that_timed_out_and_then_succeeded_is_compensated_once_with_its_result(lab):
    run = lab.run(
        """
        workflow: w
        steps:
          - call: app:hangs_twice
            timeout: 20ms
            backoff: 0
            compensate: [{call: app:note, with: {value: "{{ state.receipt | default('unknown') }}"}}]
          - fail: boom
        """,
        """
        async def hangs_twice(ctx):
            if ctx.attempt < 3: await asyncio.sleep(60)
            return {"receipt": ctx.attempt}
        """,
    )
    assert run.notes == [3]


SAGA = """
workflow: w
steps:
  - {set: {v: a}, compensate: [{call: app:note, with: {value: "undo {{ state.v }}"}}]}
  - set: {v: b}
    compensate: [wait_for: undo, {call: app:flaky, with: {value: "undo {{ state.v }}", failures: 1}, backoff: [1m]}]
  - {name: last, fail: boom}
on_failure: [wait_for: sorry, {call: app:note, with: {value: "{{ error }}"}}]
finally: [delay: 1m, {call: app:note, with: {value: "{{ run.status }}"}}]
"""


def test_status_follows_a_run_through_its_cleaning_up(lab):
    run = lab.run(SAGA)

    def shown():
        kinds = [wait.kind for wait in run.waiting_for]
        return run.status, run.ending, run.compensation, kinds, run.finished_at, run.can_retry

    assert shown() == ("waiting", "failed", "running", ["event"], None, False)
    run.send("undo")
    assert shown() == ("running", "failed", "running", ["task"], None, False)
    lab.work()
    assert shown()[1:] == ("failed", "running", ["retry"], None, False)
    lab.advance(60)
    assert shown() == ("waiting", "failed", "completed", ["event"], None, False)
    run.send("sorry")
    lab.work()
    assert shown() == ("waiting", "failed", "completed", ["delay"], None, False)
    lab.advance(60)
    assert shown() == ("failed", None, "completed", [], at(120), False)
    error = {"type": "Failed", "message": "boom", "step": "last"}
    assert run.notes == ["undo b", "undo b", "undo a", error, "failed"]
    assert (run.failure, run.cleanup_error) == (tuple(error.values()), None)


def test_cancel_by_force_skips_the_rest_of_the_cleaning_up(lab):
    run = lab.run(SAGA)
    with pytest.raises(Refused, match="cleaning up, to end as failed"):
        run.cancel()
    run.send("undo")
    run.cancel(force=True)
    lab.advance(3600)
    assert (run.status, run.compensation, run.notes) == ("failed", "failed", [])
    assert (run.error.message, run.cleanup_error.type) == ("boom", "Cancelled")


def test_failed_compensations_are_retried_newest_first_from_their_failed_steps(lab):
    run = lab.run("""
        workflow: w
        steps:
          - for_each: [a, b]
            concurrency: 1
            steps:
              - set: {v: "{{ item }}"}
                compensate:
                  - {call: app:note, with: {value: "{{ state.v | upper }}"}, save_as: loud}
                  - {call: app:broken, with: {value: "{{ state.v }}{{ state.loud }}"}}
          - fail: boom
        on_failure: [{call: app:note, with: {value: sorry}}]
    """)
    assert run.notes == ["B", "bB", "A", "aA", "sorry"]
    assert (run.compensation, run.can_retry, run.error.message) == ("failed", True, "boom")
    assert (run.cleanup_error.message, run.cleanup_error.step) == ("aA is broken", "broken")
    run.retry()
    lab.mend()
    run.retry()
    assert run.notes[5:] == ["bB", "aA", "bB", "aA"]
    assert (run.status, run.compensation, run.cleanup_error) == ("failed", "completed", None)


def test_a_compensation_that_fails_on_cancel_can_be_retried(lab):
    run = lab.run("""
        workflow: w
        steps: [{set: {a: 1}, compensate: [{call: app:broken, with: {value: undo}}]}, delay: 1h]
    """)
    run.cancel()
    assert (run.status, run.compensation, run.can_retry) == ("cancelled", "failed", True)
    lab.mend()
    run.retry()
    assert (run.status, run.compensation, run.notes) == ("cancelled", "completed", ["undo"] * 2)


ENDINGS = """
workflow: w
deadline: 1h
steps: [wait_for: go, {fail: boom, if: state.how == 'fail'}, {stop: true, if: state.how == 'stop'}]
on_failure: [{call: app:note, with: {value: "{{ error.type }}"}}]
finally: [{call: app:note, with: {value: "{{ run.status }}"}}]
"""


def test_finally_runs_however_a_run_ends_and_on_failure_only_if_it_fails(lab):
    lab.apply(ENDINGS)
    runs = {how: lab.start("w") for how in ("end", "stop", "fail", "cancel", "deadline")}
    for how in ("end", "stop", "fail"):
        runs[how].send("go", how=how)
    runs["cancel"].cancel()
    lab.advance(3600)
    assert {how: run.notes for how, run in runs.items()} == {
        "end": ["completed"],
        "stop": ["completed"],
        "fail": ["Failed", "failed"],
        "cancel": ["cancelled"],
        "deadline": ["DeadlineExceeded", "failed"],
    }


def test_on_failure_and_finally_run_each_time_that_the_run_fails(lab):
    run = lab.run(ENDINGS)
    lab.advance(3600)
    run.retry()
    run.send("go", how="fail")
    lab.work()
    assert run.notes == ["DeadlineExceeded", "failed", "Failed", "failed"]


@pytest.mark.parametrize("block", ["on_failure", "finally"])
def test_a_failure_while_cleaning_up_is_reported_beside_the_runs_error(lab, block):
    blocks = {
        "on_failure": "{call: app:note, with: {value: sorry}}",
        "finally": "{call: app:note, with: {value: last}}",
    }
    blocks[block] += ", {name: late, fail: again}"
    cleanup = ", ".join(f"{name}: [{steps}]" for name, steps in blocks.items())
    run = lab.run(f"{{workflow: w, steps: [fail: boom], {cleanup}}}")
    assert (run.status, run.error.message, run.notes) == ("failed", "boom", ["sorry", "last"])
    assert (run.cleanup_error.message, run.cleanup_error.step) == ("again", "late")


def test_a_failure_in_finally_leaves_a_cancelled_run_cancelled(lab):
    run = lab.run("""
        workflow: w
        steps: [delay: 1h]
        on_failure: [{call: app:note, with: {value: never}}]
        finally: [fail: late]
    """)
    run.cancel()
    assert (run.status, run.error, run.notes) == ("cancelled", None, [])
    assert run.cleanup_error.message == "late"


def test_a_child_that_fails_finally_still_shows_its_failed_compensation(lab):
    run = lab.run("""
        {workflow: w, steps: [set: {done: true}], finally: [workflow: child]}
        ---
        {workflow: child, steps: [{set: {paid: 5}, compensate: [fail: no refund]}, fail: boom]}
    """)
    message = f"a compensation of the child run {run.children[0].id} failed: no refund"
    assert (run.status, run.error.message, run.cleanup_error.message) == ("failed", "boom", message)


@pytest.mark.parametrize(("force", "own_error"), [(False, "Failed"), (True, "Cancelled")])
def test_a_parent_shows_the_error_of_its_childs_compensation_and_no_later_one(
    lab, force, own_error
):
    run = lab.run("""
        {workflow: w, steps: [workflow: child]}
        ---
        workflow: child
        steps: [{set: {paid: 5}, compensate: [{call: app:broken, with: {value: refund}}]}, fail: boom]
        finally: [delay: 1m, fail: late]
    """)
    (child,) = run.children
    if force:
        child.cancel(force=True)
    lab.advance(60)
    message = f"a compensation of the child run {child.id} failed: refund is broken"
    assert (run.cleanup_error.type, run.cleanup_error.message) == ("PermanentError", message)
    assert child.cleanup_error.type == own_error


def test_a_run_that_finally_fails_has_no_output_until_retry_and_repeats_no_step(lab):
    run = lab.run("""
        workflow: w
        steps: [{call: app:note, with: {value: step}, save_as: v}]
        output: {v: "{{ state.v }}"}
        finally: [{call: app:broken, with: {value: "{{ run.status }}"}}]
    """)
    assert (run.output, run.failure) == (None, ("PermanentError", "completed is broken", "broken"))
    lab.mend()
    run.retry()
    assert (run.output, run.notes) == ({"v": "step"}, ["step", "completed", "completed"])


def test_a_run_whose_output_fails_is_compensated(lab):
    run = lab.run("""
        workflow: w
        steps: [{set: {a: 1}, compensate: [{call: app:note, with: {value: undo}}]}]
        output: {v: "{{ state.absent }}"}
    """)
    assert (run.error.type, run.error.step, run.notes) == ("ExpressionError", "output", ["undo"])


def test_a_failing_run_cancels_its_child_and_compensates_after_it(lab):
    run = lab.run("""
        workflow: w
        steps:
          - {set: {a: 1}, compensate: [{call: app:note, with: {value: parent}}]}
          - parallel: [workflow: inner, steps: [delay: 1m, fail: boom]]
        ---
        workflow: inner
        steps:
          - {set: {a: 1}, compensate: [delay: 1m, {call: app:note, with: {value: child}}]}
          - wait_for: never
    """)
    lab.advance(60)
    assert (run.ending, [wait.kind for wait in run.waiting_for]) == ("failed", ["handlers"])
    lab.advance(60)
    assert (lab.notes, run.children[0].status) == (["child", "parent"], "cancelled")


def test_a_failing_run_waits_for_a_running_handler_and_compensates_its_result(lab):
    lab.apply("""
        workflow: w
        steps:
          - parallel:
              - call: app:slow
                with: {value: done}
                save_as: out
                compensate: [{call: app:note, with: {value: "undo {{ state.out }}"}}]
              - steps: [wait_for: go, fail: boom]
    """)
    run = lab.dispatch("w")
    with lab.project.working():
        eventually(lambda: lab.project.marks("started"))
        run.send("go")
        assert (run.status, run.ending, run.notes) == ("running", "failed", [])
        lab.project.mark("released")
        assert lab.q.wait(run.id, 60).compensation == "completed"
    assert run.notes == ["done", "undo done"]


def test_a_step_that_timed_out_is_compensated_though_its_error_was_caught(lab):
    run = lab.run(
        """
        workflow: w
        steps:
          - call: app:hang
            timeout: 20ms
            max_attempts: 1
            catch: [set: {v: caught}]
            compensate: [{call: app:note, with: {value: "{{ state.v }}"}}]
          - fail: boom
        """,
        "async def hang(): await asyncio.sleep(60)",
        v="before",
    )
    assert run.notes == ["before"]


def test_a_step_whose_worker_died_is_compensated(local_project):
    local_project.apply(
        "{workflow: w, steps: [{call: app:dies_once, compensate: [call: app:undo]}]}",
        """
        def dies_once():
            mark("log", "do")
            if len(marks("log")) == 1: os._exit(1)
            raise queuety.PermanentError
        def undo(order): mark("log", f"undo {order}")
        """,
    )
    local_project.q.dispatch("w", {"order": 7})
    local_project.cli("work", "--drain", "--processes", 1)
    assert local_project.marks("log") == ["do", "do", "undo 7"]


def test_the_failed_steps_take_no_event_and_no_timer_while_the_run_cleans_up(lab):
    run = lab.run("""
        workflow: w
        steps:
          - parallel:
              - {wait_for: go, save_as: body}
              - steps: [delay: 2m, {call: app:note, with: {value: woke}}]
              - {name: bad, steps: [delay: 1m, {call: app:broken, with: {value: bad}}]}
        on_failure: [{name: last, wait_for: go, save_as: cleanup}]
    """)
    lab.advance(60)
    lab.advance(60)
    assert run.waiting_for == [{"kind": "event", "events": ["go"], "step": "last"}]
    run.send("go", v=1)
    assert (run.status, run.state, run.notes) == ("failed", {"cleanup": {"v": 1}}, ["bad"])


def test_a_finished_step_of_a_races_loser_is_compensated_with_its_own_state(lab):
    run = lab.run(
        """
        workflow: w
        steps:
          - need: any
            parallel:
              - steps:
                  - set: {v: "lost {{ state.v }}"}
                    compensate: [{call: app:note, with: {value: "{{ state.v }}"}}]
                  - wait_for: never
              - delay: 1m
          - unset: [v]
          - fail: boom
    """,
        v=BALLAST,
    )
    lab.advance(60)
    assert run.notes == [f"lost {BALLAST}"]


def test_stop_while_cleaning_up_ends_only_its_own_block(lab):
    run = lab.run("""
        workflow: w
        steps: [{set: {a: 1}, compensate: [{call: app:note, with: {value: undo}}]}, {set: {a: 1}, compensate: [stop: true]}, fail: boom]
        on_failure: [stop: true]
        finally: [{call: app:note, with: {value: "{{ run.status }}"}}]
    """)
    assert (run.status, run.notes) == ("failed", ["undo", "failed"])


def test_a_call_that_never_started_is_not_compensated(lab):
    lab.apply(
        "{workflow: w, steps: [{call: app:note, with: {value: do}, compensate: [{call: app:note, with: {value: undo}}]}]}"
    )
    run = lab.dispatch("w")
    run.cancel()
    assert (run.status, run.notes, run.compensation) == ("cancelled", [], None)


def test_retry_after_a_failure_in_finally_repeats_all_of_it_and_compensates_nothing(lab):
    run = lab.run("""
        workflow: w
        steps: [{call: app:note, with: {value: do}, compensate: [{call: app:note, with: {value: undo}}]}]
        finally: [{call: app:note, with: {value: first}}, {call: app:broken, with: {value: last}}]
    """)
    assert (run.status, run.compensation, run.can_retry) == ("failed", None, True)
    lab.mend()
    run.retry()
    assert (run.status, run.notes) == ("completed", ["do", *["first", "last"] * 2])


def test_a_step_whose_output_is_too_large_has_had_its_effect_and_is_compensated(lab):
    run = lab.run(
        """
        workflow: w
        limits: {max_state_bytes: 100}
        steps:
          - {call: app:note, save_as: copy, compensate: [{call: app:note, with: {value: undo}}]}
    """,
        value="x" * 50,
    )
    assert (run.error.type, run.notes) == ("LimitExceeded", ["x" * 50, "undo"])


def test_output_is_worked_out_before_finally_whose_writes_stay_in_the_state(lab):
    lab.apply("""
        {workflow: w, steps: [set: {v: 1}], finally: [set: {v: 2}], output: {v: "{{ state.v }}"}}
        ---
        {workflow: plain, steps: [set: {v: 1}], finally: [set: {v: 2}]}
    """)
    run = lab.start("w")
    assert (run.output, run.state, lab.start("plain").output) == ({"v": 1}, {"v": 2}, {"v": 2})


def test_error_in_finally_is_null_unless_the_run_failed(lab):
    lab.apply("""
        workflow: w
        steps: [{fail: boom, if: state.bad}]
        finally: [{call: app:note, with: {value: "{{ error and error.message }}"}}]
    """)
    assert [lab.start("w", bad=bad).notes for bad in (True, False)] == [["boom"], [None]]
