"""The table of commands. A command's module is imported only when it is called."""

from importlib import import_module
from typing import Any

import click

from queuety.errors import QueuetyError, did_you_mean

INTERRUPTED = 130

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
_MODULES = {name: entry[0] for section in _SECTIONS.values() for name, entry in section.items()}


class Suggesting(click.Group):
    """A group that says which command an unknown one may stand for."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, known = args[0], self.list_commands(ctx)
        if name not in known and not name.startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"No such command {name!r}.{did_you_mean(name, known)}")
        return super().resolve_command(ctx, args)


class Root(Suggesting):
    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.context_settings["help_option_names"] = ["-h", "--help"]

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        members = vars(import_module(f"queuety.cli.commands.{_MODULES[cmd_name]}")).values()
        commands = {each.name: each for each in members if isinstance(each, click.Command)}
        return commands[cmd_name]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), each[1]) for name, each in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)
        except QueuetyError as error:
            from queuety.cli.text import escape_lines

            raise click.ClickException(escape_lines(error)) from None
