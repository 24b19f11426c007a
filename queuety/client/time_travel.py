"""`rewind`, `fork`, `export` and `import`."""

from queuety.client.exports import copy_into, export, read_export
from queuety.client.inspecting import entry_id
from queuety.client.transactions import change
from queuety.restore import copying, rewinding
from queuety.store.database import Database
from queuety.turn.turn import Turn
from queuety.values import JsonObject


def rewind(database: Database, run: str, entry: int | str) -> str:
    def work(turn: Turn) -> str:
        present = turn.lock_one(run)
        rewinding.rewind(turn, present, entry_id(present, entry))
        return present.id

    return change(database, work)


def fork(database: Database, run: str, entry: int | str | None) -> str:
    def work(turn: Turn) -> str:
        source = turn.lock_one(run)
        return copying.fork(turn, source, source.seq if entry is None else entry_id(source, entry))

    return change(database, work)


def export_run(database: Database, run: str) -> JsonObject:
    return database.read(lambda transaction: export(transaction, run)).to_json()


def import_run(database: Database, exported: JsonObject) -> str:
    checked = read_export(exported)
    database.prepare(create=True)
    return change(database, lambda turn: copy_into(turn, checked))
