"""How long the upgrade from format 0001 holds a large database."""

from collections.abc import Iterator

from sqlalchemy import create_engine, text

from benchmarks.bench import check, seconds_of
from benchmarks.wide.case import Figure, Setting, at_most
from benchmarks.wide.copies import copying_statements
from queuety import Queuety
from queuety.store.database import PATIENCE
from tests.support import format_0001

_COMPLETED, _WAITING = "00000000-0000-7000-8000-", "00000000-0000-7000-9000-"


def upgrade(setting: Setting) -> Iterator[Figure]:
    """The target is how long other processes wait for a SQLite file before they give up."""
    finished, waiting = setting.size(900_000), setting.size(100_000)
    with setting.databases.fresh(setting.kind) as db, Queuety(db) as q:
        _fill(db, finished, waiting)
        seconds = seconds_of(q.database.prepare)
        last = f"{_WAITING}{waiting:012}"
        q.send(last, "go", {"ok": True})
        check("a waiting run's state", q.status(last).state, {"n": 2, "sent": {"ok": True}})
        check("a finished run's state", q.status(f"{_COMPLETED}{finished:012}").state["n"], 1)
    what = f"upgrading {finished:,} finished and {waiting:,} waiting runs from format 0001"
    yield at_most(what, seconds, PATIENCE, " s")


def _fill(db: str, finished: int, waiting: int) -> None:
    url = db.replace("postgresql:", "postgresql+psycopg:")
    engine = create_engine(url, isolation_level="AUTOCOMMIT")
    format_0001.create(engine)
    with engine.connect() as connection:
        for run, prefix, count in (
            (format_0001.COMPLETED, _COMPLETED, finished),
            (format_0001.WAITING, _WAITING, waiting),
        ):
            for copy in copying_statements("seq", "position", "last"):
                asked = {"id": run["id"], "prefix": prefix, "count": count}
                connection.execute(text(copy), asked)
        if engine.name == "postgresql":  # as on a database that grew over time
            connection.execute(text("VACUUM ANALYZE"))
            connection.execute(text("CHECKPOINT"))
    engine.dispose()
