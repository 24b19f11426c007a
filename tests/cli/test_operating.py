"""Steering runs, time travel, queues, schedules, metrics and retention."""

import re
from pathlib import Path


def statuses(runs):
    return [run["status"] for run in runs]


def test_steering_takes_runs_or_filters(cli):
    first, second, third = cli.project.q.dispatch_many("asks", [{}] * 3)
    assert statuses(cli.json("pause", first, second)) == ["paused"] * 2
    assert statuses(cli.json("resume", "--status", "paused", "--limit", 1)) == ["waiting"]
    result = cli("cancel", "--name", "asks")
    assert third in result.stdout
    assert result.stderr == "Cancelled 3 runs.\n"
    assert "Can't retry" in cli("retry", first, status=1).stderr


def test_steering_never_guesses_which_runs_are_meant(cli):
    id = cli.project.q.dispatch("asks")
    cli("cancel", status=2)
    cli("cancel", "--limit", 1, status=2)
    cli("cancel", id, "--name", "asks", status=2)
    assert cli.project.q.status(id).status == "waiting"


def test_rewind_and_fork(cli):
    q = cli.project.q
    id = q.dispatch("door")
    shut = q.status(id).last_entry
    q.send(id, "push")
    assert q.status(cli("fork", id).stdout.strip()).current_state == "open"
    assert q.status(cli.json("fork", id, shut)["id"]).current_state == "shut"
    assert cli.json("rewind", id, shut)["current_state"] == "shut"


def test_an_export_is_imported_into_another_database(cli):
    id = cli.project.finish("fragile").id
    Path("run.json").write_bytes(cli("export", id).stdout_bytes)
    copy = cli("import", "run.json", "--db", "other.db").stdout.strip()
    assert cli.json("status", copy, "--db", "other.db")["error"]["message"] == "the well is dry"
    assert "not what `queuety export` writes" in cli("import", "-", input="{}", status=1).stderr


def test_a_queue_is_paused_and_resumed(cli):
    assert cli.json("queue", "pause", "default") == {"name": "default", "paused": True}
    assert cli.json("status")["queues"][0]["paused"]
    assert cli("queue", "resume", "default").stdout == "Resumed the queue default.\n"
    assert cli.json("status")["queues"] == []


def test_schedules_are_listed_paused_and_resumed(bare):
    schedules = "[{cron: '30 2 * * *', timezone: Europe/Oslo}, {every: 90m}]"
    bare.project.apply(f"workflow: w\nschedule: {schedules}\nsteps: [{{set: {{a: 1}}}}]")
    bare("schedule", "pause", "w")
    text = bare("schedule", "list").stdout
    assert re.search(r"30 2 \* \* \* Europe/Oslo +paused", text)
    assert "every 1h30m" in text
    bare("schedule", "resume", "w")
    assert [each["paused"] for each in bare.json("schedule", "list")] == [False, False]
    assert "no schedule" in bare("schedule", "pause", "other", status=1).stderr


def test_metrics_put_failing_handlers_first(cli):
    cli.project.finish("hello")
    cli.project.finish("hostile")
    *_, worst, best = cli("metrics").stdout.splitlines()
    assert re.search(r"100\.0%.*:hostile$", worst)
    assert re.search(r" 0\.0%.*:greet$", best)
    assert cli.json("metrics", "--window", "all")["window"] is None


def test_purge_reports_progress_and_spares_live_runs(cli):
    project = cli.project
    project.freeze_clock(1_000_000_000)
    project.finish("hello")
    live = project.q.dispatch("asks")
    cli("purge", status=2)
    assert cli("purge", "--older-than", "30d", "--dry-run").stdout == "Would purge 1 run.\n"
    result = cli("purge", "--older-than", "30d")
    assert (result.stderr, result.stdout) == ("1 run so far...\n", "Purged 1 run.\n")
    assert [run["id"] for run in cli.json("list")] == [live]
