"""Where `retry` goes on from, and when it is offered."""

import pytest

from tests.support.project import eventually

HANDLERS = """
def work(n): mark("worked", n); return n * 10
def flaky(n=0):
    if n == 0 and not marks("mended"): raise queuety.PermanentError("down")
    return work(n)
def sure(): return True
def sees(state): return flaky() or sorted(state)
def slow(ctx):
    mark("slow", ctx.key); hold_until("go"); return "paid"
def polite(ctx):
    mark("slow", ctx.key)
    while not (ctx.cancelled or marks("mended")): time.sleep(0.01)
    return "paid" if marks("mended") else "cut short"
def flaky_once_slow_began(): hold_until("slow"); return flaky()
"""
RETHROW = 'catch: [fail: "{{ error }}"]'


def one(n):
    return f"{{call: app:work, with: {{n: {n}}}}}"


def mend(project, run):
    assert project.q.status(run).can_retry
    project.mark("mended")
    project.q.retry(run)
    project.drain()
    return project.q.status(run)


@pytest.mark.parametrize(
    ("block", "worked", "output"),
    [
        (f"steps: [{one(1)}, call: app:flaky, {one(2)}]", [1, 0, 2], 20),
        (f"switch: [{{if: false, stop: true}}, steps: [{one(1)}, call: app:flaky]]", [1, 0], 0),
        (
            'repeat: [{call: app:flaky, with: {n: "{{ 2 - iteration }}"}}], until: iteration == 3',
            [2, 1, 0, -1],
            [20, 10, 0, -10],
        ),
        (
            f"parallel: [{{name: a, steps: [{one(1)}]}}, {{call: app:flaky, depends_on: [a]}}]",
            [1, 0],
            [10, 0],
        ),
        (
            "for_each: [3, 0, 4], as: n, concurrency: 1, steps: [call: app:flaky]",
            [3, 0, 4],
            [30, 0, 40],
        ),
        ("for_each: [0], as: n, need: any, steps: [call: app:flaky]", [0], [0]),
        (f"steps: [{one(1)}, {{steps: [{one(2)}, call: app:flaky], {RETHROW}}}]", [1, 2, 0], 0),
        ("workflow: child", [7, 0], {"seventy": 70}),
    ],
)
@pytest.mark.parametrize("filler", ["", "x" * 9000], ids=["small", "large"])
def test_retry_goes_on_inside_a_step_whose_catch_failed(project, block, worked, output, filler):
    project.apply(
        f"""
        {{workflow: w, steps: [{{{block}, save_as: out, {RETHROW}}}]}}
        ---
        workflow: child
        steps: [{{call: app:work, with: {{n: 7}}, save_as: seventy}}, call: app:flaky]
        """,
        HANDLERS,
    )
    q = project.q
    run = project.finish("w", {"filler": filler}).id
    q.retry(run)
    project.drain()
    assert q.status(run).error.message == "down"
    done = mend(project, run)
    assert done.output == {"filler": filler, "out": output}
    assert project.marks("worked") == worked
    assert q.state_at(run, done.last_entry) == done.state
    assert q.status(q.fork(run)).output == done.output
    assert q.trace(run).groups[0].status == "completed"


def test_a_retried_branch_sees_the_state_that_its_group_began_with(local_project):
    local_project.apply(
        """
        workflow: w
        steps:
          - parallel: [set: {sibling: 1}, {call: app:sees, save_as: seen}]
            catch:
              - parallel: [set: {big: "{{ 'y' * 20000 }}"}]
              - unset: [big]
              - fail: again
        """,
        HANDLERS,
    )
    run = local_project.finish("w", {"big": "x" * 9000}).id
    assert mend(local_project, run).output == {"sibling": 1, "seen": ["big"]}


def test_waits_beside_the_failure_keep_their_times_and_their_events(local_project):
    local_project.freeze_clock()
    local_project.apply(
        f"""
        workflow: w
        steps:
          - parallel:
              - delay: 1h
              - {{wait_for: [a, b], need: all}}
              - steps: [delay: 50m, call: app:flaky]
            {RETHROW}
            save_as: out
        """,
        HANDLERS,
    )
    q = local_project.q
    run = local_project.finish("w").id
    q.send(run, "a", {"n": 1})
    local_project.advance(3000)
    mend(local_project, run)
    q.send(run, "b", {"n": 2})
    local_project.advance(600)
    assert q.status(run).output["out"] == [None, {"a": {"n": 1}, "b": {"n": 2}}, 0]


