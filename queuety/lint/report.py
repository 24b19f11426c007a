"""What `lint` gives back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from queuety.lint.problems import Problem
from queuety.values import JsonObject

if TYPE_CHECKING:
    from queuety.definitions.documents import Document


@dataclass(frozen=True)
class Report:
    problems: list[Problem]  # sorted by file, line and column
    documents: list[Document]  # the definitions and resources that have no error
    scenarios: list[Document]  # the scenarios that have no error
    nearby: list[Document]  # valid documents in other files, which the checked ones refer to
    configs: dict[str, dict[str, JsonObject]]  # what `config()` gave, by definition and handler

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    @property
    def warnings(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "warning"]
