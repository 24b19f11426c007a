"""A `Put` carries bytes and text unchanged, in a lone row and in many, through any driver."""

import asyncio
import secrets
from functools import partial

import pytest
from sqlalchemy import make_url, select
from sqlalchemy.ext.asyncio import create_async_engine

from queuety.store import tables
from queuety.store.queries import history, runs
from queuety.store.statements import Drop, Query
from queuety.store.transaction import Transaction
from queuety.values import dumps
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
@pytest.mark.parametrize("text", ["[%d]", dumps(['%d é 😀 "a", {b} \\ \n NULL' + "x" * 200])])
def test_rows_come_back_as_they_were_written(project, write, text):
    database = project.q.database
    database.prepare(create=True)
    rows = [("run", number, text % number, content) for number, content in enumerate(ODD * 2)]

    def work(transaction):
        transaction.write([(history.add_pages, rows[: len(ODD)])])
        for row in rows[len(ODD) :]:
            transaction.write([(history.add_pages, [row])])

    write(database, project.db, work)
    assert database.read(lambda transaction: transaction.all(_stored)) == rows


@pytest.mark.parametrize("count", [1, 31, 32, 33, 70])
def test_any_number_of_rows_is_written_replaced_and_dropped(project, count):
    database = project.q.database
    database.prepare(create=True)
    old, new = ({f"{n:03}": secrets.token_hex(4) for n in range(at, at + count)} for at in (0, 1))
    dropped = [f"{n:03}" for n in range(2, 2 + count)]
    parts = Query(lambda: select(tables.parts))
    for change, rows, expected in [
        (runs.put_parts, list(old.items()), old),
        (runs.put_parts, list(new.items()), old | new),
        (Drop(tables.parts), dropped, {"000": old["000"], "001": new["001"]}),
    ]:
        database.write(partial(Transaction.write, batch=[(change, rows)]))
        assert dict(database.read(lambda transaction: transaction.all(parts))) == expected
