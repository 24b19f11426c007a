import sys

import pytest

from queuety import InvalidInput, NotFound
from queuety.handlers.loading import load
from queuety.turn.loading import Reader


def test_a_chain_passes_state_from_step_to_step(project):
    project.apply(
        """
        workflow: chain
        steps:
          - call: app:double
          - {call: app:text, save_as: label}
          - set: {n: "{{ state.n + 1 }}", old: "{{ state.n }}"}
          - unset: [spare]
        """,
        """
        def double(n): return {"n": n * 2}
        async def text(n): return f"n={n}"
        """,
    )
    run = project.finish("chain", {"n": 4, "spare": 1})
    assert (run.status, run.output) == ("completed", {"n": 9, "old": 8, "label": "n=8"})
    assert project.q.state_at(run.id, run.last_entry) == run.state


def test_branches_overlap_and_the_next_step_runs_once_with_all_their_keys(project):
    project.apply(
        """
        workflow: wide
        steps:
          - parallel:
              - {call: app:branch, with: {key: a}}
              - {call: app:branch, with: {key: b}}
              - {call: app:branch, with: {key: c}}
            save_as: outputs
          - call: app:merge
        """,
        """
        import threading
        all_three = threading.Barrier(3, timeout=30)
        def branch(key):
            all_three.wait()
            return {key: key.upper()}
        def merge(a, b, c): mark("merge", a + b + c)
        """,
    )
    run = project.finish("wide")
    assert run.state["outputs"] == [{"a": "A"}, {"b": "B"}, {"c": "C"}]
    assert project.marks("merge") == ["ABC"]


def test_a_bad_payload_is_refused_with_its_path_and_starts_nothing(project):
    project.apply("""
        workflow: strict
        input: {type: object, properties: {user: {properties: {id: {type: integer}}}}}
        steps: [{set: {done: true}}]
    """)
    with pytest.raises(InvalidInput, match=r"payloads\[1\]\.user\.id"):
        project.q.dispatch_many("strict", [{}, {"user": {"id": "7"}}])
    with pytest.raises(NotFound, match="Did you mean 'strict'"):
        project.q.dispatch("strikt")
    assert project.q.list_runs() == []


def test_a_fan_out_of_several_windows_keeps_the_order(project):
    project.apply(
        """
        workflow: fan
        steps:
          - {for_each: state.items, steps: [{call: app:square}], save_as: squares}
        """,
        "def square(item): return item * item",
    )
    run = project.finish("fan", {"items": list(range(1700))})
    assert run.state["squares"] == [n * n for n in range(1700)]


@pytest.mark.parametrize(
    "first", ["call: app:f", "call: app:f, if: state.n", "set: {a: 1}", "delay: 0"]
)
def test_runs_dispatched_together_are_stored_as_if_dispatched_one_by_one(project, first):
    project.freeze_clock()
    project.apply(f"{{workflow: w, steps: [{{{first}}}, {{call: app:f}}]}}", "def f(n): pass")
    payloads = [{"n": 0}, {"n": 1}, {"n": "x" * 5000}, {"n": 2}, {"n": 3}]
    together = project.q.dispatch_many("w", payloads)
    single = [project.q.dispatch("w", payload) for payload in payloads]

    def stored(run):
        # The run's id is compressed into the pages, and hashed into the checksum.
        exported = project.q.export(run) | {"pages": None, "checksum": None}
        position = project.q.database.read(
            lambda transaction: Reader(transaction).row(run).position
        )
        return repr([exported, position]).replace(run, "ID")

    assert list(map(stored, together)) == list(map(stored, single))
    project.drain()
    assert project.q.status().counts["completed"] == 10


@pytest.mark.parametrize(
    "blocked", ["call: app:elsewhere", "{call: app:done, queue: shut}"], ids=["missing", "paused"]
)
@pytest.mark.parametrize("shape", ["branches", "items"])
def test_run_goes_on_with_a_retry_beside_a_task_that_it_cannot_do(local_project, blocked, shape):
    retried = "{call: app:second_time, backoff: 400ms}"
    cases = f"[{{if: item, steps: [{blocked}]}}, {retried}]"
    step = {
        "branches": f"parallel: [{blocked}, {retried}]",
        "items": f"for_each: [true, false], save_as: out, steps: [switch: {cases}]",
    }[shape]
    local_project.apply(
        f"{{workflow: w, steps: [{{{step}}}]}}",
        """
        def elsewhere(): pass
        def done(): pass
        def second_time(ctx):
            mark("attempts", ctx.attempt)
            assert ctx.attempt == 2
        """,
    )
    del sys.modules[local_project.module].elsewhere
    load.cache_clear()
    local_project.q.pause_queue("shut")
    assert local_project.q.run("w").status == "running"
    assert local_project.marks("attempts") == [1, 2]
