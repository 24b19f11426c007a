from itertools import accumulate

import pytest
from sqlalchemy import func, select

from queuety.store import tables
from queuety.store.statements import Query
from tests.support.project import eventually

SPANS = """
def span(cost=1, group="g", ctx=None):
    mark("spans", [group, cost, os.getpid()])
    try:
        time.sleep(0.03)
        if marks("flaky") and ctx.attempt == 1: raise ValueError
    finally:
        mark("spans", [group, -cost, os.getpid()])
def quick(tag=None): mark("quick", [tag, time.time()])
def blocked():
    mark("blocked")
    hold_until("release")
"""


def peak(project, group="g"):
    return max(accumulate(cost for name, cost, _ in project.marks("spans") if name == group))


def test_two_processes_reach_a_group_limit_and_a_cost_budget_and_never_pass_them(project):
    project.apply(
        """
        resources: providers
        groups: {g: {concurrency_limit: 2}, dear: {cost_budget: 7}}
        queues: {exports: {cost_budget: 6}}
        ---
        workflow: w
        steps:
          - parallel:
              - {call: app:span, concurrency_group: g, concurrency_limit: 5}
              - {call: app:span, concurrency_group: dear, cost_units: 3, with: {cost: 3, group: dear}}
              - {call: app:span, queue: exports, cost_units: 2, with: {cost: 2, group: exports}}
        """,
        SPANS,
    )
    project.q.dispatch_many("w", [{}] * 30)
    assert project.cli("work", "--drain", "--processes", 2).returncode == 0
    assert project.q.status().counts["completed"] == 30
    assert [peak(project, group) for group in ("g", "dear", "exports")] == [2, 6, 6]


def test_a_limit_of_one_holds_through_cancels_and_retries_and_the_queue_drains(project):
    project.apply(
        "{workflow: w, steps: [{call: app:span, concurrency_group: g, concurrency_limit: 1, backoff: 10ms}]}",
        SPANS,
    )
    project.mark("flaky")
    runs = project.q.dispatch_many("w", [{}] * 20)
    project.q.cancel(runs[0])  # the one task of its group that was ready
    with project.working(), project.working():
        for run in runs[1:10]:
            eventually(
                lambda run=run: project.q.status(run).waiting_for[0].get("status") != "limited"
            )
            project.q.cancel(run)
        assert {project.q.wait(run, 60).status for run in runs[10:]} == {"completed"}
    assert peak(project) == 1


def test_a_handler_that_timed_out_keeps_its_permit_until_it_stops(project):
    project.apply(
        """
        defaults: {concurrency_group: g, concurrency_limit: 1, max_attempts: 1}
        workflow: w
        steps: [{call: app:blocked, timeout: 50ms, catch: []}, {call: app:quick}]
        """,
        SPANS,
    )
    run = project.q.dispatch("w")
    with project.working():
        eventually(lambda: project.q.status(run).waiting_for[0].get("status") == "limited")
        project.mark("release")
        assert project.q.wait(run, 60).status == "completed"


def test_a_rate_limit_counts_attempts_started_in_any_window(project):
    project.freeze_clock()
    project.apply(
        """
        {resources: r, groups: {"api:*": {rate_limit: 3/1m}}}
        ---
        {workflow: w, steps: [{call: app:quick, concurrency_group: "api:{{ state.tag }}"}]}
        """,
        SPANS,
    )
    project.q.dispatch_many("w", [{"tag": "a"}] * 8 + [{"tag": "b"}] * 2)
    counts = []
    for seconds in (0, 59, 2, 30, 31):
        project.advance(seconds)
        counts.append(len(project.marks("quick")))
    assert counts == [5, 5, 8, 8, 10]


def test_a_backlog_behind_a_full_group_stays_out_of_the_way(project):
    project.apply(
        """
        {workflow: held, steps: [{call: app:blocked, concurrency_group: g, concurrency_limit: 1}]}
        ---
        {workflow: free, steps: [{call: app:quick}]}
        """,
        SPANS,
    )
    project.q.dispatch_many("held", [{}] * 500)
    for _ in range(30):
        project.q.dispatch("held")
    with project.working(concurrency=2):
        assert project.q.wait(project.q.dispatch("free"), 60).status == "completed"
        (queue,) = project.q.status().queues
        assert (queue.ready, queue.running, queue.limited) == (0, 1, 529)
        project.q.cancel(name="held")
        project.mark("release")
    project.drain()
    count = Query(lambda: select(func.count()).select_from(tables.tasks))
    assert project.q.database.read(lambda tx: tx.first(count))[0] == 0


def test_each_tenant_has_its_own_limit_on_every_queue(project):
    project.apply(
        """
        workflow: w
        defaults: {concurrency_group: "t:{{ state.group }}", concurrency_limit: 1}
        steps: [{parallel: [{call: app:span}, {call: app:span, queue: other}]}]
        """,
        SPANS,
    )
    tenants = [f"{n}\0|é" * (n + 1) for n in range(40)]
    project.q.dispatch_many("w", [{"group": tenant} for tenant in tenants] * 2)
    project.drain(queue="other", concurrency=50)
    project.drain(concurrency=50)
    assert project.q.status().counts["completed"] == 80
    assert {peak(project, tenant) for tenant in tenants} == {1}


def test_a_task_that_costs_more_than_its_budget_fails_and_says_why(project):
    project.apply(
        """
        {resources: r, groups: {g: {cost_budget: 2}}}
        ---
        {workflow: w, steps: [{call: app:quick, concurrency_group: "{{ state.g }}", cost_units: 3}]}
        """,
        SPANS,
    )
    assert "cost_budget of group:g is 2" in project.finish("w", {"g": "g"}).error.message


def test_the_most_urgent_task_of_any_queue_goes_first(project):
    project.apply(
        """
        {workflow: a, steps: [{call: app:quick}]}
        ---
        {workflow: b, steps: [{call: app:quick, queue: b}]}
        """,
        SPANS,
    )
    for name, priority in (("a", "low"), ("b", "normal"), ("a", "high"), ("b", "urgent")):
        project.q.dispatch(name, {"tag": priority}, priority=priority)
    project.drain(concurrency=1)
    assert [tag for tag, _ in project.marks("quick")] == ["urgent", "high", "normal", "low"]


@pytest.mark.parametrize("paused_first", [True, False])
def test_a_paused_queue_is_left_alone_until_it_is_resumed(project, paused_first):
    project.apply(
        "{workflow: w, steps: [{call: app:quick, queue: first}, {call: app:quick}]}", SPANS
    )
    queue = "first" if paused_first else "default"
    project.q.pause_queue(queue)
    run = project.finish("w")
    assert run.waiting_for[0].reason == "its queue is paused"
    project.q.resume_queue(queue)
    project.drain()
    assert project.q.status(run.id).status == "completed"
