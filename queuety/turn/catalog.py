"""Stored definitions. A revision never changes, so one cache serves every database."""

from collections.abc import Iterable, Mapping
from typing import Any

from queuety.definitions.build import build
from queuety.definitions.model import Definition, Resources
from queuety.errors import InvalidInput, NotFound, did_you_mean
from queuety.records.row_ids import is_storable
from queuety.store.queries import catalog
from queuety.store.transaction import Transaction
from queuety.values import loads

_by_revision: dict[str, Any] = {}
revisions: dict[Definition, str] = {}


def load(transaction: Transaction, wanted: Iterable[str]) -> list[Definition | Resources]:
    wanted = list(wanted)
    if missing := [revision for revision in wanted if revision not in _by_revision]:
        for revision, content, configs in transaction.all(catalog.contents, revisions=missing):
            built: Any = build(loads(content), loads(configs))
            revisions[built] = revision
            _by_revision[revision] = built
    return [_by_revision[revision] for revision in wanted]


def definition(transaction: Transaction, revision: str) -> Definition:
    found: Any = _by_revision.get(revision) or load(transaction, [revision])[0]
    if isinstance(found, Resources):
        raise InvalidInput(f"{found.name} holds resources. Only a workflow or a machine can run.")
    return found  # type: ignore[no-any-return]


def current(transaction: Transaction, name: str) -> Definition:
    if is_storable(name) and (row := transaction.first(catalog.current_revision, name=name)):
        return definition(transaction, row.revision)
    if is_storable(name) and transaction.first(catalog.applied_versions, names=[name]):
        raise NotFound(f"{name} was retired by `apply --prune`. Apply it again to use it.")
    hint = did_you_mean(name, (row.name for row in transaction.all(catalog.current)))
    raise NotFound(
        f"No definition named {name!r} is applied.{hint or ' Run `queuety apply` first.'}"
    )


def for_run(transaction: Transaction, name: str, pins: Mapping[str, str] | None) -> Definition:
    """The definition that a run's step starts. A retired one still serves, for live runs' sake."""
    if pins and name in pins:
        return definition(transaction, pins[name])
    try:
        return current(transaction, name)
    except NotFound:
        if is_storable(name) and (
            last := transaction.first(catalog.applied_versions, names=[name])
        ):
            return definition(transaction, last.revision)
        raise


def with_version(transaction: Transaction, latest: Definition, version: object) -> Definition:
    """The definition of the same name that has this version, if one is asked for."""
    name = latest.name
    if version is None or latest.version == (version := str(version)):
        return latest
    applied = [
        (loads(row.version), row.revision)
        for row in transaction.all(catalog.applied_versions, names=[name])
    ]
    for label, revision in applied:
        if label == version:
            return definition(transaction, revision)
    known = ", ".join(sorted({label for label, _ in applied if label is not None})) or "none"
    raise NotFound(f"{name} has no version {version!r}. Its versions: {known}.")
