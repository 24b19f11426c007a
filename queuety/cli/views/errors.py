"""Errors of runs and attempts."""

import re
from typing import Any

from queuety.text import lines_of, shorten

_MESSAGE = 2000
_TRACEBACK = 100  # lines
_USERS_FRAME = re.compile(r'File "(?![^"]*queuety[/\\]steps[/\\])')


def error_line(error: Any, cells: int = 200) -> str:
    """`error` is an `Error`, or a timeline's mapping of the same fields."""
    return shorten(" | ".join(lines_of(_headline(error))), cells)


def error_lines(error: Any) -> list[str]:
    return lines_of(shorten(_headline(error), _MESSAGE))


def traceback_lines(error: Any) -> list[str]:
    """No lines if every frame is in a built-in handler, whose error message is enough."""
    if not _USERS_FRAME.search(traceback := error.get("traceback") or ""):
        return []
    lines = [shorten(line, _MESSAGE) for line in lines_of(traceback)]
    if (extra := len(lines) - _TRACEBACK) > 0:
        lines[_TRACEBACK // 2 : -_TRACEBACK // 2] = [f"... {extra:,} more lines"]
    return lines


def _headline(error: Any) -> str:
    return f"{error['type']}: {error['message']}" if error["message"] else str(error["type"])
