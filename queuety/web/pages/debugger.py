"""The page of one run."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from queuety.client.debugging import ITEMS_SHOWN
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

Count = Annotated[int, Query(ge=0, le=2**53)]


@dataclass
class Offer:
    """An event that can be sent from the page."""

    event: str
    fields: list[Field]
    awaited: bool
    expect_state: str | None  # so that an old page can't approve what its reader hasn't seen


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
    has_error = bool(summary.error or summary.cleanup_error)
    picks_failure = has_error and "entry" not in request.query_params
    view = debugger.view(summary.id, entry or None, items, picks_failure)
    picked, page = view.picked, view.page
    keeps_detail = bool(seen and entry) and debugger.is_unchanged(summary.id, entry, seen)
    status, drawing = q.status(summary.id), draw(view.definition)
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
        details=debugger.details(summary.id, picked) if picked and not keeps_detail else None,
        artifacts=[] if picked else q.artifacts(summary.id),
        drawing=drawing,
        marks=drawing and mark(drawing, status, view),
        axis=axis_of(status, page.entries, reaches_now=page.later is None),
        offers=_offers(status, view.definition),
    )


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
