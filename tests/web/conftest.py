import socket
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest
import uvicorn

from queuety.web import create_app
from tests.support.project import eventually

DEFINITIONS = """
machine: review
version: 2
events:
  approve:
    type: object
    required: [by]
    properties:
      by: {type: string}
      score: {type: integer}
      level: {enum: [low, 2]}
      urgent: {type: boolean}
      tags: {type: array}
states:
  open:
    on:
      approve: {to: done, save_as: verdict}
      cancel: {set: {asked: true}}
  done: {terminal: completed}
---
workflow: greet
input:
  type: object
  required: [name]
  properties: {name: {type: string}}
schedule: {cron: "0 3 1 1 *", payload: {name: nobody}}
steps:
  - call: app:greet
---
workflow: gather
steps:
  - name: both
    parallel:
      - set: {a: 1}
      - call: app:fragile
        max_attempts: 2
        backoff: 0
  - set: {done: true}
---
workflow: talk
steps:
  - call: app:say
    with: {word: first}
  - wait_for: go
  - call: app:say
    with: {word: "second\\nline"}
---
workflow: spread
steps:
  - name: items
    for_each: state.numbers
    save_as: halves
    steps:
      - set: {seen: "{{ item }}"}
      - call: app:halve
        max_attempts: 1
        catch: []
"""

HANDLERS = """
def greet(name, ctx):
    logging.getLogger("app").warning("greeting %s", name)
    ctx.emit(name)
    ctx.put_artifact("pages/hello.html", f"<p>{name}</p>")
    ctx.put_artifact("logs", b"\\x00\\xff")
    return {"greeting": f"Hello {name}"}

def fragile(reason="the ledger is down"):
    if not marks("mended"):
        raise ConnectionError(reason)
    return {"b": 2}

def say(word, ctx):
    ctx.emit(word)

def halve(item):
    if item < 0:
        raise ValueError(f"{item} is negative")
    return item / 2
"""


@contextmanager
def _serving(app):
    # With its protocol named, asyncio turns off the delay on small writes.
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: server.started)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serve():
    """Serves an application on a free port of this machine, and gives a client for it."""
    with ExitStack() as stack:
        yield lambda app: stack.enter_context(_serving(app))


@pytest.fixture
def site(local_project):
    local_project.apply(DEFINITIONS, HANDLERS)
    return local_project


@pytest.fixture
def any_site(project):
    """On each database."""
    project.apply(DEFINITIONS, HANDLERS)
    return project


@pytest.fixture
def http(site, serve):
    return serve(create_app(site.q))
