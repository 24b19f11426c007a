"""Runs, with their parts, idempotency keys and messages."""

from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, exists, func, select, true, union_all

from queuety.store.statements import Among, Drop, Id, Put, Query, fixed, gathered, listed, returns
from queuety.store.tables import definitions, idempotency_keys, outbox, parts, runs

LIVE = ("running", "waiting", "paused")
ENDED = ("completed", "failed", "cancelled")


class RunUpdate(NamedTuple):
    """The columns to write for a run whose status stays as it is."""

    id: str
    name: str
    revision: str
    status: str
    last_entry: int
    position_json: str


class WholeRunRow(NamedTuple):
    """The columns to write for a run that is new, or whose status changes.

    `change_status` leaves `parent_id` and `key_digest` as they are stored.
    """

    id: str
    name: str
    revision: str
    status: str
    last_entry: int
    position_json: str
    parent_id: str | None
    key_digest: str | None
    finished_at: float | None


class RunRow(NamedTuple):
    """What it takes to load a run."""

    id: str
    last_entry: int
    revision: str
    position: str
    has_messages: bool


class LockedRun(NamedTuple):
    id: str
    last_entry: int


class StatusRow(NamedTuple):
    id: str
    status: str
    revision: str


class KeyOwner(NamedTuple):
    digest: str
    run_id: str


class PartRow(NamedTuple):
    id: str
    content: str


class MessageRow(NamedTuple):
    id: int
    run_id: str
    body: str


class Count(NamedTuple):
    key: str  # the value that the rows were grouped by
    total: int


add = Put(runs, WholeRunRow._fields)
# Updates are upserts, which always go by the primary key. An UPDATE that joins a list of rows
# could keep a bad plan from when the table was small.
update = Put(runs, RunUpdate._fields, replace=("last_entry", "position_json"))
change_status = Put(
    runs, WholeRunRow._fields, replace=("status", "last_entry", "position_json", "finished_at")
)
put_parts = Put(parts, ("id", "content"), replace=("content",))
drop_parts = Drop(parts)
add_messages = Put(outbox, ("run_id", "body"))
reserve_keys = Put(idempotency_keys, ("digest", "run_id"), keep=True)


def _loading() -> Any:
    columns = (runs.c.id, runs.c.last_entry, runs.c.revision, runs.c.position_json)
    has_messages = exists().where(outbox.c.run_id == runs.c.id)
    return select(*columns, has_messages.label("has_messages"))


@returns(LockedRun)
def lock() -> Any:
    """Lock runs, in id order so that no two turns deadlock."""
    return (
        select(runs.c.id, runs.c.last_entry)
        .where(Among(runs.c.id, "ids"))
        .order_by(runs.c.id)
        .with_for_update()
    )


@returns(RunRow)
def lock_and_load() -> Any:
    """`lock` and `load` in one round trip."""
    return _loading().where(Among(runs.c.id, "ids")).order_by(runs.c.id).with_for_update(of=runs)


@returns(RunRow)
def load() -> Any:
    """Read runs without locking them."""
    return _loading().where(Among(runs.c.id, "ids"))


@returns(StatusRow)
def statuses() -> Any:
    """The status of some runs, without their positions."""
    return select(runs.c.id, runs.c.status, runs.c.revision).where(Among(runs.c.id, "ids"))


@returns(KeyOwner)
def by_keys() -> Any:
    """The runs that own some idempotency keys."""
    return select(idempotency_keys.c.digest, idempotency_keys.c.run_id).where(
        Among(idempotency_keys.c.digest, "digests")
    )


@returns(PartRow)
def read_parts() -> Any:
    """Parts by their ids."""
    return select(parts.c.id, parts.c.content).where(Among(parts.c.id, "ids"))


@returns(PartRow)
def scan_parts() -> Any:
    """The parts in a range of ids."""
    within = (parts.c.id >= bindparam("low")) & (parts.c.id < bindparam("high"))
    return select(parts.c.id, parts.c.content).where(within)


@returns(Id)
def list_parts() -> Any:
    """The ids of the parts in a range."""
    return scan_parts.build().with_only_columns(parts.c.id)


