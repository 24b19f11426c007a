"""What a run waits for, in words."""

from collections.abc import Sequence

from queuety.cli.views.times import dated
from queuety.client.results import Record
from queuety.text import escape, preview, shorten

_MOST = 10
_MEMBERS = {"runs": "runs", "parallel": "branches", "for_each": "items"}


def waits_view(waits: Sequence[Record]) -> list[str]:
    """A few lines for each wait. Those that something holds back come first."""
    lines = []
    for wait in sorted(waits, key=lambda wait: "reason" not in wait)[:_MOST]:
        step = f"{wait.step}: " if "step" in wait else ""
        lines.append(escape(step + _awaited(wait)))
        lines += [f"  {escape(each)}" for each in _particulars(wait)]
    if len(waits) > _MOST:
        lines.append(f"and {len(waits) - _MOST:,} more")
    return lines


def _awaited(wait: Record) -> str:
    match wait.kind:
        case "task" if wait.get("status") == "running":
            return f"attempt {wait.attempt} to finish, on worker {wait.worker}"
        case "task":
            return f"a worker on the queue {wait.queue}"
        case "retry":
            return f"a retry, attempt {wait.attempt}"
        case "event":
            return f"the event {' or '.join(wait.events)}"
        case "delay":
            return "a delay to end" if "step" in wait else "its time to start"
        case "timer":
            return "a timer" if wait.to is None else f"a timer that leads to {wait.to}"
        case "runs" if "total" not in wait:
            return "its child workflow to end"
        case "runs" | "parallel" | "for_each":
            need = f", {wait.need:,} needed" if wait.get("need", wait.total) != wait.total else ""
            return f"{wait.done:,} of {wait.total:,} {_MEMBERS[wait.kind]} done{need}"
        case "handlers":
            return "its children to stop" if "runs" in wait else "its running handlers to finish"
        case "resume":
            return "someone to resume it"
        case "parent":
            return "its parent, which has failed, to be retried or cancelled"
    return str(wait.kind)


def _particulars(wait: Record) -> list[str]:
    lines = list(wait.get("runs", ())[:_MOST])
    if handler := wait.get("handler"):
        lines.append(f"handler {handler}")
    if until := wait.get("until"):
        lines.append(f"{'gives up' if wait.kind in ('event', 'runs') else 'due'} {dated(until)}")
    if (progress := wait.get("progress")) is not None:
        lines.append(f"progress {preview(progress)}")
    if reason := wait.get("reason"):
        lines.append(f"held back: {shorten(reason, 1000)}")
    return lines
