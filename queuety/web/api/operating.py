"""The routes for definitions, queues, schedules and metrics."""

import re
from typing import Annotated, Literal

from fastapi import Query
from fastapi.responses import PlainTextResponse

from queuety import graph
from queuety.client.results import DefinitionInfo, Metrics, Overview, QueueInfo, ScheduleInfo
from queuety.errors import InvalidInput, NotFound, did_you_mean
from queuety.web.api.messages import Paused
from queuety.web.api.routing import Name, Reply, changes, new_router, reads
from queuety.web.paths import DEFINITION
from queuety.web.services import Client

router = new_router("Operate")

_WINDOW = "^([0-9]{1,4}s?|[0-9]{1,3}m|(1?[0-9]|2[0-4])h|1d)$"
Window = Annotated[str, Query(description="Up to a day.", json_schema_extra={"pattern": _WINDOW})]


@router.get("/status", **reads(Overview))
def overview(q: Client) -> Reply:
    """The queues, the workers, and the runs in each status."""
    return Reply(q.overview())


@router.get("/metrics", **reads(Metrics))
def metrics(q: Client, window: Window = "1h") -> Reply:
    """Each handler's throughput, error rate and percentiles. Prometheus reads /metrics."""
    if not re.fullmatch(_WINDOW, window):
        raise InvalidInput(f"{window!r:.60} is not a window. Write 300s, 90m or 6h, up to 1d.")
    return Reply(q.metrics(window))


@router.get("/definitions", **reads(list[DefinitionInfo]))
def definitions(q: Client) -> Reply:
    """What is applied."""
    return Reply(q.definitions())


@router.get(DEFINITION, **reads(DefinitionInfo))
def definition(q: Client, name: Name) -> Reply:
    """What a name stands for now, with its YAML."""
    applied = {each.name: each for each in q.definitions()}
    if name not in applied:
        raise NotFound(f"No definition named {name!r} is applied.{did_you_mean(name, applied)}")
    return Reply(applied[name])


@router.get(DEFINITION + "/versions", **reads(list[DefinitionInfo]))
def versions(q: Client, name: Name) -> Reply:
    """All that was ever applied under a name, latest first."""
    return Reply(q.versions(name))


@router.get(DEFINITION + "/graph", **reads(str, "text/plain"))
def diagram(
    q: Client, name: Name, format: Literal["mermaid", "dot"] = "mermaid"
) -> PlainTextResponse:
    """A definition's diagram, as text."""
    # Not `q.graph`, which would also take the name of a file on the server.
    draw = graph.mermaid if format == "mermaid" else graph.dot
    return PlainTextResponse(draw(q.definition(name)))


@router.get("/queues", **reads(list[QueueInfo]))
def queues(q: Client) -> Reply:
    """The queues that have tasks or are paused."""
    return Reply(q.overview().queues)


@router.post("/queues/{queue:queuety_text}/pause", **changes(Paused))
def pause_queue(q: Client, queue: str) -> Reply:
    """Let no worker take a queue's tasks."""
    q.pause_queue(queue)
    return Reply(Paused(queue, True))


@router.post("/queues/{queue:queuety_text}/resume", **changes(Paused))
def resume_queue(q: Client, queue: str) -> Reply:
    """Let workers take a queue's tasks again."""
    q.resume_queue(queue)
    return Reply(Paused(queue, False))


@router.get("/schedules", **reads(list[ScheduleInfo]))
def schedules(q: Client) -> Reply:
    """Every schedule, with its next slot."""
    return Reply(q.schedules())


@router.post("/schedules/{name:queuety_name}/pause", **changes(Paused))
def pause_schedule(q: Client, name: Name) -> Reply:
    """Pause all of a workflow's schedules."""
    q.pause_schedule(name)
    return Reply(Paused(name, True))


@router.post("/schedules/{name:queuety_name}/resume", **changes(Paused))
def resume_schedule(q: Client, name: Name) -> Reply:
    """Resume them. The slots that passed meanwhile are not made up for."""
    q.resume_schedule(name)
    return Reply(Paused(name, False))
