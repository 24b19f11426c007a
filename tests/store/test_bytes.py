"""A `Put` carries bytes unchanged, in a lone row and in many, through any driver."""

import asyncio

import pytest
from sqlalchemy import make_url, select
from sqlalchemy.ext.asyncio import create_async_engine

from queuety.store import tables
from queuety.store.queries import history
from queuety.store.statements import Query
from tests.support.project import engine_for

ODD = [bytes(range(256)), b"", None, b"\0", b'\\x00 \\\\ "a",{b} \'', b"NULL"]
_stored = Query(lambda: select(tables.timeline).order_by(tables.timeline.c.last_entry))


def write_own(database, db, work):
    database.write(work)


def write_as_guest(database, db, work):
    with engine_for(db) as engine, engine.begin() as connection:
        database.join(connection, work)


def write_through_asyncpg(database, db, work):
    async def write():
        engine = create_async_engine(make_url(db).set(drivername="postgresql+asyncpg"))
        async with engine.begin() as connection:
            await connection.run_sync(database.join, work)
        await engine.dispose()

    asyncio.run(write()) if "://" in db else write_as_guest(database, db, work)


@pytest.mark.parametrize("write", [write_own, write_as_guest, write_through_asyncpg])
def test_bytes_come_back_as_they_were_written(project, write):
    database = project.q.database
    database.prepare(create=True)
    rows = [("run", number, f"[{number}]", content) for number, content in enumerate(ODD * 2)]

    def work(transaction):
        transaction.write([(history.add_pages, rows[: len(ODD)])])
        for row in rows[len(ODD) :]:
            transaction.write([(history.add_pages, [row])])

    write(database, project.db, work)
    assert database.read(lambda transaction: transaction.all(_stored)) == rows
