"""A child is dismissed when no step wants it any more. Cleanup still waits for it to stop.

Until the child answers, a part stands for it, and counts in `Position.children_stopping`.
"""

from functools import partial

from queuety.engine.run import Run
from queuety.records.inputs import Abandon, Cancel, RunEnded
from queuety.records.position import Watcher
from queuety.values import loads

_DISMISSED = "dismissed:"


def dismiss(
    run: Run, child: str, watcher: Watcher, awaited: bool, has_failed: bool = False
) -> None:
    """Cancel a child, or abandon one that has failed."""
    command = Abandon if has_failed else partial(Cancel, unless_failed=True)
    run.outbox.append((child, command(by=run.id, watcher=watcher if awaited else None)))
    if awaited:
        _await_stop(run, child, watcher, has_failed)


def handle_child_end(run: Run, end: RunEnded) -> None:
    """Keep the error of an ended child's compensation, and wait for its last handlers."""
    if error := end.undo_error:
        message = f"a compensation of the child run {end.run} failed: {error['message']}"
        run.position.cleanup_error = {**error, "message": message}
    if end.still_busy:
        _await_stop(run, end.run, Watcher(run.id, end.strand, end.of), end.status == "failed")


def forget_dismissed(run: Run, ticket: int) -> bool:
    """Returns whether the run was waiting for the child of that step to stop."""
    if not (run.position.children_stopping and run.parts.find(key := f"{_DISMISSED}{ticket}")):
        return False
    run.parts.drop(key)
    run.position.children_stopping -= 1
    return True


def dismiss_again(run: Run, awaited: bool) -> None:
    """Repeat the commands after a rewind, which may have undone the children's answers."""
    for child, watcher, has_failed in dismissed(run):
        forget_dismissed(run, watcher.ticket)
        if awaited:
            dismiss(run, child, watcher, awaited, has_failed)


def dismissed(run: Run) -> list[tuple[str, Watcher, bool]]:
    """The children that have yet to answer, each with whether it had failed."""
    parts = run.parts.scan(_DISMISSED, loads)
    return [(child, Watcher(run.id, strand, of), failed) for child, strand, of, failed in parts]


def _await_stop(run: Run, child: str, watcher: Watcher, has_failed: bool) -> None:
    forget_dismissed(run, watcher.ticket)
    part = [child, watcher.strand, watcher.ticket, has_failed]
    run.parts.put(f"{_DISMISSED}{watcher.ticket}", part)
    run.position.children_stopping += 1
