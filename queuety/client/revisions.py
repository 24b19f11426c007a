"""A definition on its way into the database."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from queuety.definitions.build import build
from queuety.definitions.canonical import digest, key_order
from queuety.store.queries import catalog as queries
from queuety.store.transaction import Transaction
from queuety.values import JsonObject, dumps

if TYPE_CHECKING:
    from queuety.definitions.documents import Document
    from queuety.lint import Report


@dataclass(frozen=True)
class Revision:
    content: JsonObject
    configs: JsonObject  # what its handlers' `config()` returned
    source: str
    description: str | None

    @cached_property
    def model(self) -> Any:
        return build(self.content, self.configs)

    @cached_property
    def id(self) -> str:
        covered = {"hash": self.model.hash, "configs": self.configs, **key_order(self.content)}
        return digest(covered)[:24]

    def row(self, now: float) -> queries.DefinitionRow:
        model = self.model
        return queries.DefinitionRow(
            revision=self.id,
            name=model.name,
            kind=model.kind,
            version=dumps(model.version),
            hash=model.hash,
            content=dumps(self.content),
            handler_configs=dumps(self.configs),
            source=dumps(self.source),
            description=dumps(self.description),
            stored_at=now,
        )


def revisions_in(report: Report, documents: list[Document]) -> dict[str, Revision]:
    return {
        each.name: Revision(
            each.content, dict(report.configs.get(each.name, {})), each.source, each.description
        )
        for each in documents
    }


def keep(transaction: Transaction, revisions: list[Revision]) -> None:
    """Store definitions for runs to use, without applying them."""
    now = transaction.now()
    rows = sorted({each.id: each.row(now) for each in revisions}.values())
    transaction.write([(queries.keep_definitions, rows)])
