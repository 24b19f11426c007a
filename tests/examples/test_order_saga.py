import sqlite3
from contextlib import closing

import pytest

ORDER = {"order_id": 1042, "product": "kettle", "quantity": 2, "country": "DE"}


@pytest.fixture
def q(project, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_DB", str(tmp_path / "shop.db"))
    return project("examples/order_saga")


def rows(folder):
    """How many reservations, refunds and shipments the shop has."""
    with closing(sqlite3.connect(folder / "shop.db")) as shop:
        tables = ("reservations", "refunds", "shipments")
        return [len(shop.execute(f"SELECT * FROM {table}").fetchall()) for table in tables]


def test_a_payment_finds_its_order_by_key(q, tmp_path):
    run = q.dispatch("order", ORDER)
    assert q.dispatch("order", ORDER) == run
    q.work(drain=True)
    assert q.status(run).status == "waiting"
    q.send("order:1042", "payment", {"reference": "pay-1", "cents": 5000})
    q.work(drain=True)
    assert q.status(run).output == {"tracking": "DE-001042"}
    assert rows(tmp_path) == [1, 0, 1]


@pytest.mark.parametrize(
    ("change", "error", "refunds"),
    [
        ({"country": "AQ"}, "NoCarrier", 1),
        ({"quantity": 3}, "WrongAmount", 1),
        ({"quantity": 101}, "OutOfStock", 0),
    ],
)
def test_a_failed_order_is_undone(q, tmp_path, change, error, refunds):
    run = q.dispatch("order", ORDER | change)
    q.send(run, "payment", {"reference": "pay-1", "cents": 5000})
    q.work(drain=True)
    assert q.status(run).error["type"] == error
    assert rows(tmp_path) == [0, refunds, 0]
