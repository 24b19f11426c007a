"""Lints files with the application's handlers within reach."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from queuety.client.arguments import make_importable
from queuety.errors import InvalidDefinition
from queuety.lint import Report, lint
from queuety.lint.formats import as_text


def lint_files(
    app_dir: str, paths: Sequence[Path], applied: dict[str, Any] | None, import_handlers: bool
) -> Report:
    """Names that the files don't define are looked up in `applied`, or else in files nearby."""
    make_importable(app_dir)
    return lint(paths, import_handlers=import_handlers, applied=applied)


def require_valid(report: Report) -> Report:
    if report.errors:
        raise InvalidDefinition(as_text(report.errors), report.errors)
    return report
