"""A PostgreSQL session on psycopg's low-level interface.

Round trips decide the latency of a step, and each takes half as long here as through a cursor.
"""

import re
from collections.abc import Sequence
from functools import cache
from struct import Struct
from typing import Any, NamedTuple

import psycopg
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ConnStatus, ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGresult

from queuety.store.dialect import Session
from queuety.values import dumps

PARAMETER = re.compile(r"%\((\w+)\)s")
_FINE = (ExecStatus.TUPLES_OK, ExecStatus.COMMAND_OK)
_MOST_PREPARED = 200
_BYTEA_OID, _TEXT_OID = 17, 25
_array_header = Struct("!5i").pack  # dimensions, has nulls, element type, length, first index
_length = Struct("!i").pack
_NULL = _length(-1)


class BinaryArray(NamedTuple):
    """A parameter of the type `bytea[]` or `text[]`, which is sent with no escaping or parsing."""

    items: Sequence[Any]  # each may be None
    is_text: bool

    def as_binary(self) -> bytes:
        is_text = self.is_text
        pieces = [_array_header(1, 1, _TEXT_OID if is_text else _BYTEA_OID, len(self.items), 1)]
        for item in self.items:
            if item is None:
                pieces.append(_NULL)
            else:
                data = item.encode() if is_text else item
                pieces += _length(len(data)), data
        return b"".join(pieces)

    def as_text(self) -> str:
        """An array literal, for an application's own driver."""
        items = self.items
        return array_literal(items if self.is_text else list(map(_hex, items)))


def _hex(data: bytes | None) -> str | None:
    return None if data is None else rf"\x{data.hex()}"


def array_literal(values: Sequence[Any]) -> str:
    """JSON quotes text in the same way, if it has no control character."""
    return f"{{{dumps(values)[1:-1]}}}"


class Outcome(NamedTuple):
    rows: list[Any]
    rowcount: int

    def fetchall(self) -> list[Any]:
        return self.rows


class LibpqSession(Session):
    def __init__(self, connection: psycopg.Connection[Any], owner: object) -> None:
        super().__init__(connection)
        self.prepares = False  # whether to use prepared statements
        self._owner = owner  # SQLAlchemy's wrapper closes the connection when it is collected
        self._pgconn, self._rows = connection.pgconn, Transformer(connection)
        self._prepared: dict[str, bytes] = {}

    def execute(self, sql: str, parameters: Any = None) -> Outcome:
        result = (
            self._pgconn.exec_(sql.encode()) if parameters is None else self._send(sql, parameters)
        )
        self._check(result)
        if not (count := result.ntuples):
            return Outcome([], result.command_tuples or 0)
        self._rows.set_pgresult(result)
        return Outcome(self._rows.load_rows(0, count, tuple), count)

    def commit(self) -> None:
        self.execute("COMMIT")

    def rollback(self) -> None:
        if self._pgconn.transaction_status != TransactionStatus.IDLE:
            self.execute("ROLLBACK")

    def _send(self, sql: str, parameters: dict[str, Any]) -> PGresult:
        numbered, names = _numbered(sql)
        values: list[Any] = []
        formats = None
        for name in names:
            value = parameters[name]
            if (kind := type(value)) is bytes or kind is BinaryArray:
                formats = formats or [Format.TEXT] * len(names)
                formats[len(values)] = Format.BINARY
                value = value if kind is bytes else value.as_binary()
            elif value is not None:
                value = str(value).encode()
                if 0 in value:  # libpq would cut the text short there
                    raise psycopg.DataError("text can't hold a NUL character")
            values.append(value)
        if (prepared := self._prepared.get(sql) or self._prepare(sql, numbered)) is None:
            return self._pgconn.exec_params(numbered, values, param_formats=formats)
        return self._pgconn.exec_prepared(prepared, values, formats)

    def _prepare(self, sql: str, numbered: bytes) -> bytes | None:
        if not self.prepares or len(self._prepared) >= _MOST_PREPARED:
            return None
        name = b"queuety_%d" % len(self._prepared)
        self._check(self._pgconn.prepare(name, numbered))
        self._prepared[sql] = name
        return name

    def _check(self, result: PGresult) -> None:
        if result.status not in _FINE:
            error = error_from_result(result)
            if self._pgconn.status != ConnStatus.OK:
                raise psycopg.OperationalError(str(error))
            raise error


@cache
def _numbered(sql: str) -> tuple[bytes, list[str]]:
    names = list(dict.fromkeys(PARAMETER.findall(sql)))
    return PARAMETER.sub(lambda match: f"${names.index(match[1]) + 1}", sql).encode(), names
