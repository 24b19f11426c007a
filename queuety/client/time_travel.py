"""`rewind`, `fork`, `export` and `import`."""

import os
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import IO, cast

from queuety.client.arguments import PathLike
from queuety.client.exports import export
from queuety.client.json_streams import json_chunks
from queuety.client.timelines import entry_id
from queuety.client.transactions import change
from queuety.errors import InvalidInput
from queuety.restore import copying, rewinding
from queuety.store.database import Database
from queuety.turn.turn import Turn
from queuety.values import JsonObject, loads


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
    exported: JsonObject = loads(b"".join(json_chunks(export(database, run))))
    return exported


def export_to(database: Database, run: str, file: PathLike | IO[bytes]) -> None:
    exported = export(database, run)  # first, so that a wrong id leaves the file as it is
    with _opened(file, "wb") as target:
        target.writelines(json_chunks(exported))


def import_run(database: Database, exported: JsonObject | PathLike | IO[bytes]) -> str:
    from queuety.client.importing import copy_into, read_export, spooled

    with ExitStack() as stack:
        if isinstance(exported, str | os.PathLike) or hasattr(exported, "read"):
            file = stack.enter_context(_opened(cast(IO[bytes], exported), "rb"))
            exported = stack.enter_context(spooled(file))
        checked = read_export(exported)
        database.prepare(create=True)
        return change(database, lambda turn: copy_into(turn, checked))


def _opened(file: PathLike | IO[bytes], mode: str) -> AbstractContextManager[IO[bytes]]:
    """A file that the caller opened is left open."""
    if not isinstance(file, str | os.PathLike):
        return nullcontext(file)
    try:
        return Path(file).open(mode)
    except OSError as error:
        raise InvalidInput(f"Can't open {os.fspath(file)!r:.200}: {error.strerror}.") from None