@Query
def clear_parts() -> Any:
    """Delete the parts in a range of ids."""
    return delete(parts).where((parts.c.id >= bindparam("low")) & (parts.c.id < bindparam("high")))


@returns(MessageRow)
def take_messages() -> Any:
    """Delete and return, in no order, the oldest messages to runs that the caller has locked."""
    oldest = select(outbox.c.id).where(Among(outbox.c.run_id, "ids")).order_by(outbox.c.id)
    taken = Among(outbox.c.id, oldest.limit(bindparam("limit")))
    return delete(outbox).where(taken).returning(outbox.c.id, outbox.c.run_id, outbox.c.body)


@returns(Count)
def count_posted_events() -> Any:
    """How many events wait in the outbox for some runs. A message's body starts with its kind."""
    start = '{"kind":"event_received"'
    is_event = func.substr(outbox.c.body, fixed(1), fixed(len(start))) == fixed(start)
    posted = select(outbox.c.run_id, func.count()).where(Among(outbox.c.run_id, "ids"), is_event)
    return posted.group_by(outbox.c.run_id)


@cache
def page(by: frozenset[str]) -> Query[RunRow]:
    """Newest first, from just before an id, filtered by some of name, status, kind and parent."""

    def build() -> Any:
        if not by:
            return _newest(_loading(), runs.c.id)
        if "parent_id" in by:
            # Appending '' to a column hides its index, so the planner takes that of `parent_id`.
            plain = (
                runs.c[key] + fixed("") == bindparam(key) for key in sorted(by & {"name", "status"})
            )
            children = _loading().where(runs.c.parent_id == bindparam("parent_id"), *plain)
            return _newest(children.where(*_of_kind(runs, by)), runs.c.id + fixed(""))
        candidates = _newest_of_each_status_and_name(by).subquery("candidates")
        newest = _newest(select(candidates), candidates.c.value)
        return _loading().where(Among(runs.c.id, newest)).order_by(runs.c.id.desc())

    return Query(build, RunRow)


def _newest(statement: Any, id: Any) -> Any:
    return statement.where(id < bindparam("before")).order_by(id.desc()).limit(bindparam("limit"))


def _newest_of_each_status_and_name(by: frozenset[str]) -> Any:
    """Serve every filter from the index on status and name, as more indexes would slow writes."""
    statuses, found = listed("statuses"), runs.alias("found")
    named = (definitions.c[key] == bindparam(key) for key in sorted(by & {"name", "kind"}))
    pairs = select(statuses.c.value, definitions.c.name).join_from(statuses, definitions, true())
    each = pairs.where(*named).distinct().subquery("pairs")
    matching = (found.c.status == each.c.value) & (found.c.name == each.c.name)
    return gathered(
        each, _newest(select(found.c.id).where(matching, *_of_kind(found, by)), found.c.id)
    )


def _of_kind(table: Any, by: frozenset[str]) -> list[Any]:
    revisions = select(definitions.c.revision).where(definitions.c.kind == bindparam("kind"))
    return [table.c.revision.in_(revisions.correlate(None))] if "kind" in by else []


@returns(Count)
def count_by_status() -> Any:
    """How many runs have each status. Each count stops at `cap`, so that it stays quick."""

    def count(status: str) -> Any:
        some = select(runs.c.id).where(runs.c.status == fixed(status)).limit(bindparam("cap"))
        return select(fixed(status), func.count()).select_from(some.subquery())

    return union_all(*map(count, (*LIVE, *ENDED)))


@returns(Count)
def count_live_by_revision() -> Any:
    """How many live runs use each revision."""
    live = runs.c.status.in_([fixed(status) for status in LIVE])
    return select(runs.c.revision, func.count()).where(live).group_by(runs.c.revision)


def family() -> Any:
    """The run `root` and all that it started, at any depth."""
    found = select(runs.c.id, runs.c.status).where(runs.c.id == bindparam("root"))
    tree = found.cte("family", recursive=True)
    children = select(runs.c.id, runs.c.status).join(tree, runs.c.parent_id == tree.c.id)
    return tree.union_all(children)


@returns(Id)
def live_family() -> Any:
    """The live runs among `root` and its descendants."""
    tree = family()
    return select(tree.c.id).where(tree.c.status.in_([fixed(status) for status in LIVE]))
