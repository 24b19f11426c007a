"""The overview, the list of runs, and the definitions."""

from fastapi import APIRouter, Request, Response

from queuety.errors import NotFound
from queuety.web.diagram.drawing import draw
from queuety.web.pages.forms import fields_of
from queuety.web.pages.rendering import redirect, render
from queuety.web.paths import DEFINITION
from queuety.web.services import Client, Debugging

router = APIRouter()

_RUNS_PER_PAGE = 50


@router.get("/")
def overview(request: Request, q: Client) -> Response:
    metrics = q.metrics("1h")
    return render(
        request,
        "overview.html",
        overview=q.overview(),
        metrics=metrics,
        peak=max((minute.succeeded + minute.failed for minute in metrics.minutes), default=0),
        failures=q.list_runs(status="failed", limit=5),
    )


@router.get("/runs")
def runs(
    request: Request,
    q: Client,
    debugger: Debugging,
    find: str = "",
    name: str = "",
    kind: str = "",
    status: str = "",
    parent_id: str = "",
    before: str = "",
) -> Response:
    if find.strip():
        return redirect(request, f"/runs/{debugger.summary(find.strip()).id}")
    filters = {"name": name, "kind": kind, "status": status, "parent_id": parent_id}
    given = {key: value for key, value in filters.items() if value}
    found = q.list_runs(**given, limit=_RUNS_PER_PAGE + 1, before=before or None)
    return render(
        request,
        "runs.html",
        runs=found[:_RUNS_PER_PAGE],
        has_more=len(found) > _RUNS_PER_PAGE,
        filters=filters,
        before=before,
        names=[each.name for each in q.definitions() if each.kind != "resources"],
    )


@router.get("/definitions")
def definitions(request: Request, q: Client) -> Response:
    return render(request, "definitions.html", definitions=q.definitions(), schedules=q.schedules())


@router.get(DEFINITION)
def definition(request: Request, q: Client, name: str, revision: str = "") -> Response:
    versions = q.versions(name)
    shown = next((each for each in versions if revision in ("", each.revision)), None)
    if shown is None:
        raise NotFound(f"That revision of {name} was run or imported, but never applied.")
    model = None if shown.kind == "resources" else q.definition(revision=shown.revision)
    return render(
        request,
        "definition.html",
        shown=shown,
        versions=versions,
        current=next((each.revision for each in q.definitions() if each.name == name), None),
        drawing=model and draw(model),
        fields=fields_of(model.input if model else None),
        schedules=[each for each in q.schedules() if each.name == name],
    )
