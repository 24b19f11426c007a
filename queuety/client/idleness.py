"""When `run` should return."""

from queuety.engine.run import Run
from queuety.engine.waiting import is_in_delay, waiting_for
from queuety.records.row_ids import ALONE, split_partition
from queuety.store.queries import catalog, runs, tasks
from queuety.store.transaction import Transaction
from queuety.turn.loading import Reader
from queuety.worker.rules import PAUSED


def is_idle(transaction: Transaction, root: str) -> bool:
    """Whether the run has ended, or only something from outside can move it on."""
    reader = Reader(transaction)
    family = [id for (id,) in transaction.all(runs.live_family, root=root)]
    rows = transaction.all(runs.load, ids=family)
    if any(row.has_messages for row in rows):
        return False
    if root not in family:
        return True
    if _has_work(transaction, family):
        return False
    return not _waits_for_time({row.id: reader.decode(row) for row in rows}, root)


def _has_work(transaction: Transaction, family: list[str]) -> bool:
    """Whether a task is running or due. One with no handler or a paused queue doesn't count."""
    settings, now = dict(transaction.all(catalog.all_settings)), transaction.now()
    for partition, status, due in transaction.all(tasks.summary_of_runs, runs=family):
        queue, restriction = split_partition(partition)
        is_held_back = restriction not in ("", ALONE) or settings.get(PAUSED + queue)
        if status == "running" or (due <= now if status == "timer" else not is_held_back):
            return True
    return False


def _waits_for_time(family: dict[str, Run], id: str) -> bool:
    if (run := family.pop(id, None)) is None or run.is_paused:
        return False
    waits = waiting_for(run)
    kinds = {wait["kind"] for wait in waits}
    if "delay" in kinds or ("timer" in kinds and "event" not in kinds):
        return True
    children = [child for child, each in family.items() if each.origin.parent_id == id]
    if is_in_delay(run):
        return True
    awaits_runs = kinds & {"runs", "for_each", "handlers"}
    return bool(awaits_runs) and any(_waits_for_time(family, child) for child in children)
