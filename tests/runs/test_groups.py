import pytest
from sqlalchemy import func, select

from queuety.store import tables
from queuety.store.statements import Query

ECHO = """
def echo(value): return value
def first_is_slowest(item, index, total):
    while index == 0 and len(marks("done")) < total - 1: time.sleep(0.01)
    mark("done")
    return item
def fail_if(bad):
    if bad: raise queuety.PermanentError("bad")
    return "fine"
"""


@pytest.mark.parametrize("items", [[], ["x"], ["a", "b", "c"]])
def test_a_fan_out_joins_once_with_outputs_in_the_order_of_the_list(project, items):
    project.apply(
        """
        workflow: w
        steps:
          - for_each: state.order.items
            steps: [{set: {private: 1}}, {call: app:first_is_slowest}]
            save_as: out
          - set: {joined: true}
        """,
        ECHO,
    )
    payload = {"order": {"items": items}, "total": len(items)}
    run = project.finish("w", payload)
    assert run.state == {**payload, "out": items, "joined": True}


def test_a_branch_sees_the_state_as_the_group_began_and_the_writes_that_it_depends_on(project):
    project.apply(
        """
        workflow: w
        steps:
          - parallel:
              - {name: a, set: {a: 1, x: a}}
              - {name: b, set: {b: "{{ state.x }}"}}
              - {name: c, depends_on: [a], set: {c: "{{ state.x }}"}}
              - {name: d, depends_on: [c], set: {d: "{{ [state.a, state.c, state.b | default(0)] }}"}}
        """
    )
    state = project.finish("w", {"x": "start"}).state
    assert state == {"a": 1, "x": "a", "b": "start", "c": "a", "d": [1, "a", 0]}


def test_a_race_ends_with_its_need_and_cancels_the_rest(project):
    project.apply(
        """
        workflow: w
        steps:
          - parallel: [{delay: 1h}, {call: app:fail_if, with: {bad: true}}, {call: app:fail_if}]
            need: any
            save_as: out
        """,
        ECHO,
    )
    assert project.finish("w", {"bad": False}).state["out"] == [None, None, "fine"]


def test_a_race_fails_as_soon_as_its_need_is_out_of_reach(project):
    project.apply(
        """
        workflow: w
        steps:
          - for_each: [true, true, false]
            as: bad
            need: 2
            steps: [{call: app:fail_if}, {delay: 1h}]
            save_as: out
        """,
        ECHO,
    )
    assert project.finish("w").error.message == "bad"


def test_concurrency_bounds_the_items_in_flight(project):
    project.apply(
        "{workflow: w, steps: [{for_each: range(12), concurrency: 3, steps: [{call: app:count}]}]}",
        """
        import threading
        live, three = set(), threading.Barrier(3, timeout=30)
        def count(item):
            live.add(item)
            three.wait()
            mark("live", len(live))
            three.wait()
            live.remove(item)
        """,
    )
    assert project.finish("w").status == "completed"
    assert set(project.marks("live")) == {3}


def test_groups_in_a_loop_join_once_in_each_pass(project):
    project.apply(
        """
        workflow: w
        steps:
          - repeat:
              - for_each: range(iteration + 1)
                steps: [{call: app:echo, with: {value: "{{ iteration * 10 + item }}"}}]
            until: iteration == 2
            save_as: passes
        """,
        ECHO,
    )
    assert project.finish("w").state["passes"] == [[0], [10, 11], [20, 21, 22]]


def test_switch_runs_the_first_that_holds_and_stop_ends_the_other_branches(project):
    project.apply(
        """
        workflow: w
        steps:
          - switch:
              - {if: state.n < 0, set: {size: negative}}
              - {if: state.n < 10, set: {size: small}}
              - set: {size: large}
          - parallel: [{wait_for: never}, {steps: [{set: {last: 1}}, {stop: true, if: state.n}]}]
          - set: {after: 1}
        output: {seen: "{{ state }}"}
        """
    )
    assert project.finish("w", {"n": 5}).output == {"seen": {"n": 5, "size": "small", "last": 1}}


def test_a_long_loop_with_no_handler_goes_on_over_several_turns(project):
    project.apply("""
        workflow: w
        steps:
          - {repeat: [{set: {n: "{{ state.n + 1 }}"}}], while: state.n < 6000, max_iterations: 6000}
    """)
    run = project.q.dispatch("w", {"n": 0})
    assert project.q.status(run).status == "running"
    project.drain()
    assert project.q.status(run).output == {"n": 6000}
    assert "max_iterations is 6,000" in project.finish("w", {"n": -1}).error.message


@pytest.mark.parametrize(
    ("limit", "step"),
    [
        ("max_for_each_items: 3", "call: app:echo, with: {value: 1}"),
        ("max_cost_units: 7", "call: app:echo, with: {value: 1}, cost_units: 2"),
        ("max_started_workflows: 3", "start: leaf"),
    ],
)
def test_a_limit_that_is_sure_to_be_passed_stops_the_work_before_it_starts(
    local_project, limit, step
):
    local_project.apply(
        f"""
        {{workflow: w, limits: {{{limit}}}, steps: [{{for_each: state.items, steps: [{{{step}}}]}}]}}
        ---
        {{workflow: leaf, steps: [{{set: {{a: 1}}}}]}}
        """,
        ECHO,
    )
    run = local_project.finish("w", {"items": [1, 2, 3, 4]})
    assert limit.split(":")[0] in run.error.message
    assert (local_project.q.trace(run.id).tasks, len(local_project.q.list_runs())) == ([], 1)
    assert local_project.finish("w", {"items": [1, 2, 3]}).status == "completed"


