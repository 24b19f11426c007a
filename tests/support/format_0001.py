"""A database of format 0001. `format_0001.json` holds rows that release 0.1.0 wrote.

They are a completed run of `chain`, a run of `waits` with the key `k`, and the paused queue `slow`.
"""

import json
from pathlib import Path

from sqlalchemy import column, insert, table

from queuety.store import versions

ROWS = json.loads(Path(__file__).with_suffix(".json").read_text())
COMPLETED, WAITING = ROWS["queuety_runs"]


def create(engine, tables=ROWS):
    with engine.begin() as connection:
        if engine.name == "sqlite":
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        for statement in versions.script(engine.name, None, "0001"):
            connection.exec_driver_sql(statement)
        for name, rows in tables.items():
            add(connection, name, *rows)


def add(connection, name, *rows):
    connection.execute(insert(table(name, *map(column, rows[0]))), list(rows))
