"""Problems as text for people, as JSON, and as annotations for GitHub Actions."""

import json
from collections.abc import Callable, Sequence

from queuety.lint.problems import Problem
from queuety.text import reveal, width

_JSON_FIELDS = ("file", "line", "column", "severity", "code", "message")
_EXCERPT = 60  # characters on each side of the caret, where a line is long


def render(problems: Sequence[Problem], format: str = "text") -> str:
    """The problems in a format, with no final line break. With none, only JSON prints anything."""
    return FORMATS[format](problems)


def as_text(problems: Sequence[Problem]) -> str:
    return "\n\n".join(map(_paragraph, problems))


def as_json(problems: Sequence[Problem]) -> str:
    rows = [{field: getattr(problem, field) for field in _JSON_FIELDS} for problem in problems]
    return json.dumps(rows, indent=2)


def as_github(problems: Sequence[Problem]) -> str:
    return "\n".join(map(_annotation, problems))


FORMATS: dict[str, Callable[[Sequence[Problem]], str]] = {
    "text": as_text,
    "json": as_json,
    "github": as_github,
}


def _paragraph(problem: Problem) -> str:
    place = f"{problem.file}:{problem.line}:{problem.column}"
    heading = reveal(f"{place}: {problem.severity}: {problem.message} [{problem.code}]")
    if not problem.source.strip():
        return heading
    before, after = problem.source[: problem.column - 1], problem.source[problem.column - 1 :]
    if len(problem.source) > 2 * _EXCERPT:
        before = before if len(before) <= _EXCERPT else f"...{before[-_EXCERPT:]}"
        after = after if len(after) <= _EXCERPT else f"{after[:_EXCERPT]}..."
    gutter = " " * len(str(problem.line))
    return (
        f"{heading}\n"
        f" {problem.line} | {reveal(before + after)}\n"
        f" {gutter} | {' ' * width(reveal(before))}^"
    )


def _annotation(problem: Problem) -> str:
    file = _github_data(problem.file).replace(":", "%3A").replace(",", "%2C")
    properties = f"file={file},line={problem.line},col={problem.column},title={problem.code}"
    return f"::{problem.severity} {properties}::{_github_data(problem.message)}"


def _github_data(text: str) -> str:
    return reveal(text).replace("%", "%25")