def test_a_join_past_max_state_bytes_is_an_error_that_catch_sees(project):
    project.apply(
        """
        workflow: w
        limits: {max_state_bytes: 5000}
        steps:
          - name: wide
            for_each: range(10)
            steps: [{call: app:echo, with: {value: "{{ 'x' * 1000 }}"}}]
            save_as: out
            catch: [{set: {error: "{{ error }}"}}]
        """,
        ECHO,
    )
    error = project.finish("w").state["error"]
    assert (error["type"], error["step"]) == ("LimitExceeded", "wide")
    assert "bytes, and max_state_bytes is 5,000" in error["message"]


def test_what_is_stored_does_not_grow_with_the_state_times_the_steps(project):
    project.apply(
        """
        workflow: w
        steps:
          - for_each: range(50)
            steps: [{call: app:size, with: {again: "{{ state.big }}"}, compensate: [{set: {a: 1}}]}]
          - {repeat: [{call: app:size}], until: iteration == 50}
        """,
        "def size(big, again=None): return {'size': len(big)}",
    )
    run = project.finish("w", {"big": "x" * 200_000})
    columns = (tables.timeline.c.entries, tables.parts.c.content, tables.runs.c.position_json)
    sizes = [Query(lambda c=c: select(func.sum(func.length(c)))) for c in columns]
    assert run.state["size"] == 200_000
    assert sum(project.q.database.read(lambda tx: [tx.first(size)[0] for size in sizes])) < 600_000


def test_a_loop_cannot_nest_the_state_without_end(local_project):
    local_project.apply(
        """{workflow: w, steps: [{repeat: [{set: {a: ["{{ state.a }}"]}}], until: not state.a}]}"""
    )
    assert "nested over 100 levels" in local_project.finish("w", {"a": 1}).error.message


def test_a_race_fails_when_its_last_hope_is_skipped(local_project):
    local_project.apply(
        "{workflow: w, steps: [{need: any, parallel: [{fail: boom}, {if: state.spare, set: {a: 1}}]}]}"
    )
    assert local_project.finish("w", {"spare": False}).error.type == "NeedNotMet"


def test_a_group_that_has_lost_a_race_starts_nothing_more(local_project):
    local_project.apply(
        """
        workflow: w
        steps:
          - need: any
            parallel:
              - parallel: [{fail: boom}, {call: app:echo, with: {value: 1}}]
              - wait_for: go
        """,
        ECHO,
    )
    run = local_project.finish("w")
    assert (run.status, local_project.q.trace(run.id).tasks) == ("waiting", [])


def test_retrying_a_race_keeps_the_finished_branches_of_a_group_in_it(local_project):
    local_project.apply(
        """
        workflow: w
        steps:
          - need: any
            parallel:
              - parallel: [{call: app:charge}, {call: app:once}]
              - steps: [{wait_for: go}, {fail: also}]
        """,
        "def charge(): mark('charged')\n"
        "def once(ctx):\n hold_until('charged')\n if ctx.attempt == 1: raise queuety.PermanentError",
    )
    run = local_project.finish("w")
    local_project.q.send(run.id, "go")
    local_project.q.retry(run.id)
    local_project.drain()
    assert (local_project.q.status(run.id).status, len(local_project.marks("charged"))) == (
        "completed",
        1,
    )


def test_retrying_a_race_keeps_to_its_concurrency(local_project):
    local_project.apply(
        """
        workflow: w
        steps: [{for_each: range(4), need: any, concurrency: 1, steps: [{call: app:f}], save_as: out}]
        """,
        "def f(item, ctx):\n if ctx.attempt == 1 or item < 2: raise queuety.PermanentError\n return item",
    )
    run = local_project.finish("w")
    local_project.q.retry(run.id)
    assert local_project.q.status().queues[0].ready == 1
    local_project.drain()
    assert local_project.q.status(run.id).state == {"out": [None, None, 2, None]}


def test_each_run_of_a_batch_gives_its_branches_its_own_payload(project):
    project.apply(
        """
        workflow: w
        steps: [{parallel: [call: app:greet, call: app:greet], save_as: greetings}]
        """,
        "def greet(user): return f'hello {user}'",
    )
    users = ["ann", "bob", "cy"]
    runs = project.q.dispatch_many("w", [{"user": user} for user in users])
    project.drain()
    greetings = [project.q.status(run).output["greetings"] for run in runs]
    assert greetings == [[f"hello {user}"] * 2 for user in users]


def test_a_race_is_not_refused_for_items_that_it_never_starts(local_project):
    local_project.apply(
        """
        workflow: w
        limits: {max_cost_units: 2}
        steps: [{for_each: [a, b, c], need: any, concurrency: 1, steps: [call: app:ask], save_as: out}]
        """,
        "def ask(item): return item * 2",
    )
    assert local_project.finish("w").output == {"out": ["aa", None, None]}