@pytest.mark.parametrize(("handler", "executions"), [("slow", 1), ("polite", 2)])
def test_a_cancelled_handler_runs_again_only_if_it_did_not_finish(project, handler, executions):
    project.apply(
        f"""
        workflow: w
        steps:
          - parallel: [{{call: app:{handler}, save_as: charge}}, call: app:flaky_once_slow_began]
            {RETHROW}
        """,
        HANDLERS,
    )
    run = project.q.dispatch("w")
    with project.working():
        project.q.wait(run, timeout=60)
        project.mark("go")
        eventually(lambda: "late_result" in project.kinds(run))
    assert mend(project, run).output == {"charge": "paid"}
    keys = project.marks("slow")
    assert keys == keys[:1] * executions
    task = project.q.trace(run).tasks[0]
    assert (task.status, task.output) == ("succeeded", "paid")


def test_an_action_keeps_the_event_that_it_had_named(local_project):
    local_project.apply(
        f"""
        machine: m
        states:
          a:
            action: {{steps: [set: {{_event: onward}}, call: app:flaky], {RETHROW}}}
            on: {{onward: b}}
          b: {{terminal: completed}}
        """,
        HANDLERS,
    )
    assert mend(local_project, local_project.finish("m").id).current_state == "b"


@pytest.mark.parametrize("catch", ["", f", {RETHROW}"])
def test_a_retried_wait_keeps_its_events_and_is_not_asked_its_if_again(local_project, catch):
    local_project.freeze_clock(1_800_000_000)
    local_project.apply(f"""
        workflow: w
        steps:
          - {{if: "now < '2027-01-15T08:00:30'", wait_for: go, timeout: 1m{catch}}}
          - {{wait_for: [a, b], need: all, timeout: 1m{catch}}}
    """)
    q = local_project.q
    run = local_project.finish("w").id
    for event in ("go", "a"):
        if event == "go":
            local_project.advance(60)
            q.retry(run)
        assert q.send(run, event, {event: 1}).outcome == "applied"
    local_project.advance(60)
    assert q.retry(run).waiting_for[0].events == ["b"]
    q.send(run, "b", {"b": 2})
    assert q.status(run).output == {"go": 1, "a": {"a": 1}, "b": {"b": 2}}


TYPO = 'set: {a: "{{ state.typo }}"}'


@pytest.mark.parametrize(
    ("definition", "helps"),
    [
        ("steps: [fail: no]", False),
        ("steps: [{if: \"now > '2000'\", fail: early}]", True),
        (f"steps: [{TYPO}]", False),
        ('steps: [set: {a: "{{ state.days[now] }}"}]', True),
        ('steps: [{call: app:work, with: {n: "{{ state.typo }}"}}]', False),
        ('steps: [{call: app:work, with: {n: "{{ env.NOT_SET_HERE }}"}}]', True),
        ("steps: [call: app:flaky]", True),
        ("steps: [{repeat: [set: {a: 1}], until: false, max_iterations: 2}]", False),
        ("steps: [{parallel: [{if: state.no, set: {a: 1}}], need: any}]", False),
        ("steps: [{parallel: [call: app:flaky, steps: [delay: 1ms, fail: no]], need: any}]", True),
        (f"steps: [{{steps: [{TYPO}], {RETHROW}}}]", False),
        (f"steps: [{{steps: [{TYPO}], catch: [{one(1)}, fail: no]}}]", True),
        ('steps: [set: {a: 1}], output: {a: "{{ state.typo }}"}', False),
        ("steps: [workflow: hopeless]", False),
        ('steps: [{call: app:flaky, catch: [fail: "{{ state.typo }}"]}]', True),
        ("steps: [{fail: no, catch: [set: {a: 1}, fail: again]}]", False),
        ("steps: [{fail: no, if: not state.no, catch: [set: {no: true}, fail: again]}]", True),
        ("steps: [{fail: no, catch: [{fail: again, if: now}]}]", True),
        ("steps: [{wait_for: go, timeout: 1ms}]", True),
        ("states: {a: {action: [fail: no]}}", False),
        ("states: {a: {action: app:flaky}}", True),
        (f"states: {{a: {{on_done: {{to: b, {TYPO}}}}}, b: {{}}}}", False),
        ("states: {a: {on_done: {to: b, if: state.typo}}, b: {}}", False),
        (f"states: {{a: {{on_done: {{to: b, guard: app:sure, {TYPO}}}}}, b: {{}}}}", False),
        ("states: {a: {action: [fail: no], on_error: {to: a, if: state.typo}}}", True),
        ("limits: {max_transitions: 3}, states: {a: {on_done: {to: a, if: now}}}", False),
    ],
)
def test_retry_is_offered_only_where_it_can_help(local_project, definition, helps):
    local_project.freeze_clock()
    kind = "machine" if "states" in definition else "workflow"
    local_project.apply(
        f"{{{kind}: w, {definition}}}\n---\n{{workflow: hopeless, steps: [fail: no]}}", HANDLERS
    )
    q = local_project.q
    run = local_project.finish("w", {"no": False, "days": {}}).id
    local_project.advance(1)
    failed = q.status(run)
    assert (failed.status, failed.can_retry) == ("failed", helps)
    assert len(q.retry(name="w")) == helps
    if not helps:
        q.retry(run)
        local_project.drain()
        assert (q.status(run).error, q.status(run).can_retry) == (failed.error, False)


