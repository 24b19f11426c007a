"""`lint`, `apply`, and reading what is applied."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from queuety.client.base import Base
from queuety.client.results import Applied, DefinitionInfo
from queuety.definitions.model import Definition
from queuety.errors import InvalidDefinition, InvalidInput, NotFound
from queuety.store.queries import catalog as queries
from queuety.store.transaction import Transaction
from queuety.times import iso
from queuety.turn import catalog
from queuety.values import loads

if TYPE_CHECKING:
    from queuety.lint import Problem, Report

PathLike: TypeAlias = str | os.PathLike[str]

DEFAULT_FOLDER = "definitions"


class Publishing(Base):
    def lint(
        self, *paths: PathLike | Sequence[PathLike], import_handlers: bool = True
    ) -> list[Problem]:
        """Check definitions, without a database."""
        from queuety.lint import lint

        self._find_handlers()
        return lint(_flat(paths), import_handlers=import_handlers).problems

    def apply(
        self, *paths: PathLike | Sequence[PathLike], dry_run: bool = False, prune: bool = False
    ) -> list[Applied]:
        """Lint, then store all or nothing. `prune` retires what is applied and not in `paths`."""
        from queuety.client.applying import Application

        application = Application(
            self._check(_flat(paths), {} if prune else self._applied()), prune
        )
        if dry_run:
            changes = self._read_or(None, application.preview) or application.preview(None)
            return application.warn_of_missing_handlers(changes)
        self.database.prepare(create=True)
        return self.database.write(application.store)

    def definitions(self) -> list[DefinitionInfo]:
        """What is applied now."""
        return self._read_or(
            [], lambda tx: infos(tx, [row.revision for row in tx.all(queries.current)])
        )

    def versions(self, name: str) -> list[DefinitionInfo]:
        """All that was ever applied under a name, latest first."""

        def read(transaction: Transaction) -> list[DefinitionInfo]:
            rows = (
                transaction.all(queries.applied_versions, names=[name])
                if name.isprintable()
                else []
            )
            if not rows:
                catalog.current(transaction, name)
            return infos(transaction, [row.revision for row in rows])

        return self.database.read(read)

    def definition(self, name: str | None = None, *, revision: str | None = None) -> Definition:
        """The model of what a name stands for now, or of a stored revision."""

        def read(transaction: Transaction) -> Definition:
            if revision is None:
                return catalog.current(transaction, name or "")
            if not (revision.isalnum() and transaction.all(queries.sources, revisions=[revision])):
                raise NotFound(f"There is no revision {revision!r}.")
            return catalog.definition(transaction, revision)

        return self.database.read(read)

    def graph(self, target: PathLike, format: str = "mermaid") -> str:
        """A diagram of a definition, by name or by file, as `mermaid` or `dot`."""
        from queuety import graph
        from queuety.client.files import find_definition

        if format not in ("mermaid", "dot"):
            raise InvalidInput(f"{format!r} is not a format of diagrams. Use mermaid or dot.")
        found = find_definition(self, target, import_handlers=False).definition
        return graph.mermaid(found) if format == "mermaid" else graph.dot(found)

    def _check(
        self, paths: Sequence[Path], applied: dict[str, Any] | None, import_handlers: bool = True
    ) -> Report:
        """Names that the files don't define are looked up in `applied`, or else beside them."""
        from queuety.lint import lint
        from queuety.lint.formats import as_text

        self._find_handlers()
        report = lint(paths, import_handlers=import_handlers, applied=applied)
        if report.errors:
            raise InvalidDefinition(as_text(report.errors), report.errors)
        return report

    def _applied(self) -> dict[str, Any]:
        def read(transaction: Transaction) -> dict[str, Any]:
            revisions = (row.revision for row in transaction.all(queries.current))
            return {each.name: each for each in catalog.load(transaction, revisions)}

        return self._read_or({}, read)


def infos(transaction: Transaction, revisions: list[str]) -> list[DefinitionInfo]:
    rows = {row.revision: row for row in transaction.all(queries.sources, revisions=revisions)}
    return [_info(rows[revision]) for revision in revisions]


def _info(row: queries.DefinitionRow) -> DefinitionInfo:
    when = None if row.applied_at is None else iso(row.applied_at)
    return DefinitionInfo(
        row.name,
        row.kind,
        loads(row.version),
        row.hash,
        row.revision,
        loads(row.description),
        when,
        loads(row.source),
    )


def _flat(paths: Sequence[PathLike | Sequence[PathLike]]) -> list[Path]:
    lists = ([each] if isinstance(each, str | os.PathLike) else each for each in paths)
    return [Path(path) for some in lists for path in some] or [Path(DEFAULT_FOLDER)]
