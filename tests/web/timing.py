"""Prints the timings in docs/web.md: `python -m tests.web.timing [RUNS]`. It is not a test."""

import logging
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil

from tests.support.project import Project
from tests.web.conftest import DEFINITIONS, HANDLERS

MORE = """
---
workflow: instant
steps: [{set: {a: 1}}]
---
workflow: long
steps: [{repeat: [{set: {n: "{{ iteration }}"}}], until: iteration == 9999, max_iterations: 10000}]
"""


def fill(project, runs):
    project.apply(DEFINITIONS + MORE, HANDLERS)
    numbers = [-n if n % 10_000 == 77 else n for n in range(100_000)]
    samples = {
        "a small run": project.finish("gather"),
        "a loop of 10,000 passes": project.finish("long"),
        "a fan-out of 100,000": project.finish("spread", {"numbers": numbers}),
    }
    for _ in range(runs // 10_000):
        project.q.dispatch_many("instant", [{}] * 10_000)
    return samples


def report(http, label, path, method="GET", times=20):
    spans = []
    for _ in range(times + 1):
        began = time.perf_counter()
        response = http.request(method, path).raise_for_status()
        spans.append((time.perf_counter() - began) * 1000)
    figures = f"{spans[0]:,.1f} | {statistics.median(spans[1:]):,.1f} | {len(response.content):,}"
    print(f"| {label} | {figures} |", flush=True)


def measure(http, server, samples):
    print("| request | first, ms | median after, ms | bytes |")
    for path in ("/", "/runs", "/runs?status=failed", "/runs?name=gather", "/runs?kind=machine"):
        report(http, path, path)
    for path in ("/api/runs", "/metrics"):
        report(http, path, path)
    http.post("/api/definitions/review/runs?key=k")
    report(http, "dispatch", "/api/definitions/review/runs", "POST")
    report(http, "send", "/api/runs/review:k/events/cancel", "POST")
    for label, run in samples.items():
        report(http, f"{label}: page", f"/runs/{run.id}")
        report(http, f"{label}: an entry", f"/runs/{run.id}?entry={run.last_entry // 2}")
        report(http, f"{label}: poll", f"/runs/{run.id}?seen={run.last_entry}")
        report(http, f"{label}: status", f"/api/runs/{run.id}")
        print(f"The server holds {psutil.Process(server.pid).memory_info().rss >> 20} MiB.")
    for label, run in samples.items():
        report(http, f"{label}: timeline", f"/api/runs/{run.id}/timeline", times=1)
        report(http, f"{label}: trace", f"/api/runs/{run.id}/trace", times=1)


def main(runs):
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder), f"{folder}/queuety.db")
        samples = fill(project, runs)
        command = [sys.executable, "-m", "queuety", "serve", "--db", project.db, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"http\S+", server.stderr.readline())[0]
                measure(httpx.Client(base_url=url, trust_env=False, timeout=300), server, samples)
            finally:
                server.terminate()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
