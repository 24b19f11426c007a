from tests.support.project import eventually

FAMILY = """
{workflow: parent, steps: [{workflow: child, with: {n: "{{ state.n }}"}, save_as: result}]}
---
workflow: child
steps: [{call: app:first}, {call: app:second}]
output: {double: "{{ state.n * 2 }}"}
"""
HANDLERS = """
def first(): mark("first")
def second(n):
    if n < 0 and not marks("mended"): raise queuety.PermanentError("negative")
"""


def test_a_parent_that_waits_for_its_child_completes_with_one_slot(project):
    project.apply(FAMILY, HANDLERS)
    run = project.finish("parent", {"n": 2}, concurrency=1)
    assert run.output["result"] == {"double": 4}
    assert [child.name for child in project.q.list_runs(parent_id=run.id)] == ["child"]


def test_a_failed_child_fails_its_parent_and_retry_goes_on_in_the_same_child(project):
    project.apply(FAMILY, HANDLERS)
    run = project.finish("parent", {"n": -1})
    assert (run.status, run.error.message) == ("failed", "negative")
    project.mark("mended")
    project.q.retry(run.id)
    project.drain()
    assert project.q.status(run.id).output["result"] == {"double": -2}
    assert len(project.marks("first")) == 1


def test_cancel_reaches_children_at_any_moment_but_not_started_runs(project):
    project.apply(
        """
        {workflow: top, steps: [{start: loner}, {workflow: middle}]}
        ---
        {workflow: middle, steps: [{call: app:first}, {workflow: leaf}]}
        ---
        {workflow: leaf, steps: [{wait_for: never}]}
        ---
        {workflow: loner, steps: [{wait_for: never}]}
        """,
        HANDLERS,
    )
    with project.working():
        for _ in range(20):
            project.q.cancel(project.q.dispatch("top"))
    project.drain()
    endings = {(run.name, run.status) for run in project.q.list_runs(limit=100)}
    assert endings - {("leaf", "cancelled")} == {
        ("top", "cancelled"),
        ("middle", "cancelled"),
        ("loner", "waiting"),
    }


def test_started_runs_can_be_sent_to_and_awaited(project):
    project.apply("""
        workflow: boss
        steps:
          - for_each: [a, b]
            steps: [{start: clerk, key: "{{ item }}"}]
            save_as: ids
          - {send: go, target: "clerk:b", with: {n: 2}}
          - {send: go, target: "{{ state.ids[0] }}", with: {n: 1}}
          - {wait_for_runs: state.ids, save_as: outputs}
        ---
        {workflow: clerk, steps: [{wait_for: go}]}
    """)
    assert project.finish("boss").state["outputs"] == [{"n": 1}, {"n": 2}]


def test_ctx_dispatch_and_send_take_effect_once_with_the_result(project):
    project.apply(
        """
        {workflow: boss, steps: [{call: app:hire, backoff: 0, save_as: id}]}
        ---
        {workflow: clerk, steps: [{wait_for: go}]}
        """,
        """
        def hire(ctx):
            id = ctx.dispatch("clerk", {"attempt": ctx.attempt})
            ctx.send(id, "go", {"sent": ctx.attempt})
            assert ctx.attempt == 3
            return id
        """,
    )
    id = project.finish("boss").state["id"]
    assert [run.id for run in project.q.list_runs(name="clerk")] == [id]
    assert project.q.status(id).output == {"attempt": 3, "sent": 3}


def test_ctx_dispatch_never_returns_an_id_that_lost_its_key(project):
    project.apply(
        """
        {workflow: boss, steps: [{call: app:hire, save_as: id, max_attempts: 1}]}
        ---
        {workflow: clerk, steps: [{wait_for: go}]}
        """,
        """
        def hire(ctx):
            id = ctx.dispatch("clerk", key="k")
            mark("asked")
            hold_until("taken")
            return id
        """,
    )
    run = project.q.dispatch("boss")
    with project.working():
        eventually(lambda: project.marks("asked"))
        winner = project.q.dispatch("clerk", key="k")
        project.mark("taken")
        assert project.q.wait(run, 60).state == {"id": winner}


def test_children_that_nest_without_end_are_stopped(local_project):
    local_project.apply("{workflow: w, steps: [{workflow: w, if: state.go | default(true)}]}")
    assert "100 deep" in local_project.finish("w").error.message


def test_handlers_that_dispatch_under_one_key_agree_on_the_run(project):
    project.apply(
        """
        {workflow: boss, steps: [{for_each: range(40), steps: [{call: app:hire}], save_as: ids}]}
        ---
        {workflow: clerk, steps: [{wait_for: go}]}
        """,
        "def hire(ctx, item):\n mark('hired')\n return ctx.dispatch('clerk', key=item // 2)",
    )
    ids = project.finish("boss").state["ids"]
    assert ids[::2] == ids[1::2]
    assert {run.id for run in project.q.list_runs(name="clerk")} == set(ids)
