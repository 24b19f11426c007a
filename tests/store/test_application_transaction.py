import asyncio

import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from queuety import EventRefused, InvalidInput, Queuety
from tests.support.project import engine_for

DEFINITION = """
machine: ticket
events: {close: {type: object, required: [by]}}
states:
  open: {on: {note: {save_as: note}, close: {to: closed, save_as: closing}}}
  closed: {terminal: completed}
"""


@pytest.fixture
def engine(project):
    project.apply(DEFINITION)
    with engine_for(project.db) as engine:
        with engine.begin() as connection:
            connection.execute(text("CREATE TABLE tickets (run TEXT)"))
        yield engine


@pytest.mark.parametrize("commit", [True, False])
def test_dispatch_and_send_commit_or_roll_back_with_the_application(project, engine, commit):
    q = Queuety(engine)
    with Session(engine) as session:
        run = q.dispatch("ticket", key="t1", connection=session)
        assert q.dispatch("ticket", key="t1", connection=session) == run
        session.execute(text("INSERT INTO tickets VALUES (:run)"), {"run": run})
        with pytest.raises(EventRefused):
            q.send(run, "reopen", connection=session)
        assert q.send("ticket:t1", "close", {"by": "me"}, connection=session).outcome == "held"
        assert q.list_runs() == []
        (session.commit if commit else session.rollback)()
    project.drain()
    with engine.connect() as connection:
        tickets = connection.scalars(text("SELECT run FROM tickets")).all()
    assert [each.id for each in q.list_runs(status="completed")] == tickets == [run] * commit
    q.close()


def test_an_event_from_a_transaction_is_decided_before_a_later_one(project, engine):
    run = project.q.dispatch("ticket")
    with engine.begin() as connection:
        project.q.send(run, "note", {"n": 1}, connection=connection)
    project.q.send(run, "close", {"by": "me"})
    assert project.q.status(run).output == {"note": {"n": 1}, "closing": {"by": "me"}}


def test_aio_has_the_same_methods(project):
    project.apply(DEFINITION)

    async def main():
        aio = project.q.aio
        run = await aio.dispatch("ticket")
        waits = [asyncio.create_task(aio.wait(run, 60)) for _ in range(50)]
        await aio.cancel(run)
        assert [chunk async for chunk in aio.stream(run)] == []
        return {status.status for status in await asyncio.gather(*waits)}

    assert asyncio.run(main()) == {"cancelled"}


@pytest.mark.parametrize("driver", ["psycopg", "asyncpg"])
def test_aio_joins_an_async_session(postgres_db, tmp_path, driver):
    (path := tmp_path / "ticket.yaml").write_text(DEFINITION)

    async def main():
        engine = create_async_engine(postgres_db.replace("postgresql:", f"postgresql+{driver}:"))
        with Queuety(engine) as q:
            await q.aio.apply(path)
            async with AsyncSession(engine) as session, session.begin():
                run = await q.aio.dispatch("ticket", key="k", connection=session)
                await q.aio.send(run, "close", {"by": "me"}, connection=session)
            await engine.dispose()
            await q.aio.work(drain=True)
            return (await q.aio.status(run)).status

    assert asyncio.run(main()) == "completed"


def test_an_engine_is_no_connection(project, engine):
    with pytest.raises(InvalidInput, match="not Engine"):
        project.q.dispatch("ticket", connection=engine)


def test_a_result_converts_to_a_dict(local_project):
    local_project.apply(DEFINITION)
    run = local_project.q.dispatch("ticket")
    sent = local_project.q.send(run, "note")
    assert dict(sent) == {"outcome": "applied", "current_state": "open", "run_id": run}
