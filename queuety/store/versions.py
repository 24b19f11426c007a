"""The database's format, and upgrading it. Alembic is loaded only when there is work for it."""

import logging
import time
from collections.abc import Callable
from io import StringIO
from typing import Any

from sqlalchemy import bindparam, column, select, table

from queuety.errors import DatabaseError
from queuety.store.statements import Id, returns
from queuety.store.transaction import Lock, Transaction

KNOWN = ("0001", "0002")
CURRENT = KNOWN[-1]
TABLE = "queuety_version"

_OLD_LEASES = "queuety_workers"  # the table of leases in format 0001
_WORKERS_NAMED = 3

# Rewrites the stored JSON. It runs in the upgrade's transaction, once the tables have changed.
DataMigration = Callable[[Transaction], None]

# Progress is logged as warnings, which Python prints even where logging was never set up.
log = logging.getLogger("queuety")


@returns(Id)
def _version() -> Any:
    return select(column("version_num")).select_from(table(TABLE))


@returns(Id)
def _live_old_workers() -> Any:
    unexpired = column("expires_at") > bindparam("now")
    return select(column("id")).select_from(table(_OLD_LEASES)).where(unexpired).order_by("id")


def stored(transaction: Transaction) -> str | None:
    """None for a database that has no tables of ours."""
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


def upgrade(transaction: Transaction, migrate_data: DataMigration) -> None:
    """Make the tables, or bring them up to date, all in one transaction.

    Many processes may try at once: one does the work, and the others wait and find it done.
    """
    dialect = transaction.dialect
    if dialect.first_use:
        transaction.ask(dialect.first_use)
    transaction.begin()
    transaction.lock(Lock.MIGRATION)
    version = stored(transaction)
    check_known(version, dialect.label)
    if version is None:
        _execute(transaction, script(dialect.sql.name, None))
    elif version != CURRENT:
        _migrate(transaction, version, migrate_data)


def script(dialect: str, version: str | None, target: str = CURRENT) -> list[str]:
    """The SQL from one format to another. We run it ourselves, to keep it in our transaction."""
    from alembic import command
    from alembic.config import Config

    output = StringIO()
    config = Config(output_buffer=output, attributes={"dialect": dialect, "table": TABLE})
    config.set_main_option("script_location", "queuety.store:migrations")
    command.upgrade(config, f"{version or 'base'}:{target}", sql=True)
    return [statement for statement in output.getvalue().split(";\n") if statement.strip()]


def _migrate(transaction: Transaction, version: str, migrate_data: DataMigration) -> None:
    dialect, began = transaction.dialect, time.monotonic()
    _refuse_if_in_use(transaction, version)  # first without a lock, so as not to hold up a fleet
    changes = script(dialect.sql.name, version)
    # A lease that is written before this lock is seen by the second check. One that is written
    # after it waits for our commit, and then fails, since its table has a new name.
    _execute(transaction, dialect.lock_for_upgrade(_OLD_LEASES))
    _refuse_if_in_use(transaction, version)
    _execute(transaction, changes)
    log.warning("Upgrading the database %s from format %s to %s", dialect.label, version, CURRENT)
    migrate_data(transaction)
    transaction.commit()
    log.warning("Upgraded the database in %.1fs", time.monotonic() - began)


def _refuse_if_in_use(transaction: Transaction, version: str) -> None:
    if not (ids := [row.id for row in transaction.all(_live_old_workers, now=transaction.now())]):
        return
    others = f" and {len(ids) - _WORKERS_NAMED} more" if len(ids) > _WORKERS_NAMED else ""
    raise DatabaseError(
        f"The database {transaction.dialect.label} has format {version}, and workers of an older "
        f"release are using it: {', '.join(ids[:_WORKERS_NAMED])}{others}. This release needs "
        f"format {CURRENT}, and has changed nothing. To upgrade: stop those workers, back up the "
        "database, upgrade queuety in every program that uses it, and run `queuety status`. "
        "A worker that was killed counts until its lease runs out."
    )


def _execute(transaction: Transaction, statements: list[str]) -> None:
    for statement in statements:
        transaction.session.execute(statement).fetchall()
