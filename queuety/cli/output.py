"""Results go to standard output, and messages to standard error."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import NoReturn, TypeVar

import click
import msgspec

from queuety.text import escape_json
from queuety.values import dumps

T = TypeVar("T")

_LINES_PER_WRITE = 1000


def show(result: T, as_json: bool, view: Callable[[T], Iterable[str]]) -> None:
    if as_json:
        print_json(result)
    else:
        print_lines(view(result))


def print_lines(lines: Iterable[str]) -> None:
    remaining = iter(lines)
    while batch := list(islice(remaining, _LINES_PER_WRITE)):
        if batch != [""]:
            click.echo("\n".join(batch))


def print_json_chunks(chunks: Iterable[bytes]) -> None:
    """For JSON that comes in pieces, none of which ends inside a character."""
    for chunk in chunks:
        click.echo(escape_json(chunk.decode()).encode(), nl=False)
    click.echo(b"")


def print_json(value: object, indent: int = 2) -> None:
    """Prints UTF-8, whatever the locale."""
    click.echo(escape_json(msgspec.json.format(dumps(value), indent=indent)).encode())


def say(message: str) -> None:
    click.echo(message, err=True)


def fail(lines: Iterable[str] = ()) -> NoReturn:
    if text := "\n".join(lines):
        say(text)
    raise click.exceptions.Exit(1)
