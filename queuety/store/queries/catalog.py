"""Definitions, the names that point to them, settings and schedules."""

from typing import Any

from sqlalchemy import bindparam, delete, false, select, update

from queuety.store.statements import Among, Drop, Put, Query, fixed
from queuety.store.tables import definitions, names, schedules, settings

_STORED = (
    "revision",
    "name",
    "kind",
    "version",
    "hash",
    "content",
    "handler_configs",
    "source",
    "description",
)

# Text that may hold any character (version, source, description) is stored as JSON.
keep_definitions = Put(definitions, (*_STORED, "stored_at"), keep=True)
apply_definitions = Put(
    definitions,
    (*_STORED, "stored_at", "applied_at"),
    replace=("source", "description", "applied_at"),
)
point_names = Put(names, ("name", "current_revision", "kind"), replace=("current_revision", "kind"))
put_settings = Put(settings, ("key", "value"), replace=("value",))
put_schedules = Put(
    schedules,
    ("id", "name", "number", "next_slot", "due", "paused", "last_run"),
    replace=("number", "next_slot", "due", "last_run"),
)
drop_schedules = Drop(schedules)


@Query
def current_revision() -> Any:
    return select(names.c.current_revision).where(names.c.name == bindparam("name"))


@Query
def current() -> Any:
    return select(names.c.name, names.c.current_revision, names.c.kind).order_by(names.c.name)


@Query
def retire() -> Any:
    return delete(names).where(Among(names.c.name, "names"))


@Query
def contents() -> Any:
    wanted = Among(definitions.c.revision, "revisions")
    return select(
        definitions.c.revision, definitions.c.content, definitions.c.handler_configs
    ).where(wanted)


@Query
def sources() -> Any:
    return select(*definitions.c).where(Among(definitions.c.revision, "revisions"))


@Query
def applied_versions() -> Any:
    """Every revision that was ever applied under these names, latest first."""
    d = definitions.c
    applied = select(d.name, d.version, d.hash, d.revision, d.applied_at).where(
        d.applied_at.is_not(None)
    )
    return applied.where(Among(d.name, "names")).order_by(d.applied_at.desc())


@Query
def all_settings() -> Any:
    return select(settings.c.key, settings.c.value)


@Query
def resources() -> Any:
    return select(names.c.current_revision).where(names.c.kind == fixed("resources"))


@Query
def all_schedules() -> Any:
    return select(*schedules.c).order_by(schedules.c.name, schedules.c.number)


@Query
def lock_schedules() -> Any:
    return select(*schedules.c).order_by(schedules.c.id).with_for_update()


@Query
def take_due_schedules() -> Any:
    due = (schedules.c.paused == false()) & (schedules.c.due <= bindparam("now"))
    return (
        select(*schedules.c).where(due).limit(bindparam("limit")).with_for_update(skip_locked=True)
    )


@Query
def pause_schedules() -> Any:
    named = update(schedules).where(schedules.c.name == bindparam("of"))
    return named.values(paused=bindparam("to"))
