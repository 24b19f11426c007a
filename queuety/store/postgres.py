"""PostgreSQL through psycopg 3: row locks, a whole turn's writes in one statement, and NOTIFY."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from typing import Any

import psycopg
from sqlalchemy import (
    URL,
    Connection,
    Engine,
    LargeBinary,
    TextClause,
    create_engine,
    delete,
    literal_column,
    select,
    text,
)
from sqlalchemy.dialects import postgresql
from sqlalchemy.dialects.postgresql.base import PGDialect
from sqlalchemy.exc import ArgumentError, DBAPIError

from queuety.errors import DatabaseError, ValueUnreadable
from queuety.store.dialect import Dialect, Fault, Session
from queuety.store.libpq import PARAMETER, BinaryArray, LibpqSession, array_literal
from queuety.store.statements import Batch, Drop, Put, array

_OLDEST = 12
_CHANNEL = "queuety"
_LOCK_SPACE = 0x71756575  # "queu"
_CONFLICTS = ("40001", "40P01", "55P03")  # serialization, deadlock, lock not available
_CLOCK_READ_EVERY, _PROMPT_ANSWER = 10.0, 0.1

# The statistics of a table that fills and empties in seconds mislead the planner, so it is told to
# use indexes. The timeout frees the locks of a worker that stalls in a transaction.
_SETTINGS = (
    "enable_seqscan = off",
    "enable_bitmapscan = off",
    "jit = off",
    "idle_in_transaction_session_timeout = '20s'",
)
# These are set only on a connection that no pooler shares.
_OWN_SETTINGS = (
    "plan_cache_mode = force_generic_plan",
    "default_transaction_isolation = 'read committed'",
)
_LONG_TEXT = 100  # characters
_MOST_COLUMNS = 16
_PROBE = "SELECT pg_backend_pid(), current_setting('synchronous_commit')"


class PostgreSQL(Dialect):
    has_row_locks = True
    begin_reading = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    has_table = (
        "SELECT 1 FROM pg_class WHERE relname = 'queuety_version' AND pg_table_is_visible(oid)"
    )
    errors = (psycopg.Error, DBAPIError, ValueUnreadable)
    sql = PGDialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]

    def __init__(self, url: URL, engine: Engine | None) -> None:
        super().__init__(url)
        if engine is None or engine.driver != "psycopg" or engine.dialect.is_async:
            patient = {
                "connect_timeout": "10",
                "keepalives_idle": "20",
                "tcp_user_timeout": "30000",
            }
            url = url.set(drivername="postgresql+psycopg", query={**patient, **url.query})
            try:
                engine = create_engine(url, use_native_hstore=False)
            except ArgumentError:  # its message could show the password
                raise DatabaseError("The database's hosts and ports can't be read.") from None
        # A separate pool with the user's settings, so we never hold their connections.
        self._source = engine.pool.recreate()
        self._clock_offset, self._clock_read = 0.0, float("-inf")

    @property
    def label(self) -> str:
        return self.url.set(query={}).render_as_string(hide_password=True)

    def connect(self) -> Session:
        pooled = self._source.connect()
        connection: Any = pooled.driver_connection
        pooled.detach()
        if connection.info.server_version < _OLDEST * 10_000:
            raise DatabaseError(
                f"PostgreSQL {_OLDEST} or later is needed, and {self.label} is older."
            )
        connection.rollback()
        connection.autocommit = True
        prepares, connection.prepare_threshold = connection.prepare_threshold is not None, None
        connection.execute("SET client_encoding = 'UTF8'")
        session = LibpqSession(connection, pooled)
        ((pid, synchronous),) = session.execute(_PROBE).rows
        settings = [*_SETTINGS, *(["synchronous_commit = on"] if synchronous == "off" else [])]
        session.begin = "BEGIN ISOLATION LEVEL READ COMMITTED"
        session.pooled = pid != connection.info.backend_pid  # a pooler reports a made-up pid
        if session.pooled:  # each transaction may get another connection, so it sets its own
            session.begin += "".join(f"; SET LOCAL {setting}" for setting in settings)
        else:
            session.execute("; ".join(f"SET {setting}" for setting in (*settings, *_OWN_SETTINGS)))
            session.prepares = prepares
        return session

    def classify(self, error: Exception) -> Fault:
        state = getattr(error, "sqlstate", None)
        if state in _CONFLICTS:
            return Fault.CONFLICT
        lost = state is None and isinstance(error, psycopg.OperationalError)
        return (
            Fault.DISCONNECTED
            if lost or str(state).startswith(("08", "57P", "25P03"))
            else Fault.OTHER
        )

    def now(self, ask: Callable[[str], float]) -> float:
        """The database's time: read every few seconds, and advanced by our clock in between."""
        if time.monotonic() - self._clock_read > _CLOCK_READ_EVERY:
            asked = time.monotonic()
            reading = ask("SELECT CAST(extract(epoch FROM clock_timestamp()) AS float8)")
            answered = time.monotonic()
            if answered - asked < _PROMPT_ANSWER or not self._clock_offset:
                self._clock_offset = reading - (asked + answered) / 2
            self._clock_read = answered
        return time.monotonic() + self._clock_offset

    def execute_through(self, connection: Connection, sql: str, parameters: Any) -> Any:
        plain = {
            name: value.as_text() if type(value) is BinaryArray else value
            for name, value in parameters.items()
        }
        return connection.execute(_for_any_driver(sql), plain)

    def encode_list(self, values: Sequence[Any]) -> str:
        return array_literal(values)

    def statements_for(self, batch: Batch, wake: bool) -> list[tuple[str, Any]]:
        """One statement for the whole batch. Each column of a change is one array parameter."""
        parameters: dict[str, Any] = {}
        shape = []
        for number, (change, rows) in enumerate(batch):
            lone = False
            if isinstance(change, Drop):
                values: Sequence[Any] = [self.encode_list(rows)]
            elif lone := len(rows) == 1:  # for one row, plain values are quicker than arrays
                values = rows[0]
            else:
                values = list(map(_array_of, _binary_columns(change), zip(*rows, strict=True)))
            parameters.update(zip(_names(number), values, strict=False))
            shape.append((change, lone))
        return [(_render(self, tuple(shape), wake), parameters)]

    def lock_statement(self, purpose: int) -> str:
        return f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, {purpose})"

    def lock_for_upgrade(self, table: str) -> list[str]:
        return [
            # Everyone queues behind a request for a table's lock, so give up soon and try again.
            "SET LOCAL lock_timeout = '2s'",
            "SET LOCAL statement_timeout = 0",
            "SET LOCAL idle_in_transaction_session_timeout = '10min'",
            f"LOCK TABLE {table} IN ACCESS EXCLUSIVE MODE",
        ]

    def watch(self, wake: Callable[[], None], stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with closing(self.connect()) as session:
                    if session.pooled:
                        return
                    session.execute(f"LISTEN {_CHANNEL}")
                    wake()
                    while not stop.is_set():
                        for _ in session.connection.notifies(timeout=0.5):
                            wake()
            except psycopg.Error:
                stop.wait(1)  # polling carries on meanwhile


@cache
def _for_any_driver(sql: str) -> TextClause:
    """We send arrays as text, which a driver such as asyncpg allows only with a cast to text."""
    sql = re.sub(r"CAST\((%\(\w+\)s) AS ([\w ]+\[])", r"CAST(CAST(\1 AS text) AS \2", sql)
    return text(PARAMETER.sub(r":\1", sql))


def _array_of(is_binary: bool, column: Sequence[Any]) -> BinaryArray | str:
    """A literal is quicker to make, but long JSON is slow for the server to unescape."""
    is_long_text = type(column[0]) is str and len(column[0]) > _LONG_TEXT
    return BinaryArray(column, is_long_text) if is_binary or is_long_text else array_literal(column)


@cache
def _binary_columns(put: Put) -> list[bool]:
    return [isinstance(put.table.c[name].type, LargeBinary) for name in put.columns]


@cache
def _names(number: int) -> list[str]:
    return [f"c{number}_{place}" for place in range(_MOST_COLUMNS)]


@cache
def _render(dialect: Dialect, shape: tuple[tuple[Put | Drop, bool], ...], wake: bool) -> str:
    """`shape` lists a batch's changes, each with whether it has just one row."""
    writes = (f"w{n} AS ({_render_change(dialect, *each, n)})" for n, each in enumerate(shape))
    result = f"SELECT pg_notify('{_CHANNEL}', '')" if wake else "SELECT"
    return f"WITH {', '.join(writes)} {result}" if shape else result


@cache
def _render_change(dialect: Dialect, change: Put | Drop, lone: bool, number: int) -> str:
    table, names = change.table, _names(number)
    if isinstance(change, Drop):
        statement = delete(table).where(text(f"id = ANY({array(f':{names[0]}', 'text')})"))
        return str(statement.compile(dialect=dialect.sql))
    kinds = (
        table.c[name].type.compile(dialect.sql).split(" COLLATE")[0] for name in change.columns
    )
    typed = list(zip(names, kinds, strict=False))
    if lone:
        rows: Any = select(*(text(f"CAST(:{name} AS {kind})") for name, kind in typed))
    else:
        arrays = ", ".join(array(f":{name}", kind) for name, kind in typed)
        rows = select(literal_column("*")).select_from(text(f"unnest({arrays})"))
    insert = postgresql.insert(table).from_select(change.columns, rows)
    return str(dialect.on_conflict(insert, change).compile(dialect=dialect.sql))
