"""Timelines with their restore points, and the large values that they refer to.

A fork's earlier pages and values are stored under the runs that it comes from; see `forks`.
"""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, cast, func, select

from queuety.store.statements import Among, Put, fixed, listed, returns
from queuety.store.tables import Key, fork_sources, timeline, values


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
    page_start: int


class StoredPiece(NamedTuple):
    id: str
    base: str | None
    content: str
    layout: str | None


add_pages = Put(timeline, TimelinePage._fields)
add_pieces = Put(values, PieceRow._fields, keep=True)

_PIECE = [values.c[name] for name in StoredPiece._fields]


def _is_own_or_shared(table: Any, run: str) -> Any:
    """The row is stored under the run in that parameter, or under one that it comes from."""
    sources = select(fork_sources.c.source_id).where(fork_sources.c.run_id == bindparam(run))
    return Among(table.c.run_id, sources.union_all(select(cast(bindparam(run), Key))))


def _first(rows: Any) -> Any:
    return rows.limit(fixed(1)).scalar_subquery()


def _between(*columns: Any) -> Any:
    """The pages of the run `id` that hold its entries from after `after` up to `until`."""
    source, page, later = fork_sources.c, timeline.c, timeline.alias("later").c
    id, until = bindparam("id", type_=Key), bindparam("until", type_=page.last_entry.type)
    holders = select(source.source_id).where(source.run_id == id, source.last_entry >= until)
    holder = func.coalesce(_first(holders.order_by(source.generation)), id)
    ends = select(later.last_entry).where(later.run_id == holder, later.last_entry >= until)
    shared = select(source.last_entry).where(source.run_id == id, source.source_id == page.run_id)
    found = select(*columns).where(
        _is_own_or_shared(timeline, "id"),
        page.last_entry > bindparam("after"),
        page.last_entry <= func.coalesce(_first(ends.order_by(later.last_entry)), until),
        page.last_entry <= func.coalesce(_first(shared), page.last_entry),
    )
    return found.order_by(page.last_entry)


@returns(TimelinePage)
def pages_between() -> Any:
    """Whole pages."""
    return _between(*timeline.c)


@returns(Entries)
def entries_between() -> Any:
    """Pages without their restore points."""
    return _between(timeline.c.last_entry, timeline.c.entries, timeline.c.restore_points.is_(None))


@returns(RestorePoints)
def restore_points_between() -> Any:
    """Pages without their entries."""
    return _between(timeline.c.last_entry, timeline.c.restore_points)


@returns(StoredPiece)
def pieces() -> Any:
    """The pieces with these ids."""
    return select(*_PIECE).where(_is_own_or_shared(values, "run"), Among(values.c.id, "ids"))


@returns(StoredPiece)
def pieces_with_bases() -> Any:
    """These pieces, the ones that they add to, and so on. Each hop is one look at the key."""
    ids, piece = listed("ids"), values.alias("piece")
    chain = select(cast(ids.c.value, Key).label("id")).cte("chain", recursive=True)
    base = select(piece.c.base).where(_is_own_or_shared(piece, "run"), piece.c.id == chain.c.id)
    chain = chain.union(select(_first(base)).where(chain.c.id.is_not(None)))
    return select(*_PIECE).where(
        _is_own_or_shared(values, "run"), Among(values.c.id, select(chain.c.id))
    )


@returns(StoredPiece)
def pieces_after() -> Any:
    """A batch, by id, of the pieces that `run` stored with its pages that begin by `until`."""
    later = (values.c.run_id == bindparam("run")) & (values.c.id > bindparam("after"))
    found = select(*_PIECE).where(later, values.c.page_start <= bindparam("until"))
    return found.order_by(values.c.id).limit(bindparam("limit"))
