"""The definitions under test: read and checked once, then stored for each scenario."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from queuety.client import Queuety
from queuety.client.applying import ApplyPlan
from queuety.client.arguments import DEFAULT_FOLDER, PathLike
from queuety.client.revisions import revisions_in
from queuety.definitions.model import Definition
from queuety.errors import InvalidDefinition
from queuety.handlers.loading import use_app_dir
from queuety.lint import Problem, lint
from queuety.lint.formats import as_text
from queuety.lint.handlers import Handlers, calls
from queuety.lint.linter import Linter
from queuety.lint.preparing import prepare
from queuety.lint.problems import FileFindings, Findings
from queuety.values import JsonObject


class Library:
    """The definitions in the given files and beside them. Handlers may be missing, if mocked."""

    def __init__(self, paths: Sequence[PathLike], app_dir: PathLike | None) -> None:
        self.paths = [Path(path) for path in paths] or [Path(DEFAULT_FOLDER)]
        self.app_dir = Path(app_dir or os.environ.get("QUEUETY_APP_DIR") or ".")
        use_app_dir(self.app_dir)
        linter = Linter(self.paths, import_handlers=False, applied=None)
        self.named = linter.run()
        _refuse(self.named.errors)
        files = {each.document.file for each in linter.project.neighbours.by_name.values()}
        self._beside = lint(sorted(files), import_handlers=False)
        found = (*self._beside.documents, *self.named.documents)
        self.documents = {document.name: document for document in found}
        self._report = replace(
            self.named, documents=list(self.documents.values()), configs=self._configs()
        )

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        revisions = revisions_in(self._report, self._report.documents)
        models = (revision.model for revision in revisions.values())
        return {model.name: model for model in models if isinstance(model, Definition)}

    @cached_property
    def handlers(self) -> set[str]:
        return {call.handler for each in self.definitions.values() for call in calls(each)}

    def require(self, name: str) -> None:
        """Errors in a file that was not named count only once something in it is needed."""
        wanted = [name]
        for each in wanted:
            if each not in self.definitions:
                _refuse(self._beside.errors)
            else:
                wanted += self.definitions[each].callees.difference(wanted)

    def store(self, client: Queuety) -> None:
        client.database.prepare(create=True)
        client.database.write(ApplyPlan(self._report, prune=False).store)
        for name in {schedule.name for schedule in client.schedules()}:
            client.pause_schedule(name)

    def _configs(self) -> dict[str, dict[str, JsonObject]]:
        """What `config()` gives, for the handlers that do import."""
        handlers = Handlers(enabled=True)
        discarded = (Findings(each, FileFindings(each.file)) for each in self.documents.values())
        entries = (prepare(findings, handlers) for findings in discarded)
        return {entry.model.name: dict(entry.configs) for entry in entries if entry}


def _refuse(errors: list[Problem]) -> None:
    if errors:
        raise InvalidDefinition(as_text(errors), errors)
