import importlib

import pytest

from queuety import Queuety
from tests.support import format_0001
from tests.support.project import engine_for
from tests.upgrade.driving import PROJECT, Clock
from tests.upgrade.released import RELEASED, ROWS


@pytest.fixture
def calls(monkeypatch):
    """Those of the handler `work`, from now on."""
    monkeypatch.syspath_prepend(PROJECT)
    app = importlib.import_module("old_app")
    app.CALLS.clear()
    return app.CALLS


@pytest.fixture
def q(db, calls):
    """On a new database, at the time when the fixture was written."""
    with Queuety(db, app_dir=PROJECT) as q:
        q.database.dialect.clock = Clock(RELEASED["now"])
        yield q


@pytest.fixture
def upgraded(db, q):
    with engine_for(db) as engine:
        format_0001.create(engine, ROWS)
    q.database.prepare()
    return q
