"""Opens a database, and runs work in transactions that are tried again where that is safe."""

from __future__ import annotations

import logging
import os
import random
import re
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeVar

from sqlalchemy import URL, Engine

from queuety.errors import DatabaseError, InvalidInput, NoDatabase
from queuety.store import address, versions
from queuety.store.dialect import Dialect, Fault, Session
from queuety.store.transaction import GuestTransaction, Transaction

T = TypeVar("T")
Work = Callable[[Transaction], T]

PATIENCE = 120.0  # seconds to keep trying while other transactions are in the way
_WARN_AFTER = 5.0
_STILL_WAITING = (
    "Waiting for another transaction on %s to end. If it is the caller's own, pass `connection=`."
)
_MOST_IDLE = 8  # connections kept open for reuse


class Conflict(Exception):
    """Raised by a transaction's work to have it start over."""


class Database:
    def __init__(
        self,
        target: str | os.PathLike[str] | URL | Engine,
        migrate_data: versions.DataMigration | None = None,
    ) -> None:
        """Without `migrate_data`, it never makes or upgrades the tables."""
        self.dialect, self._migrate_data = _dialect_for(target), migrate_data
        self._idle: list[Session] = []
        # Whether the format was found to be current, on our own connections and on the
        # application's. An application's transaction may see a snapshot from before an upgrade.
        self._checked = self._checked_as_guest = False
        _databases.add(self)
        weakref.finalize(self, _close_all, self._idle)

    def write(self, work: Work[T]) -> T:
        """Run `work` in a transaction. It may be run again, so it must have no other effects."""
        self.prepare()
        return self._run(work, "write")

    def read(self, work: Work[T]) -> T:
        """Run `work` on one snapshot."""
        self.prepare()
        return self._run(work, "read")

    def peek(self, work: Work[T]) -> T:
        """Run `work` with no transaction: each of its statements stands alone."""
        self.prepare()
        return self._run(work, "peek")

    def join(self, connection: Any, work: Work[T]) -> T:
        """Run `work` in the transaction of the application's session or connection."""
        if not hasattr(connection, "exec_driver_sql"):
            if not hasattr(connection, "get_bind") or hasattr(connection, "run_sync"):
                raise InvalidInput(
                    f"`connection` takes a SQLAlchemy Session or Connection (an async one through "
                    f"`q.aio`), not {type(connection).__name__}."
                )
            connection = connection.connection()
        if connection.dialect.name != self.dialect.sql.name:
            raise DatabaseError(f"The connection is to {connection.dialect.name}, not to {self}.")
        transaction = GuestTransaction(self.dialect, connection)
        if not self._checked_as_guest:
            # No upgrade starts here: it might wait for the very transaction that we are in.
            self._require(versions.stored(transaction))
            self._checked_as_guest = True
        return work(transaction)

    def prepare(self, create: bool = False) -> None:
        """Bring the schema up to date. Only with `create` is an empty database given one."""
        if self._checked:
            return
        version = self._run(versions.stored, "peek") if self.dialect.exists() else None
        if self._migrate_data and version != versions.CURRENT and (create or version is not None):
            versions.check_known(version, str(self))
            self._run(partial(versions.upgrade, migrate_data=self._migrate_data), "peek")
            version = versions.CURRENT
        self._require(version)
        self._checked = True

    def close(self) -> None:
        _close_all(self._idle)

    def __str__(self) -> str:
        return self.dialect.label

    def _require(self, version: str | None) -> None:
        if version is None:
            raise NoDatabase(f"Nothing is applied to {self} yet. Run `queuety apply` first.")
        versions.check_known(version, str(self))
        if version != versions.CURRENT:
            raise DatabaseError(
                f"The database {self} has format {version}, and this release needs "
                f"{versions.CURRENT}. A call with `connection=` can't upgrade it. Stop the older "
                "workers, back up the database, and run `queuety status`."
            )

    def _run(self, work: Work[T], mode: Literal["write", "read", "peek"]) -> T:
        dialect, began, reconnected, warned = self.dialect, 0.0, False, False
        while True:
            transaction = None
            try:
                transaction = Transaction(dialect, self._session())
                return self._attempt(transaction, work, mode)
            except Conflict:
                fault, cause = Fault.CONFLICT, Exception("its runs kept changing")
            except dialect.errors as error:
                cause = getattr(error, "orig", error)
                fault = dialect.classify(cause)
            began = began or time.monotonic()
            if fault is Fault.CONFLICT and (waited := time.monotonic() - began) < PATIENCE:
                if waited > _WARN_AFTER and not warned:
                    warned = True
                    logging.getLogger("queuety").warning(_STILL_WAITING, self)
                time.sleep(random.uniform(0, 0.002))
                continue
            if fault is Fault.DISCONNECTED:
                self.close()
                if transaction and not transaction.committing and not reconnected:
                    reconnected = True
                    continue
            raise self._explain(cause, fault, transaction) from None

    def _attempt(self, transaction: Transaction, work: Work[T], mode: str) -> T:
        session = transaction.session
        try:
            if mode == "read":
                transaction.begin(self.dialect.begin_reading)
            elif mode == "write" and not self.dialect.has_row_locks:
                transaction.begin()
            result = work(transaction)
            transaction.commit()
        except BaseException:
            try:
                session.rollback()
            except self.dialect.errors:
                session.close()
            else:
                self._keep(session)
            raise
        self._keep(session)
        return result

    def _session(self) -> Session:
        try:
            return self._idle.pop()
        except IndexError:
            return self.dialect.connect()

    def _keep(self, session: Session) -> None:
        if len(self._idle) < _MOST_IDLE:
            self._idle.append(session)
        else:
            session.close()

    def _explain(
        self, cause: Exception, fault: Fault, transaction: Transaction | None
    ) -> Exception:
        reason = " ".join(str(cause).split())
        # After a raw & in a password, libpq takes the rest for an option, and would quote it.
        if "password" in self.dialect.url.query:
            reason = re.sub(
                r'(invalid connection option) ".*', r"\1. In a password, write & as %26.", reason
            )
        if transaction is None:
            return DatabaseError(f"Can't open the database {self}: {reason}")
        if fault is Fault.DISCONNECTED and transaction.committing:
            reason += " The change may or may not have been committed."
        return DatabaseError(f"Can't use the database {self}: {reason}")


def _dialect_for(target: str | os.PathLike[str] | URL | Engine) -> Dialect:
    source: Any = getattr(target, "sync_engine", target)
    engine = source if isinstance(source, Engine) else None
    url = address.parse(engine.url if engine else source)
    backend = url.get_backend_name()
    if backend == "sqlite":
        from queuety.store.sqlite import SQLite

        return SQLite(url)
    if backend not in ("postgres", "postgresql"):
        raise DatabaseError(f"queuety runs on SQLite and PostgreSQL, not on {backend}.")
    try:
        from queuety.store.postgres import PostgreSQL
    except ImportError:
        raise address.psycopg_missing() from None
    return PostgreSQL(url, engine)


def _close_all(sessions: list[Session]) -> None:
    with suppress(IndexError):
        while True:
            sessions.pop().close()


def _close_before_fork() -> None:
    """A child process would share our connections, and on SQLite not their file locks."""
    for database in list(_databases):
        database.close()


_databases: weakref.WeakSet[Database] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_before_fork)
