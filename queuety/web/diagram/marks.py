"""Where a run has been on its diagram, and where it is."""

from dataclasses import dataclass, field

from queuety.client.debugging import View
from queuety.client.results import RunSummary
from queuety.graph import Edge
from queuety.graph.model import ANY_STATE, END, START
from queuety.history.executions import Status
from queuety.web.diagram.drawing import Drawing

_URGENCY = ("failed", "retrying", "active", "recovered", "completed", "cancelled", "skipped")
_TRIGGERS = {"timer": "after", "done": "on done", "error": "on error"}
_WAITS = ("delay", "wait_for", "wait_for_runs")


@dataclass
class Mark:
    status: str
    entry: int | None = None  # the timeline entry that a click on the node shows
    count: int = 1


@dataclass
class Marks:
    nodes: dict[str, Mark] = field(default_factory=dict)
    edges: set[Edge] = field(default_factory=set)


def mark(drawing: Drawing, run: RunSummary, view: View) -> Marks:
    marks = Marks({START: Mark("completed")})
    edges = [arrow.edge for arrow in drawing.arrows]
    if run.current_state is not None:
        _mark_machine(marks, edges, run, view)
    else:
        _mark_steps(marks, run, view)
        _mark_junctions(marks, [figure.node.id for figure in drawing.figures], run, view)
        marks.edges = {edge for edge in edges if _was_taken(edge, marks, view)}
    return marks


def shown_status(status: str, kind: str, run: RunSummary) -> str:
    """A step's status, where an unfinished one shows that its run is paused or has ended."""
    if status not in ("active", "retrying"):
        return status
    if run.status == "paused":
        return "paused"
    if run.finished_at:
        return "stopped"
    return "waiting" if kind in _WAITS else status


def _mark_machine(marks: Marks, edges: list[Edge], run: RunSummary, view: View) -> None:
    marks.nodes |= {state: Mark("completed", entry) for state, entry in view.latest_visits.items()}
    if here := marks.nodes.get(run.current_state or ""):
        here.status = "active" if run.status == "running" else run.status
        marks.edges |= {edge for edge in edges if edge.source == START}
    for source, target, trigger in view.moves:
        if taken := _edges_of(edges, source, target, trigger):
            marks.edges |= taken
        else:
            marks.nodes[ANY_STATE] = Mark("completed")
            marks.edges |= _edges_of(edges, ANY_STATE, target, trigger)


def _edges_of(edges: list[Edge], source: str, target: str, trigger: str) -> set[Edge]:
    words = (f"{trigger} ", f"{_TRIGGERS.get(trigger, trigger)} ")
    between = (edge for edge in edges if (edge.source, edge.target) == (source, target))
    return {edge for edge in between if f"{edge.label} ".startswith(words)}


def _mark_steps(marks: Marks, run: RunSummary, view: View) -> None:
    for path, counts in view.counts.items():
        status, kind = min(counts, key=_URGENCY.index), view.definition.steps[path].kind
        times = counts.total() - counts[Status.SKIPPED]
        marks.nodes[path] = Mark(
            shown_status(status, kind, run), view.examples.get((path, status)), times
        )


def _mark_junctions(marks: Marks, ids: list[str], run: RunSummary, view: View) -> None:
    """Mark the end, joins, `if`s and `finally`, which have no entries of their own."""
    for id in ids:
        path, _, role = id.rpartition("#")
        if id == END:
            reached = run.status == "completed"
        elif role == "join":
            reached = "completed" in view.counts.get(path, ())
        elif role == "finally":
            reached = any(each.startswith(path) for each in view.counts)
        else:
            reached = role == "if" and path in view.counts
        if reached:
            marks.nodes[id] = Mark("completed")


def _was_taken(edge: Edge, marks: Marks, view: View) -> bool:
    source, target = marks.nodes.get(edge.source), marks.nodes.get(edge.target)
    if source is None or target is None or "skipped" in (source.status, target.status):
        return False
    if edge.source.endswith("#if") and edge.label == "no":
        return "skipped" in view.counts[edge.source.removesuffix("#if")]
    ended_well = "completed" in view.counts.get(edge.source, ("completed",))
    step = view.definition.steps.get(edge.source)
    return ended_well or edge.dashed or bool(step and step.children())
