"""What the pages' buttons do."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from queuety.web.bodies import Form
from queuety.web.pages.forms import payload_from
from queuety.web.pages.rendering import redirect
from queuety.web.paths import DEFINITION, RUN, segment
from queuety.web.services import Client, Debugging

router = APIRouter()

Switch = Literal["pause", "resume"]


@router.post(DEFINITION + "/runs")
def dispatch(request: Request, q: Client, name: str, form: Form) -> Response:
    payload = payload_from(form, q.definition(name).input)
    key, delay, priority = (form.get(each) or None for each in ("key", "delay", "priority"))
    id = q.dispatch(name, payload, key=key, delay=delay, priority=priority)
    return redirect(request, f"/runs/{id}")


@router.post(RUN + "/send")
def send(request: Request, q: Client, debugger: Debugging, run: str, form: Form) -> Response:
    event, definition = form.get("event", ""), q.definition(revision=debugger.summary(run).revision)
    payload = payload_from(form, definition.events.get(event))
    sent = q.send(run, event, payload, expect_state=form.get("expect_state"))
    return redirect(request, f"/runs/{sent.run_id}")


@router.post(RUN + "/rewind")
def rewind(request: Request, q: Client, run: str, form: Form) -> Response:
    return redirect(request, f"/runs/{q.rewind(run, form.get('entry', '')).id}")


@router.post(RUN + "/fork")
def fork(request: Request, q: Client, run: str, form: Form) -> Response:
    return redirect(request, f"/runs/{q.fork(run, form.get('entry'))}")


@router.post(RUN + "/cancel")
def cancel(request: Request, q: Client, run: str, force: bool = False) -> Response:
    return redirect(request, f"/runs/{q.cancel(run, force=force).id}")


@router.post(RUN + "/{verb}")
def steer(request: Request, q: Client, run: str, verb: Literal["retry", Switch]) -> Response:
    return redirect(request, f"/runs/{getattr(q, verb)(run).id}")


@router.post("/queues/{queue:queuety_text}/{verb}")
def switch_queue(request: Request, q: Client, queue: str, verb: Switch) -> Response:
    (q.pause_queue if verb == "pause" else q.resume_queue)(queue)
    return redirect(request, "/")


@router.post("/schedules/{name:queuety_name}/{verb}")
def switch_schedule(request: Request, q: Client, name: str, verb: Switch) -> Response:
    (q.pause_schedule if verb == "pause" else q.resume_schedule)(name)
    return redirect(request, f"/definitions/{segment(name)}")
