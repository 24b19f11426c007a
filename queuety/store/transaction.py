"""A transaction: ours on a session of the driver's, or the application's on its own connection."""

from enum import IntEnum
from typing import Any

from sqlalchemy import Connection

from queuety.store.dialect import Dialect, Session
from queuety.store.statements import Batch, Query, R


class Lock(IntEnum):
    """Database-wide locks. To avoid deadlocks, take one only after locking any runs."""

    MIGRATION = 1
    CATALOG = 2
    LIMITS = 3
    PURGE = 4


class Transaction:
    """On PostgreSQL it begins only with the first statement that writes or locks."""

    def __init__(self, dialect: Dialect, session: Session) -> None:
        self.dialect, self.session = dialect, session
        self.open = False
        self.committing = False  # if the connection is lost now, the outcome is unknown

    def now(self) -> float:
        clock = self.dialect.clock
        return clock() if clock else self.dialect.now(self.ask)

    def ask(self, sql: str) -> Any:
        """The one value that a dialect's own SQL selects, if any."""
        rows = self._execute(sql, {}).fetchall()
        return next((value for (value,) in rows), None)

    def all(self, query: Query[R], **parameters: Any) -> list[R]:
        return list(map(query.make_row, self._run(query, parameters).fetchall()))

    def first(self, query: Query[R], **parameters: Any) -> R | None:
        rows = self.all(query, **parameters)
        return rows[0] if rows else None

    def run(self, query: Query[Any], **parameters: Any) -> int:
        """Returns how many rows it changed."""
        return int(self._run(query, parameters).rowcount)

    def write(self, batch: Batch, wake: bool = False, last: bool = False) -> None:
        """Write many rows of many tables, and with `wake` notify idle workers at the commit.

        `last` promises that nothing more is written, which may save a BEGIN and a COMMIT.
        """
        batch = [(change, rows) for change, rows in batch if rows]
        if not (batch or wake):
            return
        statements = self.dialect.statements_for(batch, wake)
        if last and len(statements) == 1 and not self.open and not self.session.pooled:
            self.committing = True  # outside a transaction, one statement commits by itself
        else:
            self.begin()
        for sql, parameters in statements:
            self._execute(sql, parameters)

    def lock(self, purpose: Lock) -> None:
        if sql := self.dialect.lock_statement(purpose):
            self.begin()
            self.ask(sql)

    def begin(self, sql: str | None = None) -> None:
        if not self.open:
            self.session.execute(sql or self.session.begin)
            self.open = True

    def commit(self) -> None:
        if self.open:
            self.committing = True
            self.session.commit()
            self.open = False

    def _run(self, query: Query[Any], parameters: dict[str, Any]) -> Any:
        sql, constants, writes = self.dialect.compile(query)
        if writes:
            self.begin()
        for name, value in parameters.items():
            if type(value) is list:
                parameters[name] = self.dialect.encode_list(value)
        return self._execute(sql, {**constants, **parameters})

    def _execute(self, sql: str, parameters: Any) -> Any:
        return self.session.execute(sql, parameters)


class GuestTransaction(Transaction):
    """Runs inside the application's transaction, which it never begins, ends or retries."""

    def __init__(self, dialect: Dialect, connection: Connection) -> None:
        self.dialect, self.connection = dialect, connection
        self.open = True

    def _execute(self, sql: str, parameters: Any) -> Any:
        return self.dialect.execute_through(self.connection, sql, parameters)
