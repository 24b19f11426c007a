"""The schema's version. Alembic is loaded only when there is something to migrate."""

from io import StringIO
from typing import Any

from sqlalchemy import column, select, table

from queuety.errors import DatabaseError
from queuety.store.statements import Id, returns
from queuety.store.transaction import Lock, Transaction

KNOWN = ("0001", "0002")
CURRENT = KNOWN[-1]
TABLE = "queuety_version"


@returns(Id)
def _version() -> Any:
    return select(column("version_num")).select_from(table(TABLE))


def stored(transaction: Transaction) -> str | None:
    if not transaction.ask(transaction.dialect.has_table):
        return None
    row = transaction.first(_version)
    return row.id if row else None


def check_known(version: str | None, label: str) -> None:
    if version is not None and version not in KNOWN:
        raise DatabaseError(
            f"The database {label} has format {version}, from a newer release of queuety. "
            f"This one reads up to {CURRENT}. Upgrade queuety."
        )


def upgrade(transaction: Transaction) -> None:
    """Many processes may try at once: one migrates, and the others find that done."""
    dialect = transaction.dialect
    if dialect.first_use:
        transaction.ask(dialect.first_use)
    transaction.begin()
    transaction.lock(Lock.MIGRATION)
    version = stored(transaction)
    check_known(version, dialect.label)
    if version != CURRENT:
        for statement in _script(dialect.sql.name, version):
            transaction.session.execute(statement).fetchall()


def _script(dialect: str, version: str | None) -> list[str]:
    """Alembic writes the SQL, and we run it, so that it all goes in our one transaction."""
    from alembic import command
    from alembic.config import Config

    output = StringIO()
    config = Config(output_buffer=output, attributes={"dialect": dialect, "table": TABLE})
    config.set_main_option("script_location", "queuety.store:migrations")
    command.upgrade(config, f"{version or 'base'}:{CURRENT}", sql=True)
    return [statement for statement in output.getvalue().split(";\n") if statement.strip()]
