"""Tables and labelled fields, in plain text. Colour is dropped unless there is a terminal."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import click

from queuety.text import escape, shorten, width
from queuety.turn.names import RUN_ID

Field = tuple[str, str | Sequence[str] | None]

_GAP = "  "
_NARROWEST = 10
_COLOURS = {
    **dict.fromkeys(("completed", "succeeded", "created", "applied"), "green"),
    **dict.fromkeys(("failed", "buried", "lost", "refused", "error", "critical"), "red"),
    **dict.fromkeys(("waiting", "paused", "retrying", "warning", "updated", "held"), "yellow"),
    **dict.fromkeys(("running", "queued"), "cyan"),
}


def paint(text: str, colour: str | None = None, bold: bool | None = None) -> str:
    if os.environ.get("NO_COLOR") or not (colour or bold):
        return text
    return click.style(text, fg=colour, bold=bold)


def paint_status(word: str) -> str:
    return paint(escape(word), _COLOURS.get(word))


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    last: Literal["keep", "clip", "drop"] = "keep",
) -> Iterator[str]:
    """A row is one line. `last` is what becomes of the last column on too narrow a terminal."""
    cells = [["-" if cell is None else escape(cell) for cell in row] for row in (header, *rows)]
    if len(cells) == 1:
        return
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    room = shutil.get_terminal_size().columns - sum(size + len(_GAP) for size in widths[:-1])
    if last != "keep" and room < widths[-1] and sys.stdout.isatty():
        for row in cells:
            row[-1] = clip(row[-1], room) if last == "clip" and room >= _NARROWEST else ""
    yield paint(_row(cells[0], widths), bold=True)
    yield from (_row(row, widths) for row in cells[1:])


def clip(text: str, cells: int) -> str:
    """Text that holds a run's id stays whole, since half an id is of no use."""
    return text if re.search(RUN_ID, text) else shorten(text, cells)


def _row(cells: Sequence[str], widths: Sequence[int]) -> str:
    padded = (
        paint(cell, _COLOURS.get(cell)) + " " * (size - width(cell))
        for cell, size in zip(cells, widths, strict=True)
    )
    return _GAP.join(padded).rstrip()


def fields(pairs: Iterable[Field]) -> Iterator[str]:
    """Labels beside values, which must be escaped already. Empty values are left out."""
    filled = [(label, [v] if isinstance(v, str) else v) for label, v in pairs if v]
    size = max((len(label) for label, _ in filled), default=0)
    for label, lines in filled:
        for number, line in enumerate(lines):
            yield f"{'' if number else label:{size}}{_GAP}{line}".rstrip()


def indent(lines: Iterable[str], by: int = 2) -> list[str]:
    return [" " * by + line if line else "" for line in lines]


def sections(*parts: Iterable[str]) -> Iterator[str]:
    """The parts that aren't empty, with a blank line between them."""
    for number, lines in enumerate(filter(None, map(list, parts))):
        yield from ["", *lines] if number else lines


def titled(title: str, lines: Iterable[str]) -> list[str]:
    body = indent(lines)
    return [paint(title, bold=True), *body] if body else []
