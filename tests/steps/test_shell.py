import asyncio
import logging
import sys
import tracemalloc
from contextvars import ContextVar

import psutil
import pytest

from queuety.errors import BadArgument
from queuety.handlers.loading import load
from queuety.steps import command, shell
from queuety.steps.command import CommandFailed, CommandNotStarted
from queuety.steps.output import MAX_KEPT_BYTES, MAX_LOGGED_LINES


@pytest.fixture(autouse=True)
def _quick_and_logged(caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(command, "GRACE_SECONDS", 0.3)


def run(*argv, **options):
    return asyncio.run(shell(list(argv), **options))


def assert_ends(pid):
    try:
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            pass
    except psutil.NoSuchProcess:
        pass


@pytest.mark.parametrize("name", ["queuety.steps:shell", "queuety.steps.http"])
def test_the_state_never_fills_an_option(name):
    assert load(name).with_only
    assert load(name).is_async


def test_arguments_stay_text():
    result = run("echo", "$HOME; *", 5, True, "日本")
    assert result == {
        "exit_code": 0,
        "stdout": "$HOME; * 5 true 日本\n",
        "stderr": "",
        "truncated": False,
    }


def test_folder_environment_and_input(tmp_path, monkeypatch):
    monkeypatch.setenv("INHERITED", "a")
    script = "pwd; echo $INHERITED$ADDED >&2; cat"
    result = run("sh", "-c", script, cwd=str(tmp_path), env={"ADDED": 1}, stdin="é" * 200_000)
    assert result["stdout"] == f"{tmp_path}\n" + "é" * 200_000
    assert result["stderr"] == "a1\n"


def test_input_may_be_absent_or_unread():
    assert run("cat")["stdout"] == ""
    assert run("true", stdin="x" * 1_000_000)["exit_code"] == 0


def test_lines_are_logged_in_the_context_of_their_step(caplog):
    step, seen = ContextVar("step"), []
    caplog.handler.addFilter(note := lambda record: seen.append((step.get(), record.getMessage())))

    async def as_step(name):
        step.set(name)
        await shell(["printf", rf"{name} 100%%\r\n\377{name}"])

    async def both():
        await asyncio.gather(as_step("a"), as_step("b"))

    asyncio.run(both())
    caplog.handler.removeFilter(note)
    assert sorted(seen) == [("a", "a 100%"), ("a", "�a"), ("b", "b 100%"), ("b", "�b")]


@pytest.mark.parametrize("unit", ["x", "x\n"])
def test_a_flood_takes_bounded_memory(unit, caplog):
    script = f"for _ in range(60): print({unit!r} * 1_000_000, end='')\nprint('end')"
    tracemalloc.start()
    result = run(sys.executable, "-c", script)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 25_000_000
    assert result["truncated"]
    assert (len(result["stdout"]), result["stdout"][-4:]) == (MAX_KEPT_BYTES, "end\n")
    assert len(caplog.messages) <= MAX_LOGGED_LINES + 1
    assert "not logged" in caplog.messages[-1]


@pytest.mark.parametrize(
    ("script", "message"),
    [("echo no disk >&2; exit 3", "sh exited with status 3\nno disk"), ("kill $$", "signal 15")],
)
def test_a_failure_says_how(script, message):
    with pytest.raises(CommandFailed, match=message):
        run("sh", "-c", script)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"argv": "ls -l"}, BadArgument, "must list a program"),
        ({"argv": []}, BadArgument, "must list a program"),
        ({"argv": ["echo", None]}, BadArgument, r"`argv` .*\[1\]"),
        ({"argv": ["cat"], "stdin": {}}, BadArgument, "`stdin`"),
        ({"argv": ["true"], "env": ["A=1"]}, BadArgument, "`env`"),
        ({"argv": ["no-such-program"]}, CommandNotStarted, "No such file"),
        ({"argv": ["true"], "cwd": "no-such-folder"}, CommandNotStarted, "no-such-folder"),
    ],
)
def test_bad_options_fail_for_good(options, error, message):
    with pytest.raises(error, match=message):
        asyncio.run(shell(**options))


@pytest.mark.timeout(20)
@pytest.mark.parametrize("trap", ["", "trap '' TERM;"])
def test_a_cancel_ends_the_whole_group(trap, caplog):
    async def cancel_once_started():
        task = asyncio.create_task(shell(["sh", "-c", f"{trap} sleep 60 & echo $$ $!; wait"]))
        while not caplog.messages:
            await asyncio.sleep(0.005)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_once_started())
    for pid in caplog.messages[0].split():
        assert_ends(int(pid))


def test_a_cancel_during_the_start_leaves_nothing():
    async def cancel_at_once():
        task = asyncio.create_task(shell(["sleep", 60]))
        await asyncio.sleep(0)
        task.cancel()
        await task

    before = psutil.Process().children()
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_at_once())
    assert set(psutil.Process().children()) <= set(before)


@pytest.mark.timeout(20)
def test_a_background_process_neither_holds_the_step_nor_outlives_it():
    assert_ends(int(run("sh", "-c", "sleep 60 & echo $!")["stdout"]))
