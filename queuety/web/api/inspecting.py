"""The routes that look at runs."""

from typing import Annotated, Any, Literal

from fastapi import Header, Path, Query, Request, Response
from fastapi.responses import StreamingResponse

from queuety.client import exports
from queuety.client.json_streams import json_chunks
from queuety.client.results import Artifact, LogLine, RunStatus, RunSummary, Trace
from queuety.client.timelines import Span, open_timeline, records
from queuety.client.tracing import trace_json
from queuety.values import encode
from queuety.web.api.messages import Export, TimelineEntry
from queuety.web.api.routing import JSON, Reply, Run, StreamedReply, new_router, reads
from queuety.web.api.streaming import chunk_events
from queuety.web.paths import RUN, root, segment
from queuety.web.services import Client, Debugging

router = new_router("Look inside")

Status = Literal["running", "waiting", "paused", "completed", "failed", "cancelled"]
After = Annotated[int, Query(ge=0, le=2**53, description="Only what comes after this id.")]
Limit = Annotated[int | None, Query(ge=1, le=2**53, description="At most so many entries.")]
LastEventId = Annotated[int | None, Header(alias="Last-Event-ID", ge=0, le=2**53)]
_BYTES, _TEXT, _EVENTS = "application/octet-stream", "text/plain", "text/event-stream"


@router.get("/runs", **reads(list[RunSummary]))
def list_runs(
    request: Request,
    q: Client,
    name: str | None = None,
    kind: Literal["workflow", "machine"] | None = None,
    status: Status | None = None,
    parent_id: str | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    before: Annotated[str | None, Query(description="The last id of the page before.")] = None,
) -> Reply:
    """Runs, newest first. The `Link` header leads to the next page."""
    runs = q.list_runs(
        name=name, kind=kind, status=status, parent_id=parent_id, limit=limit + 1, before=before
    )
    reply = Reply(runs[:limit])
    if len(runs) > limit:
        query = request.url.include_query_params(before=runs[limit - 1].id).query
        reply.headers["Link"] = f'<{root(request)}/api/runs?{query}>; rel="next"'
    return reply


# Before the other routes, because an artifact may well be named `logs`.
@router.get(RUN + "/artifacts/{key:queuety_text}", **reads(Any, _BYTES, _TEXT, JSON))
def artifact(q: Client, run: Run, key: str) -> Response:
    """An artifact's content, always as a download."""
    content, headers = q.artifacts(run, key), _download(key.rpartition("/")[2] or "artifact")
    if isinstance(content, bytes | str):
        return Response(content, 200, headers, _BYTES if isinstance(content, bytes) else _TEXT)
    return Response(encode(content), 200, headers, JSON)


@router.get(RUN + "/artifacts", **reads(list[Artifact]))
def artifacts(q: Client, run: Run) -> Reply:
    """What a run's handlers have stored beside it."""
    return Reply(q.artifacts(run))


@router.get(RUN + "/timeline", **reads(list[TimelineEntry]))
def timeline(
    request: Request, q: Client, run: Run, after: After = 0, limit: Limit = None
) -> Response:
    """All that happened to a run, oldest first. With `limit`, `Link` leads to the next page."""
    found, span = open_timeline(q.database, run, after, limit)
    link = _next_page(request, f"/api/runs/{found.run_id}/timeline", span)
    return StreamedReply(json_chunks(records(found, span)), link)


@router.get(RUN + "/trace", **reads(Trace))
def trace(request: Request, q: Client, run: Run, after: After = 0, limit: Limit = None) -> Response:
    """Every step, attempt, event, log line and chunk; or those that began in `limit` entries."""
    found, span = open_timeline(q.database, run, after, limit)
    link = _next_page(request, f"/api/runs/{found.run_id}/trace", span)
    return StreamedReply(trace_json(q.histories, found.run_id, after, limit), link)


@router.get(RUN + "/state-at/{entry}", **reads(dict[str, Any]))
def state_at(q: Client, run: Run, entry: Annotated[int, Path(ge=1)]) -> Reply:
    """The state just after an entry of the timeline."""
    return Reply(q.state_at(run, entry))


@router.get(RUN + "/logs", **reads(list[LogLine]))
def logs(q: Client, run: Run, after: After = 0) -> Reply:
    """What a run's handlers have logged."""
    return Reply(list(q.follow(run, kinds=("log",), after=after, timeout=0)))


@router.get(RUN + "/export", **reads(Export))
def export(q: Client, run: Run) -> Response:
    """A run with its history and its definitions, for `queuety import`."""
    exported = exports.export(q.database, run)
    return StreamedReply(json_chunks(exported), _download(f"{exported['run'].id}.json"))


@router.get(RUN + "/stream", **reads(Any, _EVENTS))
def stream(
    q: Client, debugger: Debugging, run: Run, after: After = 0, last_seen: LastEventId = None
) -> Response:
    """A run's chunks, past and to come, as server-sent events. The last is named `end`."""
    events = chunk_events(q, debugger, debugger.summary(run).id, last_seen or after)
    return StreamingResponse(events, headers={"X-Accel-Buffering": "no"}, media_type=_EVENTS)


@router.get(RUN, **reads(RunStatus))
def status(q: Client, run: Run) -> Reply:
    """One run."""
    return Reply(q.status(run))


def _next_page(request: Request, path: str, span: Span) -> dict[str, str]:
    if span.next_after is None:
        return {}
    query = request.url.include_query_params(after=span.next_after).query
    return {"Link": f'<{root(request)}{path}?{query}>; rel="next"'}


def _download(name: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{segment(name)}"}
