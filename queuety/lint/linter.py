"""One run of lint, stage by stage."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from queuety.definitions.model import Definition, Machine
from queuety.lint.flow.analysis import Analyses
from queuety.lint.handlers import Handlers
from queuety.lint.neighbours import Neighbours
from queuety.lint.preparing import Model, PreparedDocument, check_structure, prepare
from queuety.lint.problems import Findings
from queuety.lint.project import Project
from queuety.lint.report import Report
from queuety.lint.rules.budgets import check_budgets
from queuety.lint.rules.declarations import check_declarations
from queuety.lint.rules.machines import check_machine
from queuety.lint.rules.references import with_callees
from queuety.lint.rules.steps import check_steps
from queuety.lint.scenarios import check_scenario
from queuety.lint.sources import Sources


class Linter:
    def __init__(
        self, paths: Sequence[Path], import_handlers: bool, applied: Mapping[str, Model] | None
    ) -> None:
        self.sources = Sources()
        for path in paths:
            self.sources.add(path)
        found = self.sources.documents
        self.scenarios = [each for each in found if each.document.kind == "test"]
        self.definitions = [each for each in found if each.document.kind != "test"]
        handlers = Handlers(import_handlers)
        self.project = Project(handlers, applied, Neighbours(paths, self.sources, handlers))
        self.analyses = Analyses(self.project)

    def run(self) -> Report:
        self._check_names()
        entries = [entry for each in self.definitions if (entry := self._register(each))]
        for entry in entries:
            self._check(entry)
        for scenario in self.scenarios:
            if not check_structure(scenario):
                check_scenario(scenario, self.analyses)
        return self._report(entries)

    def _check_names(self) -> None:
        first: dict[str, Findings] = {}
        for findings in self.definitions:
            document = findings.document
            other = first.setdefault(document.name, findings).document
            if other is not document:
                place = f"{other.file}:{other.position((other.kind,)).line}"
                message = f"The {other.kind} at {place} is named {other.name!r} too. Rename one."
                findings.add("duplicate-name", (document.kind,), message)

    def _register(self, findings: Findings) -> PreparedDocument | None:
        entry = prepare(findings, self.project.handlers)
        if entry is None or findings.is_partial:
            self.project.invalid_names.add(findings.document.name)
        else:
            self.project.models[entry.model.name] = entry.model
        return entry

    def _check(self, entry: PreparedDocument) -> None:
        definition, findings = entry.model, entry.findings
        if not isinstance(definition, Definition):
            return
        check_steps(definition, findings)
        check_declarations(definition, findings)
        check_budgets(definition, findings, self.project)
        if isinstance(definition, Machine):
            check_machine(definition, findings)
        self.analyses.check(definition, findings)

    def _nearby(self, entries: Sequence[PreparedDocument]) -> list[PreparedDocument]:
        """The valid neighbours that a run of these definitions and scenarios could need."""
        with_callees(
            [*(entry.model.name for entry in entries), *self.project.used_neighbours], self.project
        )
        used_neighbours = list(self.project.used_neighbours.values())
        for entry in used_neighbours:
            self._check(entry)
        return [entry for entry in used_neighbours if not entry.findings.has_errors]

    def _report(self, entries: Sequence[PreparedDocument]) -> Report:
        valid = [entry for entry in entries if not entry.findings.has_errors]
        nearby = self._nearby(entries)
        return Report(
            problems=self.sources.problems(),
            documents=[entry.document for entry in valid],
            scenarios=[each.document for each in self.scenarios if not each.has_errors],
            nearby=[entry.document for entry in nearby],
            configs={entry.model.name: dict(entry.configs) for entry in (*nearby, *valid)},
        )
