"""Runs, their parts, their keys and their outbox."""

from functools import cache
from typing import Any

from sqlalchemy import bindparam, delete, exists, func, select, true, union_all

from queuety.store.statements import Among, Drop, Put, Query, fixed, gathered, listed
from queuety.store.tables import definitions, idempotency_keys, outbox, parts, runs, timeline

LIVE = ("running", "waiting", "paused")
ENDED = ("completed", "failed", "cancelled")

_MOVED = ("id", "name", "revision", "status", "last_entry", "position_json")
_ALL = (*_MOVED, "parent_id", "key_digest", "finished_at")

add = Put(runs, _ALL)
# An upsert, because that always goes by the key, where a join's plan could go stale.
move = Put(runs, _MOVED, replace=("last_entry", "position_json"))
change_status = Put(
    runs, (*_MOVED, "finished_at"), replace=("status", "last_entry", "position_json", "finished_at")
)
put_parts = Put(parts, ("id", "content"), replace=("content",))
drop_parts = Drop(parts)
add_entries = Put(timeline, ("run_id", "last_entry", "entries", "restore_points"))
add_messages = Put(outbox, ("run_id", "body"))
reserve_keys = Put(idempotency_keys, ("digest", "run_id"), keep=True)


def _loading() -> Any:
    columns = (runs.c.id, runs.c.last_entry, runs.c.revision, runs.c.position_json)
    has_messages = exists().where(outbox.c.run_id == runs.c.id)
    return select(*columns, has_messages.label("has_messages"))


@Query
def lock() -> Any:
    """Lock runs, in id order so that no two turns deadlock."""
    return (
        select(runs.c.id, runs.c.last_entry)
        .where(Among(runs.c.id, "ids"))
        .order_by(runs.c.id)
        .with_for_update()
    )


@Query
def lock_and_load() -> Any:
    return _loading().where(Among(runs.c.id, "ids")).order_by(runs.c.id).with_for_update(of=runs)


@Query
def load() -> Any:
    return _loading().where(Among(runs.c.id, "ids"))


@Query
def statuses() -> Any:
    return select(runs.c.id, runs.c.status, runs.c.revision).where(Among(runs.c.id, "ids"))


@Query
def by_keys() -> Any:
    return select(idempotency_keys.c.digest, idempotency_keys.c.run_id).where(
        Among(idempotency_keys.c.digest, "digests")
    )


@Query
def read_parts() -> Any:
    return select(parts.c.id, parts.c.content).where(Among(parts.c.id, "ids"))


@Query
def scan_parts() -> Any:
    within = (parts.c.id >= bindparam("low")) & (parts.c.id < bindparam("high"))
    return select(parts.c.id, parts.c.content).where(within)


@Query
def list_parts() -> Any:
    return scan_parts.build().with_only_columns(parts.c.id)


@Query
def clear_parts() -> Any:
    return delete(parts).where((parts.c.id >= bindparam("low")) & (parts.c.id < bindparam("high")))


@Query
def take_messages() -> Any:
    """The oldest messages of runs that are locked. Its rows come in no order."""
    oldest = select(outbox.c.id).where(Among(outbox.c.run_id, "ids")).order_by(outbox.c.id)
    taken = Among(outbox.c.id, oldest.limit(bindparam("limit")))
    return delete(outbox).where(taken).returning(outbox.c.id, outbox.c.run_id, outbox.c.body)


@Query
def count_posted_events() -> Any:
    """How many events wait in the messages of some runs. A body starts with its kind."""
    start = '{"kind":"event_received"'
    is_event = func.substr(outbox.c.body, fixed(1), fixed(len(start))) == fixed(start)
    posted = select(outbox.c.run_id, func.count()).where(Among(outbox.c.run_id, "ids"), is_event)
    return posted.group_by(outbox.c.run_id)


@Query
def entries() -> Any:
    """The pages of a timeline that go past an entry."""
    later = (timeline.c.run_id == bindparam("id")) & (timeline.c.last_entry > bindparam("after"))
    return (
        select(timeline.c.entries)
        .where(later)
        .order_by(timeline.c.last_entry)
        .limit(bindparam("pages"))
    )


@cache
def page(by: frozenset[str]) -> Query:
    """Newest first, from just before an id, filtered by some of name, status, kind and parent."""

    def build() -> Any:
        if not by:
            return _newest(_loading(), runs.c.id)
        if "parent_id" in by:
            # Text joined to a column hides its index from the planner.
            plain = (
                runs.c[key] + fixed("") == bindparam(key) for key in sorted(by & {"name", "status"})
            )
            children = _loading().where(runs.c.parent_id == bindparam("parent_id"), *plain)
            return _newest(children.where(*_of_kind(runs, by)), runs.c.id + fixed(""))
        candidates = _newest_of_each_status_and_name(by).subquery("candidates")
        newest = _newest(select(candidates), candidates.c.value)
        return _loading().where(Among(runs.c.id, newest)).order_by(runs.c.id.desc())

    return Query(build)


def _newest(statement: Any, id: Any) -> Any:
    return statement.where(id < bindparam("before")).order_by(id.desc()).limit(bindparam("limit"))


def _newest_of_each_status_and_name(by: frozenset[str]) -> Any:
    """One index serves every filter, as each further one would slow every run down."""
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


@Query
def count_by_status() -> Any:
    """Each count stops at `cap`, so that it stays quick."""

    def count(status: str) -> Any:
        some = select(runs.c.id).where(runs.c.status == fixed(status)).limit(bindparam("cap"))
        return select(fixed(status), func.count()).select_from(some.subquery())

    return union_all(*map(count, (*LIVE, *ENDED)))


@Query
def count_live_by_revision() -> Any:
    live = runs.c.status.in_([fixed(status) for status in LIVE])
    return select(runs.c.revision, func.count()).where(live).group_by(runs.c.revision)


def family() -> Any:
    """The run `root` and all that it started, at any depth."""
    found = select(runs.c.id, runs.c.status).where(runs.c.id == bindparam("root"))
    tree = found.cte("family", recursive=True)
    children = select(runs.c.id, runs.c.status).join(tree, runs.c.parent_id == tree.c.id)
    return tree.union_all(children)


@Query
def live_family() -> Any:
    tree = family()
    return select(tree.c.id).where(tree.c.status.in_([fixed(status) for status in LIVE]))
