"""Time and peak memory of reading large runs: `python -m benchmarks.reading [FOLDER] [CASE]...`.

Each command and each server is a process of its own, on SQLite. A FOLDER is kept, and the runs that
are in it already are not made again.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from http.client import HTTPConnection
from pathlib import Path

PASSES, ITEMS = 20_000, 100_000
LOOP = f"until: iteration == {PASSES - 1}, max_iterations: {PASSES}"
CASES = {
    "set": '{repeat: [{set: {items: "{{ state.items + [iteration] }}"}}], ' + LOOP + "}",
    "append": '{repeat: [{append: {items: "{{ iteration }}"}}], ' + LOOP + "}",
    "handler": '{repeat: [{call: "app:grow"}], ' + LOOP + "}",
    "fan-out": '{for_each: state.numbers, save_as: halves, steps: [{call: "app:halve"}]}',
}
HANDLERS = """
def grow(items, iteration):
    return {"items": [*items, iteration]}

def halve(item):
    return item / 2
"""
QUEUETY = (sys.executable, "-m", "queuety")
_MIB = 2**20


def finish(process: subprocess.Popen[bytes]) -> int:
    """Waits for it, and returns its peak memory in MiB."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss // 1024


def command(folder: Path, *words: str, keep: Path | None = None) -> str:
    began, size = time.perf_counter(), 0
    process = subprocess.Popen(
        (*QUEUETY, *words), cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    assert process.stdout
    with (keep or Path(os.devnull)).open("wb") as file:
        while chunk := process.stdout.read(_MIB):
            size += file.write(chunk)
    peak = finish(process)
    assert process.returncode == 0, words
    return f"{time.perf_counter() - began:.2f} s | {peak} MiB | {size / 1e6:,.1f} MB"


def request(port: int, path: str, method: str = "GET") -> str:
    began, size = time.perf_counter(), 0
    connection = HTTPConnection("127.0.0.1", port)
    connection.request(method, path)
    response = connection.getresponse()
    assert response.status < 300, (path, response.read())
    while chunk := response.read(_MIB):
        size += len(chunk)
    return f"{time.perf_counter() - began:.3f} s | | {size / 1e6:,.1f} MB"


def make(folder: Path, case: str) -> str:
    numbers = f"{{{{ range({ITEMS if case == 'fan-out' else 0}) | list }}}}"
    first = f'{{set: {{items: [], numbers: "{numbers}"}}}}'
    (folder / "app.py").write_text(HANDLERS)
    (folder / "w.yaml").write_text(f"workflow: w\nsteps: [{first}, {CASES[case]}]")
    return command(folder, "run", "w.yaml", "--key", "k", "--quiet")


def measure(folder: Path) -> Iterator[tuple[str, str]]:
    command(folder, "status", "w:k", "--json", keep=(status := folder / "status.json"))
    last = int(re.findall(r'"last_entry": (\d+)', status.read_text())[0])
    pages = [f"--limit 100 --after {after}" for after in (0, last - 100)]
    for words in (
        *(f"timeline w:k {option}" for option in ("", "--all", "--json")),
        *(f"timeline w:k --json {page}" for page in pages),
        *(f"trace w:k {option}" for option in ("", "--all", "--json")),
        *(f"trace w:k --json {page}" for page in pages),
        f"state-at w:k {last}",
        f"fork w:k {last // 2}",
    ):
        yield words, command(folder, *words.split())
    yield "export w:k", command(folder, "export", "w:k", keep=folder / "export.json")
    yield "import", command(folder, "import", "export.json", "--db", "copy.db")

    serve = (*QUEUETY, "serve", "--port", "0")
    server = subprocess.Popen(serve, cwd=folder, stderr=subprocess.PIPE)
    assert server.stderr
    try:
        port = int(server.stderr.readline().rpartition(b":")[2])
        api = "/api/runs/w:k"
        for path in (
            *("/runs/w:k", "/runs/w:k", f"/runs/w:k?entry={last // 2}"),
            *(f"{api}/{verb}" for verb in ("timeline", "trace", "export", f"state-at/{last}")),
            *(f"{api}/timeline?limit=100&after={after}" for after in (0, last - 100)),
            *(f"{api}/trace?limit=100&after={after}" for after in (0, last - 100)),
        ):
            yield f"GET {path}", request(port, path)
        yield f"POST {api}/fork", request(port, f"{api}/fork", "POST")
    finally:
        server.terminate()
        peak = finish(server)
    yield "the server, over all of these", f" | {peak} MiB | "


def main(root: Path, cases: list[str]) -> None:
    print("| run | what | time | peak memory | output |")
    for case in cases or CASES:
        if not (folder := root / case).exists():
            folder.mkdir(parents=True)
            print(f"| {case} | run | {make(folder, case)} |", flush=True)
        for what, figures in measure(folder):
            print(f"| {case} | {what} | {figures} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary).resolve(), sys.argv[2:])
