"""What `status` says that a run waits for, and what it advises."""

import pytest

DEFINITIONS = """
workflow: asks
steps: [{wait_for: answer}]
finally: [{wait_for: swept}]
---
workflow: parent
steps: [{workflow: asks}]
---
workflow: watcher
steps:
  - {start: asks, save_as: one}
  - {start: asks, save_as: two}
  - {wait_for_runs: "[state.one, state.two]", need: any}
---
workflow: fan
steps:
  - {for_each: "[1, 2]", save_as: all, steps: [{call: "app:nothing", queue: slow}]}
"""


@pytest.fixture
def q(bare):
    bare.project.apply(DEFINITIONS, "def nothing(): pass")
    bare.project.q.pause_queue("slow")
    return bare.project.q


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("parent", ["its child workflow to end"]),
        ("watcher", ["0 of 2 runs done, 1 needed"]),
        ("fan", ["0 of 2 items done", "the queue slow is paused", "queuety queue resume"]),
    ],
)
def test_a_wait_is_put_into_words(bare, q, name, words):
    run = q.dispatch(name)
    q.work(drain=True)
    shown = bare("status", run).stdout
    assert [each for each in words if each not in shown] == []


def test_a_run_that_is_cleaning_up_offers_force(bare, q):
    run = q.cancel(q.dispatch("asks")).id
    assert f"queuety cancel {run} --force" in bare("status", run).stdout
