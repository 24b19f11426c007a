"""The page of one run."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from queuety.client.debugging import ITEMS_SHOWN, Line, View
from queuety.client.results import RunSummary
from queuety.definitions.model import Definition
from queuety.web.diagram.drawing import draw
from queuety.web.diagram.marks import mark
from queuety.web.pages.forms import Field, fields_of
from queuety.web.pages.rendering import render
from queuety.web.pages.time_axis import axis_of
from queuety.web.paths import RUN
from queuety.web.services import Client, Debugging

router = APIRouter()

_LINES_PER_PAGE = 200
Count = Annotated[int, Query(ge=0, le=2**53)]


@dataclass
class Offer:
    """An event that can be sent from the page."""

    event: str
    fields: list[Field]
    awaited: bool
    expect_state: str | None  # so that an old page can't approve what its reader hasn't seen


@dataclass
class Page:
    lines: list[Line]
    earlier: int | None  # an entry on the page before
    later: int | None


@router.get(RUN)
def show(
    request: Request,
    q: Client,
    debugger: Debugging,
    run: str,
    entry: Count = 0,
    items: Count = 0,
    seen: Count = 0,
) -> Response:
    """A live page asks again with `seen`, the last entry that it shows."""
    summary = debugger.summary(run)
    if seen == summary.last_entry and summary.status != "running":
        return Response(status_code=204)
    view = debugger.view(summary.id, entry or None, items)
    is_troubled = summary.error or summary.cleanup_error
    picked = entry or (view.failure if is_troubled and "entry" not in request.query_params else 0)
    keeps_detail = bool(seen and entry) and _is_settled(view, entry, seen)
    status, drawing, page = q.status(summary.id), draw(view.definition), _page(view.lines, picked)
    status.last_entry = summary.last_entry  # the oldest of these reads, so that none stays stale
    return render(
        request,
        "run.html",
        run=status,
        view=view,
        page=page,
        picked=picked,
        parameters={"entry": entry or None, "items": items or None},
        items_shown=ITEMS_SHOWN,
        keeps_detail=keeps_detail,
        moment=debugger.moment(summary.id, picked) if picked and not keeps_detail else None,
        artifacts=[] if picked else q.artifacts(summary.id),
        drawing=drawing,
        marks=drawing and mark(drawing, status, view),
        axis=axis_of(status, page.lines, reaches_now=page.later is None),
        offers=_offers(status, view.definition),
    )


def _is_settled(view: View, entry: int, seen: int) -> bool:
    """Whether there is no more to say of an entry than there was when the page was drawn."""
    execution = view.lines[_place_of(view.lines, entry)].execution
    news = view.lines[_place_of(view.lines, seen + 1) :]
    if any(line.kind == "rewound" or (execution and line.execution is execution) for line in news):
        return False
    return execution is None or execution.status not in ("active", "retrying")


def _place_of(lines: list[Line], entry: int) -> int:
    return bisect_left(lines, entry, key=lambda line: line.id)


def _page(lines: list[Line], picked: int | None) -> Page:
    """Pages are counted from the end, so that the last one is full."""
    behind = len(lines) - 1 - _place_of(lines, picked) if picked else 0
    end = len(lines) - behind // _LINES_PER_PAGE * _LINES_PER_PAGE
    start = max(end - _LINES_PER_PAGE, 0)
    earlier, later = lines[start - 1 : start], lines[end : end + 1]
    return Page(lines[start:end], earlier[0].id if start else None, later[0].id if later else None)


def _offers(run: RunSummary, definition: Definition) -> list[Offer]:
    if run.finished_at or run.ending:
        return []
    waits = [wait for wait in run.waiting_for if wait["kind"] == "event"]
    awaited = {event for wait in waits for event in wait["events"]}
    valid = definition.known_events if run.available_events is None else run.available_events
    is_at_rest = any("step" not in wait for wait in waits)
    state = run.current_state if is_at_rest else None
    return [
        Offer(event, fields_of(definition.events.get(event)), event in awaited, state)
        for event in sorted({*awaited, *valid}, key=lambda event: (event not in awaited, event))
    ]
