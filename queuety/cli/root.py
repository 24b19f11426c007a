"""The table of commands. A command's module is imported only when it is called."""

import gc
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from io import TextIOWrapper
from types import ModuleType
from typing import TYPE_CHECKING, Any

import click

from queuety.cli.suggesting import Suggesting
from queuety.errors import InvalidDefinition, QueuetyError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

INTERRUPTED = 130
_ARGUMENTS = "queuety.arguments"

# By section of the help: each command's module, and its summary.
_SECTIONS = {
    "Write": {
        "init": ("authoring", "Write a small working project."),
        "lint": ("authoring", "Check definitions, without a database."),
        "test": ("authoring", "Run *.test.yaml scenarios."),
        "schema": ("authoring", "Print a JSON Schema of the language."),
        "graph": ("publishing", "Print a diagram of a definition."),
        "apply": ("publishing", "Lint definitions, then store them."),
        "definitions": ("publishing", "List what is applied."),
    },
    "Run": {
        "run": ("running", "Start a run and work on it here."),
        "dispatch": ("dispatching", "Start a run for workers to take."),
        "send": ("dispatching", "Send an event to a run."),
        "work": ("working", "Be a worker."),
    },
    "Look": {
        "status": ("inspecting", "Show a run, or else queues, workers and counts."),
        "list": ("inspecting", "List runs, newest first."),
        "timeline": ("inspecting", "Show what happened to a run."),
        "trace": ("inspecting", "Show a run's steps, attempts and errors."),
        "state-at": ("inspecting", "Print the state just after a timeline entry."),
        "logs": ("inspecting", "Show a run's log lines and chunks."),
        "artifacts": ("inspecting", "List a run's artifacts, or print one."),
    },
    "Steer": {
        "retry": ("steering", "Go on from where runs failed."),
        "cancel": ("steering", "End runs and their child workflows."),
        "pause": ("steering", "Start nothing more of some runs."),
        "resume": ("steering", "Let paused runs go on."),
        "rewind": ("time_travel", "Take a run back to a timeline entry."),
        "fork": ("time_travel", "Start a copy of a run."),
        "export": ("time_travel", "Print a run and its definitions as JSON."),
        "import": ("time_travel", "Start a copy of an exported run."),
    },
    "Operate": {
        "queue": ("operating", "Pause or resume a queue."),
        "schedule": ("operating", "List, pause or resume schedules."),
        "purge": ("operating", "Delete runs that ended long ago."),
        "metrics": ("operating", "Show queue depths and handlers' rates."),
        "serve": ("working", "Serve the web pages and the HTTP API."),
        "completion": ("completion", "Print a shell's completion script."),
    },
}
_COMMANDS = {name: entry for section in _SECTIONS.values() for name, entry in section.items()}


class Root(Suggesting):
    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.context_settings["help_option_names"] = ["-h", "--help"]

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        members = vars(_import_quickly(f"queuety.cli.commands.{_COMMANDS[cmd_name][0]}")).values()
        commands = {each.name: each for each in members if isinstance(each, click.Command)}
        return commands[cmd_name]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), each[1]) for name, each in section.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        """Names come from the table, since importing every command would make Tab slow."""
        from click.shell_completion import CompletionItem

        names = (name for name in _COMMANDS if name.startswith(incomplete))
        commands = [CompletionItem(name, help=_COMMANDS[name][1]) for name in names]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_ARGUMENTS] = list(args)
        with _hiding_passwords(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _hiding_passwords(ctx):
            return self._invoke(ctx)

    def _invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # for a locale that lacks a script
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            raise  # click ends quietly on it
        except (QueuetyError, OSError) as error:
            raise _explained(error) from None


@contextmanager
def _hiding_passwords(ctx: click.Context) -> Iterator[None]:
    """Mask passwords in usage errors, which may quote a misplaced database URL."""
    try:
        yield
    except click.ClickException as error:
        from queuety.masking import secret_mask, union
        from queuety.passwords import passwords_in

        values = {re.sub(r"^--[\w-]+=", "", each) for each in ctx.meta[_ARGUMENTS]}
        misplaced = values - {ctx.meta.get("queuety.db")}
        mask = union(secret_mask(each) for value in misplaced for each in passwords_in(value))
        if (message := mask.text(error.format_message())) == error.format_message():
            raise
        if isinstance(error, click.UsageError):
            raise click.UsageError(message, error.ctx) from None
        raise click.ClickException(message) from None


@cache
def _import_quickly(module: str) -> ModuleType:
    """Imports make many objects and no garbage. Scanning them, now and at exit, is wasted time."""
    gc.disable()
    try:
        return import_module(module)
    finally:
        gc.freeze()
        gc.enable()


def _explained(error: Exception) -> click.ClickException:
    from queuety.text import count, escape_lines

    if isinstance(error, InvalidDefinition) and error.problems:
        click.echo(f"{escape_lines(error)}\n", err=True)
        errors = count(len(error.problems), "error")
        return click.ClickException(f"The definitions have {errors}. Nothing was changed.")
    return click.ClickException(escape_lines(error))
