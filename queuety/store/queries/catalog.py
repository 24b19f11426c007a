"""Definitions, the names that point to them, queue settings and schedules."""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, false, select, update

from queuety.store.statements import Among, Drop, Put, Query, fixed, returns
from queuety.store.tables import definitions, names, schedules, settings


class DefinitionRow(NamedTuple):
    """`version`, `source` and `description` may hold any character, so they are JSON too."""

    revision: str
    name: str
    kind: str
    version: str
    hash: str
    content: str
    handler_configs: str
    source: str
    description: str
    stored_at: float
    applied_at: float | None = None


class Content(NamedTuple):
    revision: str
    content: str
    handler_configs: str


class AppliedVersion(NamedTuple):
    name: str
    version: str  # as JSON
    hash: str
    revision: str
    applied_at: float


class Current(NamedTuple):
    name: str
    revision: str
    kind: str


class RevisionId(NamedTuple):
    revision: str


class Setting(NamedTuple):
    key: str
    value: str


class ScheduleRow(NamedTuple):
    id: str
    name: str
    number: int
    slot: float
    due: float
    paused: bool
    last_run: str | None


keep_definitions = Put(definitions, DefinitionRow._fields, keep=True)
apply_definitions = Put(
    definitions, DefinitionRow._fields, replace=("source", "description", "applied_at")
)
point_names = Put(names, ("name", "current_revision", "kind"), replace=("current_revision", "kind"))
put_settings = Put(settings, ("key", "value"), replace=("value",))
put_schedules = Put(
    schedules,
    ("id", "name", "number", "next_slot", "due", "paused", "last_run"),
    replace=("number", "next_slot", "due", "last_run"),
)
drop_schedules = Drop(schedules)


@returns(RevisionId)
def current_revision() -> Any:
    """The revision that one name stands for now."""
    return select(names.c.current_revision).where(names.c.name == bindparam("name"))


@returns(Current)
def current() -> Any:
    """Every applied name, with the revision that it stands for now."""
    return select(names.c.name, names.c.current_revision, names.c.kind).order_by(names.c.name)


@Query
def retire() -> Any:
    """Remove names. Their definitions stay, for the runs that use them."""
    return delete(names).where(Among(names.c.name, "names"))


@returns(Content)
def contents() -> Any:
    """What it takes to build some revisions' models."""
    wanted = Among(definitions.c.revision, "revisions")
    return select(
        definitions.c.revision, definitions.c.content, definitions.c.handler_configs
    ).where(wanted)


@returns(DefinitionRow)
def sources() -> Any:
    """All that is stored of some revisions."""
    return select(*definitions.c).where(Among(definitions.c.revision, "revisions"))


@returns(AppliedVersion)
def applied_versions() -> Any:
    """Every revision that was ever applied under these names, latest first."""
    d = definitions.c
    applied = select(d.name, d.version, d.hash, d.revision, d.applied_at).where(
        d.applied_at.is_not(None)
    )
    return applied.where(Among(d.name, "names")).order_by(d.applied_at.desc())


@returns(Setting)
def all_settings() -> Any:
    """The paused queues, and the version of the workers' rules."""
    return select(settings.c.key, settings.c.value)


@returns(RevisionId)
def resources() -> Any:
    """The applied `resources` files, which hold the limits of queues and groups."""
    return select(names.c.current_revision).where(names.c.kind == fixed("resources"))


@returns(ScheduleRow)
def all_schedules() -> Any:
    """Every schedule, in the order for a listing."""
    return select(*schedules.c).order_by(schedules.c.name, schedules.c.number)


@returns(ScheduleRow)
def lock_schedules() -> Any:
    """Lock every schedule, in id order so that no two writers deadlock."""
    return select(*schedules.c).order_by(schedules.c.id).with_for_update()


@returns(ScheduleRow)
def take_due_schedules() -> Any:
    """Lock the schedules that are due, skipping those that another worker has locked."""
    due = (schedules.c.paused == false()) & (schedules.c.due <= bindparam("now"))
    return (
        select(*schedules.c).where(due).limit(bindparam("limit")).with_for_update(skip_locked=True)
    )


@Query
def pause_schedules() -> Any:
    """Pause or resume all the schedules of one workflow."""
    named = update(schedules).where(schedules.c.name == bindparam("of"))
    return named.values(paused=bindparam("to"))
