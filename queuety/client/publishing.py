"""Reading what is applied."""

from typing import Any

from queuety.client.results import DefinitionInfo
from queuety.client.transactions import read_or
from queuety.definitions.model import Definition
from queuety.errors import NotFound
from queuety.store.database import Database
from queuety.store.queries import catalog as queries
from queuety.store.transaction import Transaction
from queuety.times import iso
from queuety.turn import catalog
from queuety.values import loads


def definitions(database: Database) -> list[DefinitionInfo]:
    return read_or(database, [], lambda tx: infos(tx, current_revisions(tx)))


def versions(transaction: Transaction, name: str) -> list[DefinitionInfo]:
    rows = transaction.all(queries.applied_versions, names=[name]) if name.isprintable() else []
    if not rows:
        catalog.current(transaction, name)  # raises NotFound, with the names that are close
    return infos(transaction, [row.revision for row in rows])


def definition(transaction: Transaction, name: str | None, revision: str | None) -> Definition:
    if revision is None:
        return catalog.current(transaction, name or "")
    if not (revision.isalnum() and transaction.all(queries.sources, revisions=[revision])):
        raise NotFound(f"There is no revision {revision!r}.")
    return catalog.definition(transaction, revision)


def applied_models(database: Database) -> dict[str, Any]:
    """By name, the model of each workflow, machine and set of resources that is applied."""

    def read(transaction: Transaction) -> dict[str, Any]:
        models = catalog.load(transaction, current_revisions(transaction))
        return {each.name: each for each in models}

    return read_or(database, {}, read)


def current_revisions(transaction: Transaction) -> list[str]:
    return [row.revision for row in transaction.all(queries.current)]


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
