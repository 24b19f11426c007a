"""The entries that runs write, in full, since the debugger and users' programs depend on them."""

import pytest

from queuety import InvalidInput

VARYING = ("id", "at", "worker", "started_at", "finished_at", "sent_at", "until", "traceback")


def told(project, run):
    """Each entry in a line, with its fields in the order of their names."""

    def shown(value):
        if not isinstance(value, dict):
            return str(value).replace(project.module, "app")
        fields = (f"{key}={shown(value[key])}" for key in sorted(value) if key not in VARYING)
        return f"({' '.join(fields)})"

    entries = [dict(entry) for entry in project.q.timeline(run)]
    return [f"{entry['id']} {entry.pop('kind')} {shown(entry)[1:-1]}".strip() for entry in entries]


def test_a_workflow(local_project):
    local_project.freeze_clock()
    local_project.apply(
        """
        workflow: w
        deadline: 1h
        steps:
          - {call: app:pay, backoff: 1s, save_as: paid, compensate: [unset: [paid]]}
          - {if: false, stop: true}
          - parallel: [set: {a: 1}, {wait_for: go, timeout: 1m}, delay: 1h]
            catch: [fail: "{{ error }}"]
        """,
        """
        def pay(n, index=0, ctx=None):
            if ctx.attempt == 1: raise OSError("busy")
            return n * 2
        """,
    )
    run = local_project.finish("w", {"n": 4}).id
    local_project.advance(2)
    local_project.advance(60)
    assert told(local_project, run) == WORKFLOW.strip().splitlines()


def test_a_machine(local_project):
    local_project.freeze_clock()
    local_project.apply(
        """
        machine: m
        states:
          a: {action: [wait_for: ready, set: {_event: done, _event_payload: {by: me}}], on: {done: b}}
          b:
            on: {go: [{to: a, guard: app:never}, {to: c, save_as: why, set: {n: 1}}]}
            after: [{delay: 1h, to: a}]
          c: {terminal: cancelled}
        """,
        "def never(): return False",
    )
    q = local_project.q
    run = q.dispatch("m")
    for key in ("k", "k", None):
        q.send(run, "go", {"v": 7}, event_key=key)
    q.send(run, "ready")
    local_project.drain()
    assert told(local_project, run) == MACHINE.strip().splitlines()


def test_what_a_run_asks_of_others(local_project):
    local_project.apply("""
        workflow: w
        steps:
          - {start: other, save_as: id}
          - {send: go, target: "{{ state.id }}", with: {n: 1}}
          - {wait_for_runs: state.id}
        ---
        {workflow: other, steps: [wait_for: go]}
    """)
    run = local_project.finish("w")
    other = run.state["id"]
    assert [line for line in told(local_project, run.id) if " step_" not in line] == [
        "1 started payload=()",
        f"3 run_started name=other of=2 run={other} step=start",
        f"6 event_sent event=go of=5 run={other} step=send",
        f"9 runs_awaited of=8 run={[other]} step=wait_for_runs",
        f"10 run_ended of=8 output=(n=1) run={other} status=completed step=wait_for_runs strand=main",
        "12 completed",
    ]
    sent = f"3 event_received event=go payload=(n=1) sender={run.id}"
    assert told(local_project, other)[2] == sent


def test_a_fork_lands_on_the_entry_of_an_input(local_project):
    local_project.apply("{workflow: w, steps: [wait_for: go, set: {a: 1}]}")
    q = local_project.q
    run = q.dispatch("w", delay="1ms")
    q.pause(run)
    local_project.drain()
    q.resume(run)
    local_project.drain()
    q.send(run, "go")
    for entry in q.timeline(run):
        if entry.kind in ("started", "paused", "resumed", "timer_fired"):
            assert q.timeline(q.fork(run, entry.id))[entry.id].kind == "forked"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda timeline: timeline.pop(0), "not numbered from 1 on"),
        (lambda timeline: timeline[0].pop("origin"), "timeline was edited"),
        (lambda timeline: timeline[2].update(output={"a": 2}), "timeline was edited"),
        (lambda timeline: timeline.pop(), "pages don't add up"),
    ],
)
def test_a_damaged_timeline_is_refused(local_project, change, message):
    local_project.apply("{workflow: w, steps: [set: {a: 1}]}")
    exported = local_project.q.export(local_project.finish("w").id)
    change(exported["timeline"])
    with pytest.raises(InvalidInput, match=message):
        local_project.q.import_run(exported)


WORKFLOW = """
1 started payload=(n=4)
2 deadline_set
3 step_started path=steps[0] step=pay strand=main
4 attempt_failed attempt=1 error=(message=busy type=OSError) of=3 step=pay strand=main
5 timer_fired of=3 step=pay strand=main
6 step_completed attempt=2 of=3 output=8 save_as=paid step=pay strand=main
7 step_skipped path=steps[1] step=stop strand=main
8 step_started path=steps[2] step=parallel strand=main
9 step_started path=steps[2].parallel[0] step=set strand=main/8.0
10 step_completed merged=True of=9 output=(a=1) step=set strand=main/8.0
11 branch_merged strand=main/8.0
12 step_started path=steps[2].parallel[1] step=wait_for strand=main/8.1
13 step_started path=steps[2].parallel[2] step=delay strand=main/8.2
14 timer_fired of=12 step=wait_for strand=main/8.1
15 step_failed error=(message=no go event came in time step=wait_for type=Timeout) of=12 step=wait_for strand=main/8.1
16 step_cancelled of=13 step=delay
17 error_caught error=(message=no go event came in time step=wait_for type=Timeout) of=8 step=parallel
18 step_started path=steps[2].catch[0] step=fail strand=main
19 step_failed error=(message=no go event came in time step=wait_for type=Timeout) of=18 step=fail strand=main
20 settled
21 compensation_started of=3 step=pay
22 step_started path=steps[0].compensate[0] step=unset strand=compensating
23 keys_unset keys=['paid'] of=22 step=unset strand=compensating
24 step_completed of=22 output=None step=unset strand=compensating
25 compensation_completed of=3 step=pay
26 failed error=(message=no go event came in time step=wait_for type=Timeout)
"""

MACHINE = """
1 started payload=()
2 state_entered state=a
3 step_started path=states.a.action[0] step=wait_for strand=main
4 event_received event=go key=k payload=(v=7)
5 event_held event=go of=4
6 event_received event=go key=k payload=(v=7)
7 event_duplicate event=go of=6
8 event_received event=go payload=(v=7)
9 event_held event=go of=8
10 event_received event=ready payload=()
11 event_taken event=ready of=10 step=wait_for
12 step_completed merged=True of=3 output=() step=wait_for strand=main
13 step_started path=states.a.action[1] step=set strand=main
14 step_completed merged=True of=13 output=(_event=done _event_payload=(by=me)) raised=True step=set strand=main
15 transition cause=action event=done from=a path=states.a.on.done to=b
16 state_entered state=b
17 timer_set path=states.b.after[0]
18 step_started path=states.b.on.go[0].guard step=never strand=guard
19 step_completed attempt=1 of=18 output=False step=never strand=guard
20 guard_verdict allowed=False event=go guard=app:never
21 event_taken event=go of=4
22 transition cause=event event=go from=b path=states.b.on.go[1] to=c writes=(n=1 why=(v=7))
23 state_entered state=c
24 event_refused event=go held=True of=8 reason=the run ended as cancelled before it took the event
25 cancelled
"""
