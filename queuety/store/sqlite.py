"""SQLite: a write-ahead log, synced at every commit, and one writer at a time."""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Text, delete, literal_column
from sqlalchemy.dialects import sqlite

from queuety.errors import DatabaseError, ValueUnreadable
from queuety.store.dialect import Dialect, Fault, Session
from queuety.store.statements import Batch, Drop, Put
from queuety.values import dumps

_ROWS_PER_STATEMENT = 32
_OLDEST = (3, 35)  # for RETURNING
# SQLite's own waits for a lock grow to 100 ms, which starves a writer among busy ones. So we let
# it give up early, and `Database` tries again.
_BUSY_WAIT = 0.008
_PRAGMAS = ("synchronous = FULL", "fullfsync = ON", "cache_size = -16000", "temp_store = MEMORY")
# `watch` checks often while others have committed in the last second, and seldom otherwise.
_LIVELY_TICK, _IDLE_TICK, _LIVELY_FOR = 0.002, 0.03, 1.0


class SQLite(Dialect):
    has_row_locks = False
    begin_reading = "BEGIN"
    has_table = "SELECT 1 FROM sqlite_master WHERE name = 'queuety_version'"
    first_use = "PRAGMA journal_mode = WAL"
    errors = (sqlite3.Error, ValueUnreadable)
    sql = sqlite.dialect(paramstyle="named")

    def __init__(self, url: URL) -> None:
        super().__init__(url)
        if not url.database or ":memory:" in url.database or url.query.get("mode") == "memory":
            raise DatabaseError("An in-memory SQLite database can't be durable. Name a file.")
        if sqlite3.sqlite_version_info < _OLDEST:
            raise DatabaseError(
                f"SQLite 3.35 or later is needed; this is {sqlite3.sqlite_version}."
            )
        self.path = Path(url.database).expanduser().absolute()

    @property
    def label(self) -> str:
        return str(self.path)

    def exists(self) -> bool:
        return self.path.exists()

    def connect(self) -> Session:
        connection = sqlite3.connect(
            self.path, _BUSY_WAIT, isolation_level=None, check_same_thread=False
        )
        try:
            for pragma in _PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            connection.close()
            raise
        session = Session(connection)
        session.begin = "BEGIN IMMEDIATE"
        return session

    def classify(self, error: Exception) -> Fault:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL")):
            return Fault.CONFLICT
        return Fault.OTHER

    def now(self, ask: Callable[[str], float]) -> float:
        return time.time()

    def encode_list(self, values: Sequence[Any]) -> str:
        return dumps(values)

    def statements_for(self, batch: Batch, wake: bool) -> list[tuple[str, Any]]:
        return [each for change, rows in batch for each in self._statements(change, rows)]

    def _statements(self, change: Put | Drop, rows: Sequence[Any]) -> Iterator[tuple[str, Any]]:
        """Most rows go many to a statement, which then opens each table and index only once."""
        if isinstance(change, Drop):
            rows = list(zip(rows))
        starts = range(0, len(rows) - _ROWS_PER_STATEMENT + 1, _ROWS_PER_STATEMENT)
        if starts:
            groups = (rows[start : start + _ROWS_PER_STATEMENT] for start in starts)
            flattened = [tuple(chain.from_iterable(group)) for group in groups]
            yield _render(self, change, _ROWS_PER_STATEMENT), flattened
        if rest := rows[len(starts) * _ROWS_PER_STATEMENT :]:
            yield _render(self, change, 1), rest

    def watch(self, wake: Callable[[], None], stop: threading.Event) -> None:
        """Poll `data_version`, which is cheap to read and changes with any other's commit."""
        while not stop.is_set():
            with suppress(sqlite3.OperationalError), closing(self.connect()) as session:
                _watch_commits(session, wake, stop)
            stop.wait(_IDLE_TICK)  # the file was locked, even to readers


def _watch_commits(session: Session, wake: Callable[[], None], stop: threading.Event) -> None:
    seen, changes = None, deque([0.0, 0.0], maxlen=2)
    while not stop.is_set():
        if (version := session.execute("PRAGMA data_version").fetchone()) != seen:
            seen = version
            changes.append(time.monotonic())
            wake()
        # It takes two recent commits, since a single one may be just the renewal of a lease.
        lively = time.monotonic() - changes[0] < _LIVELY_FOR
        time.sleep(_LIVELY_TICK if lively else _IDLE_TICK)


@cache
def _render(dialect: Dialect, change: Put | Drop, rows: int) -> str:
    """It takes the values of that many rows, one row after another."""
    table, mark = change.table, literal_column("?", Text)
    if isinstance(change, Drop):
        statement = delete(table).where(table.c.id.in_([mark] * rows))
    else:
        values: Any = [dict.fromkeys(change.columns, mark)] * rows
        statement = dialect.on_conflict(sqlite.insert(table).values(values).inline(), change)
    return str(statement.compile(dialect=sqlite.dialect(paramstyle="qmark")))
