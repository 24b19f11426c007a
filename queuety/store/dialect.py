"""What a kind of database has to provide."""

import threading
from collections.abc import Callable, Sequence
from enum import Enum
from functools import cache
from typing import Any, ClassVar

import sqlalchemy
from sqlalchemy import URL, Connection

from queuety.store.statements import Batch, Put, Query


class Fault(Enum):
    CONFLICT = "another transaction was in the way"
    DISCONNECTED = "the connection is gone"
    OTHER = "trying again won't help"


class Session:
    """One connection of the driver's. `begin` is the SQL that starts a transaction on it."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self.begin = "BEGIN"
        self.pooled = False  # behind a pooler such as PgBouncer

    def execute(self, sql: str, parameters: Any = None) -> Any:
        """Returns something with `fetchall` and `rowcount`. A list of parameters is many rows."""
        if type(parameters) is list:
            return self.connection.executemany(sql, parameters)
        return self.connection.execute(sql, parameters or ())

    def commit(self) -> None:
        self.connection.commit()

    def rollback(self) -> None:
        self.connection.rollback()

    def close(self) -> None:
        self.connection.close()


class Dialect:
    has_row_locks: ClassVar[bool]  # if not, a write transaction locks the whole database
    begin_reading: ClassVar[str]  # SQL that starts a transaction on one snapshot
    first_use: ClassVar[str | None] = None  # SQL to run before the tables are made
    errors: tuple[type[Exception], ...]
    sql: sqlalchemy.Dialect
    has_table: ClassVar[str]  # selects a row if our version table exists

    def __init__(self, url: URL) -> None:
        self.url = url
        self.compile = cache(self._compile)
        self.clock: Callable[[], float] | None = None  # stands in for the database's, in tests

    @property
    def label(self) -> str:
        """How messages name the database. It never holds a password."""
        raise NotImplementedError

    def exists(self) -> bool:
        return True

    def connect(self) -> Session:
        raise NotImplementedError

    def classify(self, error: Exception) -> Fault:
        raise NotImplementedError

    def now(self, ask: Callable[[str], float]) -> float:
        """The database's time. `ask` runs a query, and returns its one value."""
        raise NotImplementedError

    def execute_through(self, connection: Connection, sql: str, parameters: Any) -> Any:
        """Run a statement on the application's connection, whatever driver that has."""
        return connection.exec_driver_sql(sql, parameters)

    def encode_list(self, values: Sequence[Any]) -> str:
        raise NotImplementedError

    def statements_for(self, batch: Batch, wake: bool) -> list[tuple[str, Any]]:
        """The SQL that writes a batch, each with its parameters or a list of rows of them."""
        raise NotImplementedError

    def lock_statement(self, purpose: int) -> str | None:
        """SQL that takes a lock of that number until the transaction ends."""
        return None

    def lock_for_upgrade(self, table: str) -> list[str]:
        """SQL that keeps all others from a table, for the long transaction of an upgrade."""
        return []

    def watch(self, wake: Callable[[], None], stop: threading.Event) -> None:
        """Call `wake` soon after there may be new work, until `stop`."""
        raise NotImplementedError

    def _compile(self, query: Query[Any]) -> tuple[str, dict[str, Any], bool]:
        """A query's SQL, its constant parameters, and whether it needs a transaction."""
        statement = query.build()
        compiled = statement.compile(dialect=self.sql, column_keys=[])
        constants = {name: b.value for b, name in compiled.bind_names.items() if not b.required}
        return str(compiled), constants, statement.is_dml or " FOR UPDATE" in str(compiled)

    def on_conflict(self, insert: Any, put: Put) -> Any:
        if put.keep:
            return insert.on_conflict_do_nothing()
        changes = {name: insert.excluded[name] for name in put.replace}
        changes |= {name: put.table.c[name] + insert.excluded[name] for name in put.add}
        key = list(put.table.primary_key)
        return insert.on_conflict_do_update(index_elements=key, set_=changes) if changes else insert
