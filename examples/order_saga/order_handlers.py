"""A small shop in a SQLite file. A handler may run twice, so each write is safe to repeat."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from queuety import PermanentError

PRICE_CENTS = {"kettle": 2500, "teapot": 1800}
UNITS_OF_EACH = 100
COUNTRIES_SERVED = {"DE", "FR", "NL"}
TABLES = """
    CREATE TABLE IF NOT EXISTS reservations (order_id PRIMARY KEY, product, quantity);
    CREATE TABLE IF NOT EXISTS refunds (reference PRIMARY KEY, cents);
    CREATE TABLE IF NOT EXISTS shipments (order_id PRIMARY KEY, tracking);
"""


class OutOfStock(PermanentError):
    pass


class NoCarrier(PermanentError):
    pass


@dataclass
class Payment:
    reference: str
    cents: int


class Reserved(TypedDict):
    total_cents: int


class Shipped(TypedDict):
    tracking: str


def reserve_stock(order_id: int, product: str, quantity: int) -> Reserved:
    if product not in PRICE_CENTS:
        raise OutOfStock(f"We sell {' and '.join(PRICE_CENTS)}, not {product}.")
    with _shop() as shop:
        shop.execute("REPLACE INTO reservations VALUES (?, ?, ?)", (order_id, product, quantity))
        reserved = "SELECT sum(quantity) FROM reservations WHERE product = ?"
        if shop.execute(reserved, (product,)).fetchone()[0] > UNITS_OF_EACH:
            raise OutOfStock(f"Fewer than {quantity} of {product} are left.")
    return {"total_cents": PRICE_CENTS[product] * quantity}


def release_stock(order_id: int) -> None:
    with _shop() as shop:
        shop.execute("DELETE FROM reservations WHERE order_id = ?", (order_id,))


def refund(payment: Payment) -> None:
    with _shop() as shop:
        shop.execute("REPLACE INTO refunds VALUES (?, ?)", (payment.reference, payment.cents))


def ship(order_id: int, country: str) -> Shipped:
    if country not in COUNTRIES_SERVED:
        raise NoCarrier(f"No carrier delivers to {country}.")
    tracking = f"{country}-{order_id:06}"
    with _shop() as shop:
        shop.execute("REPLACE INTO shipments VALUES (?, ?)", (order_id, tracking))
    return {"tracking": tracking}


@contextmanager
def _shop() -> Iterator[sqlite3.Connection]:
    """One transaction, which an exception rolls back."""
    file = os.environ.get("SHOP_DB") or Path(tempfile.gettempdir(), "queuety-example-shop.db")
    with closing(sqlite3.connect(file)) as shop, shop:
        shop.executescript(TABLES)
        yield shop
