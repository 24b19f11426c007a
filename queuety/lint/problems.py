"""Problems, and how a check reports one at its place in a file."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import msgspec

from queuety.lint.checks import ERRORS, REPORTED_AFTER_RECOVERY, UNSILENCEABLE
from queuety.lint.silencing import Silences
from queuety.values import printable

if TYPE_CHECKING:
    from queuety.definitions.documents import Document
    from queuety.definitions.steps import Location

Severity: TypeAlias = Literal["error", "warning"]


class Problem(msgspec.Struct, frozen=True, order=True):
    file: str
    line: int
    column: int
    severity: Severity
    code: str
    message: str
    source: str = ""  # the text of the line that the problem is on


class FileFindings:
    """The problems of one file."""

    def __init__(self, file: Path, lines: Iterable[str] = ()) -> None:
        self.file = file
        self.lines = list(lines)
        self.problems: set[Problem] = set()
        self.silences = Silences(self.lines)
        for position, message in self.silences.faults:
            self.add("bad-silence", position, message)

    def add(
        self, code: str, position: tuple[int, int], message: str, *, certain: bool = True
    ) -> bool:
        """Adds a problem, and says if it is an error. One not `certain` to fail is a warning."""
        line, column = position
        if code not in UNSILENCEABLE and self.silences.covers(code, line):
            return False
        severity: Severity = "error" if certain and code in ERRORS else "warning"
        file, source = printable(str(self.file)), "".join(self.lines[line - 1 : line])
        self.problems.add(Problem(file, line, column, severity, code, printable(message), source))
        return severity == "error"


class Findings:
    """Collects the problems of one document, which checks report by their location in it."""

    def __init__(self, document: Document, file: FileFindings) -> None:
        self.document = document
        self.file = file
        self.has_errors = False
        self.is_partial = False  # error recovery has left out the document's invalid parts

    def add(
        self,
        code: str,
        at: Location,
        message: str,
        *,
        key: bool = False,
        near: str = "",
        certain: bool = True,
    ) -> None:
        """Points at the value at a location, at its `key`, or at the text `near` inside it."""
        if not self.is_partial or code in REPORTED_AFTER_RECOVERY:
            position = self._find(near, at) or self.document.position(at, key=key)
            self.has_errors |= self.file.add(code, position, message, certain=certain)

    def _find(self, text: str, at: Location) -> tuple[int, int] | None:
        if not text:
            return None
        node = self.document.node(at)
        start = node.start.column - 1
        for line in range(node.start.line, min(node.end.line, len(self.file.lines)) + 1):
            end = node.end.column if line == node.end.line else None
            if (found := self.file.lines[line - 1].find(text, start, end)) >= 0:
                return line, found + 1
            start = 0
        return None


def sentence(words: Iterable[object], last: str = "or", most: int = 12) -> str:
    """Join words as in `a, b or c`."""
    items = [str(word) for word in words]
    if len(items) > most:
        items[most:] = [f"{len(items) - most} more"]
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)
