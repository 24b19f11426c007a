"""When `run` should return."""

from queuety.client import describing
from queuety.engine.run import Run
from queuety.engine.steps.waits import DelayFrame
from queuety.engine.waiting import waiting_for
from queuety.store.queries import runs
from queuety.store.transaction import Transaction
from queuety.turn.loading import Reader


def at_standstill(transaction: Transaction, root: str) -> bool:
    """Whether the run has ended, or only something from outside can move it on."""
    reader = Reader(transaction)
    family = [id for (id,) in transaction.all(runs.live_family, root=root)]
    rows = transaction.all(runs.load, ids=family)
    if any(has_mail for *_, has_mail in rows):
        return False
    if root not in family:
        return True
    members = {row[0]: reader.decode(row) for row in rows}
    if any(_is_working(transaction, run) for run in members.values()):
        return False
    return not _waits_for_time(members, root)


def _is_working(transaction: Transaction, run: Run) -> bool:
    """A task whose handler doesn't import, or whose queue is paused, is no work for us."""
    if run.status != "running":
        return False
    waits = describing.waits(transaction, run)
    return not any("reason" in wait and wait.get("status") != "limited" for wait in waits)


def _waits_for_time(family: dict[str, Run], id: str) -> bool:
    if (run := family.pop(id, None)) is None or run.position.paused:
        return False
    waits = waiting_for(run)
    kinds = {wait["kind"] for wait in waits}
    if "delay" in kinds or ("timer" in kinds and "event" not in kinds):
        return True
    tops = (strand.frames[-1] for strand in run.strands_under("") if strand.frames)
    children = [child for child, each in family.items() if each.position.origin.parent_id == id]
    if any(isinstance(top, DelayFrame) for top in tops):
        return True
    awaits_runs = kinds & {"runs", "for_each"}
    return bool(awaits_runs) and any(_waits_for_time(family, child) for child in children)
