import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner

from queuety.cli import main

HANDLERS = r"""
HOSTILE = "\x1b[31m\x9b2J\x07\r[bold]x[/bold]\u202e"

def greet(ctx, name="world"):
    logging.info("greeting %s", name)
    ctx.emit({"token": name})
    ctx.put_artifact("card", f"Dear {name}")
    ctx.put_artifact("blob", b"\x00\xff")
    return {"greeting": f"Hello, {name}"}

def fragile():
    if not marks("mended"):
        raise ValueError("the well is dry")

def hostile(ctx):
    logging.warning(HOSTILE)
    ctx.emit(HOSTILE)
    raise ValueError(HOSTILE)

def item(item):
    logging.info("item %s", item)
    if item == 333:
        raise KeyError("lost item")
    return item
"""

DEFINITIONS = """
workflow: hello
description: Greets someone.
input: {type: object, properties: {name: {type: string}}}
steps:
  - call: app:greet
---
workflow: fragile
steps:
  - {call: "app:fragile", max_attempts: 1}
---
workflow: hostile
steps:
  - {call: "app:hostile", max_attempts: 1}
---
workflow: fan
steps:
  - for_each: "{{ range(600) | list }}"
    save_as: items
    steps: [{call: "app:item", max_attempts: 1, catch: []}]
---
workflow: asks
steps:
  - wait_for: answer
---
machine: door
states:
  shut: {on: {push: open}}
  open: {on: {pull: shut, brick: gone}}
  gone: {terminal: completed}
"""


class Cli:
    """Runs a command in this process, and checks its exit status."""

    def __init__(self, project):
        self.project = project

    def __call__(self, *arguments, status=0, input=None):
        result = CliRunner().invoke(
            main, list(map(str, arguments)), input=input, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def on_terminal(self, *arguments):
        """What a real process writes to a terminal of 80 columns."""
        ours, theirs = os.openpty()
        command = self.project._command(arguments)
        command["env"].update(COLUMNS="80", NO_COLOR="1")
        with subprocess.Popen(**command, stdout=theirs, stderr=theirs):
            os.close(theirs)
            data = b""
            with suppress(OSError):  # how Linux says that the other side has closed
                while chunk := os.read(ours, 65536):
                    data += chunk
        os.close(ours)
        return data.decode().replace("\r\n", "\n")


@pytest.fixture
def bare(local_project, monkeypatch):
    """The command line in an empty project."""
    monkeypatch.chdir(local_project.folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("QUEUETY_DB", "QUEUETY_APP_DIR", "QUEUETY_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    return Cli(local_project)


@pytest.fixture
def cli(bare):
    """The command line in a project where DEFINITIONS are applied."""
    bare.project.apply(DEFINITIONS, HANDLERS)
    return bare
