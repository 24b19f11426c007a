"""Run queuety and its peers in turn on fresh databases, and print the medians."""

import argparse
import sys
from collections import defaultdict
from functools import cache
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks.bench import Bench
from benchmarks.contests import CONTESTS, Rival
from benchmarks.databases import KINDS, Databases, parser_for
from benchmarks.markdown import number, table_head, table_row
from benchmarks.peers import environment
from benchmarks.peers.peerlib import Json

Figures = dict[tuple[str, str], list[float]]  # by database and workload


class Tournament:
    def __init__(self, databases: Databases, python: Path | None, scale: float) -> None:
        self.databases, self.python, self.scale = databases, python, scale
        self.ours: Figures = defaultdict(list)
        self.theirs: Figures = defaultdict(list)

    def play_round(self, kinds: list[str], names: list[str]) -> None:
        report_of = cache(self._run_peer)  # one run of a peer may serve two rows
        for kind, name in product(kinds, names):
            contest, rival = CONTESTS[name], _rival(kind, name)
            with self.databases.fresh(kind) as db, Bench(db) as bench:
                self.ours[kind, name].append(ours := contest.measure(bench, self._size(contest.n)))
            progress = f"{kind} {name}: {number(ours)} {contest.unit}"
            if self.python:
                workload = contest.peer_workload or name
                report = report_of(self.python, kind, workload, rival.peer, rival.n, rival.options)
                self.theirs[kind, name].append(theirs := report[contest.peer_figure])
                progress += f", {rival.peer} {number(theirs)}"
            print(progress, file=sys.stderr)

    def table(self) -> str:
        titles = ["database", "workload", "unit", "queuety"]
        titles += ["peer", "times better", "target", "result"] if self.python else []
        return "\n".join([table_head(*titles), *(self._row(*key) for key in self.ours)])

    def _row(self, kind: str, name: str) -> str:
        contest, rival, ours = CONTESTS[name], _rival(kind, name), median(self.ours[kind, name])
        cells = [KINDS[kind], name, contest.unit, number(ours)]
        if self.python:
            theirs = median(self.theirs[kind, name])
            ratio = contest.advantage(ours, theirs)
            cells += [f"{rival.peer} {number(theirs)}", f"{ratio:.2f}", f"{rival.target:g}"]
            cells.append("met" if ratio >= rival.target else "missed")
        return table_row(cells)

    def _run_peer(
        self, python: Path, kind: str, workload: str, peer: str, n: int, options: str
    ) -> Json:
        with self.databases.fresh(kind) as db:
            return environment.run(python, peer, db, workload, self._size(n), options)

    def _size(self, n: int) -> int:
        return max(2, round(n * self.scale))


def _rival(kind: str, name: str) -> Rival:
    return CONTESTS[name].sqlite if kind == "sqlite" else CONTESTS[name].postgresql


def parse() -> argparse.Namespace:
    parser = parser_for("benchmarks", __doc__)
    parser.add_argument("--workloads", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    peers = parser.add_mutually_exclusive_group()
    peers.add_argument("--no-peers", action="store_true", help="measure only queuety")
    peers.add_argument("--peers-python", type=Path, help="default: install them in .venv-peers")
    return parser.parse_args()


def main() -> None:
    options = parse()
    python = None if options.no_peers else options.peers_python or environment.install()
    with Databases() as databases:
        tournament = Tournament(databases, python, options.scale)
        for _ in range(options.rounds):
            tournament.play_round(options.databases, options.workloads)
    print(tournament.table())


if __name__ == "__main__":
    main()
