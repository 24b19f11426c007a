"""Tables and labelled fields, in plain text. Colour is dropped unless there is a terminal."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Literal

import click

from queuety.records.row_ids import RUN_ID
from queuety.text import escape, shorten, width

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
    kept = list(rows)
    return long_table(header, kept, column_widths(header, kept), last)


def column_widths(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[int]:
    widths = list(map(width, header))
    for row in rows:
        widths = list(map(max, widths, map(width, _cells(row))))
    return widths


def long_table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    widths: Sequence[int],
    last: Literal["keep", "clip", "drop"] = "keep",
) -> Iterator[str]:
    """A table whose widths are known, so that it holds only one row at a time."""
    room = shutil.get_terminal_size().columns - sum(size + len(_GAP) for size in widths[:-1])
    is_too_wide = last != "keep" and room < widths[-1] and sys.stdout.isatty()

    def line(row: Sequence[object]) -> str:
        cells = _cells(row)
        if is_too_wide:
            cells[-1] = clip(cells[-1], room) if last == "clip" and room >= _NARROWEST else ""
        return _row(cells, widths)

    return _led_by(paint(line(header), bold=True), map(line, rows))


def _cells(row: Sequence[object]) -> list[str]:
    return ["-" if cell is None else escape(cell) for cell in row]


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


def indent(lines: Iterable[str], by: int = 2) -> Iterator[str]:
    return (" " * by + line if line else "" for line in lines)


def sections(*parts: Iterable[str]) -> Iterator[str]:
    """The parts that aren't empty, with a blank line between them."""
    return separated(parts)


def separated(parts: Iterable[Iterable[str]]) -> Iterator[str]:
    return islice(chain.from_iterable(_led_by("", part) for part in parts), 1, None)


def titled(title: str, lines: Iterable[str]) -> Iterator[str]:
    return _led_by(paint(title, bold=True), indent(lines))


def _led_by(first: str, lines: Iterable[str]) -> Iterator[str]:
    """Nothing at all if there are no lines."""
    for number, line in enumerate(lines):
        yield from (line,) if number else (first, line)
