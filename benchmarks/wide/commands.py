"""How long commands take to start, and how they grow with a project."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import QUEUETY, ROOT
from benchmarks.wide.case import Figure, Setting, median_ms, ratio

_DEFINITION = """\
workflow: flow_{number}
input: {{type: object, properties: {{user: {{type: integer}}}}}}
steps:
  - call: benchmarks.handlers:step_with
    if: state.user > {number}
    with: {{label: "user {{{{ state.user }}}}"}}
  - parallel:
      - {{call: "benchmarks.handlers:step", save_as: left}}
      - {{workflow: leaf, save_as: right}}
"""
_LEAF = "workflow: leaf\nsteps: [{set: {done: true}}]\n"


def start_up(setting: Setting) -> Iterator[Figure]:
    times = setting.size(15)
    with setting.bench() as bench:
        commands = {
            "--help": ([*QUEUETY, "--help"], "click", 2),
            "dispatch": (bench.command("dispatch", "chain"), "sqlalchemy", 1.5),
            "status": (bench.command("status", bench.q.dispatch("chain")), "sqlalchemy", 1.5),
        }
        for verb, (command, library, most) in commands.items():
            floor = _time([sys.executable, "-c", f"import {library}"], times)
            what = f"`queuety {verb}`, against importing {library}"
            yield ratio(what, _time(command, times), floor, "ms", most=most)


def many_files(setting: Setting) -> Iterator[Figure]:
    few, many = setting.size(100), setting.size(1000)
    small, large = _project_times(setting, few), _project_times(setting, many)
    for verb, taken in large.items():
        what = f"`{verb}` on {many:,} files, against {few:,}"
        yield ratio(what, taken, small[verb], "ms", most=many / few)


def _project_times(setting: Setting, files: int) -> dict[str, float]:
    with TemporaryDirectory() as folder, setting.bench() as bench:
        Path(folder, "leaf.yaml").write_text(_LEAF)
        for number in range(1, files):
            Path(folder, f"flow_{number}.yaml").write_text(_DEFINITION.format(number=number))
        return {verb: _time(bench.command(verb, folder), 1) for verb in ("lint", "apply")}


def _time(command: Sequence[str], times: int) -> float:
    return median_ms(
        lambda: subprocess.run(command, check=True, capture_output=True, cwd=ROOT), times
    )
