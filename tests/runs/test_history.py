import json

import pytest

from queuety import InvalidInput, NotFound, Queuety, WaitTimeout
from tests.support.project import eventually

CHAIN = """
workflow: w
steps:
  - {call: app:add, name: one, with: {amount: 1}}
  - {call: app:add, name: ten, with: {amount: "{{ state.n * 10 }}"}, backoff: 0, max_attempts: 2}
  - {workflow: leaf, if: state.n > 0}
---
{workflow: leaf, steps: [{set: {leaf: true}}]}
"""
HANDLERS = """
def add(n, amount, ctx):
    mark("calls", ctx.step)
    logging.info("adding")
    ctx.put_artifact("note", ctx.step)
    if ctx.step == "ten" and marks("broken") and not marks("mended"):
        raise ValueError("broken")
    return {"n": n + amount}
"""


def entry_of(project, run, step):
    timeline = project.q.timeline(run)
    return next(e.id for e in timeline if e.kind == "step_completed" and e.step == step)


def test_the_trace_shows_each_call_with_its_input_states_and_error(project):
    project.apply(CHAIN, HANDLERS)
    project.mark("broken")
    trace = project.q.trace(project.finish("w", {"n": 1}).id)
    one, ten = trace.tasks
    assert (one.input, one.output) == ({"n": 1, "amount": 1}, {"n": 2})
    assert (one.state_before, one.state_after) == ({"n": 1}, {"n": 2})
    assert (ten.status, ten.input) == ("buried", {"n": 2, "amount": 20})
    assert [attempt.attempt for attempt in ten.attempts] == [1, 2]
    assert 'raise ValueError("broken")' in ten.error["traceback"]
    assert [group.status for group in trace.groups] == ["completed", "failed"]
    assert (len(trace.logs), trace.artifacts[0].step) == (3, "ten")


def test_rewind_runs_the_later_steps_again_and_keeps_the_history(project):
    project.apply(CHAIN, HANDLERS)
    run = project.finish("w", {"n": 1})
    entry = entry_of(project, run.id, "one")
    assert project.q.rewind(run.id, entry).state == project.q.state_at(run.id, entry) == {"n": 2}
    project.drain()
    assert project.q.status(run.id).state == project.q.state_at(run.id, run.last_entry) == run.state
    assert project.marks("calls") == ["one", "ten", "ten"]
    with pytest.raises(NotFound, match="no entry 999"):
        project.q.rewind(run.id, 999)


def test_a_fork_goes_its_own_way(project):
    project.apply(CHAIN, HANDLERS)
    run = project.finish("w", {"n": 1})
    fork = project.q.fork(run.id, entry_of(project, run.id, "one"))
    project.drain()
    assert (project.q.status(fork).output, project.q.status(run.id)) == (run.output, run)
    assert project.marks("calls") == ["one", "ten", "ten"]


def test_a_failed_run_can_be_exported_and_retried_on_another_database(project, tmp_path):
    project.apply(CHAIN, HANDLERS)
    project.mark("broken")
    exported = json.loads(json.dumps(project.q.export(project.finish("w", {"n": 1}).id)))
    project.mark("mended")
    with Queuety(tmp_path / "laptop.db", app_dir=project.folder) as laptop:
        copy = laptop.import_run(exported)
        assert (laptop.status(copy).status, laptop.artifacts(copy, "note")) == ("failed", "ten")
        laptop.retry(copy)
        laptop.work(drain=True)
        assert laptop.status(copy).output == {"n": 22, "leaf": True}
        assert (laptop.definitions(), len(laptop.logs(copy))) == ([], 4)
        with pytest.raises(InvalidInput, match="not what `queuety export` writes"):
            laptop.import_run({**exported, "definitions": []})


def test_list_filters_and_pages_newest_first(project):
    project.apply("""
        {workflow: w, steps: [{wait_for: go}]}
        ---
        {machine: m, states: {a: {on: {go: b}}, b: {terminal: completed}}}
    """)
    q, runs = project.q, project.q.dispatch_many("w", [{}] * 5)
    machine = q.dispatch("m")
    q.send(runs[1], "go")

    def ids(**filters):
        return [run.id for run in q.list_runs(**filters)]

    assert ids(limit=2) + ids(before=runs[4]) == [machine, *runs[::-1]]
    assert ids(kind="machine") == ids(name="m", status="waiting") == [machine]
    assert ids(name="w", status="completed") == ids(status="completed") == [runs[1]]
    assert q.status().counts["waiting"] == 5
    with pytest.raises(WaitTimeout, match="still waiting"):
        q.wait(machine, timeout=0.01)


def test_metrics_count_attempts_by_handler(project):
    project.apply(CHAIN, HANDLERS)
    project.mark("broken")
    project.finish("w", {"n": 1})
    project.q.dispatch("w", {"n": 1})
    for window in ("5m", None):
        metrics = project.q.metrics(window)
        (handler,) = metrics.handlers
        assert (handler.succeeded, handler.failed, metrics.queues[0].ready) == (1, 2, 1)
        assert 0 < handler.p50 <= handler.p99 <= handler.buckets[-1][0]


def test_purge_removes_old_ended_runs_and_spares_what_live_runs_need(project):
    project.freeze_clock()
    project.apply(
        CHAIN
        + """---
{workflow: live, steps: [{workflow: leaf}, {wait_for: go}, {wait_for_runs: state.id, save_as: got}]}
""",
        HANDLERS,
    )
    q = project.q
    old, needed = q.dispatch("w", {"n": 1}, key="k"), q.dispatch("leaf")
    live = q.dispatch("live", {"id": needed})
    project.drain()
    project.advance(7200)
    recent = q.dispatch("leaf")
    assert (q.purge("1h", dry_run=True).purged, len(q.list_runs())) == (2, 6)
    done = q.purge("1h")
    assert (done.purged, done.kept) == (2, 2)
    assert {run.id for run in q.list_runs() if not run.parent_id} == {needed, live, recent}
    assert q.dispatch("w", {"n": 1}, key="k") != old
    q.send(live, "go")
    project.drain()
    assert q.status(live).state["got"] == [{"leaf": True}]


def test_purge_works_beside_a_live_worker(project):
    project.apply("{workflow: w, steps: [{call: app:f}]}", "def f(): pass")
    project.q.dispatch_many("w", [{}] * 1200)
    purged = []
    with project.working():
        eventually(lambda: purged.append(project.q.purge(0).purged) or sum(purged) == 1200)
    assert project.q.list_runs() == []
