"""A user's project in a temporary folder, with its database."""

import importlib
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
import uuid
from contextlib import contextmanager, suppress

from sqlalchemy import create_engine

from queuety import Queuety
from queuety.worker.settings import Settings

# Every handlers' module starts with this. `mark` works across processes.
PRELUDE = """
import asyncio, json, logging, os, time
from pathlib import Path
import queuety

HERE = Path(__file__).parent

def mark(name, value=None):
    with (HERE / f"{name}.marks").open("a") as file:
        file.write(json.dumps(value) + "\\n")

def marks(name):
    path = HERE / f"{name}.marks"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

def hold_until(name):
    while not marks(name):
        time.sleep(0.01)
"""


def eventually(condition, timeout=60):
    """Wait for a condition, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


@contextmanager
def engine_for(db):
    """The application's own engine."""
    url = db.replace("postgresql:", "postgresql+psycopg:") if "://" in db else f"sqlite:///{db}"
    engine = create_engine(url)
    try:
        yield engine
    finally:
        engine.dispose()


class Clock:
    def __init__(self, now=None):
        self.now = time.time() if now is None else now

    def __call__(self):
        return self.now


class Project:
    """In definitions, `app:NAME` names a handler of this project's own module."""

    def __init__(self, folder, db):
        self.folder, self.db = folder, db
        self.module = f"app_{uuid.uuid4().hex[:8]}"
        self.q = Queuety(db, app_dir=folder)
        self.clock = None
        self._processes = []
        (folder / "definitions").mkdir(exist_ok=True)

    def write(self, definitions, handlers=None, file="main.yaml"):
        source = self.folder / f"{self.module}.py"
        if handlers is not None or not source.exists():
            source.write_text(PRELUDE + textwrap.dedent(handlers or ""))
            importlib.invalidate_caches()
        path = self.folder / "definitions" / file
        path.write_text(textwrap.dedent(definitions).replace("app:", f"{self.module}:"))
        return path

    def apply(self, definitions, handlers=None, **options):
        self.write(definitions, handlers)
        return self.q.apply(self.folder / "definitions", **options)

    def mark(self, name, value=None):
        importlib.import_module(self.module).mark(name, value)

    def marks(self, name):
        return importlib.import_module(self.module).marks(name)

    def finish(self, name, payload=None, **options):
        """Dispatch, drain, and return the status."""
        run = self.q.dispatch(name, payload)
        self.drain(**options)
        return self.q.status(run)

    def drain(self, **options):
        """With a frozen clock, it stops when nothing more is due."""
        if self.clock:
            self.q._work(Settings(**options), until=lambda: True)
        else:
            self.q.work(drain=True, **options)

    def freeze_clock(self, now=None):
        self.clock = self.q.database.dialect.clock = Clock(now)

    def advance(self, seconds):
        self.clock.now += seconds
        self.drain()

    def kinds(self, run):
        return [entry.kind for entry in self.q.timeline(run)]

    @contextmanager
    def working(self, **options):
        """A worker on a thread."""
        stop = threading.Event()
        thread = threading.Thread(target=self.q.work, kwargs={"stop": stop, "grace": 1, **options})
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def cli(self, *arguments, **options):
        return subprocess.run(
            **self._command(arguments) | options, capture_output=True, timeout=100
        )

    def spawn(self, *arguments):
        """Start a command in a process group of its own. `log_of` has its standard error."""
        with (self.folder / f"process-{len(self._processes)}.log").open("w") as log:
            process = subprocess.Popen(
                **self._command(arguments), stderr=log, start_new_session=True
            )
        self._processes.append(process)
        return process

    def log_of(self, process):
        return (self.folder / f"process-{self._processes.index(process)}.log").read_text()

    def close(self):
        for process in self._processes:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self.q.close()
        with suppress(ValueError):
            sys.path.remove(self.q.app_dir)

    def _command(self, arguments):
        return {
            "args": [sys.executable, "-m", "queuety", *map(str, arguments)],
            "cwd": self.folder,
            "env": {**os.environ, "QUEUETY_DB": str(self.db)},
            "text": True,
        }
