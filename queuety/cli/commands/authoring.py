"""The commands that need no database: `init`, `lint`, `test` and `schema`."""

import shlex
from pathlib import Path

import click

from queuety.cli.options import Verb, app_dir, json_option, paths_argument
from queuety.cli.output import fail, print_json, print_lines, say, show
from queuety.cli.user_code import user_code
from queuety.definitions.schemas import SCHEMA_KINDS, load_schema
from queuety.handlers.loading import use_app_dir
from queuety.lint import Report, formats
from queuety.lint import lint as check
from queuety.scaffold import write_project
from queuety.text import count, escape, lines_of

_DEFAULT_PATHS = ("definitions",)


@click.command(cls=Verb)
@click.argument("directory", metavar="[DIR]", default=".", type=click.Path())
@json_option
def init(directory: str, as_json: bool) -> None:
    """Write a small working project into DIR. A file that is there already is left alone."""
    written = [str(file) for file in write_project(directory)]
    show(written, as_json, lambda files: map(escape, files))
    if not written:
        say("All of the project's files are there already.")
        return
    enter = [] if Path(directory) == Path() else [f"cd {escape(shlex.quote(directory))}"]
    steps = [*enter, "queuety lint", "queuety test", "queuety run hello"]
    say("\n  ".join(["\nTry it:", *steps]))


@click.command(cls=Verb)
@paths_argument
@click.option("--format", type=click.Choice(list(formats.FORMATS)), help="[default: text]")
@click.option("--no-import", is_flag=True, help="Import no handler, and skip what needs one.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def lint(
    paths: tuple[str, ...], format: str | None, no_import: bool, strict: bool, as_json: bool
) -> None:
    """Check definitions and scenarios, without a database. PATH defaults to definitions/."""
    if as_json and format not in (None, "json"):
        raise click.UsageError(f"--json doesn't go with --format {format}.")
    use_app_dir(app_dir())
    with user_code():
        report = check(paths or _DEFAULT_PATHS, import_handlers=not no_import)
    print_lines([formats.render(report.problems, "json" if as_json else format or "text")])
    if not as_json and format != "json":
        say(_summary(report))
    if report.errors or (strict and report.warnings):
        fail()


def _summary(report: Report) -> str:
    if report.problems:
        return f"\n{count(len(report.errors), 'error')}, {count(len(report.warnings), 'warning')}."
    checked = count(len(report.documents), "definition"), count(len(report.scenarios), "scenario")
    return f"No problems in {' and '.join(checked)}."


@click.command(cls=Verb)
@paths_argument
@click.option(
    "--junit", type=click.Path(dir_okay=False, path_type=Path), help="Write JUnit XML too."
)
@json_option
def test(paths: tuple[str, ...], junit: Path | None, as_json: bool) -> None:
    """Run *.test.yaml scenarios, with no database to set up. PATH defaults to definitions/."""
    from queuety.testing import run_scenarios

    with user_code():
        outcome = run_scenarios(paths or _DEFAULT_PATHS, app_dir=app_dir())
    if as_json:
        print_json(outcome.as_json())
    else:
        print_lines(lines_of(outcome.as_text()))
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_text(outcome.as_junit(), encoding="utf-8")
    if not outcome.passed:
        fail()


@click.command(cls=Verb, epilog=f"KIND is one of {', '.join(SCHEMA_KINDS)}.")
@click.argument("kind")
@json_option
def schema(kind: str, as_json: bool) -> None:
    """Print the JSON Schema of a kind of file, for an editor or another tool."""
    print_json(load_schema(kind))
