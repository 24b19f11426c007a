"""The options that commands share, and the client that they lead to."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Literal

import click

from queuety.cli.suggesting import Suggesting
from queuety.errors import NoDatabase
from queuety.passwords import is_file

if TYPE_CHECKING:
    from queuety.client import Queuety

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
payload_option = click.option(
    "--payload", metavar="JSON|@FILE|-", help="A JSON object, a file of one, or standard input."
)
key_option = click.option("--key", help="An idempotency key. A repeat starts nothing new.")
paths_argument = click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path())
name_filter = click.option("--name", help="Only runs of this definition.")
kind_filter = click.option("--kind", metavar="KIND", help="Only workflow or machine runs.")
status_filter = click.option(
    "--status",
    metavar="STATUS",
    help="Only runs that are running, waiting, paused, completed, failed or cancelled.",
)
all_option = click.option("--all", "whole", is_flag=True, help="Leave nothing out of a long text.")
after_option = click.option(
    "--after", type=click.IntRange(0), default=0, metavar="ENTRY", help="Start after this entry."
)
entries_option = click.option(
    "--limit", type=click.IntRange(1), metavar="N", help="Cover at most so many entries."
)


def place_options() -> list[click.Parameter]:
    """`--db` and `--app-dir`. Every level of the command line takes them, and the last counts."""
    shared: dict[str, Any] = {"expose_value": False, "callback": _remember}
    return [
        click.Option(
            ["--db"],
            type=click.Path(readable=False),
            metavar="FILE|URL",
            help="The database.  [default: $QUEUETY_DB, or queuety.db]",
            **shared,
        ),
        click.Option(
            ["--app-dir"],
            type=click.Path(exists=True, file_okay=False),
            metavar="DIR",
            help="Where handlers are.  [default: $QUEUETY_APP_DIR, or .]",
            **shared,
        ),
    ]


def _remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value == "":  # most likely an unset variable, which must not stand for the default
        raise click.BadParameter("it is empty.")
    if value is not None:
        context.meta[f"queuety.{option.name}"] = value


class Verb(click.Command):
    """A command that also takes `--db` and `--app-dir`."""

    def __init__(self, *arguments: Any, **attributes: Any) -> None:
        super().__init__(*arguments, **attributes)
        self.params += place_options()


class Verbs(Verb, Suggesting):
    command_class = Verb


def given(option: Literal["db", "app_dir"]) -> str | None:
    """An option's value, if it is safe to print. A database's URL may hold a password."""
    value = _typed(option)
    return None if option == "db" and value and not is_file(value) else value


def _typed(option: str) -> str | None:
    return click.get_current_context().meta.get(f"queuety.{option}")


def app_dir() -> str:
    return given("app_dir") or os.environ.get("QUEUETY_APP_DIR") or "."


def client() -> Queuety:
    """A client for the chosen database, which is closed when the command ends."""
    from queuety.client import Queuety

    return click.get_current_context().with_resource(Queuety(_typed("db"), app_dir=app_dir()))


def listing_client() -> Queuety:
    """An empty listing may only mean a mistyped --db, so say where there is no database."""
    q = client()
    try:
        q.database.prepare()
    except NoDatabase as error:
        click.echo(error, err=True)
    return q
