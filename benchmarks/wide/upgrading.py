"""How long the upgrade from format 0001 holds a large database."""

from collections.abc import Iterator

from sqlalchemy import create_engine, text

from benchmarks.bench import check, seconds_of
from benchmarks.wide.case import Figure, Setting, at_most
from queuety import Queuety
from queuety.store.database import PATIENCE
from tests.support import format_0001

_COPIES = """
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :count),
    copies(copy) AS (SELECT :prefix || substr(CAST(1000000000000 + n AS TEXT), 2) FROM numbers)
"""
_COPY_RUN = """
    INSERT INTO queuety_runs (id, name, revision, status, seq, position, finished_at)
    SELECT copy, name, revision, status, seq, replace(position, id, copy), finished_at
    FROM copies CROSS JOIN (SELECT * FROM queuety_runs WHERE id = :id LIMIT 1) AS original
"""
_COPY_TIMELINE = """
    INSERT INTO queuety_timeline (run_id, last, entries)
    SELECT copy, last, replace(entries, run_id, copy)
    FROM copies CROSS JOIN (SELECT * FROM queuety_timeline WHERE run_id = :id LIMIT 99) AS original
"""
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
            for copy in (_COPY_RUN, _COPY_TIMELINE):
                asked = {"id": run["id"], "prefix": prefix, "count": count}
                connection.execute(text(_COPIES + copy), asked)
        if engine.name == "postgresql":  # as on a database that grew over time
            connection.execute(text("VACUUM ANALYZE"))
            connection.execute(text("CHECKPOINT"))
    engine.dispose()
