"""Real worker processes, killed, stalled and stopped."""

import json
import os
import signal

import psutil

from tests.support.project import eventually

HANDLERS = """
def blocked(ctx):
    mark("blocked", os.getpid())
    hold_until("release")
    return {"pid": os.getpid()}
def after(): mark("after", os.getpid())
def fatal(): os._exit(0)
def forever():
    mark("blocked", os.getpid())
    time.sleep(1000)
def hog():
    import re
    re.fullmatch("(a+)+", "a" * 99 + "b")
async def nap():
    try: await asyncio.sleep(1000)
    finally: mark("cancelled")
"""
TWO_STEPS = "{workflow: w, steps: [{call: app:blocked}, {call: app:after}]}"


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_tasks_of_a_killed_worker_run_again_and_cost_no_attempt(project):
    project.apply(TWO_STEPS, HANDLERS)
    run = project.q.dispatch("w")
    first = project.spawn("work", "--lease", "1s")
    (pid,) = eventually(lambda: project.marks("blocked"))
    first.kill()
    eventually(lambda: gone(pid))
    project.mark("release")
    assert project.cli("work", "--lease", "1s", "--drain").returncode == 0
    attempts = project.q.trace(run).tasks[0].attempts
    assert [(each.attempt, each.status) for each in attempts] == [(1, "lost"), (1, "succeeded")]


def test_the_result_of_a_worker_that_stalled_past_its_lease_is_refused(project):
    project.apply(TWO_STEPS, HANDLERS)
    run = project.q.dispatch("w")
    stalled = project.spawn("work", "--lease", "1s")
    (pid,) = eventually(lambda: project.marks("blocked"))
    os.kill(pid, signal.SIGSTOP)
    project.mark("release")
    project.drain(lease=1)
    os.kill(pid, signal.SIGCONT)
    eventually(lambda: "claim was lost" in project.log_of(stalled))
    assert project.q.status(run).output == {"pid": os.getpid()}
    assert project.marks("after") == [os.getpid()]


def test_a_handler_that_runs_for_three_leases_runs_once(project):
    project.apply(
        "{workflow: w, steps: [{call: app:long}]}", "def long():\n mark('ran')\n time.sleep(4.5)"
    )
    project.q.dispatch("w")
    assert project.cli("work", "--lease", "1500ms", "--processes", 2, "--drain").returncode == 0
    assert (len(project.marks("ran")), project.q.status().counts["completed"]) == (1, 1)


def test_a_task_that_always_ends_its_process_is_buried_and_its_neighbours_are_not(project):
    project.apply(
        """
        {workflow: poison, steps: [{call: app:fatal, max_attempts: 2, backoff: 0}]}
        ---
        {workflow: fine, steps: [{call: app:brief, max_attempts: 1}]}
        """,
        HANDLERS + "def brief(): time.sleep(0.05)",
    )
    project.q.dispatch_many("fine", [{}] * 5)
    poison = project.q.dispatch("poison")
    result = project.cli("work", "--drain", "--log-format", "json")
    events = [json.loads(line)["event"] for line in result.stderr.splitlines()]
    assert (result.returncode, events.count("process_died")) == (0, 4)
    assert project.q.status(poison).error.type == "WorkerDied"
    assert project.q.status().counts["completed"] == 5


def test_a_stuck_handler_times_out_and_its_process_is_replaced_after_its_other_work(project):
    project.apply(
        TWO_STEPS
        + """
---
workflow: stuck
defaults: {timeout: 200ms, max_attempts: 1}
steps: [{call: app:nap, catch: []}, {call: app:forever}]
""",
        HANDLERS,
    )
    other, stuck = project.q.dispatch("w"), project.q.dispatch("stuck")
    supervisor = project.spawn("work")
    assert project.q.wait(stuck, 60).error.type == "Timeout"
    eventually(lambda: "Replacing worker" in project.log_of(supervisor))
    project.mark("release")
    old = project.q.wait(other, 60).output["pid"]
    eventually(lambda: gone(old))
    assert project.marks("blocked") == [old, old]
    assert project.marks("after") != [old]
    assert len(project.marks("cancelled")) == 1


def test_a_process_whose_handler_holds_the_gil_past_its_timeout_is_killed(local_project):
    local_project.apply("{workflow: w, steps: [{call: app:hog, timeout: 100ms}]}", HANDLERS)
    run = local_project.q.dispatch("w")
    local_project.spawn("work")
    eventually(lambda: "attempt_lost" in local_project.kinds(run))


def test_sigterm_lets_a_running_handler_finish_and_starts_nothing_more(project):
    project.apply(TWO_STEPS, HANDLERS)
    run = project.q.dispatch("w")
    supervisor = project.spawn("work")
    eventually(lambda: project.marks("blocked"))
    supervisor.terminate()
    eventually(lambda: "Stopping" in project.log_of(supervisor))
    project.mark("release")
    assert supervisor.wait(60) == 0
    assert [task.status for task in project.q.trace(run).tasks] == ["succeeded", "queued"]
    assert project.q.status().workers == []


def test_ctrl_c_hands_back_what_outlasts_the_grace_period(project):
    project.apply(TWO_STEPS, HANDLERS)
    run = project.q.dispatch("w")
    supervisor = project.spawn("work", "--grace", "100ms")
    eventually(lambda: project.marks("blocked"))
    os.killpg(supervisor.pid, signal.SIGINT)
    assert supervisor.wait(60) == 0
    (wait,) = project.q.status(run).waiting_for
    assert (wait.status, wait.attempt) == ("ready", 1)
    assert "Traceback" not in project.log_of(supervisor)


def test_a_worker_that_cannot_import_a_handler_leaves_the_task_for_one_that_can(project, tmp_path):
    project.apply("{workflow: w, steps: [{call: app:after, max_attempts: 1}]}", HANDLERS)
    run = project.q.dispatch("w")
    (tmp_path / "old").mkdir()
    old = project.cli("work", "--drain", cwd=tmp_path / "old")
    assert "wait for a worker that can" in old.stderr
    assert project.module in project.q.status(run).waiting_for[0].reason
    assert project.q.status().queues[0].missing_handlers == [f"{project.module}:after"]
    project.drain()
    assert project.q.status(run).status == "completed"


def test_a_worker_killed_halfway_through_a_fan_out_repeats_only_what_was_in_flight(project):
    project.apply(
        "{workflow: w, steps: [{for_each: range(600), steps: [{call: app:item}], save_as: out}]}",
        """
        def item(index):
            mark("items", index)
            if index >= 300:
                mark("held", os.getpid())
                hold_until("release")
            return index
        """,
    )
    run = project.q.dispatch("w")
    project.spawn("work", "--concurrency", 4)
    eventually(lambda: len(project.marks("held")) == 4)
    eventually(lambda: project.q.status(run).waiting_for[0].done == 300)
    os.kill(project.marks("held")[0], signal.SIGKILL)
    project.mark("release")
    assert project.q.wait(run, 60).state["out"] == list(range(600))
    assert sorted(project.marks("items")) == sorted([*range(600), *range(300, 304)])
