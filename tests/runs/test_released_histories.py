"""Exports that 0.1.0 wrote, of runs that would take another course today."""

import json
from pathlib import Path

import pytest

EXPORTS = sorted((Path(__file__).parent / "released").glob("*.json"))


@pytest.mark.parametrize("file", EXPORTS, ids=lambda file: file.stem)
def test_it_imports_forks_and_rewinds_as_it_was(project, file):
    exported = json.loads(file.read_text())
    was, q = exported["run"], project.q
    run = q.import_run(exported)
    for copy in (q.status(run), q.status(q.fork(run)), q.rewind(run, was["last_entry"])):
        assert (copy.status, copy.state, copy.output) == (
            was["status"],
            was["state"],
            was["output"],
        )
        assert (copy.revision, copy.compensation) == (was["revision"], was["compensation"])


def test_a_copy_of_a_run_whose_catch_failed_is_retried_inside_the_block(local_project):
    q = local_project.q
    file = EXPORTS[0].with_name("block_caught_and_retried.json")
    run = q.import_run(json.loads(file.read_text()))
    before = q.status(run).last_entry
    q.retry(run)
    started = [each.step for each in q.timeline(run, after=before) if each.kind == "step_started"]
    assert started == ["fail", "fail"]  # the one in the block, then the catch's


def test_what_is_worked_out_again_has_the_values_that_it_had(local_project):
    """Numerals were ordered and repeated as text, and 2.0 stayed so where an integer was asked."""
    q, file = local_project.q, EXPORTS[0].with_name("numerals_as_text.json")
    run = q.import_run(json.loads(file.read_text()))
    assert [task.input for task in q.trace(run).tasks] == [{"v": "9"}, {"v": "1010"}]
    q.send(run, "go")
    q.send(run, "go")
    assert [each["id"] for each in q.status(run).state["done"]] == ["10-2.0", "100-2.0", "2-2.0"]
