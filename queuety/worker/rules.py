"""The applied `resources` and the paused queues, as a worker needs them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from uuid import uuid4

from queuety.definitions.model import ResourceLimits, Resources
from queuety.records.row_ids import label
from queuety.store.queries import catalog as queries
from queuety.store.transaction import Transaction
from queuety.turn import catalog

PAUSED = "paused:"  # with a queue's name, a setting that is non-empty while it is paused


@dataclass(eq=False)
class Rules:
    version: str | None = ""  # matches no stored version, so the first poll reads them
    paused: frozenset[str] = frozenset()
    queues: dict[str, list[ResourceLimits]] = field(default_factory=dict)
    groups: dict[str, list[ResourceLimits]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._patterns = [name for name in self.groups if any(sign in name for sign in "*?[")]
        self.of_group = lru_cache(maxsize=16384)(self._of_group)

    def _of_group(self, group: str) -> list[ResourceLimits]:
        names = {group, *(pattern for pattern in self._patterns if fnmatchcase(group, pattern))}
        return [budget for name in names for budget in self.groups.get(name, ())]


def read_rules(transaction: Transaction, unapplied: Sequence[Resources] = ()) -> Rules:
    settings = dict(transaction.all(queries.all_settings))
    paused = {
        key.removeprefix(PAUSED)
        for key, value in settings.items()
        if key.startswith(PAUSED) and value
    }
    queues: dict[str, list[ResourceLimits]] = {}
    groups: dict[str, list[ResourceLimits]] = {}
    applied = catalog.load(
        transaction, (row.revision for row in transaction.all(queries.resources))
    )
    for resources in (*applied, *unapplied):
        assert isinstance(resources, Resources)
        for found, declared in ((queues, resources.queues), (groups, resources.groups)):
            for name, budget in declared.items():
                found.setdefault(label(name), []).append(budget)
    return Rules(settings.get("rules_version"), frozenset(paused), queues, groups)


def change_rules(transaction: Transaction, *settings: tuple[str, str]) -> None:
    """Store any settings, and change the version so that every worker reads the rules again."""
    transaction.write(
        [(queries.put_settings, [*settings, ("rules_version", uuid4().hex)])], wake=True
    )
