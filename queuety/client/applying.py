"""What `apply` would change, and the change itself."""

from collections import Counter
from difflib import unified_diff
from pathlib import Path
from typing import Any

from queuety.client.linting import lint_files, require_valid
from queuety.client.publishing import applied_models, infos
from queuety.client.results import Applied, DefinitionInfo
from queuety.client.revisions import Revision, revisions_in
from queuety.client.transactions import read_or
from queuety.definitions.steps import Call
from queuety.errors import InvalidDefinition
from queuety.handlers.loading import HandlerNotFound, load
from queuety.lint import Report
from queuety.store.database import Database
from queuety.store.queries import catalog as queries
from queuety.store.queries import runs
from queuety.store.transaction import Lock, Transaction
from queuety.turn import catalog, schedules
from queuety.turn.starting import admit
from queuety.values import dumps, loads
from queuety.worker.rules import change_rules


def apply(
    database: Database, app_dir: str, paths: list[Path], dry_run: bool, prune: bool
) -> list[Applied]:
    applied = {} if prune else applied_models(database)
    plan = ApplyPlan(require_valid(lint_files(app_dir, paths, applied, True)), prune)
    if dry_run:
        changes = read_or(database, None, plan.preview) or plan.preview(None)
        return plan.warn_of_missing_handlers(changes)
    database.prepare(create=True)
    return database.write(plan.store)


class ApplyPlan:
    """Compares linted definitions with those that are applied, to preview or store the change."""

    def __init__(self, report: Report, prune: bool) -> None:
        self.report, self.prune = report, prune
        self.new = revisions_in(report, report.documents)
        self.old: dict[str, DefinitionInfo] = {}
        self._older: dict[str, Counter[Any]] = {}  # by name, the live runs of each older definition
        for revision in self.new.values():
            for schedule in getattr(revision.model, "schedules", ()):
                admit(
                    revision.model,
                    schedule.payload,
                    name=f"{revision.model.name}: schedule.payload",
                )

    def store(self, transaction: Transaction) -> list[Applied]:
        transaction.lock(Lock.CATALOG)
        self._read(transaction)
        changes, now = self._changes(), transaction.now()
        retired = [each.name for each in changes if each.change == "retired"]
        since = {each.name: now for each in changes if each.change != "unchanged"}
        rows = [
            each.row(now)._replace(applied_at=since.get(name) or self._applied_at[each.id])
            for name, each in self.new.items()
        ]
        names = [(name, each.id, each.model.kind) for name, each in self.new.items()]
        transaction.write([(queries.apply_definitions, rows), (queries.point_names, names)])
        transaction.run(queries.retire, names=retired)
        applied = {name: each.model for name, each in self.new.items()}
        schedules.synchronize(transaction, applied | dict.fromkeys(retired), now)
        if since:
            change_rules(transaction)
        return changes

    def preview(self, transaction: Transaction | None) -> list[Applied]:
        if transaction:
            self._read(transaction)
            live = dict(transaction.all(runs.count_live_by_revision))
            for revision, definition in zip(live, catalog.load(transaction, live), strict=True):
                if revision != getattr(self.new.get(definition.name), "id", None):
                    self._older.setdefault(definition.name, Counter())[definition] = live[revision]
        return [self._with_diff(change) for change in self._changes()]

    def warn_of_missing_handlers(self, changes: list[Applied]) -> list[Applied]:
        """Warn of handlers that live runs need. Call it outside a transaction: it imports them."""
        for change in changes:
            for definition, count in self._older.get(change.name, {}).items():
                calls = (step for step in definition.steps.values() if isinstance(step, Call))
                for handler, method in sorted({(call.handler, call.method) for call in calls}):
                    try:
                        load(handler, method)
                    except HandlerNotFound as error:
                        version = definition.version or definition.hash[:12]
                        change.warnings.append(
                            f"{count} live runs of version {version} need a handler "
                            f"that no longer imports. {error}"
                        )
        return changes

    def _read(self, transaction: Transaction) -> None:
        current = [row.revision for row in transaction.all(queries.current)]
        self.old = {info.name: info for info in infos(transaction, current)}
        history = transaction.all(queries.applied_versions, names=list(self.new))
        self._applied_at = {row.revision: row.applied_at for row in history}
        hashes = {(row.name, loads(row.version)): row.hash for row in history}
        broken = [
            f"{each.file}:{each.position(('version',)).line}: version {each.version} of "
            f"{each.name} is already applied with other content. Give it a new version."
            for each in self.report.documents
            if each.version is not None
            and hashes.get((each.name, each.version), each.hash) != each.hash
        ]
        if broken:
            raise InvalidDefinition("\n".join(broken))

    def _changes(self) -> list[Applied]:
        changes = [self._change(name, revision) for name, revision in self.new.items()]
        gone = (old for old in self.old.values() if self.prune and old.name not in self.new)
        return changes + [
            Applied(old.name, old.kind, old.version, old.hash, "retired") for old in gone
        ]

    def _change(self, name: str, revision: Revision) -> Applied:
        model, old = revision.model, self.old.get(name)
        change: Any = (
            "created" if old is None else "unchanged" if old.revision == revision.id else "updated"
        )
        return Applied(name, model.kind, model.version, model.hash, change)

    def _with_diff(self, change: Applied) -> Applied:
        name, old, new = change.name, self.old.get(change.name), self.new.get(change.name)
        change.live_runs_on_older_versions = self._older.get(name, Counter()).total()
        if change.change != "unchanged":
            before, after = (each.source.splitlines(True) if each else [] for each in (old, new))
            change.diff = "".join(unified_diff(before, after, f"{name} (applied)", f"{name} (new)"))
            if old and new and old.hash == new.model.hash:
                change.diff += "Only the order of its keys or its handlers' config() differs.\n"
                if new.configs:
                    change.diff += f"Its handlers' config() is now {dumps(new.configs)}\n"
        return change
