"""One run of lint, stage by stage."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from queuety.definitions.model import Definition, Machine
from queuety.lint.flow.analysis import Analyses
from queuety.lint.preparing import check_structure, prepare
from queuety.lint.problems import Findings
from queuety.lint.project import Entry, Handlers, Model, Project
from queuety.lint.report import Report
from queuety.lint.rules.budgets import check_budgets
from queuety.lint.rules.declarations import check_declarations
from queuety.lint.rules.machines import check_machine
from queuety.lint.rules.references import family
from queuety.lint.rules.scenarios import check_scenario
from queuety.lint.rules.steps import check_steps
from queuety.lint.sources import Sources, files_beside


class Linter:
    def __init__(
        self, paths: Sequence[Path], import_handlers: bool, applied: Mapping[str, Model] | None
    ) -> None:
        self.paths = paths
        self.sources = Sources()
        for path in paths:
            self.sources.add(path)
        found = self.sources.documents
        self.scenarios = [each for each in found if each.document.kind == "test"]
        self.definitions = [each for each in found if each.document.kind != "test"]
        self.project = Project(Handlers(import_handlers), applied, self._load_beside)
        self.analyses = Analyses(self.project)

    def run(self) -> Report:
        self._check_names()
        entries = [entry for each in self.definitions if (entry := self._register(each))]
        for entry in entries:
            if isinstance(entry.model, Definition):
                self._check(entry.model, entry.findings)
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

    def _register(self, findings: Findings) -> Entry | None:
        entry = prepare(findings, self.project.handlers)
        if entry is None or findings.is_partial:
            self.project.unsure.add(findings.document.name)
        else:
            self.project.models[entry.model.name] = entry.model
        return entry

    def _check(self, definition: Definition, findings: Findings) -> None:
        check_steps(definition, findings)
        check_declarations(definition, findings)
        check_budgets(definition, findings, self.project)
        if isinstance(definition, Machine):
            check_machine(definition, findings)
        self.analyses.check(definition, findings)

    def _load_beside(self) -> dict[str, Entry]:
        """Their problems are not reported: nobody asked about these files."""
        beside = Sources(skip=self.sources.files)
        with suppress(OSError):
            for file in files_beside(self.paths, with_default_folder=bool(self.scenarios)):
                beside.read(file)
        entries = {}
        for findings in beside.documents:
            if findings.document.kind != "test":
                entry = prepare(findings, self.project.handlers)
                if entry and not findings.is_partial:
                    entries[entry.model.name] = entry
                elif findings.document.name not in self.project.models:
                    self.project.broken_beside.add(findings.document.name)
        return entries

    def _report(self, entries: Sequence[Entry]) -> Report:
        family([entry.model.name for entry in entries] + [*self.project.borrowed], self.project)
        valid = [entry for entry in entries if not entry.findings.has_errors]
        nearby = [it for it in self.project.borrowed.values() if not it.findings.has_errors]
        return Report(
            problems=self.sources.problems(),
            documents=[entry.document for entry in valid],
            scenarios=[each.document for each in self.scenarios if not each.has_errors],
            nearby=[entry.document for entry in nearby],
            configs={entry.model.name: dict(entry.configs) for entry in (*nearby, *valid)},
        )
