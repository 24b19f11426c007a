from pathlib import Path

import pytest

from queuety.definitions.build import build
from queuety.definitions.documents import load_documents

LOOP = "name: loop, repeat: [delay: 1], until: state.done"


@pytest.mark.parametrize(
    ("step", "read"),
    [
        ("{LOOP}", False),
        ("{LOOP, save_as: a}", True),
        ("{steps: [{LOOP}]}", False),
        ("{steps: [{LOOP}], save_as: a}", True),
        ("{steps: [{LOOP}, delay: 1], save_as: a}", False),
        ("{steps: [{LOOP}, {delay: 1, if: state.b}], save_as: a}", True),
        ("{steps: [{LOOP}, delay: 1, {delay: 1, if: state.b}], save_as: a}", False),
        ("{switch: [{LOOP, if: state.b}, delay: 1], save_as: a}", True),
        ("{parallel: [{LOOP}, delay: 1], save_as: a}", True),
        ("{parallel: [{LOOP}, delay: 1]}", False),
        ("{for_each: [1], steps: [{LOOP}], save_as: a}", True),
        ("{repeat: [{LOOP}], until: state.b, save_as: a}", True),
        ("{delay: 1, catch: [{LOOP}], save_as: a}", True),
        ("{delay: 1, catch: [{LOOP}]}", False),
        ("{call: m.f, catch: [{LOOP}]}", True),
        ("{call: m.f, compensate: [{LOOP}], save_as: a}", False),
        ("{name: loop, call: m.f}", True),
    ],
)
def test_an_output_is_read_only_if_it_can_reach_the_state(step, read):
    text = f"workflow: w\nsteps: [{step.replace('LOOP', LOOP)}]"
    workflow = build(next(load_documents(text, Path("file.yaml"))).content)
    [loop] = (step for step in workflow.steps.values() if step.name == "loop")
    assert (loop not in workflow.unread_outputs) == read
