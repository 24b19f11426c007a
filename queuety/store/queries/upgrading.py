"""Reading every run and every part, in id order, for an upgrade to convert them."""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select

from queuety.store.queries.runs import PartRow, RunUpdate
from queuety.store.statements import returns
from queuety.store.tables import parts, runs


class Total(NamedTuple):
    runs: int


@returns(Total)
def count_runs() -> Any:
    """How many runs there are in all."""
    return select(func.count()).select_from(runs)


@returns(RunUpdate)
def runs_after() -> Any:
    """The next `limit` runs after an id, in the form that `runs.update` writes."""
    later = select(*(runs.c[name] for name in RunUpdate._fields))
    return later.where(runs.c.id > bindparam("after")).order_by(runs.c.id).limit(bindparam("limit"))


@returns(PartRow)
def parts_after() -> Any:
    """The next `limit` parts after an id, whichever runs they belong to."""
    later = select(parts.c.id, parts.c.content).where(parts.c.id > bindparam("after"))
    return later.order_by(parts.c.id).limit(bindparam("limit"))
