"""What a fork shares with the runs that it comes from, so that making one copies no history."""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, cast, insert, select

from queuety.store.statements import Put, Query, returns
from queuety.store.tables import Key, artifacts, fork_sources


class ForkSource(NamedTuple):
    """A row of `fork_sources`, whose columns have the meanings."""

    run_id: str
    generation: int
    source_id: str
    last_entry: int
    forked_at: int


add_sources = Put(fork_sources, ForkSource._fields)


@returns(ForkSource)
def sources() -> Any:
    """The runs that `run` comes from, the oldest first."""
    own = select(*fork_sources.c).where(fork_sources.c.run_id == bindparam("run"))
    return own.order_by(fork_sources.c.generation)


@Query
def copy_artifacts() -> Any:
    """Give the run `copy` the artifacts of `source`. They can be replaced, so aren't shared."""
    columns = [each for each in artifacts.c if each.name != "run_id"]
    rows = select(cast(bindparam("copy"), Key), *columns)
    return insert(artifacts).from_select(
        ["run_id", *(column.name for column in columns)],
        rows.where(artifacts.c.run_id == bindparam("source")),
    )
