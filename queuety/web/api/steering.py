"""The routes that start and change runs."""

from typing import Annotated, Any

from fastapi import Header, Query, Request

from queuety.client import Queuety
from queuety.client.results import RunStatus, Sent
from queuety.errors import InvalidInput, Refused
from queuety.web.api.messages import Dispatch, Fork, Key, Priority, Rewind, Send
from queuety.web.api.routing import Name, Reply, Run, changes, new_router
from queuety.web.bodies import Text, parse, parse_as
from queuety.web.paths import DEFINITION, RUN, root
from queuety.web.services import Client

router = new_router("Start and steer")

KeyHeader = Annotated[
    str | None,
    Header(alias="Idempotency-Key", min_length=1, description="A repeat changes nothing."),
]
KeyParameter = Annotated[str | None, Query(min_length=1)]
Force = Annotated[bool, Query(description="End at once: skip compensation and `finally`.")]


@router.post("/runs", **changes(RunStatus, Dispatch, 201))
def dispatch(request: Request, q: Client, text: Text, header: KeyHeader = None) -> Reply:
    """Start a run. With a key that was used before, give that run."""
    body = parse_as(text, Dispatch)
    version = None if body.version is None else str(body.version)
    key = _one_key(header, body.key)
    id = q.dispatch(
        body.name, body.payload, key=key, delay=body.delay, priority=body.priority, version=version
    )
    return _created(request, q, id)


@router.post(DEFINITION + "/runs", **changes(RunStatus, dict[str, Any], 201))
def dispatch_payload(
    request: Request,
    q: Client,
    name: Name,
    text: Text,
    header: KeyHeader = None,
    key: KeyParameter = None,
    delay: str | None = None,
    priority: Priority | None = None,
    version: str | None = None,
) -> Reply:
    """Start a run from a webhook: the body is the payload."""
    payload, chosen = parse(text, "The body"), _one_key(header, key)
    if payload is None:  # `dispatch` would read this as no payload at all
        raise InvalidInput('The body must be a JSON object, such as {"id": 1}, not null.')
    id = q.dispatch(name, payload, key=chosen, delay=delay, priority=priority, version=version)
    return _created(request, q, id)


# Before the other verbs, because an event may well be named `cancel`.
@router.post(RUN + "/events/{event:queuety_text}", **changes(Sent, Any))
def send_payload(
    q: Client,
    run: Run,
    event: str,
    text: Text,
    header: KeyHeader = None,
    event_key: KeyParameter = None,
    expect_state: str | None = None,
) -> Reply:
    """Send an event from a webhook: the body is its payload."""
    payload, key = parse(text, "The body"), _one_key(header, event_key)
    return Reply(q.send(run, event, payload, event_key=key, expect_state=expect_state))


@router.post(RUN + "/send", **changes(Sent, Send))
def send(q: Client, run: Run, text: Text, header: KeyHeader = None) -> Reply:
    """Send an event."""
    body = parse_as(text, Send)
    key = _one_key(header, body.event_key)
    return Reply(
        q.send(run, body.event, body.payload, event_key=key, expect_state=body.expect_state)
    )


@router.post(RUN + "/cancel", **changes(RunStatus))
def cancel(q: Client, run: Run, force: Force = False) -> Reply:
    """End a run and its child workflows."""
    return Reply(q.cancel(run, force=force))


@router.post(RUN + "/retry", **changes(RunStatus))
def retry(q: Client, run: Run) -> Reply:
    """Go on from where a run failed."""
    return Reply(q.retry(run))


@router.post(RUN + "/pause", **changes(RunStatus))
def pause(q: Client, run: Run) -> Reply:
    """Start nothing more of a run."""
    return Reply(q.pause(run))


@router.post(RUN + "/resume", **changes(RunStatus))
def resume(q: Client, run: Run) -> Reply:
    """Let a paused run go on."""
    return Reply(q.resume(run))


@router.post(RUN + "/rewind", **changes(RunStatus, Rewind))
def rewind(q: Client, run: Run, text: Text) -> Reply:
    """Take a run back to just after an entry, and let it go on."""
    return Reply(q.rewind(run, parse_as(text, Rewind).entry))


@router.post(RUN + "/fork", **changes(RunStatus, Fork, 201))
def fork(request: Request, q: Client, run: Run, text: Text) -> Reply:
    """Start a copy of a run as it was just after an entry, or as it is."""
    return _created(request, q, q.fork(run, parse_as(text, Fork).entry))


def _one_key(header: str | None, given: Key | None) -> Key | None:
    if header is None:
        return given
    key = header.encode("latin-1").decode(errors="backslashreplace")
    if given is not None and str(given) != key:
        raise Refused(f"Idempotency-Key is {key!r}, but the key is {given!r}. Give only one.")
    return key


def _created(request: Request, q: Queuety, id: str) -> Reply:
    return Reply(q.status(id), 201, {"Location": f"{root(request)}/api/runs/{id}"})
