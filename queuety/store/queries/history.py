"""Timelines with their restore points, the large values that they refer to, and copying them."""

from typing import Any, NamedTuple

from sqlalchemy import Table, Text, bindparam, cast, func, insert, select

from queuety.store.statements import Among, Put, Query, fixed, listed, returns
from queuety.store.tables import artifacts, notes, timeline, values


class TimelinePage(NamedTuple):
    run_id: str
    last_entry: int
    entries: str
    restore_points: bytes | None  # null where format 0001 wrote the entries


class Entries(NamedTuple):
    last_entry: int
    entries: str
    is_format_0001: bool


class RestorePoints(NamedTuple):
    last_entry: int
    restore_points: bytes | None


class PieceRow(NamedTuple):
    run_id: str
    id: str
    base: str | None
    content: str
    layout: str | None


add_pages = Put(timeline, TimelinePage._fields)
add_pieces = Put(values, PieceRow._fields, keep=True)


def _pages(*columns: Any) -> Any:
    """The first `pages` pages of a run that go past the entry `after`."""
    later = (timeline.c.run_id == bindparam("id")) & (timeline.c.last_entry > bindparam("after"))
    return select(*columns).where(later).order_by(timeline.c.last_entry).limit(bindparam("pages"))


@returns(TimelinePage)
def pages() -> Any:
    return _pages(*timeline.c)


@returns(Entries)
def entries() -> Any:
    return _pages(timeline.c.last_entry, timeline.c.entries, timeline.c.restore_points.is_(None))


def _between(*columns: Any) -> Any:
    """The pages of a run that hold its entries from after `after` up to `until`."""
    later = timeline.alias("later")
    until: Any = bindparam("until")
    ends = select(later.c.last_entry).where(later.c.run_id == bindparam("id"))
    last = ends.where(later.c.last_entry >= until).order_by(later.c.last_entry).limit(fixed(1))
    within = timeline.c.last_entry <= func.coalesce(last.scalar_subquery(), until)
    return _pages(*columns).where(within).limit(None)


@returns(Entries)
def entries_between() -> Any:
    return _between(*entries.build().selected_columns)


@returns(RestorePoints)
def restore_points_between() -> Any:
    return _between(timeline.c.last_entry, timeline.c.restore_points)


def _pieces(*conditions: Any) -> Any:
    return select(*values.c).where(values.c.run_id == bindparam("run"), *conditions)


@returns(PieceRow)
def pieces() -> Any:
    return _pieces(Among(values.c.id, "ids"))


@returns(PieceRow)
def pieces_with_bases() -> Any:
    """These pieces, the ones that they add to, and so on. Each hop is one look at the key."""
    ids, piece = listed("ids"), values.alias("piece")
    chain = select(cast(ids.c.value, values.c.id.type).label("id")).cte("chain", recursive=True)
    base = select(piece.c.base).where(piece.c.run_id == bindparam("run"), piece.c.id == chain.c.id)
    chain = chain.union(select(base.scalar_subquery()).where(chain.c.id.is_not(None)))
    return _pieces(Among(values.c.id, select(chain.c.id)))


@returns(PieceRow)
def pieces_after() -> Any:
    later = _pieces(values.c.id > bindparam("after"))
    return later.order_by(values.c.id).limit(bindparam("limit"))


def _copy(table: Table, *conditions: Any) -> Any:
    """Copy rows of the run `source` to the run `copy`, inside the database."""
    columns = [each for each in table.c if each.name != "run_id" and each.autoincrement is not True]
    rows = select(cast(bindparam("copy"), table.c.run_id.type), *columns)
    rows = rows.where(table.c.run_id == bindparam("source"), *conditions)
    names = ["run_id", *(column.name for column in columns)]
    return insert(table).from_select(names, rows.order_by(*table.primary_key))


@Query
def copy_pages() -> Any:
    return _copy(timeline, timeline.c.last_entry <= bindparam("until"))


@Query
def copy_pieces() -> Any:
    return _copy(values)


@Query
def copy_artifacts() -> Any:
    return _copy(artifacts)


@Query
def copy_notes() -> Any:
    """Those of the steps that had begun by the entry `until`, but for the tickets in `skipped`."""
    not_skipped = cast(notes.c.ticket, Text).not_in(select(listed("skipped").c.value))
    return _copy(notes, notes.c.ticket <= bindparam("until"), not_skipped)
