"""What all commands share: options, exit statuses, help, start-up and signals."""

import json
import os
import signal
import subprocess
import sys
from importlib.metadata import version

import click
import pytest

from queuety.cli import main
from tests.support.project import eventually

COMMANDS = main.list_commands(click.Context(main))


def test_every_command_has_help_and_takes_the_shared_options(bare):
    overview = bare("--help").stdout
    for name in COMMANDS:
        text = bare(name, "--help").stdout
        assert f"  {name} " in overview
        assert "--db" in text
        assert "--app-dir" in text
        assert ("--json" in text) == (name not in ("serve", "completion", "queue", "schedule"))


def test_version(bare):
    assert bare("--version").stdout == f"queuety {version('queuety')}\n"


@pytest.mark.parametrize(
    ("words", "meant"), [(["stauts"], "status"), (["schedule", "lsit"], "list")]
)
def test_an_unknown_command_gets_a_suggestion(bare, words, meant):
    assert f"Did you mean '{meant}'?" in bare(*words, status=2).stderr


def test_the_database_named_last_wins(cli, monkeypatch):
    monkeypatch.setenv("QUEUETY_DB", "absent.db")
    assert cli.json("definitions") == []
    assert cli.json("--db", "queuety.db", "definitions")
    assert cli.json("--db", "absent.db", "definitions", "--db", "queuety.db")
    assert "Nothing is applied" not in cli("schedule", "--db", "queuety.db", "list").stderr
    assert "empty" in cli("definitions", "--db", "", status=2).stderr


def test_the_app_dir_is_taken_before_and_after_the_verb_and_from_the_environment(bare, monkeypatch):
    project = bare.project
    project.write("workflow: w\nsteps: [{call: 'app:mark', with: {name: x}}]")
    source = project.folder / f"{project.module}.py"
    (project.folder / "my code").mkdir()
    source.rename(project.folder / "my code" / source.name)
    assert project.cli("lint").returncode == 1
    assert project.cli("--app-dir", "my code", "lint").returncode == 0
    assert project.cli("apply", "--app-dir", "my code").returncode == 0
    monkeypatch.setenv("QUEUETY_APP_DIR", "my code")
    assert project.cli("lint").returncode == 0


@pytest.mark.parametrize("words", ["list", "definitions", "schedule list", "status", "metrics"])
def test_a_listing_creates_no_database(bare, words):
    assert "Nothing is applied to" in bare(*words.split()).stderr
    result = bare.json(*words.split())
    assert (result if isinstance(result, list) else result["queues"]) == []
    assert not list(bare.project.folder.glob("*.db*"))


@pytest.mark.parametrize("verb", ["status", "timeline", "trace", "logs", "export", "cancel"])
def test_an_unknown_run_is_an_error_on_standard_error(cli, verb):
    result = cli(verb, "hello:nobody", "--json", status=1)
    assert result.stdout == ""
    assert "hello:nobody" in result.stderr


def test_commands_work_on_either_database(project, bare):
    project.write("workflow: w\nsteps: [{set: {a: 1}}]")
    bare("--db", project.db, "apply")
    id = bare("dispatch", "w", "--wait", "--db", project.db).stdout.strip()
    assert project.q.status(id).state == {"a": 1}


def imported_by(project, *arguments):
    command = project._command(arguments)
    command["env"]["PYTHONPROFILEIMPORTTIME"] = "1"
    report = subprocess.run(**command, capture_output=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in report.splitlines()}


def test_commands_import_only_what_they_need(cli):
    id = cli.project.q.dispatch("fragile")
    heavy = {"yaml", "alembic", "httpx", "fastapi", "jsonschema"}
    for_help = imported_by(cli.project, "--help")
    assert "click" in for_help
    assert not for_help & {*heavy, "sqlalchemy", "msgspec", "jinja2"}
    assert not imported_by(cli.project, "dispatch", "fragile") & heavy
    assert not imported_by(cli.project, "status", id) & heavy


def test_what_users_code_prints_stays_out_of_the_json(bare):
    handlers = """
    print("on import")
    os.system("echo from a subprocess")

    def talk():
        print("in a handler")
        os.write(1, b"to the descriptor")
        return {"said": True}
    """
    bare.project.write("workflow: w\nsteps: [{call: 'app:talk'}]", handlers)
    for words in (["lint"], ["apply"], ["run", "w"]):
        result = bare.project.cli(*words, "--json")
        printed = json.loads(result.stdout)
        assert "on import" in result.stderr
        assert "from a subprocess" in result.stderr
    assert printed == {"said": True}


def test_a_closed_pipe_ends_it_quietly(cli):
    reader, writer = os.pipe()
    os.close(reader)
    command = cli.project._command(["definitions"])
    result = subprocess.run(**command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert result.stderr == ""


def test_ctrl_c_ends_a_wait_without_a_traceback(cli):
    project = cli.project
    process = project.spawn("dispatch", "asks", "--wait")
    eventually(lambda: "no worker is up" in project.log_of(process))
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert project.log_of(process).endswith("\nInterrupted.\n")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_prints_a_script(bare, shell):
    assert f"_QUEUETY_COMPLETE={shell}_complete" in bare("completion", shell).stdout


@pytest.mark.parametrize(
    ("typed", "offered"), [("sta", ["status", "state-at"]), ("work --dr", ["--drain"])]
)
def test_completion_offers_commands_and_options(bare, monkeypatch, typed, offered):
    monkeypatch.setenv("_QUEUETY_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"queuety {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert bare().stdout.split() == [f"plain,{word}" for word in offered]


def test_serve_names_the_extra_that_it_needs(bare, monkeypatch):
    monkeypatch.setitem(sys.modules, "queuety.web", None)
    assert "queuety[web]" in bare("serve", status=1).stderr


def test_serve_asks_for_its_token(cli, monkeypatch):
    import httpx

    monkeypatch.setenv("QUEUETY_TOKEN", "a-token-that-is-long-enough")
    process = cli.project.spawn("serve", "--port", "0")
    line = eventually(lambda: cli.project.log_of(process).partition("Serving on ")[2])
    with httpx.Client(base_url=line.split()[0], trust_env=False, timeout=60) as client:
        assert client.get("/api/runs").status_code == 401
        shown = {"Authorization": "Bearer a-token-that-is-long-enough"}
        assert client.get("/api/runs", headers=shown).status_code == 200
