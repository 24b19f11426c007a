"""A task that kills its worker, driven by hand."""

from queuety.definitions.build import build
from queuety.engine.drive import drive, new_run
from queuety.records.inputs import Lost, Started
from queuety.records.position import Origin


def test_a_death_uses_an_attempt_only_once_the_task_runs_alone():
    definition = build(
        {"workflow": "w", "steps": [{"call": "a:b", "max_attempts": 2, "backoff": 0}]}
    )
    start = Started(Origin("id", 1.0), {})
    run, seen = new_run(definition, start), []
    drive(run, start, 1.0, None)
    while run.status == "running":
        seen.append((run.position.strands["main"].frames[-1].attempt, run.tasks[2].alone))
        drive(run, Lost(of=2, worker="w", cause="died"), 1.0, None)
    assert seen == [(1, False), (1, False), (1, True), (2, True)]
    assert run.position.error["type"] == "WorkerDied"
