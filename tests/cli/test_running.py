"""`run`, `dispatch`, `send` and `work`."""

import json
import shlex
import signal

from tests.support.project import eventually


def advised(text, verb):
    """The words of the first such command that a message advises."""
    lines = (line.strip() for line in text.splitlines())
    return shlex.split(next(line for line in lines if line.startswith(f"queuety {verb} ")))[1:]


def test_run_prints_the_output_and_reports_progress(cli):
    result = cli("run", "hello", "--payload", '{"name": "Ada"}')
    assert json.loads(result.stdout) == {"name": "Ada", "greeting": "Hello, Ada"}
    assert "completed greet" in result.stderr
    assert "greeting Ada" in result.stderr
    assert cli("run", "hello", "--quiet").stderr == ""


def test_run_takes_a_file_and_applies_nothing(bare):
    path = bare.project.write("workflow: w\nsteps: [{set: {a: 1}}]")
    assert bare.json("run", path) == {"a": 1}
    assert bare.json("definitions") == []


def test_a_failed_run_shows_the_traceback_and_how_to_retry(cli):
    result = cli("run", "fragile", status=1)
    assert result.stdout == ""
    assert 'raise ValueError("the well is dry")' in result.stderr
    (retried,) = cli.json(*advised(result.stderr, "retry"))
    assert retried["status"] == "running"


def test_run_says_how_to_send_the_event_that_a_child_waits_for(cli):
    path = cli.project.write("workflow: outer\nsteps: [{workflow: asks}]", file="outer.yaml")
    result = cli("run", path, "--key", "k")
    cli(*advised(result.stderr, "send"))
    cli.project.drain()
    assert cli.json("status", "outer:k")["status"] == "completed"


def test_run_fails_where_a_handler_is_missing(cli):
    (cli.project.folder / f"{cli.project.module}.py").unlink()
    result = cli.project.cli("run", "hello")
    assert result.returncode == 1
    assert f"there is no module '{cli.project.module}'" in result.stderr


def test_progress_is_live_and_ctrl_c_leaves_the_run_for_a_worker(bare):
    project = bare.project
    project.write("workflow: w\nsteps: [{name: nap, delay: 1h}]")
    process = project.spawn("run", "w", "--key", "k")
    eventually(lambda: "nap" in project.log_of(process))
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert "Traceback" not in project.log_of(process)
    assert project.q.status("w:k").status == "waiting"


def test_progress_of_a_fan_out_is_short_and_shows_failures(cli):
    progress = cli("run", "fan").stderr
    assert "item[333]" in progress
    assert "600 steps of items completed" in progress
    assert len(progress.splitlines()) < 150


def test_dispatch_prints_only_the_id_and_honours_its_options(cli):
    id = cli("dispatch", "hello", "--key", "k", "--delay", "1h", "--priority", "high").stdout
    assert id == cli.project.q.status("hello:k").id + "\n"
    assert cli.json("dispatch", "hello", "--key", "k") == {"id": id.strip()}
    assert "its time to start" in cli("status", "hello:k").stdout
    assert "nine" in cli("dispatch", "hello", "--version", "nine", status=1).stderr


def test_dispatch_wait_tells_how_the_run_ended(cli):
    with cli.project.working():
        assert cli.json("dispatch", "hello", "--wait")["status"] == "completed"
        failed = cli("dispatch", "fragile", "--wait", status=1)
    assert cli.project.q.status(failed.stdout.strip()).status == "failed"
    assert "the well is dry" in failed.stderr


def test_send_reports_each_outcome(cli):
    cli("dispatch", "door", "--key", "front")
    sent = cli.json("send", "door:front", "push", "--event-key", "1")
    assert (sent["outcome"], sent["current_state"]) == ("applied", "open")
    assert cli("send", "door:front", "push", "--event-key", "1").stdout.startswith("duplicate")
    assert "Valid events: " in cli("send", "door:front", "push", status=1).stderr
    cli("send", "door:front", "pull", "--expect-state", "shut", status=1)


def test_work_drains_its_queues_and_logs_json(cli):
    project = cli.project
    id = project.q.dispatch("hello")
    assert project.cli("work", "--drain", "--queue", "a,b").returncode == 0
    assert project.q.status(id).status == "running"
    result = project.cli("work", "--drain", "--processes", "2", "--lease", "5s", "--json")
    assert [json.loads(line)["event"] for line in result.stderr.splitlines()] == ["started"] * 2
    assert project.q.status(id).status == "completed"


def test_work_refuses_bad_settings(bare):
    assert "not a duration" in bare("work", "--lease", "soon", status=1).stderr
    assert "Concurrency" in bare("work", "--concurrency", "0", status=1).stderr


def test_a_built_in_handler_fails_with_its_message_and_no_traceback(bare):
    bare.project.apply("""
workflow: script
steps:
  - {call: "queuety.steps:shell", with: {argv: [sh, -c, "echo no disk; exit 3"]}, max_attempts: 1}
""")
    shown = bare("run", "script", "--key", "1", status=1).stderr
    assert "exited with status 3 | no disk" in shown
    assert "Traceback" not in shown + bare("trace", "script:1").stdout


def test_a_failed_expression_says_that_a_retry_keeps_the_definition(bare):
    bare.project.apply("{workflow: sums, steps: [{set: {a: '{{ 1 / state.n }}'}}]}")
    shown = bare("run", "sums", "--payload", '{"n": 0}', status=1).stderr
    assert "A run keeps its definition" in shown