def test_the_command_says_when_a_run_fails_again_at_once(local_project):
    local_project.apply("""
        {workflow: w, steps: [workflow: child]}
        ---
        {workflow: child, steps: [fail: out of stock]}
    """)
    run = local_project.finish("w").id
    advice = local_project.cli("status", run).stdout
    assert "queuety retry" not in advice
    assert f"queuety rewind {run}" in advice
    retried = local_project.cli("retry", run)
    assert retried.returncode == 1
    assert f"Run {run} failed again at once: Failed: out of stock" in retried.stderr


@pytest.mark.parametrize(
    "undo",
    [
        f"[set: {{mine: 1}}, {one(1)}, call: app:sees]",
        f"[steps: [set: {{mine: 1}}, {one(1)}, call: app:sees]]",
        f"[set: {{mine: 1}}, parallel: [steps: [set: {{b: 1}}, {one(1)}], steps: [{one(1)}, call: app:sees]]]",
        f"[{{steps: [set: {{mine: 1}}, {one(1)}, call: app:sees], {RETHROW}}}]",
    ],
)
def test_a_failed_compensation_repeats_no_finished_step(project, undo):
    project.apply(
        f"{{workflow: w, steps: [{{set: {{a: 1}}, compensate: {undo}}}, fail: no]}}", HANDLERS
    )
    q = project.q
    run = project.finish("w", concurrency=1).id
    q.retry(run)
    project.drain()
    assert mend(project, run).compensation == "completed"
    assert project.marks("worked") == [1] * undo.count("app:work") + [0]
    (task,) = [task for task in q.trace(run).tasks if task.step == "sees"]
    assert task.output == sorted(task.input["state"]) == ["a", "mine"]
    assert [attempt.attempt for attempt in task.attempts] == [1, 2, 3]


@pytest.mark.parametrize(
    "definition",
    [
        "steps: [call: app:flaky], finally: [set: {n: 2}]",
        "steps: [parallel: [{call: app:flaky, catch: [set: {n: 2}, fail: no]}]]",
    ],
)
def test_the_trace_shows_what_each_attempt_really_got(local_project, definition):
    local_project.apply(f"{{workflow: w, {definition}}}", HANDLERS)
    run = local_project.finish("w", {"n": 0}).id
    mend(local_project, run)
    (task,) = local_project.q.trace(run).tasks
    assert local_project.marks("worked") == [2]
    assert [attempt.input for attempt in task.attempts] == [{"n": 0}, {"n": 2}]
    assert task.state_before == {"n": 2}


def test_a_run_that_fails_while_it_is_paused_cleans_up_on_resume(local_project):
    local_project.freeze_clock()
    local_project.apply(
        f"""
        {{workflow: w, steps: [{{set: {{a: 1}}, compensate: [{one(5)}]}}, workflow: child]}}
        ---
        {{workflow: child, steps: [delay: 1m, fail: no]}}
        """,
        HANDLERS,
    )
    q = local_project.q
    run = local_project.finish("w").id
    q.pause(run)
    local_project.advance(60)
    assert (q.status(run).status, q.status(run).ending) == ("paused", "failed")
    assert local_project.marks("worked") == []
    q.resume(run)
    local_project.drain()
    assert (q.status(run).status, local_project.marks("worked")) == ("failed", [5])


@pytest.mark.parametrize(
    "catch",
    [
        '[delay: "{{ index + 1 }}s", fail: "{{ error }}"]',
        '[{if: "index == 0", fail: "{{ error }}"}, delay: 1h, steps: [fail: late]]',
        "[parallel: [delay: 1h, {if: true, fail: early}]]",
    ],
)
def test_one_retry_is_enough_where_several_catches_were_under_way(local_project, catch):
    local_project.freeze_clock()
    local_project.apply(
        f"""
        workflow: w
        steps: [{{for_each: [1, 2], save_as: out, steps: [{{call: app:flaky, catch: {catch}}}]}}]
        """,
        HANDLERS,
    )
    run = local_project.finish("w").id
    local_project.advance(1)
    assert mend(local_project, run).output == {"out": [0, 0]}


