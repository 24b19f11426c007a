import psutil

from queuety import Queuety


def run_step(folder, step, payload):
    (folder / "w.yaml").write_text(f"workflow: w\nsteps: [{{call: queuety.steps.shell, {step}}}]")
    q = Queuety(str(folder / "queuety.db"))
    q.apply(folder / "w.yaml")
    run = q.dispatch("w", payload)
    q.work(drain=True)
    return q.status(run), [line.message for line in q.logs(run)]


def test_output_is_logged_and_the_state_sets_no_option(tmp_path):
    step = "with: {argv: [sh, -c, 'echo ${WHO:-nobody}; cat']}"
    status, log = run_step(tmp_path, step, {"env": {"WHO": "state"}, "stdin": "x", "cwd": "gone"})
    assert (status.state["stdout"], log) == ("nobody\n", ["nobody"])


def test_a_timeout_ends_the_program(tmp_path):
    step = "with: {argv: [sleep, 60]}, timeout: 200ms, max_attempts: 1"
    status, _ = run_step(tmp_path, step, {})
    assert status.error["type"] == "Timeout"
    programs = [child for child in psutil.Process().children() if child.name() == "sleep"]
    assert psutil.wait_procs(programs, timeout=10)[1] == []
