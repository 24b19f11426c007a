"""Checks definitions against the language, each other and their handlers, with no database."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from queuety.lint.problems import Problem
from queuety.lint.report import Report

if TYPE_CHECKING:
    from queuety.definitions.model import Machine, Resources, Workflow

__all__ = ["Problem", "Report", "lint"]


def lint(
    paths: Sequence[str | Path],
    *,
    import_handlers: bool = True,
    applied: Mapping[str, Workflow | Machine | Resources] | None = None,
) -> Report:
    """Check files and folders.

    A name that they don't define is looked up in `applied`, which is what a database holds.
    Where that is None, it is looked up in the files beside them.
    """
    from queuety.lint.linter import Linter  # it imports YAML, JSON Schema and Jinja2

    return Linter([Path(path) for path in paths], import_handlers, applied).run()