def test_a_step_that_failed_inside_a_catch_is_the_one_to_run_again(local_project):
    local_project.apply(
        "{workflow: w, steps: [{fail: first, catch: [call: app:flaky, fail: second]}]}", HANDLERS
    )
    failed = mend(local_project, local_project.finish("w").id)
    assert (failed.error.message, local_project.marks("worked")) == ("second", [0])
    assert local_project.kinds(failed.id).count("error_caught") == 1


def test_retry_decides_an_actions_event_again_without_the_action(local_project):
    local_project.apply(
        """
        machine: m
        states:
          a: {action: app:pay, on: {paid: {to: b, guard: app:gate}}}
          b: {terminal: completed}
        """,
        HANDLERS + "def pay(): mark('paid'); return 'paid'\ndef gate(): return flaky() == 0",
    )
    assert mend(local_project, local_project.finish("m").id).current_state == "b"
    assert len(local_project.marks("paid")) == 1


def test_an_action_whose_child_was_mended_goes_on_to_on_done(local_project):
    local_project.apply(
        """
        machine: m
        states:
          a: {action: {parallel: [set: {a: 1}, workflow: child]}, on_done: b}
          b: {terminal: completed}
        ---
        {workflow: child, steps: [{call: app:flaky, save_as: got}]}
        """,
        HANDLERS,
    )
    run = local_project.finish("m").id
    mend(local_project, local_project.q.list_runs(name="child")[0].id)
    assert local_project.q.retry(run).output == {"a": 1, "got": 0}


@pytest.mark.parametrize(
    "step",
    [
        '{if: "state.days[now[:13]]", call: app:flaky, save_as: out}',
        '{call: app:flaky, concurrency_group: "{{ state.days[now[:13]] }}", save_as: out}',
    ],
)
def test_a_step_that_failed_before_it_started_is_tried_from_its_start(local_project, step):
    local_project.freeze_clock(1_800_000_000)  # 08:00
    local_project.apply(f"{{workflow: w, steps: [{step}]}}", HANDLERS)
    run = local_project.finish("w", {"days": {"2027-01-15T09": "open"}})
    assert run.error.type == "ExpressionError"
    local_project.advance(3600)
    assert mend(local_project, run.id).output["out"] == 0


@pytest.mark.parametrize(
    "race",
    [
        "parallel: [workflow: child, {wait_for: go, timeout: 1m}]",
        """for_each: [0, 1], concurrency: 2, steps: [switch: [
            {if: item, wait_for: go, timeout: 1m}, workflow: child]]""",
    ],
)
def test_a_loser_whose_child_is_mended_wins_the_race_after_all(local_project, race):
    local_project.freeze_clock()
    local_project.apply(
        f"""
        {{workflow: w, steps: [{{{race}, need: any, save_as: out}}]}}
        ---
        {{workflow: child, steps: [{{call: app:flaky, save_as: got}}]}}
        """,
        HANDLERS,
    )
    run = local_project.finish("w").id
    mend(local_project, local_project.q.list_runs(name="child")[0].id)
    assert local_project.q.status(run).output["out"] == [{"got": 0}, None]


@pytest.mark.parametrize(
    ("block", "worked"),
    [
        ('for_each: ["{{ 6 // state.t }}"], as: n, steps: [call: app:work]', [3]),
        (f"repeat: [{one(1)}], until: iteration >= 2 // state.t", [1, 1]),
        (f"repeat: [{one(1)}], while: iteration == 0 or iteration < 4 // state.t", [1, 1]),
    ],
)
def test_a_blocks_own_expression_is_evaluated_again_on_retry(local_project, block, worked):
    local_project.apply(
        f"{{workflow: w, steps: [{{{block}}}], on_failure: [set: {{t: 2}}]}}", HANDLERS
    )
    run = local_project.finish("w", {"t": 0}).id
    local_project.q.retry(run)
    local_project.drain()
    assert (local_project.q.status(run).status, local_project.marks("worked")) == (
        "completed",
        worked,
    )


def test_retry_goes_on_with_the_timer_whose_guard_had_failed(local_project):
    local_project.freeze_clock()
    local_project.apply(
        """
        machine: m
        states:
          a:
            action: [delay: 10s]
            after: [{delay: 2s, to: late, guard: app:gate}]
            on_done: done
            on: {go: done}
          late: {terminal: completed}
          done: {terminal: completed}
        """,
        HANDLERS + "def gate(): return flaky() == 0",
    )
    run = local_project.finish("m").id
    local_project.q.send(run, "go")
    local_project.advance(100)
    assert mend(local_project, run).current_state == "late"
